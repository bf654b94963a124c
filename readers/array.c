#include "readers/array.h"

#include "base/file.h"
#include "base/half.h"
#include "base/hash.h"

#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

/* A copy is safe from whoever rewrites the file during the run. A mapping is shared by the ranks of
 * a host, and may be larger than its memory. */
enum { LARGEST_COPIED = 256 << 20 };

int64_t lk_stored_size(lk_stored_type type)
{
    static const int sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
    return sizes[type];
}

static void replace_file(lk_array *array, char *contents, size_t size)
{
    if (array->is_mapped)
        munmap(array->file, array->file_size);
    else
        free(array->file);
    array->file = contents;
    array->file_size = size;
    array->is_mapped = false;
}

void lk_array_close(lk_array *array)
{
    replace_file(array, NULL, 0);
}

static lk_status check_memory(int64_t bytes, int64_t available)
{
    if (bytes <= available)
        return LK_OK;
    return lk_fail(
        LK_ERR_NOMEM,
        "unpacking it takes more than the %s of free memory; store it as an uncompressed, "
        "row-major, little-endian npy file, which is read in place",
        lk_bytes_text(available).text);
}

static lk_status inflate_all(gzFile packed, lk_bytes *contents)
{
    enum { PIECE = 1 << 22 };
    int64_t available = lk_memory_available();
    for (int got = 1; got > 0;) {
        LK_TRY(check_memory((int64_t)contents->count + PIECE, available));
        LK_TRY(LK_RESERVE(*contents, contents->count + PIECE));
        got = gzread(packed, contents->items + contents->count, PIECE);
        contents->count += (size_t)lk_max(got, 0);
    }
    int error;
    gzerror(packed, &error);
    if (error == Z_OK)
        return LK_OK;
    return lk_fail(LK_ERR_DATA, "its gzip data are %s; fetch or write the file again",
                   error == Z_BUF_ERROR ? "truncated" : "damaged");
}

/* Closes `descriptor`. zlib passes what is not gzip through, so this also serves a pipe. */
static lk_status read_through_zlib(lk_array *array, int descriptor)
{
    gzFile packed = gzdopen(descriptor, "rb");
    if (!packed) {
        close(descriptor);
        return lk_fail(LK_ERR_NOMEM, "out of memory");
    }
    gzbuffer(packed, 1 << 18);
    lk_bytes contents = {0};
    lk_status status = inflate_all(packed, &contents);
    gzclose(packed);
    replace_file(array, contents.items, contents.count);
    return status;
}

lk_status lk_array_open(lk_array *array, const char *path)
{
    int descriptor;
    LK_TRY(lk_file_open(path, &descriptor));
    struct stat about;
    unsigned char magic[2];
    void *mapped = MAP_FAILED;
    if (fstat(descriptor, &about) == 0 && about.st_size > LARGEST_COPIED &&
        pread(descriptor, magic, 2, 0) == 2 && (magic[0] != 0x1f || magic[1] != 0x8b))
        mapped = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (mapped != MAP_FAILED) {
        close(descriptor);
        *array = (lk_array){mapped, (size_t)about.st_size, true};
        return LK_OK;
    }
    lk_status status = read_through_zlib(array, descriptor);
    if (status == LK_OK && !array->file_size)
        status = lk_fail(LK_ERR_DATA, "the file is empty");
    return status == LK_OK ? LK_OK : lk_fail_context(status, "%s", path);
}

static lk_status repack(lk_array *array, const lk_array_header *header, int64_t total)
{
    int64_t size = lk_stored_size(header->type);
    int64_t strides[LK_MAX_RANK + 1] = {0}, index[LK_MAX_RANK + 1] = {0}, from = 0;
    for (int64_t i = 0, stride = 1; i < header->rank; i++) {
        int64_t axis = header->column_major ? i : header->rank - 1 - i;
        strides[axis] = stride;
        stride *= header->dims[axis];
    }
    char *packed;
    LK_TRY(check_memory(total * size, lk_memory_available()));
    LK_TRY(LK_NEW(packed, total * size));
    for (int64_t to = 0; to < total; to++) {
        for (int64_t b = 0; b < size; b++)
            packed[to * size + b] =
                array->values[from * size + (header->big_endian ? size - 1 - b : b)];
        for (int axis = header->rank; axis-- > 0;
             from -= index[axis] * strides[axis], index[axis] = 0) {
            from += strides[axis];
            if (++index[axis] < header->dims[axis])
                break;
        }
    }
    replace_file(array, packed, (size_t)(total * size));
    array->values = packed;
    return LK_OK;
}

lk_status lk_array_adopt(lk_array *array, const lk_array_header *header)
{
    if (header->rank < 1)
        return lk_fail(LK_ERR_DATA,
                       "it holds a lone number; its first axis must count the samples");
    array->type = header->type;
    array->count = header->dims[0];
    array->sample.rank = header->rank - 1;
    memcpy(array->sample.dims, header->dims + 1, sizeof array->sample.dims);
    int64_t total = lk_size_mul(array->count, lk_shape_count(&array->sample));
    int64_t claimed = lk_size_mul(total, lk_stored_size(array->type));
    int64_t held = (int64_t)(array->file_size - header->size);
    if (claimed != held)
        return lk_fail(LK_ERR_DATA,
                       "it is %s: its header gives %s samples of %s, in %s bytes, but %s follow",
                       claimed > held ? "truncated" : "too long", lk_count_text(array->count).text,
                       lk_shape_text(&array->sample).text, lk_count_text(claimed).text,
                       lk_count_text(held).text);
    if (!total)
        return lk_fail(LK_ERR_DATA, "it is empty: it holds no samples");
    array->values = array->file + header->size;
    bool swapped = header->big_endian && lk_stored_size(array->type) > 1;
    return swapped || (header->column_major && header->rank > 1) ? repack(array, header, total)
                                                                 : LK_OK;
}

static double value_at(const lk_array *array, int64_t index)
{
    union {
        uint64_t u64;
        int64_t i64;
        int32_t i32;
        int16_t i16;
        int8_t i8;
        float f32;
        double f64;
    } cell = {0};
    int64_t size = lk_stored_size(array->type);
    memcpy(&cell, array->values + index * size, (size_t)size);
    switch (array->type) {
    case LK_STORED_I8:
        return cell.i8;
    case LK_STORED_I16:
        return cell.i16;
    case LK_STORED_I32:
        return cell.i32;
    case LK_STORED_I64:
        return (double)cell.i64;
    case LK_STORED_F16:
        return lk_from_half((uint16_t)cell.u64);
    case LK_STORED_F32:
        return cell.f32;
    case LK_STORED_F64:
        return cell.f64;
    default:
        return (double)cell.u64;
    }
}

void lk_array_convert(const lk_array *array, int64_t first, int64_t count, lk_dtype dtype,
                      void *out)
{
    const char *from = array->values + first * lk_stored_size(array->type);
    if ((array->type == LK_STORED_F32 && dtype == LK_FLOAT32) ||
        (array->type == LK_STORED_F64 && dtype == LK_FLOAT64) ||
        (array->type == LK_STORED_I64 && dtype == LK_INT64)) {
        memcpy(out, from, (size_t)(count * lk_dtype_size(dtype)));
    } else if (array->type == LK_STORED_U8 && dtype == LK_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)out)[i] = (unsigned char)from[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            lk_value_set(out, dtype, i, value_at(array, first + i));
    }
}

int64_t lk_array_find_non_finite(const lk_array *array, lk_dtype dtype)
{
    enum { PIECE = 1024 };
    int64_t total = array->type < LK_STORED_F16 ? 0 : array->count * lk_shape_count(&array->sample);
    for (int64_t first = 0; first < total; first += PIECE) {
        union {
            float f32[PIECE];
            double f64[PIECE];
        } piece;
        int64_t count = lk_min(PIECE, total - first);
        lk_array_convert(array, first, count, dtype == LK_FLOAT64 ? dtype : LK_FLOAT32, &piece);
        for (int64_t i = 0; i < count; i++)
            if (dtype == LK_FLOAT64 ? !isfinite(piece.f64[i]) : !isfinite(piece.f32[i]))
                return first + i;
    }
    return -1;
}

uint64_t lk_array_hash(const lk_array *array, uint64_t seed)
{
    int64_t about[] = {array->type, array->count, lk_shape_count(&array->sample)};
    return lk_hash(lk_hash(seed, about, sizeof about), array->values,
                   (size_t)(about[1] * about[2] * lk_stored_size(array->type)));
}
