/* The op of each element-wise formula, with its gradient rule. */
#include "graph/ops/math.h"

static lk_var compose_formula(const lk_op_call *call)
{
    return lk_each(call->op->formula, call->inputs);
}

/* From left to right, over any number of inputs. */
static lk_var compose_chain(const lk_op_call *call)
{
    lk_var result = call->inputs[0];
    for (size_t i = 1; i < call->input_count; i++)
        result = lk_each(call->op->formula, (const lk_var[]){result, call->inputs[i]});
    return result;
}

/* Where it can, a rule reads only y, so that the input's memory is free sooner. */
static void negate_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    dx[0] = LK_EACH(NEGATE, dy[0]);
}

static void relu_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(IF_POSITIVE, y, dy[0]);
}

static void if_positive_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[1] = LK_EACH(IF_POSITIVE, node->inputs[0], dy[0]);
}

static void add_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    dx[0] = dx[1] = dy[0];
}

static void subtract_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    dx[0] = dy[0];
    dx[1] = LK_EACH(NEGATE, dy[0]);
}

static void multiply_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(MULTIPLY, dy[0], node->inputs[1]);
    dx[1] = LK_EACH(MULTIPLY, dy[0], node->inputs[0]);
}

static void divide_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(DIVIDE, dy[0], node->inputs[1]);
    dx[1] = LK_EACH(NEGATE, LK_EACH(MULTIPLY, dx[0], y));
}

static void where_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[1] = LK_EACH(WHERE, node->inputs[0], dy[0], lk_number(y, 0));
    dx[2] = LK_EACH(WHERE, node->inputs[0], lk_number(y, 0), dy[0]);
}

static void sqrt_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(DIVIDE, dy[0], LK_EACH(ADD, y, y));
}

static void exp_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(MULTIPLY, dy[0], y);
}

static void log_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(DIVIDE, dy[0], node->inputs[0]);
}

static void tanh_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(SUBTRACT, lk_number(y, 1), LK_EACH(MULTIPLY, y, y)));
}

static void sigmoid_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0);
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(MULTIPLY, y, LK_EACH(SUBTRACT, lk_number(y, 1), y)));
}

static void abs_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0];
    dx[0] = LK_EACH(SUBTRACT, LK_EACH(IF_POSITIVE, x, dy[0]),
                    LK_EACH(IF_POSITIVE, LK_EACH(NEGATE, x), dy[0]));
}

/* A tie shares the gradient. */
static void extreme_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var y = lk_output(node, 0), tied = LK_EACH(EQUAL, node->inputs[0], node->inputs[1]);
    lk_var share = LK_EACH(WHERE, tied, lk_times(dy[0], 0.5), dy[0]);
    for (int i = 0; i < 2; i++)
        dx[i] = LK_EACH(WHERE, LK_EACH(EQUAL, node->inputs[i], y), share, lk_number(y, 0));
}

static void floor_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    (void)node;
    (void)dy;
    dx[0] = NULL;
}

static void expm1_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(EXP, node->inputs[0]));
}

static void log1p_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(DIVIDE, dy[0], lk_plus(node->inputs[0], 1));
}

static void normal_cdf_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0];
    lk_var bell = LK_EACH(EXP, lk_times(lk_square(x), -0.5));
    dx[0] = LK_EACH(MULTIPLY, dy[0], lk_times(bell, 1 / sqrt(2 * M_PI)));
}

static void gelu_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(GELU_SLOPE, node->inputs[0]));
}

static void sin_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(COS, node->inputs[0]));
}

static void cos_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = LK_EACH(NEGATE, LK_EACH(MULTIPLY, dy[0], LK_EACH(SIN, node->inputs[0])));
}

static void arc_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0];
    lk_var rest = LK_EACH(MULTIPLY, lk_plus(x, 1), LK_EACH(SUBTRACT, lk_number(x, 1), x));
    lk_var rising = LK_EACH(DIVIDE, dy[0], LK_EACH(SQRT, rest));
    dx[0] = node->op->formula == LK_MAP_ASIN ? rising : LK_EACH(NEGATE, rising);
}

static void hyperbolic_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_map_op other = node->op->formula == LK_MAP_SINH ? LK_MAP_COSH : LK_MAP_SINH;
    dx[0] = LK_EACH(MULTIPLY, dy[0], lk_each(other, node->inputs));
}

static void pow_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var a = node->inputs[0], b = node->inputs[1];
    lk_var slope = LK_EACH(MULTIPLY, b, LK_EACH(POW, a, lk_plus(b, -1)));
    dx[0] = LK_EACH(WHERE, b, LK_EACH(MULTIPLY, dy[0], slope), lk_number(a, 0));
    dx[1] =
        LK_EACH(IF_POSITIVE, a,
                LK_EACH(MULTIPLY, LK_EACH(MULTIPLY, dy[0], lk_output(node, 0)), LK_EACH(LOG, a)));
}

/* Equal infinities have no difference, and share the gradient as other ties do. */
static void log_add_exp_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var a = node->inputs[0], b = node->inputs[1];
    lk_var lead = LK_EACH(WHERE, LK_EACH(EQUAL, a, b), lk_number(a, 0), LK_EACH(SUBTRACT, a, b));
    dx[0] = LK_EACH(MULTIPLY, dy[0], LK_EACH(SIGMOID, lead));
    dx[1] = LK_EACH(MULTIPLY, dy[0], LK_EACH(SIGMOID, LK_EACH(NEGATE, lead)));
}

#define ENTRY(FORMULA, op_name, arity, rule, text)     \
    [LK_MAP_##FORMULA] = {.name = (op_name),           \
                          .doc = (text),               \
                          .min_inputs = (arity),       \
                          .max_inputs = (arity),       \
                          .free_axes = true,           \
                          .compose = compose_formula,  \
                          .lowering = LK_LOWER_MAP,    \
                          .formula = LK_MAP_##FORMULA, \
                          .gradient = (rule)}

const lk_op_def lk_op_formulas[LK_MAP_OP_COUNT] = {
    ENTRY(NEGATE, "negate", 1, negate_gradient, "-x."),
    ENTRY(RELU, "relu", 1, relu_gradient, "max(x, 0). Its gradient at 0 is 0."),
    ENTRY(ADD, "add", 2, add_gradient, NULL),
    ENTRY(SUBTRACT, "subtract", 2, subtract_gradient, "a - b."),
    ENTRY(MULTIPLY, "multiply", 2, multiply_gradient, NULL),
    ENTRY(EQUAL, "equal", 2, NULL, "a == b, as bool."),
    ENTRY(LESS, "less", 2, NULL, "a < b, as bool."),
    ENTRY(IF_POSITIVE, "if_positive", 2, if_positive_gradient, NULL),
    ENTRY(WHERE, "where", 3, where_gradient, "Of (c, a, b): a where c is not 0, else b."),
    ENTRY(SQRT, "sqrt", 1, sqrt_gradient, "The square root."),
    ENTRY(EXP, "exp", 1, exp_gradient, "e to the x."),
    ENTRY(LOG, "log", 1, log_gradient, "The natural logarithm."),
    ENTRY(TANH, "tanh", 1, tanh_gradient, "The hyperbolic tangent."),
    ENTRY(SIGMOID, "sigmoid", 1, sigmoid_gradient, "1 / (1 + exp(-x))."),
    ENTRY(DIVIDE, "divide", 2, divide_gradient, "a / b."),
    ENTRY(ABS, "abs", 1, abs_gradient, "The absolute value. Its gradient at 0 is 0."),
    ENTRY(MAXIMUM, "maximum", 2, extreme_gradient,
          "The greater of a and b. A tie shares the gradient."),
    ENTRY(MINIMUM, "minimum", 2, extreme_gradient,
          "The lesser of a and b. A tie shares the gradient."),
    ENTRY(FLOOR, "floor", 1, floor_gradient, "Rounds down. It passes no gradient."),
    ENTRY(EXPM1, "expm1", 1, expm1_gradient, "exp(x) - 1, accurate near 0."),
    ENTRY(LOG1P, "log1p", 1, log1p_gradient, "log(1 + x), accurate near 0."),
    ENTRY(NORMAL_CDF, "normal_cdf", 1, normal_cdf_gradient, NULL),
    ENTRY(GELU, "gelu", 1, gelu_gradient, NULL),
    ENTRY(GELU_SLOPE, "gelu_slope", 1, NULL, NULL),
    ENTRY(SIN, "sin", 1, sin_gradient, "The sine."),
    ENTRY(COS, "cos", 1, cos_gradient, "The cosine."),
    ENTRY(ASIN, "asin", 1, arc_gradient, "The inverse sine."),
    ENTRY(ACOS, "acos", 1, arc_gradient, "The inverse cosine."),
    ENTRY(SINH, "sinh", 1, hyperbolic_gradient, "The hyperbolic sine."),
    ENTRY(COSH, "cosh", 1, hyperbolic_gradient, "The hyperbolic cosine."),
    ENTRY(POW, "pow", 2, pow_gradient, "a to the b. Where a is not positive, b gets no gradient."),
    ENTRY(LOG_ADD_EXP, "log_add_exp", 2, log_add_exp_gradient,
          "log(exp(a) + exp(b)), without overflow."),
};

const lk_op_def lk_op_add = {
    .name = "add",
    .doc = "The sum of two or more inputs.",
    .min_inputs = 2,
    .max_inputs = SIZE_MAX,
    .free_axes = true,
    .compose = compose_chain,
    .formula = LK_MAP_ADD,
};

const lk_op_def lk_op_multiply = {
    .name = "multiply",
    .doc = "The product of two or more inputs.",
    .min_inputs = 2,
    .max_inputs = SIZE_MAX,
    .free_axes = true,
    .compose = compose_chain,
    .formula = LK_MAP_MULTIPLY,
};
