/* Builders of general mathematics, beyond those of graph/build.h. Axes count from 0, and the
 * callers have checked them. */
#ifndef LK_GRAPH_OPS_MATH_H
#define LK_GRAPH_OPS_MATH_H

#include "graph/build.h"

static inline lk_var lk_plus(lk_var x, double term)
{
    return LK_EACH(ADD, x, lk_number(x, term));
}

static inline lk_var lk_times(lk_var x, double factor)
{
    return LK_EACH(MULTIPLY, x, lk_number(x, factor));
}

static inline lk_var lk_square(lk_var x)
{
    return LK_EACH(MULTIPLY, x, x);
}

static inline lk_var lk_softplus(lk_var x)
{
    return LK_EACH(LOG_ADD_EXP, x, lk_number(x, 0));
}

lk_var lk_round(lk_var x);

/* As lk_reduce_axes(), and over the rows too: the result is a lone sample. */
lk_var lk_reduce_with_rows(lk_var x, lk_reduce_op op, lk_axes axes);

lk_var lk_softmax(lk_var x, lk_axes axes);

/* The axes stay, with size 1. */
lk_var lk_log_sum_exp(lk_var x, lk_axes axes, bool over_rows);

/* Products over the last two axes, which may be free. The other axes and the rows broadcast. */
lk_var lk_batched_product(lk_var a, bool transpose_a, lk_var b, bool transpose_b);

/* The indices' axes take the place of `axis`. An index outside it gives 0. */
lk_var lk_take(lk_var x, int axis, lk_var indices);

/* Along the last axis. The indices have the rows and the other axes of `x`. */
lk_var lk_take_each(lk_var x, lk_var indices);

/* The indices of the `count` greatest along the last axis, as int64, the greatest first. */
lk_var lk_top_indices(lk_var x, int64_t count);

/* As bool, along a new axis, for which there must be room. */
lk_var lk_one_hot(lk_var indices, int axis, int64_t classes);

/* The int64 vector [first, first + step, ...]. */
lk_var lk_progression(lk_graph *graph, int64_t first, int64_t step, int64_t count);

lk_var lk_running_sum(lk_var x, int axis, bool reverse);
lk_var lk_swap_axes(lk_var x, int a, int b);

/* Entry `index` of the attribute `key`, as an axis of `x`. */
lk_status lk_read_axis(const lk_attr *attrs, const char *key, int index, lk_var x, int *axis);
#define LK_AXIS_OPTION                               \
    {                                                \
        "axis", LK_OPTION_INT, "-1", "of the sample" \
    }

/* Random numbers are keyed by the call's name and seed. Two draws of one op name different streams.
 */
#define LK_SEED_OPTION                                            \
    {                                                             \
        "seed", LK_OPTION_WHOLE, "null", "by default the graph's" \
    }
lk_var lk_draw_uniform(const lk_op_call *call, const lk_type *type, const char *stream);
lk_var lk_draw_exponential(const lk_op_call *call, const lk_type *type);

/* It acts only in training. */
lk_var lk_dropout(const lk_op_call *call, lk_var x, double rate);

/* `count` int64 classes, drawn in proportion to a vector of weights; and how often each class is
 * expected among them. Neither passes a gradient. */
lk_var lk_draw_classes(const lk_op_call *call, lk_var weights, int64_t count, bool duplicates);
lk_var lk_inclusion_frequency(lk_var weights, int64_t count, bool duplicates);

#endif
