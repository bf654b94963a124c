#include "graph/parameter.h"

#include "graph/op.h"

#include <inttypes.h>

int64_t lk_parameter_bytes(const lk_node *parameter)
{
    return lk_type_bytes(&parameter->outputs[0].type, NULL);
}

bool lk_parameter_is_trainable(const lk_node *parameter)
{
    return lk_get_int(parameter->attrs, "trainable") &&
           lk_dtype_is_real(parameter->outputs[0].type.dtype);
}

static lk_status make_room(lk_node *parameter)
{
    if (parameter->values)
        return LK_OK;
    parameter->values = lk_alloc((size_t)lk_parameter_bytes(parameter), 1);
    return parameter->values ? LK_OK : lk_fail_context(LK_ERR_NOMEM, "'%s'", parameter->name);
}

lk_status lk_parameter_realize(lk_node *parameter)
{
    if (parameter->values)
        return LK_OK;
    LK_TRY(make_room(parameter));
    lk_initial_values_write(parameter);
    return LK_OK;
}

void lk_parameter_forget(lk_node *parameter)
{
    free(parameter->values);
    parameter->values = NULL;
}

lk_status lk_parameter_overwrite(lk_node *parameter, void **values)
{
    LK_TRY(make_room(parameter));
    parameter->revision++;
    *values = parameter->values;
    return LK_OK;
}

static lk_status check_access(lk_var var, const void *values, size_t bytes)
{
    LK_TRY(lk_vars_check(&var, 1));
    if (var->node->op != &lk_op_parameter)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not a parameter", lk_var_phrase(var).text);
    if (!values)
        return lk_fail(LK_ERR_ARGUMENT, "the values of %s are NULL", lk_var_phrase(var).text);
    if (bytes != (size_t)lk_parameter_bytes(var->node))
        return lk_fail(LK_ERR_SHAPE, "%s holds %" PRId64 " bytes of %s, not %zu",
                       lk_var_phrase(var).text, lk_parameter_bytes(var->node),
                       lk_dtype_name(var->type.dtype), bytes);
    return LK_OK;
}

lk_status lk_parameter_read(lk_var parameter, void *values, size_t bytes)
{
    LK_TRY(check_access(parameter, values, bytes));
    LK_TRY(lk_parameter_realize(parameter->node));
    memcpy(values, parameter->node->values, bytes);
    return LK_OK;
}

lk_status lk_parameter_write(lk_var parameter, const void *values, size_t bytes)
{
    void *own;
    LK_TRY(check_access(parameter, values, bytes));
    LK_TRY(lk_parameter_overwrite(parameter->node, &own));
    memcpy(own, values, bytes);
    return LK_OK;
}
