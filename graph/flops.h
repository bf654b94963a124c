/* The arithmetic of products and convolutions, where a multiply-add is 2. All else counts 0. */
#ifndef LK_GRAPH_FLOPS_H
#define LK_GRAPH_FLOPS_H

#include "graph/plan.h"

/* Of a node in a plan's graph. */
int64_t lk_node_flops(const lk_node *node, const lk_sizes *sizes);

/* Adds to `by_node`, which is for the user's nodes, unless that is NULL. */
int64_t lk_plan_flops(const lk_plan *plan, const lk_sizes *sizes, int64_t by_node[]);

#endif
