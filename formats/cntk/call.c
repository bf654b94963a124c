#include "formats/cntk/call.h"

#include "graph/op.h"

lk_phrase lk_cntk_real_text(const lk_cntk_call *call, const char *key)
{
    return lk_real_text(lk_get_real(call->attrs, key));
}

lk_var lk_cntk_apply_named(const lk_cntk_call *call, const char *op, const lk_var inputs[],
                           size_t count, const char *options)
{
    lk_attr *attrs;
    lk_status status = lk_options_parse(options, &attrs);
    return status == LK_OK
               ? lk_op_apply(call->graph, lk_op_named(op), call->node->uid, attrs, inputs, count)
               : lk_poison(call->graph, status);
}

lk_var lk_cntk_with(const char *op, lk_var x, double number)
{
    return lk_poisoned(x) ? x : lk_apply2(op, x, lk_constant(x->graph, number), NULL);
}

lk_var lk_cntk_where(lk_var condition, lk_var then, lk_var otherwise)
{
    return lk_apply("where", (const lk_var[]){condition, then, otherwise}, 3, NULL);
}

lk_var lk_cntk_real(lk_var x)
{
    if (lk_poisoned(x) || x->type.dtype == x->graph->precision)
        return x;
    return lk_apply1("cast", x, LK_OPTIONS("type: %s", lk_dtype_name(x->graph->precision)));
}

/* `reshape` takes no free axis, but other ops can drop and add axes of size 1 around one. */
static lk_var with_other_unit_axes(lk_var x, const lk_shape *shape)
{
    lk_shape units = {0}, order = {shape->rank};
    for (int i = 0; i < x->type.shape.rank; i++)
        if (x->type.shape.dims[i] == 1)
            units.dims[units.rank++] = i;
    lk_var y = lk_apply1("reduce_sum", x, LK_OPTIONS("axes: %s", lk_shape_text(&units).text));
    int added = shape->rank - y->type.shape.rank, next_unit = 0, next_own = added;
    for (int i = 0; i < shape->rank; i++)
        order.dims[i] = shape->dims[i] == 1 ? next_unit++ : next_own++;
    if (next_unit == added) {
        y = lk_apply1("swap_axes", y, LK_OPTIONS("axes: [-%d, -%d]", shape->rank, shape->rank));
        y = lk_apply1("transpose", y, LK_OPTIONS("axes: %s", lk_shape_text(&order).text));
    }
    if (lk_poisoned(y) || lk_shape_equal(&y->type.shape, shape))
        return y;
    return lk_reject(x->graph, LK_ERR_SHAPE,
                     "%s has a free axis, so it can only gain or lose axes of size 1",
                     lk_var_phrase(x).text);
}

lk_var lk_cntk_reshaped(lk_var x, lk_shape shape)
{
    if (lk_poisoned(x) || lk_shape_equal(&x->type.shape, &shape))
        return x;
    if (lk_has_free_axis(&x->type.shape))
        return with_other_unit_axes(x, &shape);
    return lk_apply1("reshape", x, LK_OPTIONS("shape: %s", lk_shape_text(&shape).text));
}

lk_var lk_cntk_flattened(lk_var x)
{
    return x->type.shape.rank == 1 ? x : lk_apply1("reshape", x, "shape: -1");
}

bool lk_cntk_made_by(lk_var x, const char *op)
{
    return !lk_poisoned(x) && strcmp(x->node->op->name, op) == 0;
}

bool lk_cntk_number(lk_var x, double *value)
{
    x = lk_cntk_made_by(x, "reshape") ? x->node->inputs[0] : x;
    *value = lk_poisoned(x) ? 0 : lk_get_real(x->node->attrs, "value");
    return lk_cntk_made_by(x, "constant");
}

int lk_cntk_axis(const lk_attr *axis, int rank)
{
    if (axis && axis->integer == LK_CNTK_END_AXIS)
        return -1 - rank;
    if (!axis || axis->kind != LK_ATTR_INT || axis->integer < -rank || axis->integer > LK_MAX_RANK)
        return 2 * LK_MAX_RANK;
    return -1 - (int)axis->integer - (axis->integer < 0 ? rank : 0);
}
