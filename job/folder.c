#include "job/folder.h"

#include "base/file.h"
#include "base/wait.h"
#include "base/yaml.h"

#include <errno.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static const char LOCK_FILE[] = ".lock";

/* In seconds. The ranks of a killed launcher outlive it by about one. */
enum { LOCK_PATIENCE = 3 };

static lk_status cannot_write(const lk_folder *folder, const char *name)
{
    return lk_fail(LK_ERR_IO, "cannot write %s/%s: %s", folder->path, name, strerror(errno));
}

static lk_status open_to_append(const lk_folder *folder, const char *name, FILE **file)
{
    char *path = lk_path_join(folder->path, name);
    if (!path)
        return LK_ERR_NOMEM;
    lk_status status = (*file = fopen(path, "a+e")) ? LK_OK : cannot_write(folder, name);
    free(path);
    return status;
}

static lk_status replace(const lk_folder *folder, const char *name, const char *text)
{
    char *path = lk_path_join(folder->path, name);
    lk_status status = path && text ? lk_file_replace(path, text, strlen(text)) : LK_ERR_NOMEM;
    free(path);
    return status;
}

static bool holds(const lk_folder *folder, const char *name)
{
    char *path = lk_path_join(folder->path, name);
    bool found = path && access(path, F_OK) == 0;
    free(path);
    return found;
}

/* A run replaces its own files, but never the user's of the same names. */
static lk_status check_ownership(const lk_folder *folder)
{
    static const char *const written[] = {LK_JOB_FILE, LK_MODEL_FILE, LK_METRICS_FILE,
                                          LK_SUMMARY_FILE};
    if (holds(folder, LOCK_FILE) || lk_is_folder(folder->checkpoints))
        return LK_OK;
    for (size_t i = 0; i < LK_COUNT(written); i++)
        if (holds(folder, written[i]))
            return lk_fail(LK_ERR_MISMATCH,
                           "%s is not a run's folder, and a run would replace its %s; choose "
                           "another folder",
                           folder->path, written[i]);
    return LK_OK;
}

/* Some cluster file systems have no locks. That is no reason to refuse them. */
static lk_status poll_lock(void *lock, bool *done)
{
    *done = flock(fileno(lock), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
    return LK_OK;
}

static lk_status locate(lk_folder *folder, const char *path)
{
    if (!(folder->path = lk_format("%s", path)) ||
        !(folder->checkpoints = lk_path_join(path, "checkpoints")) ||
        !(folder->model = lk_path_join(path, LK_MODEL_FILE)))
        return LK_ERR_NOMEM;
    return check_ownership(folder);
}

/* The nearest folder that exists decides. */
lk_status lk_folder_look(lk_folder *folder, const char *path)
{
    LK_TRY(locate(folder, path));
    char *above = lk_format("%s/.", folder->checkpoints);
    while (above && access(above, W_OK | X_OK) != 0) {
        if (errno != ENOENT || strcmp(above, ".") == 0) {
            lk_status status = cannot_write(folder, "checkpoints");
            free(above);
            return status;
        }
        char *next = lk_path_folder(above);
        free(above);
        above = next;
    }
    lk_status status = above ? LK_OK : LK_ERR_NOMEM;
    free(above);
    return status;
}

lk_status lk_folder_open(lk_folder *folder, const char *path)
{
    LK_TRY(locate(folder, path));
    LK_TRY(lk_folder_create(folder->checkpoints));
    LK_TRY(open_to_append(folder, LOCK_FILE, &folder->lock));
    if (lk_wait(LOCK_PATIENCE, "the lock", poll_lock, folder->lock) != LK_OK)
        return lk_fail(LK_ERR_IO,
                       "%s is in use by another run; wait for it, or choose another folder", path);
    return access(folder->checkpoints, W_OK) == 0 ? LK_OK : cannot_write(folder, "checkpoints");
}

void lk_folder_close(lk_folder *folder)
{
    if (folder->metrics)
        fclose(folder->metrics);
    if (folder->lock)
        fclose(folder->lock);
    free(folder->path);
    free(folder->checkpoints);
    free(folder->model);
}

/* JSON is YAML too. */
lk_attr *lk_folder_read(const char *folder, const char *name)
{
    char *path = lk_path_join(folder, name);
    lk_bytes text = {0};
    lk_attr *tree = NULL;
    if (path && lk_file_read(path, SIZE_MAX, &text) == LK_OK)
        (void)lk_yaml_parse_file(path, text.items, text.count, &tree);
    free(text.items);
    free(path);
    return tree;
}

int64_t lk_folder_workers(const lk_folder *folder)
{
    lk_attr *settings = lk_folder_read(folder->path, LK_JOB_FILE);
    int64_t workers = lk_get_int(lk_attr_get(settings, "distributed"), "workers");
    lk_attr_free(settings);
    return workers;
}

bool lk_folder_is_unfinished(const char *path)
{
    lk_attr *settings = lk_folder_read(path, LK_JOB_FILE),
            *summary = lk_folder_read(path, LK_SUMMARY_FILE);
    bool unfinished = settings && !lk_text_is(summary, "status", "finished");
    lk_attr_free(settings);
    lk_attr_free(summary);
    return unfinished;
}

/* Keeps the whole lines up to step `steps`. */
static lk_status cut_metrics(lk_folder *folder, int64_t steps)
{
    char *line = NULL;
    size_t capacity = 0;
    off_t kept = 0;
    rewind(folder->metrics);
    for (ssize_t length; (length = getline(&line, &capacity, folder->metrics)) > 0;
         kept += length) {
        const char *first_value = strchr(line, ':');
        if (line[length - 1] != '\n' || !first_value || strtoll(first_value + 1, NULL, 10) > steps)
            break;
    }
    free(line);
    if (ftruncate(fileno(folder->metrics), kept) != 0 || fseek(folder->metrics, 0, SEEK_END) != 0)
        return cannot_write(folder, LK_METRICS_FILE);
    return LK_OK;
}

lk_status lk_folder_begin(lk_folder *folder, const lk_attr *settings, int64_t steps)
{
    lk_bytes text = {0};
    lk_status status = lk_yaml_write(settings, &text);
    if (status == LK_OK)
        status = replace(folder, LK_JOB_FILE, text.items);
    free(text.items);
    LK_TRY(status);
    char *summary = lk_path_join(folder->path, LK_SUMMARY_FILE);
    if (summary) /* should this start be killed, the last one's outcome must not pass for its own */
        unlink(summary);
    free(summary);
    LK_TRY(open_to_append(folder, LK_METRICS_FILE, &folder->metrics));
    return cut_metrics(folder, steps);
}

lk_status lk_folder_add_metrics(lk_folder *folder, const char *line)
{
    if (fprintf(folder->metrics, "%s\n", line) < 0 || fflush(folder->metrics) != 0)
        return cannot_write(folder, LK_METRICS_FILE);
    return LK_OK;
}

lk_status lk_folder_sync_metrics(void *folder)
{
    const lk_folder *self = folder;
    return fsync(fileno(self->metrics)) == 0 ? LK_OK : cannot_write(self, LK_METRICS_FILE);
}

lk_status lk_folder_write_summary(const lk_folder *folder, const char *json)
{
    char *text = lk_format("%s\n", json);
    lk_status status = replace(folder, LK_SUMMARY_FILE, text);
    free(text);
    return status;
}
