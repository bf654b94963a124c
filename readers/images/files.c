#include "readers/images/files.h"

#include "base/file.h"
#include "base/text.h"
#include "readers/images/decode.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zip.h>

enum { MOST_IDLE = 256, PIECE = 1 << 20 };

typedef struct lk_open_zip {
    char *path;
    zip_t *zip;
} lk_open_zip;

static void close_zip(lk_open_zip open)
{
    zip_discard(open.zip);
    free(open.path);
}

void lk_files_free(lk_files *files)
{
    for (size_t i = 0; i < files->idle.count; i++)
        close_zip(files->idle.items[i]);
    free(files->idle.items);
    pthread_mutex_destroy(&files->lock);
}

const char *lk_zip_member(const char *path, size_t *archive_length)
{
    const char *suffix = strcasestr(path, ".zip@");
    if (!suffix)
        return NULL;
    const char *sign = strchr(suffix, '@');
    if (archive_length)
        *archive_length = (size_t)(sign - path);
    return sign + 1 + (sign[1] == '/');
}

static lk_open_zip remove_idle(lk_files *files, size_t index)
{
    lk_open_zip *at = files->idle.items + index, removed = *at;
    memmove(at, at + 1, (--files->idle.count - index) * sizeof *at);
    return removed;
}

static lk_status open_zip(lk_open_zip *open)
{
    int descriptor, code;
    LK_TRY(lk_file_open(open->path, &descriptor));
    if ((open->zip = zip_fdopen(descriptor, 0, &code)))
        return LK_OK;
    close(descriptor);
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    lk_status status = lk_fail(LK_ERR_DATA, "%s is truncated, damaged or no zip file: %s",
                               open->path, zip_error_strerror(&error));
    zip_error_fini(&error);
    return status;
}

static lk_status borrow(lk_files *files, const char *path, lk_open_zip *open)
{
    size_t length = 0;
    lk_zip_member(path, &length);
    *open = (lk_open_zip){0};
    pthread_mutex_lock(&files->lock);
    for (size_t i = files->idle.count; !open->zip && i--;) {
        const char *other = files->idle.items[i].path;
        if (strncmp(other, path, length) == 0 && !other[length])
            *open = remove_idle(files, i);
    }
    pthread_mutex_unlock(&files->lock);
    if (open->zip)
        return LK_OK;
    open->path = lk_format("%.*s", (int)length, path);
    lk_status status = open->path ? open_zip(open) : LK_ERR_NOMEM;
    if (status != LK_OK)
        free(open->path);
    return status;
}

static void give_back(lk_files *files, lk_open_zip open)
{
    pthread_mutex_lock(&files->lock);
    if (files->idle.count == MOST_IDLE)
        close_zip(remove_idle(files, 0));
    if (LK_PUSH(files->idle, open) != LK_OK)
        close_zip(open);
    pthread_mutex_unlock(&files->lock);
}

lk_status lk_files_list_zip(lk_files *files, const char *path, lk_file_names *names)
{
    lk_open_zip open;
    LK_TRY(borrow(files, path, &open));
    lk_status status = LK_OK;
    for (int64_t i = 0; status == LK_OK && i < zip_get_num_entries(open.zip, 0); i++) {
        const char *name = zip_get_name(open.zip, (zip_uint64_t)i, 0);
        status = name ? lk_file_names_add(names, lk_format("%s", name))
                      : lk_fail(LK_ERR_DATA, "%s: %s", open.path, zip_strerror(open.zip));
    }
    give_back(files, open);
    return status;
}

lk_status lk_check_image_bytes(uint64_t size)
{
    if (size <= LK_IMAGE_MAX_BYTES)
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "its file is larger than the limit of %s",
                   lk_bytes_text(LK_IMAGE_MAX_BYTES).text);
}

static lk_status measure_member(lk_files *files, const char *path, int64_t *size)
{
    lk_open_zip open;
    LK_TRY(borrow(files, path, &open));
    zip_stat_t about;
    bool is_there = zip_stat(open.zip, lk_zip_member(path, NULL), 0, &about) == 0;
    give_back(files, open);
    if (!is_there)
        return lk_fail(LK_ERR_DATA, "the zip file has no such member");
    *size = (int64_t)about.size;
    return lk_check_image_bytes(about.size);
}

static lk_status refuse_missing(const char *path)
{
    while (*path && !(*path & 0x80))
        path++;
    return lk_fail(LK_ERR_DATA, "there is no such file%s",
                   *path ? "; names count by their bytes, and macOS encodes accents differently"
                         : "");
}

lk_status lk_files_measure(lk_files *files, const char *path, int64_t *size)
{
    if (lk_zip_member(path, NULL))
        return measure_member(files, path, size);
    struct stat about;
    if (stat(path, &about) != 0)
        return errno == ENOENT ? refuse_missing(path) : lk_fail(LK_ERR_DATA, "%s", strerror(errno));
    if (!S_ISREG(about.st_mode))
        return lk_fail(LK_ERR_DATA, "it is not a plain file");
    *size = about.st_size;
    return lk_check_image_bytes((uint64_t)about.st_size);
}

/* Memory follows the bytes that really come, and not the size that the archive claims. */
static lk_status unzip(zip_file_t *member, int64_t size, lk_bytes *contents)
{
    for (int64_t got = 1; got;) {
        size_t wanted = (size_t)lk_min(size + 1 - (int64_t)contents->count, PIECE);
        LK_TRY(LK_RESERVE(*contents, contents->count + wanted));
        got = zip_fread(member, contents->items + contents->count, wanted);
        if (got < 0)
            return lk_fail(LK_ERR_DATA, "cannot unzip it: %s", zip_file_strerror(member));
        contents->count += (size_t)got;
    }
    if ((int64_t)contents->count == size)
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "it does not have the %s bytes that the zip file claimed",
                   lk_count_text(size).text);
}

static lk_status read_member(lk_files *files, const char *path, int64_t size, lk_bytes *contents)
{
    lk_open_zip open;
    LK_TRY(borrow(files, path, &open));
    zip_file_t *member = zip_fopen(open.zip, lk_zip_member(path, NULL), 0);
    lk_status status = member ? unzip(member, size, contents)
                              : lk_fail(LK_ERR_DATA, "cannot unzip it: %s", zip_strerror(open.zip));
    if (member)
        zip_fclose(member);
    give_back(files, open);
    return status;
}

lk_status lk_files_read(lk_files *files, const char *path, int64_t size, lk_bytes *contents)
{
    contents->count = 0;
    if (lk_zip_member(path, NULL))
        return read_member(files, path, size, contents);
    LK_TRY(lk_file_read(path, (size_t)size + 1, contents));
    if ((int64_t)contents->count == size)
        return LK_OK;
    return lk_fail(LK_ERR_MISMATCH,
                   "it has changed since the run began; restore it, or start a new run");
}
