#include "formats/model_bytes.h"

#include "base/file.h"
#include "formats/importer.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* It ends early if the start is no model's, which whoever parses that will say. */
static lk_status read_stream(int descriptor, const char *path, lk_bytes *bytes)
{
    enum { PIECE = 1 << 20 };
    const lk_importer *importer = NULL;
    int64_t limit = lk_memory_available() / 4;
    for (ssize_t got = 1; got;) {
        if (!importer && bytes->count >= PIECE &&
            lk_importer_for(bytes->items, bytes->count, &importer) != LK_OK)
            break;
        if ((int64_t)bytes->count > limit)
            return lk_fail(LK_ERR_NOMEM, "%s goes on beyond %s, and so does not fit in memory",
                           path, lk_bytes_text(limit).text);
        LK_TRY(LK_RESERVE(*bytes, bytes->count + PIECE));
        got = read(descriptor, bytes->items + bytes->count, PIECE);
        if (got < 0 && errno != EINTR)
            return lk_fail(LK_ERR_DATA, "cannot read %s: %s", path, strerror(errno));
        bytes->count += (size_t)lk_max(got, 0);
    }
    return LK_OK;
}

lk_status lk_model_bytes_open(lk_model_bytes *file, const char *path)
{
    int descriptor;
    struct stat about;
    LK_TRY(lk_file_open(path, &descriptor));
    void *mapped = fstat(descriptor, &about) == 0 && S_ISREG(about.st_mode)
                       ? mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                       : MAP_FAILED;
    lk_status status = mapped == MAP_FAILED ? read_stream(descriptor, path, &file->read) : LK_OK;
    file->bytes = mapped == MAP_FAILED ? file->read.items : mapped;
    file->size = mapped == MAP_FAILED ? file->read.count : (size_t)about.st_size;
    close(descriptor);
    return status;
}

void lk_model_bytes_close(lk_model_bytes *file)
{
    if (file->bytes != file->read.items)
        munmap(file->bytes, file->size);
    free(file->read.items);
    *file = (lk_model_bytes){0};
}
