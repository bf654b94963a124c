#include "device/samples.h"

#include "base/hash.h"
#include "base/text.h"

#include <string.h>

void lk_samples_clear(lk_value *value)
{
    value->rows = 0;
    value->borrowed = NULL;
    value->sequence_ends.count = value->continues.count = value->owned.count = 0;
    value->row_ends.count = value->entries.count = 0;
}

void lk_samples_free(lk_value *value)
{
    free(value->sequence_ends.items);
    free(value->continues.items);
    free(value->owned.items);
    free(value->row_ends.items);
    free(value->entries.items);
    *value = (lk_value){0};
}

lk_status lk_samples_add_unset(lk_value *value, int64_t count, void **rows)
{
    size_t bytes = (size_t)lk_size_mul(count, lk_samples_row_bytes(value));
    LK_TRY(LK_RESERVE(value->owned, value->owned.count + bytes + 1));
    *rows = value->owned.items + value->owned.count;
    value->owned.count += bytes;
    value->rows += count;
    return LK_OK;
}

lk_status lk_samples_add_dense(lk_value *value, int64_t count, void **rows)
{
    LK_TRY(lk_samples_add_unset(value, count, rows));
    memset(*rows, 0, (size_t)(count * lk_samples_row_bytes(value)));
    return LK_OK;
}

lk_status lk_samples_end_row(lk_value *value)
{
    LK_TRY(LK_PUSH(value->row_ends, (int64_t)value->entries.count));
    value->rows++;
    return LK_OK;
}

lk_status lk_samples_end_sequence(lk_value *value)
{
    return LK_PUSH(value->sequence_ends, value->rows);
}

static lk_status add_entries(lk_value *to, const lk_value *from, int64_t row)
{
    if (from->sparse) {
        for (int64_t k = lk_samples_entry(from, row); k < lk_samples_entry(from, row + 1); k++)
            LK_TRY(LK_PUSH(to->entries, from->entries.items[k]));
        return LK_OK;
    }
    const char *values = lk_samples_row(from, row);
    for (int64_t i = 0, width = lk_shape_count(&from->shape); i < width; i++) {
        double value = lk_value_get(values, from->dtype, i);
        if (value != 0)
            LK_TRY(LK_PUSH(to->entries, (lk_link){i, value}));
    }
    return LK_OK;
}

lk_status lk_samples_add_sparse(lk_value *to, const lk_value *from, int64_t first, int64_t count)
{
    for (int64_t row = first; row < first + count; row++) {
        LK_TRY(add_entries(to, from, row));
        LK_TRY(lk_samples_end_row(to));
    }
    return LK_OK;
}

lk_status lk_samples_check_fit(const lk_value *value, const char *input, const lk_shape *shape,
                               bool is_sequence)
{
    lk_shape have = lk_shape_squeezed(&value->shape), want = lk_shape_squeezed(shape);
    if (!lk_shape_equal(&have, &want))
        return lk_fail(LK_ERR_SHAPE, "'%s' takes samples of %s, not %s", input,
                       lk_shape_text(shape).text, lk_shape_text(&value->shape).text);
    if (!lk_samples_count(value))
        return lk_fail(LK_ERR_SHAPE, "the value for '%s' is empty", input);
    if (is_sequence && !value->sequence_ends.count)
        return lk_fail(LK_ERR_SHAPE,
                       "'%s' takes sequences; give it a value with lk_value_set_sequences()",
                       input);
    for (int64_t i = 0; !is_sequence && i < (int64_t)value->sequence_ends.count; i++)
        if (lk_samples_length(value, i) != 1)
            return lk_fail(LK_ERR_SHAPE, "'%s' takes no sequences; declare it with sequence: true",
                           input);
    return LK_OK;
}

uint64_t lk_samples_hash(const lk_value *value, uint64_t seed)
{
    if (value->sequence_ends.count)
        seed =
            lk_hash(seed, value->sequence_ends.items, value->sequence_ends.count * sizeof(int64_t));
    if (!value->sparse)
        return lk_hash(seed, value->rows ? lk_samples_row(value, 0) : NULL,
                       (size_t)(value->rows * lk_samples_row_bytes(value)));
    seed = lk_hash(seed, value->row_ends.items, value->row_ends.count * sizeof(int64_t));
    return lk_hash(seed, value->entries.items, value->entries.count * sizeof(lk_link));
}

void lk_samples_read(const lk_value *value, int64_t first, int64_t count, lk_dtype dtype, void *out)
{
    int64_t width = lk_shape_count(&value->shape);
    size_t bytes = (size_t)(count * width * lk_dtype_size(dtype));
    if (!bytes)
        return;
    if (value->sparse) {
        memset(out, 0, bytes);
        for (int64_t r = 0, k = lk_samples_entry(value, first); r < count; r++) {
            for (; k < lk_samples_entry(value, first + r + 1); k++) {
                lk_link entry = value->entries.items[k];
                int64_t at = r * width + entry.index;
                lk_value_set(out, dtype, at, lk_value_get(out, dtype, at) + entry.weight);
            }
        }
    } else if (dtype == value->dtype) {
        memcpy(out, lk_samples_row(value, first), bytes);
    } else {
        const char *rows = lk_samples_row(value, first);
        for (int64_t i = 0; i < count * width; i++)
            lk_value_set(out, dtype, i, lk_value_get(rows, value->dtype, i));
    }
}
