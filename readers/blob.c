/* Reading and writing a blob. readers/unpack.c opens one. */
#include "readers/blob.h"

#include "base/file.h"
#include "base/text.h"
#include "readers/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The system's page cache holds the shuffle's window. The first touch of a block asks for all of
 * it, so a chunk costs a disk one seek, and not one for each record. */
enum { BLOCK = 128 << 10, REMEMBERED_BLOCKS = 1 << 14 };

struct lk_blob {
    int64_t size;
    lk_bytes memory; /* all of it, if there is no descriptor */
    int descriptor;
    char *path; /* NULL for a file that this process writes */
    void *mapping;
    struct stat opened;
    _Atomic int64_t *touched; /* block numbers, plus 1; NULL for no reading ahead */
};

lk_status lk_blob_create(lk_blob **out)
{
    LK_TRY(LK_NEW(*out, 1));
    (*out)->descriptor = -1;
    return LK_OK;
}

void lk_blob_close(lk_blob *blob)
{
    if (!blob)
        return;
    if (blob->mapping)
        munmap(blob->mapping, (size_t)blob->size);
    if (blob->descriptor >= 0)
        close(blob->descriptor);
    free(blob->memory.items);
    free(blob->path);
    free((void *)blob->touched);
    free(blob);
}

lk_status lk_blob_adopt(int descriptor, const char *path, int64_t size, lk_blob **out)
{
    if (lk_blob_create(out) != LK_OK) {
        close(descriptor);
        return LK_ERR_NOMEM;
    }
    lk_blob *blob = *out;
    blob->descriptor = descriptor;
    blob->size = size;
    (void)fstat(descriptor, &blob->opened);
    if ((blob->path = lk_format("%s", path)))
        return LK_OK;
    lk_blob_close(blob);
    *out = NULL;
    return LK_ERR_NOMEM;
}

lk_status lk_blob_read_ahead(lk_blob *blob)
{
    return blob->descriptor < 0 || blob->touched ? LK_OK : LK_NEW(blob->touched, REMEMBERED_BLOCKS);
}

static lk_status write_on(const lk_blob *blob, const void *data, size_t size)
{
    lk_status status = lk_file_write_all(blob->descriptor, "a large temporary file", data, size);
    return status == LK_OK
               ? LK_OK
               : lk_fail(status, "%s; set LOCKSTEP_CACHE to a folder with room", lk_last_error());
}

lk_status lk_blob_append(lk_blob *blob, const void *data, size_t size)
{
    if (blob->descriptor < 0 && blob->memory.count + size > LK_LARGEST_IN_MEMORY) {
        LK_TRY(lk_cache_scratch_file(&blob->descriptor));
        LK_TRY(write_on(blob, blob->memory.items, blob->memory.count));
        free(blob->memory.items);
        blob->memory = (lk_bytes){0};
    }
    if (blob->descriptor >= 0) {
        LK_TRY(write_on(blob, data, size));
    } else {
        LK_TRY(LK_RESERVE(blob->memory, blob->memory.count + size + LK_BLOB_PADDING));
        LK_TRY(lk_bytes_append(&blob->memory, data, size));
        memset(blob->memory.items + blob->memory.count, 0, LK_BLOB_PADDING);
    }
    blob->size += (int64_t)size;
    return LK_OK;
}

int64_t lk_blob_size(const lk_blob *blob)
{
    return blob->size;
}

bool lk_blob_is_in_memory(const lk_blob *blob)
{
    return blob->descriptor < 0;
}

static lk_status refuse_changed(const lk_blob *blob)
{
    return lk_fail(LK_ERR_MISMATCH,
                   "%s has changed since the run began; restore it, or start a new run",
                   blob->path ? blob->path : "a temporary file");
}

static lk_status check_unchanged(const lk_blob *blob)
{
    struct stat now;
    const struct stat *was = &blob->opened;
    if (blob->path && fstat(blob->descriptor, &now) == 0 &&
        (now.st_size != was->st_size || now.st_mtim.tv_sec != was->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != was->st_mtim.tv_nsec))
        return refuse_changed(blob);
    return LK_OK;
}

static void read_ahead(const lk_blob *blob, int64_t offset)
{
    int64_t block = offset / BLOCK;
    if (atomic_exchange_explicit(&blob->touched[block % REMEMBERED_BLOCKS], block + 1,
                                 memory_order_relaxed) != block + 1)
        (void)posix_fadvise(blob->descriptor, block * BLOCK, BLOCK, POSIX_FADV_WILLNEED);
}

static lk_status read_file(const lk_blob *blob, int64_t offset, int64_t size, char *out)
{
    if (blob->touched && size < BLOCK)
        read_ahead(blob, offset);
    for (int64_t done = 0; done < size;) {
        ssize_t got = pread(blob->descriptor, out + done, (size_t)(size - done), offset + done);
        if (got == 0)
            return refuse_changed(blob);
        if (got < 0 && errno != EINTR)
            return lk_fail(LK_ERR_IO, "cannot read %s: %s",
                           blob->path ? blob->path : "a temporary file", strerror(errno));
        done += lk_max(got, 0);
    }
    return check_unchanged(blob);
}

lk_status lk_blob_read(const lk_blob *blob, int64_t offset, int64_t size, lk_bytes *scratch,
                       const char **bytes)
{
    static const char nothing[LK_BLOB_PADDING];
    if (offset < 0 || size < 0 || offset > blob->size || size > blob->size - offset)
        return lk_fail(LK_ERR_DATA, "it is truncated: it has %s bytes, but needs %s from byte %s",
                       lk_count_text(blob->size).text, lk_count_text(size).text,
                       lk_count_text(offset).text);
    if (blob->descriptor < 0) {
        *bytes = blob->size ? blob->memory.items + offset : nothing;
        return LK_OK;
    }
    LK_TRY(LK_RESERVE(*scratch, (size_t)size + LK_BLOB_PADDING));
    memset(scratch->items + size, 0, LK_BLOB_PADDING);
    *bytes = scratch->items;
    return read_file(blob, offset, size, scratch->items);
}

lk_status lk_blob_map(lk_blob *blob, const char **bytes)
{
    if (blob->descriptor >= 0 && !blob->mapping) {
        void *mapping = mmap(NULL, (size_t)blob->size, PROT_READ, MAP_PRIVATE, blob->descriptor, 0);
        if (mapping == MAP_FAILED)
            return lk_fail(LK_ERR_NOMEM, "cannot map it into memory: %s", strerror(errno));
        blob->mapping = mapping;
    }
    *bytes = blob->mapping ? blob->mapping : blob->memory.items;
    return LK_OK;
}
