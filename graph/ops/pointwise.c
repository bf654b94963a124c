/* Element-wise ops that are compositions of the formulas. */
#include "graph/ops/math.h"

static lk_var square_compose(const lk_op_call *call)
{
    return lk_square(call->inputs[0]);
}

static lk_var reciprocal_compose(const lk_op_call *call)
{
    return LK_EACH(DIVIDE, lk_number(call->inputs[0], 1), call->inputs[0]);
}

static lk_var ceil_compose(const lk_op_call *call)
{
    return LK_EACH(NEGATE, LK_EACH(FLOOR, LK_EACH(NEGATE, call->inputs[0])));
}

/* The sum in floor(x + 0.5) would itself round. */
lk_var lk_round(lk_var x)
{
    lk_var down = LK_EACH(FLOOR, x);
    lk_var is_nearer = LK_EACH(LESS, LK_EACH(SUBTRACT, x, down), lk_number(x, 0.5));
    return LK_EACH(WHERE, is_nearer, down, lk_plus(down, 1));
}

static lk_var round_compose(const lk_op_call *call)
{
    return lk_round(call->inputs[0]);
}

static lk_var softplus_compose(const lk_op_call *call)
{
    return lk_softplus(call->inputs[0]);
}

static lk_var is_positive(lk_var x)
{
    return LK_EACH(LESS, lk_number(x, 0), x);
}

/* The branch that is not taken must stay finite, or its gradient would be NaN. */
static lk_var elu_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], positive = is_positive(x);
    lk_var below = LK_EACH(EXPM1, LK_EACH(WHERE, positive, lk_number(x, 0), x));
    return LK_EACH(WHERE, positive, x, lk_times(below, lk_get_real(call->attrs, "alpha")));
}

static lk_var selu_compose(const lk_op_call *call)
{
    return lk_times(elu_compose(call), lk_get_real(call->attrs, "scale"));
}

static lk_var leaky(lk_var x, lk_var slope)
{
    return LK_EACH(WHERE, is_positive(x), x, LK_EACH(MULTIPLY, x, slope));
}

static lk_var leaky_relu_compose(const lk_op_call *call)
{
    return leaky(call->inputs[0], lk_number(call->inputs[0], lk_get_real(call->attrs, "slope")));
}

static lk_var prelu_compose(const lk_op_call *call)
{
    return leaky(call->inputs[0], call->inputs[1]);
}

static lk_var prelu_layer(const lk_op_call *call)
{
    lk_shape shape = lk_get_shape(call->attrs, "shape");
    const lk_var inputs[] = {call->inputs[0],
                             lk_layer_parameter(call, "weight", &shape, "0.25", true)};
    return lk_op_add_whole(call, inputs, 2);
}

/* (1 + tanh u) / 2 is sigmoid(2u), which keeps its digits in the tail. */
static lk_var gelu(lk_var x, bool by_tanh)
{
    if (!by_tanh && !lk_poisoned(x) && x->graph->mode.fuses)
        return LK_EACH(GELU, x); /* whose gradient needs only x to be kept */
    if (!by_tanh)
        return LK_EACH(MULTIPLY, x, LK_EACH(NORMAL_CDF, x));
    lk_var cubic = LK_EACH(MULTIPLY, x, lk_plus(lk_times(lk_square(x), 0.044715), 1));
    return LK_EACH(MULTIPLY, x, LK_EACH(SIGMOID, lk_times(cubic, sqrt(8 / M_PI))));
}

static lk_var gelu_compose(const lk_op_call *call)
{
    return gelu(call->inputs[0], lk_text_is(call->attrs, "approximate", "tanh"));
}

/* Near 0 the difference would cancel, so there it is Taylor's series, on values that stay small. */
static lk_var erf_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], is_small = LK_EACH(LESS, LK_EACH(ABS, x), lk_number(x, 0x1p-5));
    lk_var small = LK_EACH(WHERE, is_small, x, lk_number(x, 0)), z = lk_square(small);
    lk_var series = lk_plus(lk_times(z, 1.0 / 216), -1.0 / 42);
    series = lk_plus(LK_EACH(MULTIPLY, series, z), 1.0 / 10);
    series = lk_plus(LK_EACH(MULTIPLY, series, z), -1.0 / 3);
    series = lk_plus(LK_EACH(MULTIPLY, series, z), 1);
    return LK_EACH(WHERE, is_small, LK_EACH(MULTIPLY, series, lk_times(small, M_2_SQRTPI)),
                   lk_plus(lk_times(LK_EACH(NORMAL_CDF, lk_times(x, M_SQRT2)), 2), -1));
}

static lk_var silu(lk_var x)
{
    return LK_EACH(MULTIPLY, x, LK_EACH(SIGMOID, x));
}

static lk_var silu_compose(const lk_op_call *call)
{
    return silu(call->inputs[0]);
}

lk_var lk_activate(lk_var x, const lk_attr *attrs)
{
    static const lk_map_op formulas[] = {LK_MAP_RELU, LK_MAP_TANH, LK_MAP_SIGMOID};
    for (size_t i = 0; i < LK_COUNT(formulas); i++)
        if (lk_text_is(attrs, "activation", lk_op_formulas[formulas[i]].name))
            return lk_each(formulas[i], &x);
    if (lk_text_is(attrs, "activation", "gelu"))
        return gelu(x, false);
    return lk_text_is(attrs, "activation", "silu") ? silu(x) : x;
}

static lk_var not_equal_compose(const lk_op_call *call)
{
    lk_var equal = lk_each(LK_MAP_EQUAL, call->inputs);
    return LK_EACH(EQUAL, equal, lk_number(equal, 0));
}

static lk_var greater_compose(const lk_op_call *call)
{
    return LK_EACH(LESS, call->inputs[1], call->inputs[0]);
}

/* Not the opposite of the other order: a NaN is in neither. */
static lk_var or_equal(lk_var a, lk_var b)
{
    lk_var less = LK_EACH(LESS, a, b);
    return LK_EACH(WHERE, less, less, LK_EACH(EQUAL, a, b));
}

static lk_var less_equal_compose(const lk_op_call *call)
{
    return or_equal(call->inputs[0], call->inputs[1]);
}

static lk_var greater_equal_compose(const lk_op_call *call)
{
    return or_equal(call->inputs[1], call->inputs[0]);
}

/* A number must stay a constant, to take the type of what it meets. */
static lk_var bound(lk_var x)
{
    return x->node->op == &lk_op_constant ? x : lk_stop_gradient(x);
}

static lk_var clip_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], low = bound(call->inputs[1]), high = bound(call->inputs[2]);
    x = LK_EACH(WHERE, LK_EACH(LESS, x, low), low, x);
    return LK_EACH(WHERE, LK_EACH(LESS, high, x), high, x);
}

static const lk_option elu_attributes[] = {
    {"alpha", LK_OPTION_REAL, "1", "-alpha is its limit below"}, {0}};

static const lk_option selu_attributes[] = {
    {"alpha", LK_OPTION_REAL, "1.6732632423543772", "as for `elu`"},
    {"scale", LK_OPTION_REAL, "1.0507009873554805", "the factor"},
    {0},
};

static const lk_option leaky_attributes[] = {
    {"slope", LK_OPTION_REAL, "0.01", "where x is not positive"}, {0}};

static const lk_option prelu_attributes[] = {
    {"shape", LK_OPTION_COUNT, "1", "of the `weight` that it creates, such as [C, 1, 1]",
     .list_limit = LK_MAX_RANK},
    {0},
};

static const lk_option gelu_attributes[] = {
    {"approximate", LK_OPTION_WORD, "none", "the form", "none tanh"}, {0}};

#define EACH(name, doc, inputs, attributes, rule)                                             \
    {                                                                                         \
        (name), (doc), (inputs), (inputs), (attributes), .free_axes = true, .compose = (rule) \
    }

static const lk_op_def ops[] = {
    EACH("square", "x times x.", 1, NULL, square_compose),
    EACH("reciprocal", "1 / x.", 1, NULL, reciprocal_compose),
    EACH("ceil", "Rounds up. It passes no gradient.", 1, NULL, ceil_compose),
    EACH("round",
         "To the nearest whole number, and halves up: 2.5 gives 3, and -2.5 gives -2. It passes no "
         "gradient.",
         1, NULL, round_compose),
    EACH("softplus", "log(1 + exp(x)).", 1, NULL, softplus_compose),
    EACH("elu", "x where it is positive, else alpha (exp(x) - 1).", 1, elu_attributes, elu_compose),
    EACH("selu", "scale elu(x).", 1, selu_attributes, selu_compose),
    EACH("leaky_relu", "x where it is positive, else slope x.", 1, leaky_attributes,
         leaky_relu_compose),
    {"prelu", "`leaky_relu`, whose slope is `weight`. That broadcasts, and starts at 0.25.", 1, 2,
     prelu_attributes, .needs_name = true, .free_axes = true, .compose = prelu_compose,
     .layer = prelu_layer},
    EACH("gelu", "x times the standard normal distribution function at x.", 1, gelu_attributes,
         gelu_compose),
    EACH("erf", "The error function.", 1, NULL, erf_compose),
    EACH("silu", "x sigmoid(x).", 1, NULL, silu_compose),
    EACH("not_equal", "a != b, as bool.", 2, NULL, not_equal_compose),
    EACH("less_equal", "a <= b, as bool.", 2, NULL, less_equal_compose),
    EACH("greater", "a > b, as bool.", 2, NULL, greater_compose),
    EACH("greater_equal", "a >= b, as bool.", 2, NULL, greater_equal_compose),
    EACH("clip",
         "Of (x, low, high): x, kept within the bounds. Only x gets a gradient, at the bounds too.",
         3, NULL, clip_compose),
};

const lk_op_family lk_ops_pointwise = {ops, LK_COUNT(ops)};
