#include "readers/array.h"

#include "base/half.h"
#include "base/pulse.h"

#include <string.h>

enum { LONGEST_HEADER = (1 << 16) + 12, REPACKED_AT_ONCE = 16 << 20 };

int64_t lk_stored_size(lk_stored_type type)
{
    static const int sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 4, 8};
    return sizes[type];
}

static bool is_same_type(lk_stored_type type, lk_dtype dtype)
{
    return (type == LK_STORED_F32 && dtype == LK_FLOAT32) ||
           (type == LK_STORED_F64 && dtype == LK_FLOAT64) ||
           (type == LK_STORED_I32 && dtype == LK_INT32) ||
           (type == LK_STORED_I64 && dtype == LK_INT64);
}

bool lk_stored_is(lk_stored_type type, const void *values, lk_dtype dtype)
{
    return is_same_type(type, dtype) && (uintptr_t)values % (uintptr_t)lk_dtype_size(dtype) == 0;
}

static double value_at(lk_stored_type type, const char *values, int64_t index)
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
    int64_t size = lk_stored_size(type);
    memcpy(&cell, values + index * size, (size_t)size);
    switch (type) {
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

void lk_stored_convert(lk_stored_type type, const char *values, int64_t count, lk_dtype dtype,
                       void *out)
{
    if (is_same_type(type, dtype)) {
        memcpy(out, values, (size_t)(count * lk_dtype_size(dtype)));
    } else if (type == LK_STORED_U8 && dtype == LK_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)out)[i] = (unsigned char)values[i];
    } else if (type == LK_STORED_F64 && dtype == LK_FLOAT32) {
        for (int64_t i = 0; i < count; i++)
            ((float *)out)[i] = (float)value_at(LK_STORED_F64, values, i);
    } else {
        for (int64_t i = 0; i < count; i++)
            lk_value_set(out, dtype, i, value_at(type, values, i));
    }
}

lk_status lk_array_read_header(const lk_blob *blob, lk_header_fn *parse, lk_array_header *header)
{
    lk_bytes scratch = {0};
    const char *bytes;
    int64_t size = lk_min(lk_blob_size(blob), LONGEST_HEADER);
    lk_status status = lk_blob_read(blob, 0, size, &scratch, &bytes);
    if (status == LK_OK)
        status = parse((const unsigned char *)bytes, (size_t)size, header);
    free(scratch.items);
    return status;
}

/* In column-major order, each element of a sample is a column with a value for every sample. In
 * row-major order, all of the values count as one such column. */
typedef struct repacker {
    const lk_array_header *header;
    const lk_blob *from;
    lk_shape sample;
    int64_t rows;
    lk_bytes scratch, block;
} repacker;

static int64_t stored_column(const lk_shape *sample, int64_t element)
{
    int64_t column = 0;
    for (int axis = sample->rank; axis-- > 0; element /= sample->dims[axis])
        column = column * sample->dims[axis] + element % sample->dims[axis];
    return column;
}

static lk_status repack_rows(repacker *r, int64_t first, int64_t count, lk_blob *to)
{
    int64_t size = lk_stored_size(r->header->type), width = lk_shape_count(&r->sample);
    LK_TRY(LK_RESERVE(r->block, (size_t)(count * width * size)));
    for (int64_t element = 0; element < width; element++) {
        const char *column;
        int64_t at = stored_column(&r->sample, element) * r->rows + first;
        LK_TRY(lk_blob_read(r->from, (int64_t)r->header->size + at * size, count * size,
                            &r->scratch, &column));
        for (int64_t row = 0; row < count; row++)
            for (int64_t b = 0; b < size; b++)
                r->block.items[(row * width + element) * size + b] =
                    column[row * size + (r->header->big_endian ? size - 1 - b : b)];
    }
    lk_pulse();
    return lk_blob_append(to, r->block.items, (size_t)(count * width * size));
}

static lk_status repack(lk_stored_array *array, const lk_array_header *header, lk_blob **blob)
{
    repacker r = {header, *blob, array->sample, array->count};
    if (!header->column_major)
        r = (repacker){header, *blob, .rows = array->count * lk_shape_count(&array->sample)};
    int64_t at_once = lk_max(1, REPACKED_AT_ONCE / 8 / lk_shape_count(&r.sample));
    lk_blob *copy;
    LK_TRY(lk_blob_create(&copy));
    lk_status status = LK_OK;
    for (int64_t first = 0; status == LK_OK && first < r.rows; first += at_once)
        status = repack_rows(&r, first, lk_min(at_once, r.rows - first), copy);
    free(r.scratch.items);
    free(r.block.items);
    lk_blob_close(*blob);
    *blob = copy;
    array->start = 0;
    return status == LK_OK ? lk_blob_read_ahead(copy) : status;
}

lk_status lk_array_adopt(lk_stored_array *array, const lk_array_header *header, lk_blob **blob)
{
    if (header->rank < 1)
        return lk_fail(LK_ERR_DATA,
                       "it holds a lone number; its first axis must count the samples");
    *array =
        (lk_stored_array){(int64_t)header->size, header->type, header->dims[0], {header->rank - 1}};
    memcpy(array->sample.dims, header->dims + 1, sizeof array->sample.dims);
    int64_t total = lk_size_mul(array->count, lk_shape_count(&array->sample));
    int64_t claimed = lk_size_mul(total, lk_stored_size(array->type));
    int64_t held = lk_blob_size(*blob) - array->start;
    if (claimed != held)
        return lk_fail(LK_ERR_DATA,
                       "it is %s: its header gives %s samples of %s, in %s bytes, but %s follow",
                       claimed > held ? "truncated" : "too long", lk_count_text(array->count).text,
                       lk_shape_text(&array->sample).text, lk_count_text(claimed).text,
                       lk_count_text(held).text);
    if (!total)
        return lk_fail(LK_ERR_DATA, "it is empty: it holds no samples");
    bool swapped = header->big_endian && lk_stored_size(array->type) > 1;
    return swapped || (header->column_major && header->rank > 1) ? repack(array, header, blob)
                                                                 : LK_OK;
}
