/* Reading the sequences of a dataset. Each thread needs an lk_reading of its own. */
#ifndef LK_READERS_READING_H
#define LK_READERS_READING_H

#include "readers/dataset.h"
#include "readers/packed.h"

/* Starts zeroed. */
typedef struct lk_reading {
    const lk_dataset *dataset;
    struct lk_index_reader *readers; /* by source */
    size_t reader_count;
    int64_t *numbers;
    lk_cursor cursor;
} lk_reading;

/* It ends any reading before. The dataset need not outlive it. */
lk_status lk_reading_begin(lk_reading *reading, const lk_dataset *dataset);
void lk_reading_end(lk_reading *reading);

/* That of its longest field. It reads only the index. */
lk_status lk_read_length(lk_reading *reading, int64_t sequence, int64_t *length);

/* Some steps of a sequence. Their count may pass its end. An input that has one sample for the
 * whole sequence gives that with any steps. */
typedef struct lk_steps {
    int64_t sequence, first, count;
} lk_steps;

typedef struct lk_read_rows {
    const lk_value *value; /* of any type, dense or sparse */
    int64_t first, count;
} lk_read_rows;

/* What was read. Starts zeroed, and keeps its memory from one sequence to the next. */
typedef struct lk_sequence {
    lk_read_rows *rows; /* by field */
    lk_value *values;
    size_t field_count;
    int64_t held; /* 1 + the number of the sequence in `values`, or 0 */
} lk_sequence;

typedef struct lk_draw {
    int64_t epoch;      /* keys the augmentation */
    const bool *wanted; /* by field, or NULL for all; the others may get only their `count` */
} lk_draw;

lk_status lk_read_sequence(lk_reading *reading, lk_steps steps, lk_draw draw, lk_sequence *out);
void lk_sequence_free(lk_sequence *sequence);

/* Appends rows to a value of any type, dense or sparse. */
lk_status lk_rows_append(lk_read_rows rows, lk_value *to);

#endif
