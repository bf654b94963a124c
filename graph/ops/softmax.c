/* Softmax and its relatives. */
#include "graph/ops/math.h"
#include "graph/ops/move.h"
#include "graph/ops/rowwise.h"

/* The greatest value cancels out, so no gradient need pass through it. */
static lk_var less_greatest(lk_var x, lk_axes axes)
{
    return LK_EACH(SUBTRACT, x, lk_stop_gradient(lk_reduce_axes(x, LK_REDUCE_MAX, axes)));
}

lk_var lk_softmax(lk_var x, lk_axes axes)
{
    lk_var fused = lk_rowwise_softmax(x, axes, false);
    if (fused)
        return fused;
    lk_var powers = LK_EACH(EXP, less_greatest(x, axes));
    return LK_EACH(DIVIDE, powers, lk_reduce_axes(powers, LK_REDUCE_SUM, axes));
}

static lk_var log_softmax(lk_var x, lk_axes axes)
{
    lk_var fused = lk_rowwise_softmax(x, axes, true);
    if (fused)
        return fused;
    lk_var shifted = less_greatest(x, axes);
    lk_var sum = lk_reduce_axes(LK_EACH(EXP, shifted), LK_REDUCE_SUM, axes);
    return LK_EACH(SUBTRACT, shifted, LK_EACH(LOG, sum));
}

lk_var lk_log_sum_exp(lk_var x, lk_axes axes, bool over_rows)
{
    lk_var (*reduce)(lk_var, lk_reduce_op, lk_axes) =
        over_rows ? lk_reduce_with_rows : lk_reduce_axes;
    lk_var top = lk_stop_gradient(reduce(x, LK_REDUCE_MAX, axes));
    lk_var is_finite = LK_EACH(LESS, LK_EACH(ABS, top), lk_number(x, INFINITY));
    top = LK_EACH(WHERE, is_finite, top, lk_number(x, 0));
    lk_var sum = reduce(LK_EACH(EXP, LK_EACH(SUBTRACT, x, top)), LK_REDUCE_SUM, axes);
    return LK_EACH(ADD, LK_EACH(LOG, sum), top);
}

static lk_var along_axes(const lk_op_call *call, lk_var (*build)(lk_var x, lk_axes axes))
{
    lk_axes axes;
    lk_status status = lk_read_axes(call, "axis", &axes);
    return status == LK_OK ? build(call->inputs[0], axes) : lk_poison(call->graph, status);
}

static lk_var softmax_compose(const lk_op_call *call)
{
    return along_axes(call, lk_softmax);
}

static lk_var log_softmax_compose(const lk_op_call *call)
{
    return along_axes(call, log_softmax);
}

static lk_var hardmax_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_var winner = lk_reduce_axes(lk_flatten(x), LK_REDUCE_ARGMAX, LK_ALL_AXES);
    lk_var places = lk_count_up(call->graph, LK_INT64, lk_shape_count(&x->type.shape));
    return lk_reshape(lk_cast(LK_EACH(EQUAL, winner, places), x->type.dtype), &x->type.shape);
}

static const lk_option attributes[] = {
    {"axis", LK_OPTION_INT, "-1", "along which it adds up, or a list of such",
     .list_limit = LK_MAX_RANK},
    {0},
};

static const lk_op_def ops[] = {
    {"softmax", "exp(x), scaled to add up to 1.", 1, 1, attributes, .free_axes = true,
     .compose = softmax_compose},
    {"log_softmax", "The logarithm of `softmax`, without its underflow.", 1, 1, attributes,
     .free_axes = true, .compose = log_softmax_compose},
    {"hardmax", "1 at the sample's first maximum, and 0 elsewhere. It passes no gradient.", 1, 1,
     .compose = hardmax_compose},
};

const lk_op_family lk_ops_softmax = {ops, LK_COUNT(ops)};
