/* Parameters and constants. */
#include "graph/build.h"
#include "graph/parameter.h"

lk_dtype lk_declared_dtype(const lk_op_call *call)
{
    const char *name = lk_get_text(call->attrs, "type");
    return name ? lk_dtype_named(name) : call->graph->precision;
}

static lk_var parameter_layer(const lk_op_call *call)
{
    lk_type type = {lk_declared_dtype(call), 0, lk_get_shape(call->attrs, "shape")};
    lk_status status = lk_initial_values_check(call->attrs, &type.shape);
    lk_var var = status == LK_OK ? lk_op_add_typed(call, &type) : lk_poison(call->graph, status);
    if (!lk_poisoned(var) && LK_PUSH(call->graph->parameters, var) != LK_OK)
        return lk_poison(call->graph, LK_ERR_NOMEM);
    return var;
}

const lk_op_def lk_op_parameter = {
    .name = "parameter",
    .doc = "A value that the model keeps. Its random start follows from the seed and its name. A "
           "weight is [outputs, inputs, window...], so fan_in is its size over the first axis, and "
           "fan_out its size over the second.\n\n"
           "| `init` | Values |\n|---|---|\n"
           "| `uniform`, `normal` | From -1 to 1; of deviation 1. CNTK v1's uniform has "
           "`init_scale: 0.05`. |\n"
           "| `truncated_normal` | `normal`, drawn again beyond 2 |\n"
           "| `xavier`, `he_uniform` | Uniform up to sqrt(3 / fan_in); up to sqrt(6 / fan_in) |\n"
           "| `gaussian`, `he_normal` | Of deviation 0.2 / sqrt(fan_in); of sqrt(2 / fan_in) |\n"
           "| `glorot_uniform`, `glorot_normal` | Up to sqrt(6 / (fan_in + fan_out)); of deviation "
           "sqrt(2 / (fan_in + fan_out)) |\n"
           "| `bilinear` | The weight by which `conv_transpose` interpolates each channel |",
    .attributes =
        (const lk_option[]){
            {"shape", LK_OPTION_COUNT, NULL, "its sizes, such as [10, 784]",
             .list_limit = LK_MAX_RANK},
            LK_TYPE_OPTION,
            {"init", LK_OPTION_EXTENDED, "glorot_uniform",
             "its values at the start: a number, or a flat list of all", LK_INIT_WORDS,
             LK_ANY_LENGTH},
            {"init_scale", LK_OPTION_NON_NEGATIVE, "null", "a factor for random values"},
            {"fan_in", LK_OPTION_COUNT, "null", "for a weight of another layout"},
            {"fan_out", LK_OPTION_COUNT, "null", "likewise"},
            {"trainable", LK_OPTION_BOOL, "true", "whether the learner changes it"},
            {0},
        },
    .needs_name = true,
    .layer = parameter_layer,
    .lowering = LK_LOWER_LEAF,
};

static lk_status describe_start(const lk_op_call *call, const char *init, lk_attr **attrs)
{
    static const char *const keys[] = {"init", "init_scale"};
    LK_TRY(lk_options_parse(lk_phrase_of(*init == '{' ? "%s" : "init: %s", init).text, attrs));
    bool is_weight = lk_text_is(*attrs, "init", "glorot_uniform");
    for (size_t i = 0; is_weight && i < LK_COUNT(keys); i++)
        if (lk_attr_get(call->attrs, keys[i]))
            LK_TRY(lk_attr_put(*attrs, keys[i], lk_attr_copy(lk_attr_get(call->attrs, keys[i]))));
    return LK_OK;
}

static lk_status describe_parameter(lk_attr *attrs, lk_dtype dtype, const lk_shape *shape,
                                    bool trainable)
{
    LK_TRY(lk_attr_put(attrs, "shape", lk_attr_shape(shape)));
    LK_TRY(lk_attr_put(attrs, "type", lk_attr_text(lk_dtype_name(dtype))));
    return lk_attr_put(attrs, "trainable", lk_attr_bool(trainable));
}

lk_var lk_layer_parameter(const lk_op_call *call, const char *suffix, const lk_shape *shape,
                          const char *init, bool trainable)
{
    char *name = lk_format("%s.%s", call->name, suffix);
    lk_attr *attrs = NULL;
    if (!name || describe_start(call, init, &attrs) != LK_OK ||
        describe_parameter(attrs, call->inputs[0]->type.dtype, shape, trainable) != LK_OK) {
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

static lk_var tensor_constant(const lk_op_call *call)
{
    const lk_attr *values = lk_attr_get(call->attrs, "value");
    lk_shape shape = lk_attr_get(call->attrs, "shape")
                         ? lk_get_shape(call->attrs, "shape")
                         : (lk_shape){1, {(int64_t)lk_attr_count(values)}};
    lk_attr *attrs = lk_attr_new(LK_ATTR_MAP);
    if (lk_attr_put(attrs, "init", lk_attr_copy(values)) != LK_OK ||
        describe_parameter(attrs, call->graph->precision, &shape, false) != LK_OK) {
        lk_attr_free(attrs);
        attrs = NULL;
    }
    return lk_op_apply(call->graph, &lk_op_parameter, call->name, attrs, NULL, 0);
}

static lk_var constant_layer(const lk_op_call *call)
{
    if (lk_attr_get(call->attrs, "value")->kind == LK_ATTR_LIST ||
        lk_attr_get(call->attrs, "shape"))
        return tensor_constant(call);
    lk_var var = lk_op_add_whole(call, NULL, 0);
    if (!lk_poisoned(var)) /* for the element-wise ops that convert it */
        var->node->args.value = lk_get_real(call->attrs, "value");
    return var;
}

const lk_op_def lk_op_constant = {
    .name = "constant",
    .doc = "A number. In an element-wise op it takes the type of the other operands. With a list "
           "or a shape it is a tensor, and is kept as a parameter that is not trainable.",
    .attributes =
        (const lk_option[]){
            {"value", LK_OPTION_EXTENDED, NULL,
             "a number, inf or -inf; or a flat list of all values", .list_limit = LK_ANY_LENGTH},
            {"shape", LK_OPTION_COUNT, "null", "of a tensor; a list is by default a vector",
             .list_limit = LK_MAX_RANK},
            {0}},
    .compose = constant_compose,
    .layer = constant_layer,
    .lowering = LK_LOWER_MAP,
    .formula = LK_MAP_CONSTANT,
};

/* An lk_clock. */
const lk_op_def lk_op_clock = {.name = "clock", .lowering = LK_LOWER_LEAF};
