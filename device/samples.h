/* Inside an lk_value: samples on the host, dense or sparse, perhaps in sequences. */
#ifndef LK_DEVICE_SAMPLES_H
#define LK_DEVICE_SAMPLES_H

#include "device/link.h"
#include "device/value.h"
#include "lockstep/value.h"

/* Starts zeroed, but for what comes before `rows`. */
struct lk_value {
    lk_dtype dtype;
    lk_shape shape;
    bool sparse;

    int64_t rows;                   /* its samples */
    LK_LIST(int64_t) sequence_ends; /* the row after each sequence; empty if there are none */
    LK_LIST(bool) continues;        /* for each sequence; empty if all start */
    const char *borrowed;           /* dense rows, if they are not in `owned` */
    lk_bytes owned;
    LK_LIST(int64_t) row_ends; /* the entry after each sparse row */
    LK_LIST(lk_link) entries;
};

/* Empties it, and keeps its memory. */
void lk_samples_clear(lk_value *value);
void lk_samples_free(lk_value *value);

/* Of sequences. Where there are none, each row counts as one. */
static inline int64_t lk_samples_count(const lk_value *value)
{
    return value->sequence_ends.count ? (int64_t)value->sequence_ends.count : value->rows;
}

/* `index` may be the count. */
static inline int64_t lk_samples_first(const lk_value *value, int64_t index)
{
    return index && value->sequence_ends.count ? value->sequence_ends.items[index - 1] : index;
}

static inline int64_t lk_samples_length(const lk_value *value, int64_t index)
{
    return lk_samples_first(value, index + 1) - lk_samples_first(value, index);
}

/* Where a sparse row's entries start. `row` may be the number of rows. */
static inline int64_t lk_samples_entry(const lk_value *value, int64_t row)
{
    return row ? value->row_ends.items[row - 1] : 0;
}

static inline int64_t lk_samples_row_bytes(const lk_value *value)
{
    return lk_size_mul(lk_shape_count(&value->shape), lk_dtype_size(value->dtype));
}

static inline const char *lk_samples_row(const lk_value *value, int64_t row)
{
    return (value->borrowed ? value->borrowed : value->owned.items) +
           row * lk_samples_row_bytes(value);
}

/* Appends dense rows of zeros, and points `*rows` at them. */
lk_status lk_samples_add_dense(lk_value *value, int64_t count, void **rows);
lk_status lk_samples_add_unset(lk_value *value, int64_t count, void **rows); /* not zeroed */

/* These make a row of the entries, and a sequence of the rows, that are not yet in one. */
lk_status lk_samples_end_row(lk_value *value);
lk_status lk_samples_end_sequence(lk_value *value);

/* Appends some rows of any value to a sparse one. */
lk_status lk_samples_add_sparse(lk_value *to, const lk_value *from, int64_t first, int64_t count);

/* Checks that a caller's value suits an input. Axes of size 1 do not matter. */
lk_status lk_samples_check_fit(const lk_value *value, const char *input, const lk_shape *shape,
                               bool is_sequence);

uint64_t lk_samples_hash(const lk_value *value, uint64_t seed);

/* Writes some rows of any value out, dense, as `dtype`. */
void lk_samples_read(const lk_value *value, int64_t first, int64_t count, lk_dtype dtype,
                     void *out);

#endif
