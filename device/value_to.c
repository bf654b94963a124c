/* The public calls that read an lk_value. */
#include "device/samples.h"

#include <inttypes.h>
#include <string.h>

lk_status lk_value_type(const lk_value *value, lk_dtype *dtype, lk_shape *shape, bool *sparse)
{
    if (!value)
        return lk_fail(LK_ERR_ARGUMENT, "lk_value_type: the value is NULL");
    if (dtype)
        *dtype = value->dtype;
    if (shape)
        *shape = value->shape;
    if (sparse)
        *sparse = value->sparse;
    return LK_OK;
}

size_t lk_value_count(const lk_value *value)
{
    return value ? (size_t)lk_samples_count(value) : 0;
}

size_t lk_value_length(const lk_value *value, size_t index)
{
    return index < lk_value_count(value) ? (size_t)lk_samples_length(value, (int64_t)index) : 0;
}

size_t lk_value_longest(const lk_value *value)
{
    int64_t longest = 0;
    for (int64_t i = 0; value && i < lk_samples_count(value); i++)
        longest = lk_max(longest, lk_samples_length(value, i));
    return (size_t)longest;
}

size_t lk_value_samples(const lk_value *value)
{
    return value ? (size_t)value->rows : 0;
}

size_t lk_value_entries(const lk_value *value)
{
    if (!value || value->sparse)
        return value ? value->entries.count : 0;
    size_t count = 0;
    for (int64_t i = value->rows * lk_shape_count(&value->shape); i-- > 0;)
        count += lk_value_get(lk_samples_row(value, 0), value->dtype, i) != 0;
    return count;
}

static lk_status check_room(const lk_value *value, bool given, size_t room, size_t needed,
                            const char *unit)
{
    if (!value || !given)
        return lk_fail(LK_ERR_ARGUMENT, "the value, or an array for its contents, is NULL");
    return room == needed
               ? LK_OK
               : lk_fail(LK_ERR_SHAPE, "the value has %zu %s, not %zu", needed, unit, room);
}

static size_t bytes_of(const lk_value *value, size_t rows)
{
    return value ? (size_t)lk_size_mul((int64_t)rows, lk_samples_row_bytes(value)) : 0;
}

lk_status lk_value_to_array(const lk_value *value, void *values, size_t bytes)
{
    LK_TRY(check_room(value, values, bytes, bytes_of(value, lk_value_samples(value)), "bytes"));
    lk_samples_read(value, 0, value->rows, value->dtype, values);
    return LK_OK;
}

lk_status lk_value_to_padded(const lk_value *value, void *values, size_t bytes, uint8_t mask[])
{
    size_t count = lk_value_count(value), longest = lk_value_longest(value);
    LK_TRY(
        check_room(value, values, bytes, bytes_of(value, count * longest), "bytes with padding"));
    memset(values, 0, bytes);
    for (size_t i = 0; i < count; i++) {
        size_t length = lk_value_length(value, i);
        bool starts = !value->continues.count || !value->continues.items[i];
        lk_samples_read(value, lk_samples_first(value, (int64_t)i), (int64_t)length, value->dtype,
                        (char *)values + bytes_of(value, i * longest));
        for (size_t t = 0; mask && t < longest; t++)
            mask[i * longest + t] = t >= length    ? LK_MASK_PADDING
                                    : starts && !t ? LK_MASK_START
                                                   : LK_MASK_VALID;
    }
    return LK_OK;
}

static lk_status write_indices(const lk_value *sparse, int64_t indices[])
{
    for (int64_t row = 0; row < sparse->rows; row++) {
        int64_t first = lk_samples_entry(sparse, row);
        int64_t count = lk_samples_entry(sparse, row + 1) - first;
        if (count > 1 || (count && sparse->entries.items[first].weight != 1))
            return lk_fail(LK_ERR_SHAPE,
                           "sample %" PRId64 " is not one-hot; hardmax makes scores so", row);
        indices[row] = count ? sparse->entries.items[first].index : -1;
    }
    return LK_OK;
}

lk_status lk_value_to_indices(const lk_value *value, int64_t indices[], size_t samples)
{
    LK_TRY(check_room(value, indices, samples, lk_value_samples(value), "samples"));
    lk_value sparse = {.sparse = true};
    lk_status status = lk_samples_add_sparse(&sparse, value, 0, value->rows);
    if (status == LK_OK)
        status = write_indices(&sparse, indices);
    lk_samples_free(&sparse);
    return status;
}

lk_status lk_value_to_csc(const lk_value *value, int32_t starts[], int32_t indices[], void *values,
                          size_t entries)
{
    LK_TRY(check_room(value, starts && indices && values, entries, lk_value_entries(value),
                      "entries"));
    if (entries > INT32_MAX || lk_shape_count(&value->shape) > INT32_MAX)
        return lk_fail(LK_ERR_SHAPE, "the value is too large for 32-bit indices");
    lk_value sparse = {.sparse = true};
    lk_status status = lk_samples_add_sparse(&sparse, value, 0, value->rows);
    for (int64_t row = 0; status == LK_OK && row <= sparse.rows; row++)
        starts[row] = (int32_t)lk_samples_entry(&sparse, row);
    for (size_t k = 0; status == LK_OK && k < sparse.entries.count; k++) {
        indices[k] = (int32_t)sparse.entries.items[k].index;
        lk_value_set(values, value->dtype, (int64_t)k, sparse.entries.items[k].weight);
    }
    lk_samples_free(&sparse);
    return status;
}
