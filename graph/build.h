/* Builders of primitives, for compositions, gradient rules and passes. Each passes a poisoned input
 * on, so they nest freely. */
#ifndef LK_GRAPH_BUILD_H
#define LK_GRAPH_BUILD_H

#include "graph/op.h"

/* Scalar constants. The last is the value that a dimension has in each minibatch. */
lk_var lk_number(lk_var like, double value);
lk_var lk_typed_number(lk_graph *graph, lk_dtype dtype, double value);
lk_var lk_dim_number(lk_graph *graph, lk_dtype dtype, lk_dim size);

/* True if all of `x` is one known real number. */
bool lk_is_known(lk_var x, double *value);

/* An element-wise formula, with broadcasting: LK_EACH(ADD, a, b). */
lk_var lk_each(lk_map_op formula, const lk_var inputs[]);
#define LK_EACH(formula, ...) \
    lk_each(LK_MAP_##formula, (const lk_var[LK_MAP_MAX_ARGS]){__VA_ARGS__})

/* These give `x` itself where there is nothing to do. */
lk_var lk_cast(lk_var x, lk_dtype dtype);
lk_var lk_broadcast(lk_var x, const lk_type *extent);
lk_var lk_reshape(lk_var x, const lk_shape *shape);
lk_var lk_view_as(lk_var x, const lk_type *extent);
lk_var lk_flatten(lk_var x);
lk_var lk_permute(lk_var x, const uint8_t order[]);
lk_var lk_channels_last(lk_var x);  /* [C, ...] to [..., C] */
lk_var lk_channels_first(lk_var x); /* and back */
lk_var lk_stop_gradient(lk_var x);

lk_var lk_part(lk_var x, int axis, int64_t first, int64_t size);
lk_var lk_concat(const lk_var parts[], size_t count, int axis);

/* Up to LK_MAX_PARTS, in order along an axis of `shape`, with zeros between them. */
lk_var lk_place_parts(const lk_var parts[], const int64_t firsts[], size_t count, int axis,
                      const lk_shape *shape);

/* The type in which a kernel other than the map moves values of this one. */
static inline lk_dtype lk_kernel_dtype(lk_dtype dtype)
{
    return dtype == LK_FLOAT32 || dtype == LK_BFLOAT16 || dtype == LK_BOOL ? LK_FLOAT32
                                                                           : LK_FLOAT64;
}

/* float64 cannot hold an int64, but it holds each of two halves that add up to it. */
lk_var lk_half_of(lk_var x, bool high);

/* The failure for two operands on different dynamic axes. */
lk_status lk_refuse_rows(lk_var a, lk_var b);

void lk_invert_order(int rank, const uint8_t order[], uint8_t inverse[LK_MAX_RANK]);

/* Bit i stands for the sample's axis i. Reduced axes stay, with size 1. */
typedef unsigned lk_axes;
#define LK_ALL_AXES (~0U)
lk_var lk_reduce_axes(lk_var x, lk_reduce_op op, lk_axes axes);
lk_var lk_drop_axes(lk_var x, lk_axes axes);

/* The axes of the call's first input that the attribute `key` lists; all if it is absent. */
lk_status lk_read_axes(const lk_op_call *call, const char *key, lk_axes *axes);

/* Undoes a broadcast from `extent`, by adding up. */
lk_var lk_sum_to(lk_var x, const lk_type *extent);

/* A matrix's columns are its value's last axis, and its rows all the rest. Unless `a` is
 * transposed, the result keeps its other axes; otherwise it is a lone sample of rank 2. */
lk_var lk_matrix_product(lk_var a, bool transpose_a, lk_var b, bool transpose_b);

#define LK_TYPE_OPTION                                                             \
    {                                                                              \
        "type", LK_OPTION_WORD, "null", "by default the precision", LK_DTYPE_WORDS \
    }
#define LK_RANGE_OPTIONS                                                                    \
    {"begin", LK_OPTION_INT, "0", "the first; if negative, from the end"},                  \
    {                                                                                       \
        "end", LK_OPTION_INT, "0", "the one after the last; if 0 or negative, from the end" \
    }

lk_dtype lk_declared_dtype(const lk_op_call *call); /* by that option */

/* For layers. */
#define LK_ACTIVATION_OPTION                                           \
    {                                                                  \
        "activation", LK_OPTION_WORD, "none", "applied to the result", \
            "none relu tanh sigmoid gelu silu"                         \
    }
lk_var lk_activate(lk_var x, const lk_attr *attrs);

#define LK_INIT_WORDS                                                                           \
    "uniform normal truncated_normal xavier glorot_uniform glorot_normal he_uniform he_normal " \
    "gaussian bilinear"
#define LK_INIT_OPTIONS                                                                    \
    {"init", LK_OPTION_REAL, "null", "of the weights that it creates, as for `parameter`", \
     LK_INIT_WORDS},                                                                       \
    {                                                                                      \
        "init_scale", LK_OPTION_NON_NEGATIVE, "null", "likewise"                           \
    }

/* Creates the parameter NAME.suffix, of the value type of the call's first input. `init` is YAML: a
 * value, or a mapping of `parameter`'s options for it. If it is glorot_uniform, the call's
 * LK_INIT_OPTIONS come first. */
lk_var lk_layer_parameter(const lk_op_call *call, const char *suffix, const lk_shape *shape,
                          const char *init, bool trainable);

/* Creates a weight, and a bias if the attributes ask for one, and adds the op whole. */
lk_var lk_layer_with_weight(const lk_op_call *call, const lk_shape *weight);

/* Checks that a call has them, as inputs 1 and 2. */
lk_status lk_check_weight(const lk_op_call *call, const lk_shape *weight);

/* Checks that input `index` is no batch, has this shape, and has the value type of input 0. */
lk_status lk_check_operand(const lk_op_call *call, size_t index, const char *role,
                           const lk_shape *shape);

/* Checks that `x` is float32 or float64, as all kernels but the map need. */
lk_status lk_check_real(lk_var x);

#endif
