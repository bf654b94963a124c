/* Tensors whose values lie in another file, which must be within the model's folder. */
#include "base/file.h"
#include "formats/onnx/import.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *entry_of(const Onnx__Tensor *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (strcmp(lk_onnx_text(tensor->external_data[i]->key), key) == 0)
            return lk_onnx_text(tensor->external_data[i]->value);
    return NULL;
}

static lk_status read_number(const Onnx__Tensor *tensor, const char *key, int64_t *number)
{
    const char *text = entry_of(tensor, key);
    if (!text)
        return LK_OK;
    char *end;
    *number = strtoll(text, &end, 10);
    if (end == text || *end || *number < 0 || *number >= LK_TOO_LARGE)
        return lk_fail(LK_ERR_DATA, "its %s is '%s', which is no number of bytes", key, text);
    return LK_OK;
}

static lk_status refuse_outside(void)
{
    return lk_fail(LK_ERR_DATA,
                   "it lies outside the model's folder, or is a link that leads there");
}

/* By its name alone, so that the message tells nothing of what exists out there. */
static bool climbs(const char *location)
{
    for (const char *part = location; part; part = strchr(part, '/')) {
        part += *part == '/';
        if (strncmp(part, "..", 2) == 0 && (!part[2] || part[2] == '/'))
            return true;
    }
    return *location == '/';
}

static lk_status open_resolved(const char *folder, const char *path, int *descriptor)
{
    size_t length = strlen(folder);
    if (length > 1 && (strncmp(path, folder, length) != 0 || path[length] != '/'))
        return refuse_outside();
    /* Opening a pipe would wait for a writer. */
    *descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    return *descriptor < 0 ? lk_fail(LK_ERR_DATA, "%s", strerror(errno)) : LK_OK;
}

static lk_status open_within(const char *folder, const char *location, int *descriptor)
{
    if (!folder)
        return lk_fail(LK_ERR_DATA, "a model in memory has no folder to find it in");
    if (climbs(location))
        return refuse_outside();
    char *path = lk_path_join(folder, location);
    if (!path)
        return LK_ERR_NOMEM;
    char *real_folder = realpath(*folder ? folder : ".", NULL), *real_path = realpath(path, NULL);
    lk_status status = real_folder && real_path ? open_resolved(real_folder, real_path, descriptor)
                                                : lk_fail(LK_ERR_DATA, "%s", strerror(errno));
    free(real_folder);
    free(real_path);
    free(path);
    return status;
}

static lk_status claim(lk_onnx_walk *walk, const struct stat *about, int64_t size)
{
    size_t i = 0;
    while (i < walk->stores.count && (walk->stores.items[i].device != about->st_dev ||
                                      walk->stores.items[i].inode != about->st_ino))
        i++;
    if (i == walk->stores.count)
        LK_TRY(
            LK_PUSH(walk->stores, (lk_onnx_store){about->st_dev, about->st_ino, about->st_size}));
    /* What is read a second time comes from the budget. */
    int64_t fresh = lk_min(size, walk->stores.items[i].unread);
    walk->stores.items[i].unread -= fresh;
    return lk_builder_spend(&walk->builder, size - fresh) ? LK_OK : LK_ERR_DATA;
}

static lk_status read_range(lk_onnx_walk *walk, int descriptor, int64_t offset, int64_t size,
                            uint8_t **bytes)
{
    struct stat about;
    if (fstat(descriptor, &about) != 0 || !S_ISREG(about.st_mode))
        return lk_fail(LK_ERR_DATA, "it is not a regular file");
    if (offset + size > about.st_size)
        return lk_fail(LK_ERR_DATA, "it has %" PRId64 " bytes, but the tensor ends at %" PRId64,
                       (int64_t)about.st_size, offset + size);
    if (size > walk->builder.largest)
        return lk_fail(LK_ERR_DATA, "the tensor is larger than the memory allows");
    LK_TRY(claim(walk, &about, size));
    LK_TRY(LK_NEW(*bytes, size));
    for (int64_t done = 0; done < size;) {
        ssize_t got = pread(descriptor, *bytes + done, (size_t)(size - done), offset + done);
        if (got <= 0 && (!got || errno != EINTR))
            return lk_fail(LK_ERR_DATA, "%s", got ? strerror(errno) : "it ends early");
        done += lk_max(got, 0);
    }
    return LK_OK;
}

lk_status lk_onnx_read_external(lk_onnx_walk *walk, const Onnx__Tensor *tensor, int64_t size,
                                uint8_t **bytes)
{
    const char *location = lk_onnx_text(entry_of(tensor, "location"));
    int64_t offset = 0, length = size;
    int descriptor = -1;
    LK_TRY(read_number(tensor, "offset", &offset));
    LK_TRY(read_number(tensor, "length", &length));
    if (length != size)
        return lk_fail(LK_ERR_DATA, "its shape needs %" PRId64 " bytes, but its length is %" PRId64,
                       size, length);
    lk_status status = open_within(walk->file->import->folder, location, &descriptor);
    if (status == LK_OK) {
        status = read_range(walk, descriptor, offset, size, bytes);
        close(descriptor);
    }
    return status == LK_OK ? LK_OK : lk_fail_context(status, "the external data '%s'", location);
}
