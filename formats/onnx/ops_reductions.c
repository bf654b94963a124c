/* Reductions, the places of extremes, and running sums. */
#include "formats/onnx/import_op.h"

enum { L1 = LK_EXPR_LOG_SUM_EXP + 1, L2, LOG_SUM, SUM_SQUARE };

static lk_expr reduced(lk_expr x, int kind, lk_axes axes)
{
    if (kind < L1)
        return lk_expr_reduce(x, (lk_expr_reduction)kind, axes);
    lk_expr terms = kind == L1 ? LK_EXPR(ABS, x) : kind == LOG_SUM ? x : LK_EXPR(MULTIPLY, x, x);
    lk_expr sum = lk_expr_reduce(terms, LK_EXPR_SUM, axes);
    return kind == L2 ? LK_EXPR(SQRT, sum) : kind == LOG_SUM ? LK_EXPR(LOG, sum) : sum;
}

static lk_expr reduce(lk_onnx_node *n)
{
    lk_expr x = n->in[0], listed = lk_onnx_operand(n, "axes", 1);
    lk_axes axes = listed ? lk_onnx_axes_of(n, listed, x->shape.rank) : 0;
    if (!lk_onnx_flag(n, "noop_with_empty_axes", false) && !axes)
        axes = (1U << x->shape.rank) - 1;
    lk_expr y = reduced(x, n->op->variant, axes);
    return lk_onnx_flag(n, "keepdims", true) ? y : lk_expr_drop_axes(y, axes);
}

static lk_expr global_pool(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    if (!lk_onnx_check_rank(n, 0, 3, LK_MAX_RANK))
        return x;
    if (n->op->variant != LK_EXPR_MEAN || x->shape.at[0].size != 1 ||
        lk_extents_product(&x->shape, 1, x->shape.rank).symbols)
        return reduced(x, n->op->variant, (1U << x->shape.rank) - 4);
    lk_extents shape = x->shape;
    for (int i = 2; i < shape.rank; i++)
        shape.at[i] = lk_fixed(1);
    return lk_expr_of(
        n->builder, x->type, &shape,
        lk_builder_apply(n->builder, "global_average_pool", LK_VARS(lk_onnx_images(x)), "{}"));
}

/* The kernel compares reals, so integers first find their extreme. */
lk_expr lk_onnx_argmax(lk_expr x, int axis, bool least)
{
    if (!lk_expr_is_real(x)) {
        lk_expr extreme = lk_expr_reduce(x, least ? LK_EXPR_MIN : LK_EXPR_MAX, 1U << axis);
        x = lk_expr_cast(LK_EXPR(EQUAL, x, extreme), LK_ONNX_TYPE(FLOAT));
        least = false;
    }
    lk_extents shape = x->shape;
    shape.at[axis] = lk_fixed(1);
    return lk_expr_of(x->builder, LK_ONNX_TYPE(INT64), &shape,
                      lk_builder_apply(x->builder, least ? "argmin" : "argmax",
                                       LK_VARS(lk_expr_var(x)), "{axis: %d, keep_dims: true}",
                                       lk_expr_sample_axis(x, axis)));
}

static lk_expr arg_extreme(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    int axis = lk_onnx_axis(n, 0);
    int64_t size = x->shape.at[axis].size;
    bool from_end = lk_onnx_flag(n, "select_last_index", false);
    lk_expr y = lk_onnx_argmax(from_end ? lk_expr_slice(x, axis, size - 1, -1, size) : x, axis,
                               n->op->variant);
    if (from_end)
        y = LK_EXPR(SUBTRACT, lk_expr_int64(n->builder, size - 1), y);
    return lk_onnx_flag(n, "keepdims", true) ? y : lk_expr_squeeze(y, axis);
}

static lk_expr top_k(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    int axis = lk_onnx_axis(n, -1);
    lk_extents shape = x->shape;
    shape.at[axis] = lk_fixed(lk_expr_integer_at(lk_onnx_required(n, "k", 1), 0));
    lk_onnx_attribute(n, "sorted"); /* they always are */
    lk_var keys = lk_expr_var(lk_expr_is_real(x) ? x : lk_expr_cast(x, LK_ONNX_TYPE(DOUBLE)));
    lk_var indices = lk_builder_apply(n->builder, "top_k_indices", &keys, 1,
                                      "{k: %" PRId64 ", axis: %d, largest: %s}",
                                      shape.at[axis].size, lk_expr_sample_axis(x, axis),
                                      lk_onnx_flag(n, "largest", true) ? "true" : "false");
    n->out[1] = lk_expr_of(n->builder, LK_ONNX_TYPE(INT64), &shape, indices);
    return lk_onnx_gather_elements(x, axis, n->out[1]);
}

static lk_expr running_sum(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    int axis = lk_onnx_axis_of(n, lk_expr_integer_at(n->in[1], 0), x->shape.rank);
    bool reverse = lk_onnx_flag(n, "reverse", false);
    if (lk_onnx_flag(n, "exclusive", false) && lk_expr_count(x))
        x = lk_onnx_pad_axis(lk_expr_slice(x, axis, reverse, 1, x->shape.at[axis].size - 1), axis,
                             !reverse, reverse, lk_expr_like(x, 0));
    return lk_expr_count(x) ? lk_expr_running_sum(x, axis, reverse) : x;
}

static const char THROUGH_REALS[] = "integers pass through float64";

static const lk_onnx_op ops[] = {
    {"ReduceSum", reduce, 1, 2, LK_EXPR_SUM, LK_INPUT(1), .since = 1},
    {"ReduceProd", reduce, 1, 2, LK_EXPR_PRODUCT, LK_INPUT(1), .since = 1, .limits = THROUGH_REALS},
    {"ReduceMax", reduce, 1, 2, LK_EXPR_MAX, LK_INPUT(1), .since = 1},
    {"ReduceMin", reduce, 1, 2, LK_EXPR_MIN, LK_INPUT(1), .since = 1},
    {"ReduceMean", reduce, 1, 2, LK_EXPR_MEAN, LK_INPUT(1), .since = 1, .limits = THROUGH_REALS},
    {"ReduceLogSumExp", reduce, 1, 2, LK_EXPR_LOG_SUM_EXP, LK_INPUT(1), .since = 1},
    {"ReduceL1", reduce, 1, 2, L1, LK_INPUT(1), .since = 1},
    {"ReduceL2", reduce, 1, 2, L2, LK_INPUT(1), .since = 1},
    {"ReduceLogSum", reduce, 1, 2, LOG_SUM, LK_INPUT(1), .since = 1},
    {"ReduceSumSquare", reduce, 1, 2, SUM_SQUARE, LK_INPUT(1), .since = 1},
    {"GlobalAveragePool", global_pool, 1, 1, LK_EXPR_MEAN, .since = 1},
    {"GlobalMaxPool", global_pool, 1, 1, LK_EXPR_MAX, .since = 1},
    {"ArgMax", arg_extreme, 1, 1, false, .since = 1},
    {"ArgMin", arg_extreme, 1, 1, true, .since = 1},
    {"TopK", top_k, 1, 2, .decisive = LK_INPUT(1), .limits = "integers are compared as float64"},
    {"CumSum", running_sum, 2, 2, .decisive = LK_INPUT(1)},
};

const lk_onnx_family lk_onnx_reductions = {ops, LK_COUNT(ops)};
