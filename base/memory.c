#include "base/memory.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void fail_to_allocate(size_t count, size_t size)
{
    int64_t bytes = lk_size_mul(count > INT64_MAX ? INT64_MAX : (int64_t)count, (int64_t)size);
    lk_error_set(NULL, "out of memory: cannot allocate %s", lk_bytes_text(bytes).text);
}

void *lk_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory)
        fail_to_allocate(count, size);
    return memory;
}

lk_status lk_list_reserve(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    if (wanted <= *capacity)
        return LK_OK;
    size_t grown = wanted > 2 * *capacity ? wanted : 2 * *capacity;
    void *memory;
    memcpy(&memory, items, sizeof memory);
    memory = reallocarray(memory, grown, item_size);
    if (!memory) {
        fail_to_allocate(grown, item_size);
        return LK_ERR_NOMEM;
    }
    memcpy(items, &memory, sizeof memory);
    *capacity = grown;
    return LK_OK;
}

lk_status lk_bytes_append(lk_bytes *bytes, const void *data, size_t size)
{
    LK_TRY(LK_RESERVE(*bytes, bytes->count + size + 1));
    if (size)
        memcpy(bytes->items + bytes->count, data, size);
    bytes->count += size;
    bytes->items[bytes->count] = '\0';
    return LK_OK;
}

/* The number after `label` at the start of a line of the file, or `otherwise`. */
static int64_t number_in(const char *path, const char *label, int64_t otherwise)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return otherwise;
    char line[256];
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0)
            continue;
        char *digits = line + strlen(label), *end;
        int64_t number = strtoll(digits, &end, 10);
        if (end != digits)
            otherwise = number;
        break;
    }
    fclose(file);
    return otherwise;
}

/* The least limit of a control group and its ancestors: Slurm sets it above the task's own. */
static int64_t limit_along(const char *mount, char *group, const char *limit_file)
{
    int64_t limit = LK_TOO_LARGE;
    for (;;) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s%s/%s", mount, group, limit_file);
        limit = lk_min(limit, number_in(path, "", limit));
        char *last = strrchr(group, '/');
        if (!last)
            return limit;
        *last = '\0';
    }
}

static int64_t control_group_limit(void)
{
    int64_t limit = LK_TOO_LARGE;
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return limit;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        char *version1 = strstr(line, ":memory:");
        if (version1)
            limit = lk_min(
                limit, limit_along("/sys/fs/cgroup/memory", version1 + 8, "memory.limit_in_bytes"));
        else if (strncmp(line, "0::", 3) == 0)
            limit = lk_min(limit, limit_along("/sys/fs/cgroup", line + 3, "memory.max"));
    }
    fclose(groups);
    return limit;
}

static int64_t own_bytes(const char *label)
{
    return number_in("/proc/self/status", label, 0) * 1024;
}

static int64_t left_under(int resource, const char *used_label)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > (rlim_t)LK_TOO_LARGE)
        return LK_TOO_LARGE;
    return (int64_t)limit.rlim_cur - own_bytes(used_label);
}

int64_t lk_memory_available(void)
{
    return lk_memory_share(1);
}

int64_t lk_memory_share(int sharers)
{
    int64_t installed_kib = sysconf(_SC_PHYS_PAGES) * (sysconf(_SC_PAGESIZE) / 1024);
    int64_t available = number_in("/proc/meminfo", "MemAvailable:", installed_kib) * 1024 / sharers;
    available = lk_min(available, control_group_limit() / sharers - own_bytes("RssAnon:"));
    available = lk_min(available, left_under(RLIMIT_AS, "VmSize:"));
    available = lk_min(available, left_under(RLIMIT_DATA, "VmData:"));
    return lk_max(available, 0);
}
