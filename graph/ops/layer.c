/* What layers with parameters have in common. */
#include "graph/build.h"

lk_status lk_check_real(lk_var x)
{
    LK_TRY(lk_var_status(x));
    if (x->type.dtype == LK_FLOAT32 || x->type.dtype == LK_FLOAT64)
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE, "%s is %s; cast it to float32 or float64", lk_var_phrase(x).text,
                   lk_dtype_name(x->type.dtype));
}

lk_status lk_check_operand(const lk_op_call *call, size_t index, const char *role,
                           const lk_shape *shape)
{
    lk_var operand = call->inputs[index];
    lk_dtype dtype = call->inputs[0]->type.dtype;
    if (!operand->type.rows && operand->type.dtype == dtype &&
        lk_shape_equal(&operand->type.shape, shape))
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE, "its %s must be %s %s, the same for all samples, but is %s %s%s",
                   role, lk_dtype_name(dtype), lk_shape_text(shape).text,
                   lk_dtype_name(operand->type.dtype), lk_var_phrase(operand).text,
                   operand->type.rows ? " for each sample" : "");
}

lk_status lk_check_weight(const lk_op_call *call, const lk_shape *weight)
{
    bool biased = lk_get_int(call->attrs, "bias");
    LK_TRY(lk_check_real(call->inputs[0]));
    if (call->input_count != 2U + biased)
        return lk_fail(LK_ERR_ARGUMENT, "%s takes one input, or that and its weight%s, but has %zu",
                       call->op->name, biased ? " and bias" : "", call->input_count);
    LK_TRY(lk_check_operand(call, 1, "weight", weight));
    return biased ? lk_check_operand(call, 2, "bias", &(lk_shape){1, {weight->dims[0]}}) : LK_OK;
}

lk_var lk_layer_with_weight(const lk_op_call *call, const lk_shape *weight)
{
    lk_var inputs[3] = {call->inputs[0],
                        call->input_count > 1
                            ? call->inputs[1]
                            : lk_layer_parameter(call, "weight", weight, "glorot_uniform", true)};
    bool biased = lk_get_int(call->attrs, "bias");
    if (biased)
        inputs[2] = lk_layer_parameter(call, "bias", &(lk_shape){1, {weight->dims[0]}}, "0", true);
    return lk_op_add_whole(call, inputs, 2U + biased);
}
