/* What the convolutions with shared and with unshared weights have in common. */
#ifndef LK_GRAPH_OPS_CONV_H
#define LK_GRAPH_OPS_CONV_H

#include "graph/ops/window.h"

/* Named as in the forward convolution, whose transpose goes from `filters` to `channels`. */
typedef struct lk_convolution {
    lk_geometry geometry;
    int64_t channels, filters, groups;
    int64_t shared[LK_WINDOW_AXES]; /* 0 where each position has weights of its own */
    bool transposed;
} lk_convolution;

enum { LK_MAX_UNSHARED_KERNEL = 256 };

/* `x` and the result are channels-last. `weight` is as the user has it. */
lk_var lk_convolve_unshared(const lk_convolution *conv, lk_var x, lk_var weight);

#endif
