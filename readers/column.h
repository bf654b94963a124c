/* One input's data, from an array or as a value. */
#ifndef LK_READERS_COLUMN_H
#define LK_READERS_COLUMN_H

#include "readers/array.h"
#include "readers/dataset.h"

/* Starts zeroed. */
typedef struct lk_column {
    const lk_field *field;
    const lk_attr *source; /* NULL for a caller's value */

    lk_array array; /* its `count` is of rows */
    bool holds_indices;
    int64_t length; /* of each of the array's sequences */

    const lk_value *value; /* instead of the array; it may be `own` */
    lk_value own;
} lk_column;

void lk_column_close(lk_column *column);

/* Checks an array that was read from `path` against the field. A sequence's steps are its second
 * axis. */
lk_status lk_column_adopt_array(lk_column *column, const char *path, const lk_log *log);

/* The failures of a field with classes, for an index and for a row that adds up to `sum`. */
lk_status lk_check_label(const lk_field *field, double label);
lk_status lk_check_one_hot(const lk_field *field, double value, double sum, bool is_complete);

int64_t lk_column_count(const lk_column *column);
int64_t lk_column_length(const lk_column *column, int64_t sequence);
uint64_t lk_column_hash(const lk_column *column);

void lk_column_read(const lk_column *column, lk_steps steps, void *out);
lk_status lk_column_read_sparse(const lk_column *column, lk_steps steps, lk_value *out);

#endif
