#include "readers/cache.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/pulse.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { PIECE = 1 << 20 };

/* It follows the contents. */
typedef struct seal {
    uint64_t stamp, hash;
} seal;

uint64_t lk_stamp_file(uint64_t stamp, const struct stat *about)
{
    int64_t facts[] = {(int64_t)about->st_ino, about->st_size,        about->st_mtim.tv_sec,
                       about->st_mtim.tv_nsec, about->st_ctim.tv_sec, about->st_ctim.tv_nsec};
    return lk_hash(stamp, facts, sizeof facts);
}

/* For a user with no writable home, as in many containers. Others can write to the folder above. */
static char *temporary_folder(void)
{
    const char *above = getenv("TMPDIR");
    char *folder = lk_format("%s/lockstep-%u", above && *above ? above : "/var/tmp", geteuid());
    struct stat about;
    if (folder && (mkdir(folder, 0700) == 0 || errno == EEXIST) && lstat(folder, &about) == 0 &&
        S_ISDIR(about.st_mode) && about.st_uid == geteuid())
        return folder;
    free(folder);
    return NULL;
}

static char *cache_folder(void)
{
    char *folder = lk_cache_path("data");
    if (folder && lk_folder_create(folder) == LK_OK && access(folder, W_OK) == 0)
        return folder;
    free(folder);
    return temporary_folder();
}

static char *entry_path(lk_cache_key key)
{
    char *folder = cache_folder();
    char *path = folder ? lk_format("%s/%016" PRIx64, folder, key.name) : NULL;
    free(folder);
    return path;
}

lk_status lk_cache_scratch_file(int *descriptor)
{
    char *folder = cache_folder(), *path = folder ? lk_format("%s/scratch.XXXXXX", folder) : NULL;
    *descriptor = path ? mkostemp(path, O_CLOEXEC) : -1;
    if (*descriptor >= 0)
        unlink(path);
    free(path);
    free(folder);
    return *descriptor >= 0 ? LK_OK
                            : lk_fail(LK_ERR_IO, "there is no place for a large temporary file; "
                                                 "set LOCKSTEP_CACHE to a writable folder");
}

/* Hashes the first `size` bytes, and writes them to `copy` unless that is -1. */
static lk_status pass_over(const lk_blob *blob, int64_t size, int copy, uint64_t *hash)
{
    lk_bytes scratch = {0};
    lk_status status = LK_OK;
    for (int64_t at = 0; status == LK_OK && at < size; at += PIECE) {
        const char *bytes;
        int64_t count = lk_min(PIECE, size - at);
        if ((status = lk_blob_read(blob, at, count, &scratch, &bytes)) != LK_OK)
            break;
        *hash = lk_hash(*hash, bytes, (size_t)count);
        if (copy >= 0)
            status = lk_file_write_all(copy, "the cache", bytes, (size_t)count);
        lk_pulse();
    }
    free(scratch.items);
    return status;
}

/* Returns the size of the contents, or -1. */
static int64_t read_seal(int descriptor, lk_cache_key key, seal *found)
{
    off_t size = lseek(descriptor, 0, SEEK_END) - (off_t)sizeof *found;
    return size > 0 && pread(descriptor, found, sizeof *found, size) == sizeof *found &&
                   found->stamp == key.stamp
               ? size
               : -1;
}

/* Ranks, on many hosts, may write one entry at once. Each has a draft of its own. It is not synced,
 * since the seal shows whether it is whole. */
void lk_cache_keep(lk_cache_key key, const lk_blob *contents)
{
    char *path = entry_path(key), *draft = path ? lk_format("%s.XXXXXX", path) : NULL;
    int file = draft ? mkostemp(draft, O_CLOEXEC) : -1;
    if (file >= 0) {
        seal made = {key.stamp};
        bool is_whole = pass_over(contents, lk_blob_size(contents), file, &made.hash) == LK_OK &&
                        lk_file_write_all(file, draft, &made, sizeof made) == LK_OK;
        if (close(file) != 0 || !is_whole || rename(draft, path) != 0)
            unlink(draft);
    }
    free(draft);
    free(path);
}

lk_blob *lk_cache_recall(lk_cache_key key)
{
    char *path = entry_path(key);
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    seal found = {0};
    uint64_t hash = 0;
    lk_blob *blob = NULL;
    int64_t size = file < 0 ? -1 : read_seal(file, key, &found);
    if (size < 0 && file >= 0)
        close(file);
    if (size >= 0 && lk_blob_adopt(file, path, size, &blob) == LK_OK &&
        (pass_over(blob, size, -1, &hash) != LK_OK || hash != found.hash)) {
        lk_blob_close(blob);
        blob = NULL;
    }
    free(path);
    return blob;
}
