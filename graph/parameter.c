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

/* A weight is [outputs, inputs, window...]. A vector's one size serves as both. */
static double glorot_limit(const lk_shape *shape)
{
    double count = (double)lk_shape_count(shape);
    double fans = shape->rank < 2 ? 2 * count
                                  : count / (double)shape->dims[0] + count / (double)shape->dims[1];
    return sqrt(6 / fans);
}

static void initialize(lk_node *parameter)
{
    lk_var var = parameter->outputs;
    int64_t count = lk_shape_count(&var->type.shape);
    if (!lk_text_is(parameter->attrs, "init", "glorot_uniform")) {
        double value = lk_get_real(parameter->attrs, "init");
        for (int64_t i = 0; i < count; i++)
            lk_value_set(parameter->values, var->type.dtype, i, value);
        return;
    }
    uint64_t key = lk_random_key(var->graph->seed, "init", parameter->name);
    double limit = glorot_limit(&var->type.shape);
    lk_random_bits bits = {{0}};
    for (int64_t i = 0; i < count; i++) {
        lk_u32 word = lk_next_word(key, i, &bits);
        lk_value_set(parameter->values, var->type.dtype, i, (2.0 * lk_uniform(word) - 1) * limit);
    }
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
    initialize(parameter);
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
