/* The geometry that convolution and pooling share. */
#ifndef LK_GRAPH_OPS_WINDOW_H
#define LK_GRAPH_OPS_WINDOW_H

#include "graph/build.h"

#define LK_PER_AXIS .list_limit = LK_WINDOW_AXES

#define LK_PAD_OPTIONS                                                                            \
    {"pad",                                                                                       \
     LK_OPTION_WHOLE,                                                                             \
     "0",                                                                                         \
     "cells added on each side. `same` and `auto` give ceil(size / stride) outputs: `same` puts " \
     "any odd cell last, and `auto` centres the windows as CNTK does",                            \
     "same auto valid",                                                                           \
     LK_PER_AXIS},                                                                                \
    {                                                                                             \
        "pad_end", LK_OPTION_WHOLE, "null",                                                       \
            "those at the end, where `pad` is a number that differs", LK_PER_AXIS                 \
    }

/* An image's own axes are the last `axes` of LK_WINDOW_AXES. */
typedef struct lk_geometry {
    int axes;
    lk_window window;
    int64_t in[LK_WINDOW_AXES], out[LK_WINDOW_AXES];
} lk_geometry;

/* Reads one number for each of `axes`, into the last places of `values`. All else there becomes
 * `otherwise`. */
lk_status lk_read_per_axis(const lk_attr *attrs, const char *key, int axes, int64_t otherwise,
                           int64_t values[LK_WINDOW_AXES]);

/* For a window that slides over `image`, which is [C, ...]. It follows the attributes `size_key`,
 * "stride" (by default the size), "dilation", "pad", "pad_end" and "ceil". */
lk_status lk_geometry_read(const lk_op_call *call, lk_var image, const char *size_key,
                           lk_geometry *geometry);

/* For the convolution whose result is shaped like `image`. It also follows "output_pad" and
 * "output_size". */
lk_status lk_geometry_read_transposed(const lk_op_call *call, lk_var image, lk_geometry *geometry);

/* Channels-last, with the value type and the rows of `like`. */
lk_type lk_image_type(lk_var like, int axes, const int64_t size[LK_WINDOW_AXES], int64_t channels);

/* One cell, which steps to every cell. */
lk_window lk_unit_window(void);

/* Describes a kernel of one group between the channels-last images `x` and `y`. */
void lk_window_describe(lk_kernel_kind kind, const lk_node *node, const lk_type *x,
                        const lk_type *y, const lk_sizes *sizes, lk_kernel_desc *desc);

/* Linear primitives on channels-last images, or their transposes. A window may hold no real cell.
 * The weight is [filters, size..., channels / groups]. */
lk_var lk_window_sums(lk_var x, const lk_window *window, bool transposed, const lk_type *result);
lk_var lk_convolve(lk_var x, lk_var weight, const lk_window *window, bool transposed,
                   const lk_type *result);

#endif
