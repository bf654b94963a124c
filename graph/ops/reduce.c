/* Reductions. The primitive takes one run of neighbouring axes. */
#include "graph/ops/math.h"

static void reduce_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    const lk_args *args = &node->args;
    int64_t dims[LK_MAX_DIMS];
    int rank = lk_type_dims(&node->inputs[0]->type, sizes, dims);
    int first = args->over_rows ? 0 : 1 + args->first_axis;
    int end = 1 + args->first_axis + args->axis_count;
    desc->kind = LK_KERNEL_REDUCE;
    desc->dtype = node->inputs[0]->type.dtype;
    lk_reduce *reduce = &desc->reduce;
    *reduce = (lk_reduce){(lk_reduce_op)args->reduce, 1, 1, 1};
    for (int i = 0; i < rank; i++)
        *(i < first ? &reduce->outer : i < end ? &reduce->length : &reduce->inner) *= dims[i];
}

static lk_var reduce_like(const lk_node *node, lk_var x, lk_reduce_op op)
{
    lk_args args = node->args;
    args.reduce = (uint8_t)op;
    return lk_node_add(node->outputs[0].graph, node->op, &x, 1, &args, &node->outputs[0].type, 1);
}

/* For each factor, the product of the others. A zero cannot be divided out, so zeros are counted.
 */
static lk_var other_factors(const lk_node *node)
{
    lk_var x = node->inputs[0], zero = lk_number(x, 0), one = lk_number(x, 1);
    lk_var is_zero = LK_EACH(WHERE, x, zero, one), nonzero = LK_EACH(WHERE, x, x, one);
    lk_var others = LK_EACH(DIVIDE, reduce_like(node, nonzero, LK_REDUCE_PRODUCT), nonzero);
    return LK_EACH(WHERE, LK_EACH(EQUAL, reduce_like(node, is_zero, LK_REDUCE_SUM), is_zero),
                   others, zero);
}

/* Every value that ties for a maximum gets the whole gradient, as in CNTK. */
static void reduce_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0], y = lk_output(node, 0);
    if (node->args.reduce == LK_REDUCE_SUM)
        dx[0] = lk_broadcast(dy[0], &x->type);
    else if (node->args.reduce == LK_REDUCE_PRODUCT)
        dx[0] = LK_EACH(MULTIPLY, dy[0], other_factors(node));
    else
        dx[0] = LK_EACH(WHERE, LK_EACH(EQUAL, x, y), dy[0], lk_number(x, 0));
}

static const lk_op_def reduce_op = {
    .name = "reduce",
    .lowering = LK_LOWER_KERNEL,
    .describe = reduce_describe,
    .gradient = reduce_gradient,
};

static lk_var reduce_run(lk_var x, lk_reduce_op op, int first, int end, bool over_rows)
{
    lk_status status = lk_check_real(x);
    if (status != LK_OK)
        return lk_poisoned(x) ? x : lk_poison(x->graph, status);
    lk_type type = x->type;
    for (int i = first; i < end; i++)
        type.shape.dims[i] = 1;
    type.rows = over_rows ? 0 : type.rows;
    type.dtype = op == LK_REDUCE_ARGMAX ? LK_INT64 : type.dtype;
    if (op != LK_REDUCE_ARGMAX && lk_same_extent(&type, &x->type))
        return x;
    lk_args args = {.reduce = (uint8_t)op,
                    .first_axis = (uint8_t)first,
                    .axis_count = (uint8_t)(end - first),
                    .over_rows = over_rows};
    return lk_node_add(x->graph, &reduce_op, &x, 1, &args, &type, 1);
}

/* The outermost run goes first: it is the fastest, and leaves less for the others. */
static lk_var reduce_runs(lk_var x, lk_reduce_op op, lk_axes axes, bool over_rows)
{
    if (lk_poisoned(x))
        return x;
    const lk_shape shape = x->type.shape;
    for (int first = 0, end = 0; first <= shape.rank; first = ++end) {
        while (end < shape.rank && (axes >> end & 1 || shape.dims[end] == 1))
            end++;
        if (end > first || (over_rows && !first))
            x = reduce_run(x, op, first, end, over_rows && !first);
    }
    return x;
}

lk_var lk_reduce_axes(lk_var x, lk_reduce_op op, lk_axes axes)
{
    if (op != LK_REDUCE_ARGMAX || lk_poisoned(x))
        return reduce_runs(x, op, axes, false);
    /* An index cannot be found run by run, so here the axes are one, or all. */
    int first = axes == LK_ALL_AXES ? 0 : __builtin_ctz(axes);
    return reduce_run(x, op, first, axes == LK_ALL_AXES ? x->type.shape.rank : first + 1, false);
}

lk_var lk_reduce_with_rows(lk_var x, lk_reduce_op op, lk_axes axes)
{
    return reduce_runs(x, op, axes, !lk_poisoned(x) && x->type.rows);
}

lk_var lk_drop_axes(lk_var x, lk_axes axes)
{
    lk_shape kept = {0};
    for (int i = 0; !lk_poisoned(x) && i < x->type.shape.rank; i++)
        if (!(axes >> i & 1))
            kept.dims[kept.rank++] = x->type.shape.dims[i];
    return lk_reshape(x, &kept);
}

lk_var lk_sum_to(lk_var x, const lk_type *extent)
{
    if (lk_poisoned(x) || lk_same_extent(&x->type, extent))
        return x;
    int extra = x->type.shape.rank - extent->shape.rank;
    lk_axes axes = 0;
    for (int i = 0; i < x->type.shape.rank; i++)
        axes |= i < extra || extent->shape.dims[i - extra] == 1 ? 1U << i : 0;
    lk_dtype dtype = x->type.dtype;
    lk_var sum = reduce_runs(lk_cast(x, dtype == LK_BFLOAT16 ? LK_FLOAT32 : dtype), LK_REDUCE_SUM,
                             axes, x->type.rows && !extent->rows);
    return lk_reshape(lk_cast(sum, dtype), &extent->shape);
}

lk_status lk_read_axis(const lk_attr *attrs, const char *key, int index, lk_var x, int *axis)
{
    int64_t given = lk_get_shape(attrs, key).dims[index], rank = x->type.shape.rank;
    if (given < -rank || given >= rank)
        return lk_fail(LK_ERR_SHAPE, "'%s' is %s, but %s has %d axes: count them from 0", key,
                       lk_attr_phrase(lk_attr_get(attrs, key)).text, lk_var_phrase(x).text,
                       (int)rank);
    *axis = (int)(given < 0 ? given + rank : given);
    return LK_OK;
}

lk_status lk_read_axes(const lk_op_call *call, const char *key, lk_axes *axes)
{
    lk_var x = call->inputs[0];
    lk_shape listed = lk_get_shape(call->attrs, key);
    int rank = x->type.shape.rank;
    *axes = lk_attr_get(call->attrs, key) ? 0 : LK_ALL_AXES;
    for (int i = 0; i < listed.rank; i++) {
        int64_t axis = listed.dims[i] + (listed.dims[i] < 0 ? rank : 0);
        if (axis < 0 || axis >= rank || *axes >> axis & 1)
            return lk_fail(LK_ERR_SHAPE,
                           "'%s' is %s, but %s has %d axes: count them from 0, and name each once",
                           key, lk_attr_phrase(lk_attr_get(call->attrs, key)).text,
                           lk_var_phrase(x).text, rank);
        *axes |= 1U << axis;
    }
    return lk_check_real(x);
}
