/* The public calls that make an lk_value. */
#include "base/text.h"
#include "device/samples.h"

#include <inttypes.h>
#include <string.h>

void lk_value_destroy(lk_value *value)
{
    if (value)
        lk_samples_free(value);
    free(value);
}

/* `given` is false if one of the caller's arrays is NULL. */
static lk_status start(lk_dtype dtype, const lk_shape *shape, bool given, size_t samples,
                       lk_value **out)
{
    if (out)
        *out = NULL;
    if (!out || !shape || !given)
        return lk_fail(LK_ERR_ARGUMENT, "a value's shape, arrays and result may not be NULL");
    if ((unsigned)dtype >= LK_DTYPE_COUNT)
        return lk_fail(LK_ERR_ARGUMENT, "there is no value type %d", (int)dtype);
    if (shape->rank < 0 || shape->rank > LK_MAX_RANK)
        return lk_fail(LK_ERR_SHAPE, "a shape has 0 to %d axes, not %d", LK_MAX_RANK, shape->rank);
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] < 1)
            return lk_fail(LK_ERR_SHAPE, "the sizes of %s must be positive",
                           lk_shape_text(shape).text);
    lk_value empty = {dtype, *shape};
    if (samples >= (size_t)LK_TOO_LARGE ||
        lk_size_mul((int64_t)samples, lk_samples_row_bytes(&empty)) >= LK_TOO_LARGE)
        return lk_fail(LK_ERR_NOMEM, "no memory can hold %zu samples of %s", samples,
                       lk_shape_text(shape).text);
    LK_TRY(LK_NEW(*out, 1));
    **out = empty;
    return LK_OK;
}

static lk_status finish(lk_status status, lk_value **out)
{
    if (status != LK_OK) {
        lk_value_destroy(*out);
        *out = NULL;
    }
    return status;
}

static lk_status add_rows(lk_value *value, const void *values, int64_t count)
{
    void *rows;
    LK_TRY(lk_samples_add_dense(value, count, &rows));
    memcpy(rows, values, (size_t)(count * lk_samples_row_bytes(value)));
    return LK_OK;
}

lk_status lk_value_from_array(lk_dtype dtype, const lk_shape *shape, const void *values,
                              size_t samples, lk_value **out)
{
    LK_TRY(start(dtype, shape, values, samples, out));
    return finish(add_rows(*out, values, (int64_t)samples), out);
}

lk_status lk_value_view(lk_dtype dtype, const lk_shape *shape, const void *values, size_t samples,
                        lk_value **out)
{
    LK_TRY(start(dtype, shape, values, samples, out));
    (*out)->borrowed = values;
    (*out)->rows = (int64_t)samples;
    return LK_OK;
}

static lk_status add_entry(lk_value *value, int64_t index, double weight)
{
    if (index < 0 || index >= value->shape.dims[0])
        return lk_fail(LK_ERR_SHAPE,
                       "sample %" PRId64 " has the index %" PRId64 ", outside 0 to %" PRId64,
                       value->rows, index, value->shape.dims[0] - 1);
    return LK_PUSH(value->entries, (lk_link){index, weight});
}

static lk_status add_indices(lk_value *value, const int64_t indices[], size_t samples)
{
    value->sparse = true;
    for (size_t i = 0; i < samples; i++) {
        if (indices[i] != -1)
            LK_TRY(add_entry(value, indices[i], 1));
        LK_TRY(lk_samples_end_row(value));
    }
    return LK_OK;
}

lk_status lk_value_from_indices(int64_t classes, const int64_t indices[], size_t samples,
                                lk_value **out)
{
    LK_TRY(start(LK_FLOAT32, &(lk_shape){1, {classes}}, indices, samples, out));
    return finish(add_indices(*out, indices, samples), out);
}

static lk_status add_columns(lk_value *value, const int32_t starts[], const int32_t indices[],
                             const void *values, size_t samples)
{
    value->sparse = true;
    for (size_t i = 0; i < samples; i++)
        if (starts[0] != 0 || starts[i + 1] < starts[i])
            return lk_fail(LK_ERR_SHAPE,
                           "the starts must rise from 0, but sample %zu runs from %d to %d", i,
                           starts[i], starts[i + 1]);
    for (size_t i = 0; i < samples; i++) {
        for (int32_t k = starts[i]; k < starts[i + 1]; k++)
            LK_TRY(add_entry(value, indices[k], lk_value_get(values, value->dtype, k)));
        LK_TRY(lk_samples_end_row(value));
    }
    return LK_OK;
}

lk_status lk_value_from_csc(lk_dtype dtype, int64_t width, const int32_t starts[],
                            const int32_t indices[], const void *values, size_t samples,
                            lk_value **out)
{
    bool given = starts && indices && values;
    lk_status status = start(dtype, &(lk_shape){1, {width}}, given, samples, out);
    return given && status == LK_OK
               ? finish(add_columns(*out, starts, indices, values, samples), out)
               : status;
}

static lk_status read_mask(const uint8_t mask[], size_t longest, size_t sequence, size_t *length)
{
    for (*length = 0; *length < longest && mask[*length] != LK_MASK_PADDING;)
        ++*length;
    for (size_t t = 0; t < longest; t++)
        if (mask[t] > (t >= *length ? LK_MASK_PADDING : t ? LK_MASK_VALID : LK_MASK_START))
            return lk_fail(LK_ERR_SHAPE,
                           "the mask of sequence %zu has %d at step %zu; only its first step may "
                           "be a start, and padding comes last",
                           sequence, mask[t], t);
    return LK_OK;
}

static lk_status add_padded(lk_value *value, const char *values, const uint8_t mask[], size_t count,
                            size_t longest)
{
    for (size_t i = 0; i < count; i++) {
        size_t length = longest;
        if (mask) {
            LK_TRY(read_mask(mask + i * longest, longest, i, &length));
            LK_TRY(LK_PUSH(value->continues, length && mask[i * longest] == LK_MASK_VALID));
        }
        LK_TRY(add_rows(value, values + i * longest * (size_t)lk_samples_row_bytes(value),
                        (int64_t)length));
        LK_TRY(lk_samples_end_sequence(value));
    }
    return LK_OK;
}

lk_status lk_value_from_padded(lk_dtype dtype, const lk_shape *shape, const void *values,
                               const uint8_t mask[], size_t count, size_t longest, lk_value **out)
{
    size_t samples;
    if (__builtin_mul_overflow(count, longest, &samples))
        samples = SIZE_MAX;
    LK_TRY(start(dtype, shape, values, samples, out));
    return finish(add_padded(*out, values, mask, count, longest), out);
}

lk_status lk_value_set_sequences(lk_value *value, const int64_t lengths[], const bool starts[],
                                 size_t count)
{
    if (!value || !lengths)
        return lk_fail(LK_ERR_ARGUMENT,
                       "lk_value_set_sequences: the value or the lengths are NULL");
    int64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        if (lengths[i] < 0)
            return lk_fail(LK_ERR_SHAPE, "sequence %zu has the length %" PRId64, i, lengths[i]);
        total = lk_size_add(total, lengths[i]);
    }
    if (total != value->rows)
        return lk_fail(LK_ERR_SHAPE,
                       "the lengths add up to %" PRId64 ", but there are %" PRId64 " samples",
                       total, value->rows);
    LK_TRY(LK_RESERVE(value->sequence_ends, count));
    LK_TRY(LK_RESERVE(value->continues, count));
    value->sequence_ends.count = value->continues.count = count;
    total = 0;
    for (size_t i = 0; i < count; i++) {
        value->sequence_ends.items[i] = total += lengths[i];
        value->continues.items[i] = starts && !starts[i];
    }
    return LK_OK;
}

static lk_status add_slice(lk_value *slice, const lk_value *value, int64_t first, int64_t end)
{
    int64_t row = lk_samples_first(value, first), rows = lk_samples_first(value, end) - row;
    for (int64_t i = first; value->sequence_ends.count && i < end; i++) {
        LK_TRY(LK_PUSH(slice->sequence_ends, lk_samples_first(value, i + 1) - row));
        LK_TRY(LK_PUSH(slice->continues, value->continues.count && value->continues.items[i]));
    }
    slice->sparse = value->sparse;
    if (value->sparse)
        return lk_samples_add_sparse(slice, value, row, rows);
    slice->borrowed = rows ? lk_samples_row(value, row) : NULL;
    slice->rows = rows;
    return LK_OK;
}

lk_status lk_value_slice(const lk_value *value, size_t first, size_t count, lk_value **out)
{
    LK_TRY(start(value ? value->dtype : LK_FLOAT32, value ? &value->shape : NULL, true, 0, out));
    size_t all = lk_value_count(value);
    if (first > all || count > all - first)
        return finish(
            lk_fail(LK_ERR_SHAPE, "cannot take %zu from place %zu of %zu", count, first, all), out);
    return finish(add_slice(*out, value, (int64_t)first, (int64_t)(first + count)), out);
}
