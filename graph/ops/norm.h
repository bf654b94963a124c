/* What batch normalisation shares with the norms of a sample. */
#ifndef LK_GRAPH_OPS_NORM_H
#define LK_GRAPH_OPS_NORM_H

#include "graph/graph.h"

/* For each channel, which is the last axis: the sum of g, and as its sibling of g (x - center). */
lk_var lk_centered_sums(lk_var g, lk_var x, lk_var center);

#endif
