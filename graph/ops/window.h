/* The geometry that convolution and pooling share. */
#ifndef LK_GRAPH_OPS_WINDOW_H
#define LK_GRAPH_OPS_WINDOW_H

#include "graph/build.h"

#define LK_PAD_OPTION                                                                           \
    {                                                                                           \
        "pad", LK_OPTION_WHOLE, "0",                                                            \
            "cells added on each side; `same` gives ceil(size / stride) outputs, with any odd " \
            "cell last",                                                                        \
            "same valid", 2                                                                     \
    }

/* Reads the window from the attributes `size_key`, "stride" (by default the size) and "pad", for
 * the image [C, H, W] that is the call's first input. `result` is channels-last, with C channels.
 */
lk_status lk_window_read(const lk_op_call *call, const char *size_key, lk_window *window,
                         lk_type *result);

/* Describes a kernel between the channels-last images `x` and `y`. */
void lk_window_describe(lk_kernel_kind kind, const lk_node *node, const lk_type *x,
                        const lk_type *y, const lk_sizes *sizes, lk_kernel_desc *desc);

#endif
