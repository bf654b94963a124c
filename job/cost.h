/* What it takes to run a model on a minibatch, from its plan. Nothing is computed. */
#ifndef LK_JOB_COST_H
#define LK_JOB_COST_H

#include "graph/graph.h"

typedef struct lk_cost {
    int64_t batch, steps; /* the caller's; the steps also serve for free axes */
    bool training;
    int64_t *flops_by_node; /* the caller's, for the user's nodes; may be NULL */

    int64_t flops; /* of products and convolutions, where a multiply-add is 2 */
    int64_t bytes; /* of all values but the parameters */
} lk_cost;

lk_status lk_cost_estimate(const lk_vars *outputs, lk_cost *cost);

#endif
