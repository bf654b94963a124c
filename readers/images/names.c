#include "readers/images/names.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

lk_status lk_file_names_add(lk_file_names *names, char *name)
{
    if (name && LK_PUSH(*names, name) == LK_OK)
        return LK_OK;
    free(name);
    return LK_ERR_NOMEM;
}

static int compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void lk_file_names_sort(lk_file_names *names)
{
    if (names->count)
        qsort((void *)names->items, names->count, sizeof(char *), compare);
}

void lk_file_names_free(lk_file_names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->items[i]);
    free((void *)names->items);
}

static bool leads_to_folder(DIR *folder, const struct dirent *entry)
{
    struct stat about;
    if (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
    return fstatat(dirfd(folder), entry->d_name, &about, 0) == 0 && S_ISDIR(about.st_mode);
}

lk_status lk_file_names_in_folder(const char *folder, lk_file_names *names)
{
    DIR *open = opendir(folder);
    lk_status status = LK_OK;
    while (open && status == LK_OK) {
        errno = 0;
        const struct dirent *entry = readdir(open);
        if (!entry)
            break;
        if (entry->d_name[0] != '.')
            status = lk_file_names_add(
                names, lk_format("%s%s", entry->d_name, leads_to_folder(open, entry) ? "/" : ""));
    }
    if (status == LK_OK && (!open || errno))
        status = lk_fail(LK_ERR_DATA, "cannot list the folder %s: %s", folder, strerror(errno));
    if (open)
        closedir(open);
    return status;
}

bool lk_is_hidden(const char *name)
{
    for (const char *part = name; *part; part += strspn(part, "/\\")) {
        size_t length = strcspn(part, "/\\");
        if (*part == '.' && strspn(part, ".") < length)
            return true;
        part += length;
    }
    return false;
}
