/* The sum of a table's gradient, of which each worker has only the rows that it looked up.
 *
 * The hosts tell each other the row numbers, every rank gets all workers' rows, and adds them along
 * the workers' tree. An absent row counts as +0, so the sum has the bits of a dense one.
 * Buffers grow with the largest step so far. */
#ifndef LK_DISTRIBUTED_ROWS_H
#define LK_DISTRIBUTED_ROWS_H

#include "distributed/crew.h"
#include "learners/learner.h"

typedef struct lk_rows lk_rows;

/* A tensor [rows, ...] whose gradient comes as rows. It is a bucket of its own. */
typedef struct lk_table_of_rows {
    size_t tensor, bucket;
    int64_t rows;
} lk_table_of_rows;

typedef struct lk_rows_desc {
    lk_crew *crew; /* it gets the memory, and must outlive the rows */
    lk_table_of_rows table;
    int lanes;  /* how many steps may be under way */
    void *sums; /* flat, and zero where the table lies */
    double *non_finite, *accepted;
} lk_rows_desc;

/* The caller destroys `*out`, even after a failure. */
lk_status lk_rows_create(const lk_rows_desc *desc, lk_rows **out);
void lk_rows_destroy(lk_rows *self);

/* The table's sums for a learner, with the spans that an accepted step has touched. */
lk_stripe lk_rows_stripe(const lk_rows *self);

/* Notes the distinct rows that a turn's worker has, and gives the place for their values on the
 * device. A turn that does not call it, or for which it fails, has none. */
lk_status lk_rows_take(lk_rows *self, int64_t turn, const int64_t numbers[], int64_t count,
                       void **values);

/* Then a step calls these in order, on all ranks. start() follows the last turn's gradient, and
 * waits for the other hosts' row numbers. admit() follows the vote, and clear() the update. */
lk_status lk_rows_start(lk_rows *self);
lk_status lk_rows_finish(lk_rows *self);
lk_status lk_rows_admit(lk_rows *self);
lk_status lk_rows_clear(lk_rows *self);

#endif
