/* The reductions that users name, with running sums and the top k. */
#include "graph/ops/math.h"

#include <inttypes.h>

typedef lk_var reduction(lk_var x, lk_axes axes, bool over_rows);

static lk_var reduced(lk_var x, lk_reduce_op op, lk_axes axes, bool over_rows)
{
    return over_rows ? lk_reduce_with_rows(x, op, axes) : lk_reduce_axes(x, op, axes);
}

static lk_var sum(lk_var x, lk_axes axes, bool over_rows)
{
    return reduced(x, LK_REDUCE_SUM, axes, over_rows);
}

static lk_var mean(lk_var x, lk_axes axes, bool over_rows)
{
    lk_dim count = over_rows && x->type.rows ? x->type.rows : 1;
    lk_status status = LK_OK;
    for (int i = 0; status == LK_OK && i < x->type.shape.rank; i++)
        if (axes >> i & 1)
            status = lk_dim_product(&x->graph->terms, count, x->type.shape.dims[i], &count);
    if (status != LK_OK)
        return lk_poison(x->graph, status);
    lk_var divisor = lk_dim_number(x->graph, x->type.dtype, count);
    /* A worker's part may be empty, and must not spoil the others' gradients with a NaN. */
    if (over_rows)
        divisor = LK_EACH(MAXIMUM, divisor, lk_number(x, 1));
    return LK_EACH(DIVIDE, sum(x, axes, over_rows), divisor);
}

static lk_var greatest(lk_var x, lk_axes axes, bool over_rows)
{
    return reduced(x, LK_REDUCE_MAX, axes, over_rows);
}

static lk_var least(lk_var x, lk_axes axes, bool over_rows)
{
    return LK_EACH(NEGATE, greatest(LK_EACH(NEGATE, x), axes, over_rows));
}

static lk_var product(lk_var x, lk_axes axes, bool over_rows)
{
    return reduced(x, LK_REDUCE_PRODUCT, axes, over_rows);
}

static lk_var first_greatest(lk_var x, lk_axes axes, bool over_rows)
{
    return reduced(x, LK_REDUCE_ARGMAX, axes, over_rows);
}

static lk_var first_least(lk_var x, lk_axes axes, bool over_rows)
{
    return first_greatest(LK_EACH(NEGATE, x), axes, over_rows);
}

static lk_var reduce_call(const lk_op_call *call, const char *key, reduction *reduce)
{
    lk_axes axes;
    lk_status status = lk_read_axes(call, key, &axes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var y = reduce(call->inputs[0], axes, lk_get_int(call->attrs, "batch"));
    return lk_get_int(call->attrs, "keep_dims") ? y : lk_drop_axes(y, axes);
}

static lk_var sum_compose(const lk_op_call *call)
{
    return reduce_call(call, "axes", sum);
}

static lk_var mean_compose(const lk_op_call *call)
{
    return reduce_call(call, "axes", mean);
}

static lk_var max_compose(const lk_op_call *call)
{
    return reduce_call(call, "axes", greatest);
}

static lk_var min_compose(const lk_op_call *call)
{
    return reduce_call(call, "axes", least);
}

static lk_var prod_compose(const lk_op_call *call)
{
    return reduce_call(call, "axes", product);
}

static lk_var log_sum_exp_compose(const lk_op_call *call)
{
    return reduce_call(call, "axes", lk_log_sum_exp);
}

static lk_var argmax_compose(const lk_op_call *call)
{
    return reduce_call(call, "axis", first_greatest);
}

static lk_var argmin_compose(const lk_op_call *call)
{
    return reduce_call(call, "axis", first_least);
}

static lk_var sum_all_compose(const lk_op_call *call)
{
    return lk_drop_axes(sum(call->inputs[0], LK_ALL_AXES, true), LK_ALL_AXES);
}

static lk_var cumsum_compose(const lk_op_call *call)
{
    lk_axes axes;
    lk_status status = lk_read_axes(call, "axis", &axes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    return lk_running_sum(call->inputs[0], __builtin_ctz(axes), lk_get_int(call->attrs, "reverse"));
}

static lk_var top(const lk_op_call *call, bool gives_values)
{
    lk_var x = call->inputs[0];
    lk_axes axes;
    lk_status status = lk_read_axes(call, "axis", &axes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    int axis = __builtin_ctz(axes), last = x->type.shape.rank - 1;
    int64_t k = lk_get_int(call->attrs, "k");
    if (k > x->type.shape.dims[axis])
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "'k' is %" PRId64 ", but axis %d of %s has fewer values", k, axis,
                         lk_var_phrase(x).text);
    x = lk_swap_axes(x, axis, last);
    lk_var indices = lk_top_indices(lk_get_int(call->attrs, "largest") ? x : LK_EACH(NEGATE, x), k);
    return lk_swap_axes(gives_values ? lk_take_each(x, indices) : indices, axis, last);
}

static lk_var top_k_compose(const lk_op_call *call)
{
    return top(call, true);
}

static lk_var top_k_indices_compose(const lk_op_call *call)
{
    return top(call, false);
}

#define KEEP_DIMS                                                                      \
    {                                                                                  \
        "keep_dims", LK_OPTION_BOOL, "false", "whether reduced axes stay, with size 1" \
    }

static const lk_option over_axes[] = {
    {"axes", LK_OPTION_INT, "null", "of the sample; by default all, and [] for none",
     .list_limit = LK_MAX_RANK},
    KEEP_DIMS,
    {"batch", LK_OPTION_BOOL, "false",
     "also over all samples and steps of a worker's part; 0 if that is empty"},
    {0},
};

static const lk_option searching[] = {
    {"axis", LK_OPTION_INT, "null", "by default the flattened sample"},
    KEEP_DIMS,
    {0},
};

static const lk_option running[] = {
    LK_AXIS_OPTION,
    {"reverse", LK_OPTION_BOOL, "false", "whether it starts at the last"},
    {0},
};

static const lk_option ranking[] = {
    {"k", LK_OPTION_COUNT, NULL, "how many"},
    LK_AXIS_OPTION,
    {"largest", LK_OPTION_BOOL, "true", "false for the least"},
    {0},
};

#define REDUCTION(name, doc, attributes, rule)                                  \
    {                                                                           \
        (name), (doc), 1, 1, (attributes), .free_axes = true, .compose = (rule) \
    }

static const lk_op_def ops[] = {
    REDUCTION("reduce_sum", "The sum.", over_axes, sum_compose),
    REDUCTION("reduce_mean", "The mean.", over_axes, mean_compose),
    REDUCTION("reduce_max", "The maximum. Every tie gets the whole gradient.", over_axes,
              max_compose),
    REDUCTION("reduce_min", "The minimum. Every tie gets the whole gradient.", over_axes,
              min_compose),
    REDUCTION("reduce_prod", "The product. Its gradient is exact at zeros too.", over_axes,
              prod_compose),
    REDUCTION("reduce_log_sum_exp", "log(sum(exp(x))), without overflow.", over_axes,
              log_sum_exp_compose),
    REDUCTION("sum_all", "One number: the sum of all values in a worker's part of the minibatch.",
              NULL, sum_all_compose),
    REDUCTION("argmax", "The index of the first maximum, as int64.", searching, argmax_compose),
    REDUCTION("argmin", "The index of the first minimum, as int64.", searching, argmin_compose),
    REDUCTION("cumsum", "The running sum along an axis.", running, cumsum_compose),
    {"top_k",
     "The k greatest values along an axis, in order. Among equals the first leads, and a NaN leads "
     "all.",
     1, 1, ranking, .compose = top_k_compose},
    {"top_k_indices", "Their indices, as int64.", 1, 1, ranking, .compose = top_k_indices_compose},
};

const lk_op_family lk_ops_reductions = {ops, LK_COUNT(ops)};
