#include "base/file.h"

#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

char *lk_path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return lk_format(".");
    return lk_format("%.*s", slash == path ? 1 : (int)(slash - path), path);
}

char *lk_path_join(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    if (path[0] == '/' || !length || strcmp(folder, ".") == 0)
        return lk_format("%s", path);
    if (strcmp(path, ".") == 0)
        return lk_format("%s", folder);
    return lk_format("%s%s%s", folder, folder[length - 1] == '/' ? "" : "/", path);
}

bool lk_ends_in(const char *name, const char *suffix)
{
    size_t length = strlen(name), wanted = strlen(suffix);
    return length >= wanted && strcasecmp(name + length - wanted, suffix) == 0;
}

char *lk_cache_path(const char *below)
{
    static const struct {
        const char *variable, *below;
    } places[] = {
        {"LOCKSTEP_CACHE", ""}, {"XDG_CACHE_HOME", "/lockstep"}, {"HOME", "/.cache/lockstep"}};
    for (size_t i = 0; i < LK_COUNT(places); i++) {
        const char *folder = getenv(places[i].variable);
        if (folder && *folder)
            return lk_format("%s%s/%s", folder, places[i].below, below);
    }
    return NULL;
}

bool lk_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static lk_phrase hint_for_missing(const char *path)
{
    char *folder = lk_path_folder(path);
    struct dirent **entries = NULL;
    int count = folder ? scandir(folder, &entries, is_visible, alphasort) : -1;
    const char *slash = strrchr(path, '/');
    lk_hint hint = {.wrong = slash ? slash + 1 : path};
    for (int i = 0; i < count; i++)
        lk_hint_offer(&hint, entries[i]->d_name);
    lk_phrase text = hint.nearest ? lk_hint_text(&hint)
                     : count < 0  ? lk_phrase_of("its folder is missing too, so check the path")
                                  : lk_phrase_of("check the path");
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    free(folder);
    return text;
}

lk_status lk_file_open(const char *path, int *descriptor)
{
    if (lk_is_folder(path))
        return lk_fail(LK_ERR_DATA, "cannot read %s: it is a folder; name a file", path);
    *descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (*descriptor >= 0)
        return LK_OK;
    if (errno == ENOENT)
        return lk_fail(LK_ERR_DATA, "cannot read %s: no such file; %s", path,
                       hint_for_missing(path).text);
    return lk_fail(LK_ERR_DATA, "cannot read %s: %s", path, strerror(errno));
}

static lk_status read_to_end(int descriptor, const char *path, size_t limit, lk_bytes *contents)
{
    enum { PIECE = 1 << 20 };
    for (;;) {
        size_t wanted = limit < PIECE ? limit : PIECE;
        LK_TRY(LK_RESERVE(*contents, contents->count + wanted + 1));
        ssize_t got = read(descriptor, contents->items + contents->count, wanted);
        if (got < 0 && errno != EINTR)
            return lk_fail(LK_ERR_DATA, "cannot read %s: %s", path, strerror(errno));
        if (got == 0)
            return lk_bytes_append(contents, NULL, 0);
        if (got > 0) {
            contents->count += (size_t)got;
            limit -= (size_t)got;
        }
    }
}

lk_status lk_file_read(const char *path, size_t limit, lk_bytes *contents)
{
    int descriptor;
    LK_TRY(lk_file_open(path, &descriptor));
    lk_status status = read_to_end(descriptor, path, limit, contents);
    close(descriptor);
    return status;
}

static lk_status cannot_write(const char *path)
{
    return lk_fail(LK_ERR_IO, "cannot write %s: %s", path, strerror(errno));
}

lk_status lk_file_write_all(int descriptor, const char *path, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return cannot_write(path);
        done += written > 0 ? (size_t)written : 0;
    }
    return LK_OK;
}

/* Makes a rename durable. Some file systems cannot sync a folder, which is no reason to stop. */
static void sync_folder_of(const char *path)
{
    char *folder = lk_path_folder(path);
    int descriptor = folder ? open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        (void)fsync(descriptor);
        close(descriptor);
    }
    free(folder);
}

lk_status lk_draft_open(lk_draft *draft, const char *path)
{
    draft->descriptor = -1;
    if (!(draft->path = lk_format("%s", path)) ||
        !(draft->own_path = lk_format("%s.partial", path)))
        return LK_ERR_NOMEM;
    draft->descriptor = open(draft->own_path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    return draft->descriptor < 0 ? cannot_write(path) : LK_OK;
}

lk_status lk_draft_write(const lk_draft *draft, const void *data, size_t size)
{
    return lk_file_write_all(draft->descriptor, draft->path, data, size);
}

static lk_status put_in_place(const lk_draft *draft, lk_status status)
{
    if (status == LK_OK && fsync(draft->descriptor) != 0)
        status = cannot_write(draft->path);
    if (close(draft->descriptor) != 0 && status == LK_OK)
        status = cannot_write(draft->path);
    if (status == LK_OK && rename(draft->own_path, draft->path) != 0)
        status = cannot_write(draft->path);
    if (status == LK_OK)
        sync_folder_of(draft->path);
    else
        unlink(draft->own_path);
    return status;
}

lk_status lk_draft_close(lk_draft *draft, lk_status status)
{
    if (draft->own_path && draft->descriptor >= 0)
        status = put_in_place(draft, status);
    free(draft->path);
    free(draft->own_path);
    *draft = (lk_draft){0};
    return status;
}

lk_status lk_file_replace(const char *path, const void *data, size_t size)
{
    lk_draft draft = {0};
    lk_status status = lk_draft_open(&draft, path);
    return lk_draft_close(&draft, status == LK_OK ? lk_draft_write(&draft, data, size) : status);
}

lk_status lk_folder_create(const char *path)
{
    char *part = lk_format("%s/", path);
    if (!part)
        return LK_ERR_NOMEM;
    lk_status status = LK_OK;
    for (char *slash = part; status == LK_OK && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        int failure = mkdir(part, 0777) == 0 ? 0 : errno;
        if (failure && !lk_is_folder(part))
            status = lk_fail(LK_ERR_IO, "cannot create the folder %s: %s", part,
                             failure == EEXIST ? "a file has that name" : strerror(failure));
        *slash = '/';
    }
    free(part);
    return status;
}
