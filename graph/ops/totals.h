/* What a worker reports of a loss or a metric: float64 scalars, which add up over the workers. */
#ifndef LK_GRAPH_OPS_TOTALS_H
#define LK_GRAPH_OPS_TOTALS_H

#include "lockstep/graph.h"

/* The sum of all of `x`, and the number of its samples. `x` is a batch. */
lk_var lk_minibatch_sum(lk_var x);
lk_var lk_minibatch_count(lk_var x);

/* `sum`, which may be NULL, plus the sum of all of a * b. */
lk_var lk_add_products(lk_var sum, lk_var a, lk_var b);

#endif
