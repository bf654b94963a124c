/* Normalisations. */
#include "formats/onnx/import_op.h"

/* A vector, shaped to broadcast along axis 1 of `x`. */
static lk_expr by_channel(lk_expr vector, lk_expr x)
{
    lk_extents shape = x->builder->harmless.shape;
    shape.rank = (int)lk_max(x->shape.rank - 1, 1);
    shape.at[0] = x->shape.at[1];
    return lk_expr_reshape(vector, &shape);
}

static lk_expr scaled(lk_expr x, lk_expr weight, lk_expr bias)
{
    lk_expr y = LK_EXPR(MULTIPLY, x, lk_expr_cast(weight, x->type));
    return bias ? LK_EXPR(ADD, y, lk_expr_cast(bias, x->type)) : y;
}

static lk_expr mean_square(lk_expr x, lk_axes axes)
{
    return lk_expr_reduce(LK_EXPR(MULTIPLY, x, x), LK_EXPR_MEAN, axes);
}

static lk_expr inverse_deviation(lk_expr variance, double epsilon)
{
    return LK_EXPR(DIVIDE, lk_expr_like(variance, 1),
                   LK_EXPR(SQRT, lk_expr_plus(variance, epsilon)));
}

enum { WEIGHT = 1, BIAS, RUNNING_MEAN, RUNNING_VARIANCE, NORM_INPUTS };

/* As ONNX defines it, where the statistics are not the model's own, or are among its results. */
static lk_expr plain_batch_norm(lk_onnx_node *n, bool trains, double momentum, double epsilon)
{
    lk_expr x = n->in[0], channel[NORM_INPUTS];
    lk_axes others = ~2U;
    for (int i = WEIGHT; i < NORM_INPUTS; i++)
        channel[i] = by_channel(lk_expr_cast(n->in[i], x->type), x);
    lk_expr mean = trains ? lk_expr_reduce(x, LK_EXPR_MEAN, others) : channel[RUNNING_MEAN];
    lk_expr centered = LK_EXPR(SUBTRACT, x, mean);
    lk_expr variance = trains ? mean_square(centered, others) : channel[RUNNING_VARIANCE];
    for (int i = 0; trains && i < 2; i++) {
        lk_expr before = n->in[RUNNING_MEAN + i];
        lk_expr own =
            lk_expr_cast(lk_expr_reshape(i ? variance : mean, &before->shape), before->type);
        n->out[1 + i] =
            LK_EXPR(ADD, lk_expr_times(before, momentum), lk_expr_times(own, 1 - momentum));
    }
    return scaled(LK_EXPR(MULTIPLY, centered, inverse_deviation(variance, epsilon)),
                  channel[WEIGHT], channel[BIAS]);
}

static lk_expr batch_norm(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    bool trains = n->opset < 14 ? n->out_count > 1 : lk_onnx_flag(n, "training_mode", false);
    double momentum = lk_onnx_real(n, "momentum", 0.9), epsilon = lk_onnx_real(n, "epsilon", 1e-5);
    if (!lk_onnx_flag(n, "spatial", true))
        return lk_onnx_fail(n, "'spatial' must be 1");
    if (!lk_onnx_check_rank(n, 0, 2, LK_MAX_RANK))
        return x;
    lk_var inputs[NORM_INPUTS] = {0};
    bool is_layer = epsilon > 0 && !lk_onnx_gives(n, 1) && !lk_onnx_gives(n, 2) &&
                    !lk_extents_product(&x->shape, 1, x->shape.rank).symbols;
    for (int i = WEIGHT; i < NORM_INPUTS; i++) {
        inputs[i] = lk_expr_var(n->in[i]);
        is_layer = is_layer && inputs[i] && !inputs[i]->type.rows &&
                   n->in[i]->type->dtype == x->type->dtype &&
                   (i < RUNNING_MEAN || inputs[i]->node->op == &lk_op_parameter);
    }
    if (!is_layer)
        return plain_batch_norm(n, trains, momentum, epsilon);
    inputs[0] = lk_onnx_images(x);
    return lk_onnx_from_images(
        x, lk_builder_apply(n->builder, "batch_norm", inputs, NORM_INPUTS,
                            "{eps: %s, momentum: %s, frozen: %s}", lk_real_text(epsilon).text,
                            lk_real_text(1 - momentum).text, trains ? "false" : "true"));
}

static lk_expr group_norm(lk_onnx_node *n)
{
    lk_expr x = n->in[0], channel[3];
    if (!lk_onnx_check_rank(n, 0, 2, LK_MAX_RANK))
        return x;
    int64_t channels = x->shape.at[1].size;
    int64_t groups = lk_onnx_bounded(
        n, "num_groups", n->op->variant ? lk_onnx_int(n, "num_groups", 0) : channels, 1);
    lk_onnx_attribute(n, "stash_type");
    for (int i = WEIGHT; i <= BIAS; i++) { /* until opset 21, there is one for each group */
        lk_extent copies = lk_fixed(lk_expr_count(n->in[i]) == groups ? channels / groups : 1);
        channel[i] = by_channel(lk_onnx_repeat(n->in[i], 0, copies, true), x);
    }
    lk_var y = lk_builder_apply(n->builder, "group_norm", LK_VARS(lk_onnx_images(x)),
                                "{groups: %" PRId64 ", affine: false, eps: %s}", groups,
                                lk_real_text(lk_onnx_real(n, "epsilon", 1e-5)).text);
    return scaled(lk_onnx_from_images(x, y), channel[WEIGHT], channel[BIAS]);
}

static lk_expr layer_norm(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    bool centers = n->op->variant;
    int first = lk_onnx_axis(n, -1);
    double epsilon = lk_onnx_real(n, "epsilon", 1e-5);
    lk_onnx_attribute(n, "stash_type");
    for (int i = first; i < x->shape.rank; i++)
        lk_expr_sample_axis(x, i);
    if (epsilon > 0 && !lk_onnx_gives(n, 1) && !lk_onnx_gives(n, 2))
        return scaled(lk_expr_through(x, centers ? "layer_norm" : "rms_norm",
                                      "{axis: %d, affine: false, eps: %s}",
                                      lk_expr_sample_axis(x, first), lk_real_text(epsilon).text),
                      n->in[WEIGHT], n->in[BIAS]);
    if (centers)
        x = LK_EXPR(SUBTRACT, x, n->out[1] = lk_expr_reduce(x, LK_EXPR_MEAN, LK_ALL_AXES << first));
    n->out[2] = inverse_deviation(mean_square(x, LK_ALL_AXES << first), epsilon);
    return scaled(LK_EXPR(MULTIPLY, x, n->out[2]), n->in[WEIGHT], n->in[BIAS]);
}

static lk_expr mean_variance_norm(lk_onnx_node *n)
{
    enum { ALL_BUT_CHANNELS = 0xD };
    lk_expr x = n->in[0], listed = lk_onnx_numbers(n, "axes");
    lk_axes axes = listed ? lk_onnx_axes_of(n, listed, x->shape.rank) : ALL_BUT_CHANNELS;
    x = LK_EXPR(SUBTRACT, x, lk_expr_reduce(x, LK_EXPR_MEAN, axes));
    return LK_EXPR(
        DIVIDE, x,
        lk_expr_plus(LK_EXPR(SQRT, mean_square(x, axes)), lk_onnx_real(n, "epsilon", 1e-9)));
}

static lk_expr lp_norm(lk_onnx_node *n)
{
    lk_expr x = n->in[0], one = lk_expr_like(x, 1);
    int64_t p = lk_onnx_int(n, "p", 2);
    if (p != 1 && p != 2)
        return lk_onnx_fail(n, "'p' must be 1 or 2");
    lk_expr sum = lk_expr_reduce(p == 1 ? LK_EXPR(ABS, x) : LK_EXPR(MULTIPLY, x, x), LK_EXPR_SUM,
                                 1U << lk_onnx_axis(n, -1));
    sum = LK_EXPR(WHERE, lk_expr_not(sum), one, sum);
    return LK_EXPR(DIVIDE, x, p == 1 ? sum : LK_EXPR(SQRT, sum));
}

static lk_expr local_response_norm(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    int64_t size = lk_onnx_bounded(n, "size", lk_onnx_int(n, "size", 0), 1);
    if (!lk_onnx_check_rank(n, 0, 2, LK_MAX_RANK))
        return x;
    int64_t channels = x->shape.at[1].size;
    lk_expr squares =
        lk_onnx_pad_axis(LK_EXPR(MULTIPLY, x, x), 1, (size - 1) / 2, size / 2, lk_expr_like(x, 0));
    lk_expr sum = lk_expr_slice(squares, 1, 0, 1, channels);
    for (int64_t i = 1; i < size && !lk_onnx_failed(n); i++)
        sum = LK_EXPR(ADD, sum, lk_expr_slice(squares, 1, i, 1, channels));
    lk_expr base = lk_expr_plus(lk_expr_times(sum, lk_onnx_real(n, "alpha", 1e-4) / (double)size),
                                lk_onnx_real(n, "bias", 1));
    return LK_EXPR(DIVIDE, x, LK_EXPR(POW, base, lk_expr_like(x, lk_onnx_real(n, "beta", 0.75))));
}

static const lk_onnx_op ops[] = {
    {"BatchNormalization", batch_norm, 5, 5},
    {"InstanceNormalization", group_norm, 3, 3, false, .since = 6},
    {"GroupNormalization", group_norm, 3, 3, true},
    {"LayerNormalization", layer_norm, 2, 3, true},
    {"RMSNormalization", layer_norm, 2, 2, false},
    {"MeanVarianceNormalization", mean_variance_norm, 1, 1},
    {"LpNormalization", lp_norm, 1, 1, .since = 1},
    {"LRN", local_response_norm, 1, 1, .since = 1},
};

const lk_onnx_family lk_onnx_norms = {ops, LK_COUNT(ops)};
