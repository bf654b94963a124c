/* Parameters and constants. */
#include "base/yaml.h"
#include "graph/build.h"

lk_dtype lk_declared_dtype(const lk_op_call *call)
{
    const char *name = lk_get_text(call->attrs, "type");
    return name ? lk_dtype_named(name) : call->graph->precision;
}

static lk_var parameter_layer(const lk_op_call *call)
{
    lk_type type = {lk_declared_dtype(call), 0, lk_get_shape(call->attrs, "shape")};
    lk_var var = lk_op_add_typed(call, &type);
    if (!lk_poisoned(var) && LK_PUSH(call->graph->parameters, var) != LK_OK)
        return lk_poison(call->graph, LK_ERR_NOMEM);
    return var;
}

const lk_op_def lk_op_parameter = {
    .name = "parameter",
    .doc = "A value that the model keeps.",
    .attributes =
        (const lk_option[]){
            {"shape", LK_OPTION_COUNT, NULL, "its sizes, such as [10, 784]",
             .list_limit = LK_MAX_RANK},
            LK_TYPE_OPTION,
            {"init", LK_OPTION_REAL, "glorot_uniform", "its values at the start", "glorot_uniform"},
            {"trainable", LK_OPTION_BOOL, "true", "whether the learner changes it"},
            {0},
        },
    .needs_name = true,
    .layer = parameter_layer,
    .lowering = LK_LOWER_LEAF,
};

static lk_status describe_parameter(lk_attr *attrs, lk_dtype dtype, const lk_shape *shape,
                                    const char *init, bool trainable)
{
    LK_TRY(lk_attr_put(attrs, "shape", lk_attr_shape(shape)));
    LK_TRY(lk_attr_put(attrs, "type", lk_attr_text(lk_dtype_name(dtype))));
    LK_TRY(lk_attr_put(attrs, "init", lk_yaml_plain_scalar(init)));
    return lk_attr_put(attrs, "trainable", lk_attr_bool(trainable));
}

lk_var lk_layer_parameter(const lk_op_call *call, const char *suffix, const lk_shape *shape,
                          const char *init, bool trainable)
{
    char *name = lk_format("%s.%s", call->name, suffix);
    lk_attr *attrs = lk_attr_new(LK_ATTR_MAP);
    if (!name ||
        describe_parameter(attrs, call->inputs[0]->type.dtype, shape, init, trainable) != LK_OK) {
        lk_attr_free(attrs);
        attrs = NULL;
    }
    lk_var parameter = lk_op_apply(call->graph, &lk_op_parameter, name, attrs, NULL, 0);
    free(name);
    return parameter;
}

lk_var lk_typed_number(lk_graph *graph, lk_dtype dtype, double value)
{
    return lk_node_add(graph, &lk_op_constant, NULL, 0, &(lk_args){.value = value},
                       &(lk_type){dtype}, 1);
}

lk_var lk_number(lk_var like, double value)
{
    return lk_poisoned(like) ? like : lk_typed_number(like->graph, like->type.dtype, value);
}

lk_var lk_dim_number(lk_graph *graph, lk_dtype dtype, lk_dim size)
{
    if (size >= 0)
        return lk_typed_number(graph, dtype, (double)size);
    return lk_node_add(graph, &lk_op_constant, NULL, 0, &(lk_args){.size = size}, &(lk_type){dtype},
                       1);
}

bool lk_is_known(lk_var x, double *value)
{
    const lk_node *node = x->node->op == &lk_op_broadcast ? x->node->inputs[0]->node : x->node;
    *value = node->args.value;
    return node->op == &lk_op_constant && !node->args.size &&
           (x->type.dtype == LK_FLOAT32 || x->type.dtype == LK_FLOAT64);
}

static lk_var constant_compose(const lk_op_call *call)
{
    return lk_typed_number(call->graph, call->graph->precision, lk_get_real(call->attrs, "value"));
}

static lk_var constant_layer(const lk_op_call *call)
{
    lk_var var = lk_op_add_whole(call, NULL, 0);
    if (!lk_poisoned(var)) /* for the element-wise ops that convert it */
        var->node->args.value = lk_get_real(call->attrs, "value");
    return var;
}

const lk_op_def lk_op_constant = {
    .name = "constant",
    .doc = "A number. In an element-wise op it takes the type of the other operands.",
    .attributes = (const lk_option[]){{"value", LK_OPTION_REAL, NULL, "the number"}, {0}},
    .compose = constant_compose,
    .layer = constant_layer,
    .lowering = LK_LOWER_MAP,
    .formula = LK_MAP_CONSTANT,
};

/* An lk_clock. */
const lk_op_def lk_op_clock = {.name = "clock", .lowering = LK_LOWER_LEAF};
