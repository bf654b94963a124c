/* Activations, softmax and dropout. */
#include "formats/onnx/import_op.h"

static lk_phrase real_text(lk_onnx_node *n, const char *name, double otherwise)
{
    return lk_real_text(lk_onnx_real(n, name, otherwise));
}

static lk_expr elu(lk_onnx_node *n)
{
    return lk_expr_through(n->in[0], "elu", "{alpha: %s}", real_text(n, "alpha", 1).text);
}

static lk_expr selu(lk_onnx_node *n)
{
    return lk_expr_through(n->in[0], "selu", "{alpha: %s, scale: %s}",
                           real_text(n, "alpha", 1.6732632423543772).text,
                           real_text(n, "gamma", 1.0507009873554805).text);
}

static lk_expr celu(lk_onnx_node *n)
{
    lk_expr x = n->in[0], zero = lk_expr_like(x, 0), is_positive = LK_EXPR(LESS, zero, x);
    lk_expr alpha = lk_expr_like(x, lk_onnx_real(n, "alpha", 1));
    lk_expr below = LK_EXPR(EXPM1, LK_EXPR(DIVIDE, LK_EXPR(WHERE, is_positive, zero, x), alpha));
    return LK_EXPR(WHERE, is_positive, x, LK_EXPR(MULTIPLY, below, alpha));
}

static lk_expr leaky_relu(lk_onnx_node *n)
{
    return lk_expr_through(n->in[0], "leaky_relu", "{slope: %s}", real_text(n, "alpha", 0.01).text);
}

static lk_expr prelu(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    return LK_EXPR(WHERE, LK_EXPR(LESS, lk_expr_like(x, 0), x), x, LK_EXPR(MULTIPLY, x, n->in[1]));
}

static lk_expr thresholded_relu(lk_onnx_node *n)
{
    lk_expr x = n->in[0], threshold = lk_expr_like(x, lk_onnx_real(n, "alpha", 1));
    return LK_EXPR(WHERE, LK_EXPR(LESS, threshold, x), x, lk_expr_like(x, 0));
}

static lk_expr shrink(lk_onnx_node *n)
{
    lk_expr x = lk_expr_is_real(n->in[0]) ? n->in[0] : lk_expr_cast(n->in[0], LK_ONNX_TYPE(DOUBLE));
    double bias = lk_onnx_real(n, "bias", 0), bound = lk_onnx_real(n, "lambd", 0.5);
    lk_expr above = LK_EXPR(WHERE, LK_EXPR(LESS, lk_expr_like(x, bound), x), lk_expr_plus(x, -bias),
                            lk_expr_like(x, 0));
    return lk_expr_cast(
        LK_EXPR(WHERE, LK_EXPR(LESS, x, lk_expr_like(x, -bound)), lk_expr_plus(x, bias), above),
        n->in[0]->type);
}

static lk_expr softplus(lk_onnx_node *n)
{
    return lk_expr_through(n->in[0], "softplus", "{}");
}

static lk_expr softsign(lk_onnx_node *n)
{
    return LK_EXPR(DIVIDE, n->in[0], lk_expr_plus(LK_EXPR(ABS, n->in[0]), 1));
}

static lk_expr mish(lk_onnx_node *n)
{
    return LK_EXPR(MULTIPLY, n->in[0], LK_EXPR(TANH, softplus(n)));
}

static lk_expr swish(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    return LK_EXPR(MULTIPLY, x, LK_EXPR(SIGMOID, lk_expr_times(x, lk_onnx_real(n, "alpha", 1))));
}

static lk_expr gelu(lk_onnx_node *n)
{
    return lk_expr_through(n->in[0], "gelu", "{approximate: %s}",
                           lk_onnx_word(n, "approximate", "none tanh") ? "tanh" : "none");
}

static lk_expr ramp(lk_expr x, double slope, double middle)
{
    return lk_onnx_clip(lk_expr_plus(lk_expr_times(x, slope), middle), lk_expr_like(x, 0),
                        lk_expr_like(x, 1));
}

static lk_expr hard_sigmoid(lk_onnx_node *n)
{
    return ramp(n->in[0], lk_onnx_real(n, "alpha", 0.2), lk_onnx_real(n, "beta", 0.5));
}

static lk_expr hard_swish(lk_onnx_node *n)
{
    return LK_EXPR(MULTIPLY, n->in[0], ramp(n->in[0], 1.0 / 6, 0.5));
}

lk_expr lk_onnx_softmax(lk_expr x, int axis, bool takes_log)
{
    if (!lk_expr_count(x))
        return x;
    if (!takes_log && lk_extent_equal(x->shape.at[axis], (lk_extent){1, LK_BY_TIME, 1}))
        return lk_expr_through(x, "sequence_softmax", "{}");
    return lk_expr_through(x, takes_log ? "log_softmax" : "softmax", "{axis: %d}",
                           lk_expr_sample_axis(x, axis));
}

enum { SOFTMAX, LOG_SOFTMAX, HARDMAX };

/* Before opset 13, all axes from the named one on count as one. */
static lk_expr along_axis(lk_onnx_node *n)
{
    bool is_old = n->opset < 13;
    int axis = lk_onnx_axis(n, is_old ? 1 : -1);
    lk_expr x = is_old ? lk_expr_merge(n->in[0], axis, n->in[0]->shape.rank) : n->in[0], y;
    if (n->op->variant == HARDMAX)
        y = lk_expr_cast(LK_EXPR(EQUAL, lk_onnx_argmax(x, axis, false),
                                 lk_expr_indices(n->builder, &x->shape, axis)),
                         x->type);
    else
        y = lk_onnx_softmax(x, axis, n->op->variant == LOG_SOFTMAX);
    return lk_expr_reshape(y, &n->in[0]->shape);
}

/* Before opset 12 there is no switch, and exporters leave the op out of a model for inference. */
static lk_expr dropout(lk_onnx_node *n)
{
    lk_expr x = n->in[0], ratio = lk_onnx_operand(n, "ratio", 1);
    bool trains = n->opset < 12 || (n->in[2] && lk_expr_integer_at(n->in[2], 0));
    double rate = !trains ? 0 : ratio ? lk_expr_real_at(ratio, 0) : 0.5;
    lk_onnx_attribute(n, "seed"); /* the job's seed decides */
    if (lk_onnx_gives(n, 1) && (rate == 0 || n->opset < 12))
        n->out[1] = lk_expr_expand(
            lk_expr_number(n->builder, n->opset < 10 ? x->type : LK_ONNX_TYPE(BOOL), 1), &x->shape);
    if (rate == 0)
        return x;
    lk_var var = lk_extents_symbols(&x->shape) ? lk_expr_var_with_rows(x) : lk_expr_var(x);
    return lk_expr_of(
        n->builder, x->type, &x->shape,
        lk_builder_apply(n->builder, "dropout", &var, 1, "{rate: %s}", lk_real_text(rate).text));
}

static const lk_onnx_op ops[] = {
    {"Elu", elu, 1, 1, .since = 6},
    {"Selu", selu, 1, 1, .since = 6},
    {"Celu", celu, 1, 1},
    {"LeakyRelu", leaky_relu, 1, 1, .since = 6},
    {"PRelu", prelu, 2, 2},
    {"ThresholdedRelu", thresholded_relu, 1, 1},
    {"Shrink", shrink, 1, 1},
    {"Softplus", softplus, 1, 1, .since = 1},
    {"Softsign", softsign, 1, 1, .since = 1},
    {"Mish", mish, 1, 1},
    {"Swish", swish, 1, 1},
    {"Gelu", gelu, 1, 1},
    {"HardSigmoid", hard_sigmoid, 1, 1, .since = 6},
    {"HardSwish", hard_swish, 1, 1},
    {"Softmax", along_axis, 1, 1, SOFTMAX, .since = 1},
    {"LogSoftmax", along_axis, 1, 1, LOG_SOFTMAX, .since = 1},
    {"Hardmax", along_axis, 1, 1, HARDMAX, .since = 1},
    {"Dropout", dropout, 1, 3, .decisive = LK_INPUT(1) | LK_INPUT(2),
     .limits = "no mask in training"},
};

const lk_onnx_family lk_onnx_activations = {ops, LK_COUNT(ops)};
