/* The pieces in which a plan's gradients leave. They do not affect the bits. */
#ifndef LK_TRAIN_BUCKETS_H
#define LK_TRAIN_BUCKETS_H

#include "distributed/strategy.h"
#include "graph/plan.h"

/* Starts zeroed. */
typedef struct lk_buckets {
    LK_LIST(lk_range) ranges;
    LK_LIST(size_t) steps_before; /* each is complete after so many steps of the plan */
    LK_LIST(lk_table_of_rows) tables;
    size_t messages; /* how many ranges there would be, were they not joined */
} lk_buckets;

/* In both, the plan's first outputs are the gradients, in the flat order. */

/* Whether the gradients that the plan gives as rows had better be dense. */
bool lk_buckets_refuse_rows(const lk_attr *distributed, const lk_flat *flat, const lk_plan *plan);

/* If they are `joined`, only a table parts them, and the last waits for the whole plan. */
lk_status lk_buckets_lay_out(lk_buckets *buckets, const lk_flat *flat, const lk_plan *plan,
                             bool joined);
void lk_buckets_free(lk_buckets *buckets);

#endif
