/* Normalisations within one sample. */
#include "graph/ops/rowwise.h"

#include <inttypes.h>

enum { LAYER_NORM, RMS_NORM, GROUP_NORM };

static bool is(const lk_op_call *call, int which)
{
    return call->op == &lk_ops_within_samples.ops[which];
}

static size_t parameter_count(const lk_op_call *call)
{
    return lk_get_int(call->attrs, "affine") ? 1 + (size_t)lk_get_int(call->attrs, "bias") : 0;
}

static lk_status read_parameter_shape(const lk_op_call *call, lk_shape *shape)
{
    lk_var x = call->inputs[0];
    const lk_shape *sample = &x->type.shape;
    lk_axes axes;
    if (!is(call, GROUP_NORM)) {
        LK_TRY(lk_read_axes(call, "axis", &axes));
        *shape = (lk_shape){0};
        for (int i = __builtin_ctz(axes); i < sample->rank; i++)
            shape->dims[shape->rank++] = sample->dims[i];
        return LK_OK;
    }
    int64_t groups = lk_get_int(call->attrs, "groups");
    if (!sample->rank || sample->dims[0] % groups)
        return lk_fail(LK_ERR_SHAPE, "the channels of %s do not divide into %" PRId64 " groups",
                       lk_var_phrase(x).text, groups);
    *shape = (lk_shape){1, {sample->dims[0]}};
    return lk_check_real(x);
}

static lk_status check_parameters(const lk_op_call *call, lk_shape *shape)
{
    static const char *const wanted[] = {"", ", or that and its weight",
                                         ", or that and its weight and bias"};
    size_t count = parameter_count(call);
    LK_TRY(read_parameter_shape(call, shape));
    if (call->input_count != 1 + count)
        return lk_fail(LK_ERR_ARGUMENT, "%s takes one input%s, but has %zu", call->op->name,
                       wanted[count], call->input_count);
    for (size_t i = 1; i <= count; i++)
        LK_TRY(lk_check_operand(call, i, i == 1 ? "weight" : "bias", shape));
    return LK_OK;
}

static lk_var mean_over(lk_var x, lk_axes axes, int64_t count)
{
    return LK_EACH(DIVIDE, lk_reduce_axes(x, LK_REDUCE_SUM, axes), lk_number(x, (double)count));
}

/* `count` values lie along `axes`. */
static lk_var standardize(const lk_op_call *call, lk_var x, lk_axes axes, int64_t count)
{
    if (!is(call, RMS_NORM))
        x = LK_EACH(SUBTRACT, x, mean_over(x, axes, count));
    lk_var variance = mean_over(LK_EACH(MULTIPLY, x, x), axes, count);
    lk_var epsilon = lk_number(x, lk_get_real(call->attrs, "eps"));
    lk_var scale = LK_EACH(DIVIDE, lk_number(x, 1), LK_EACH(SQRT, LK_EACH(ADD, variance, epsilon)));
    return LK_EACH(MULTIPLY, x, scale);
}

static lk_var apply_parameters(const lk_op_call *call, lk_var y)
{
    if (call->input_count > 1)
        y = LK_EACH(MULTIPLY, y, call->inputs[1]);
    return call->input_count > 2 ? LK_EACH(ADD, y, call->inputs[2]) : y;
}

/* Channels-last, as the convolutions around it are. */
static lk_var normalize_groups(const lk_op_call *call)
{
    lk_var x = lk_channels_last(call->inputs[0]);
    if (lk_poisoned(x))
        return x;
    lk_shape image = x->type.shape;
    int64_t groups = lk_get_int(call->attrs, "groups"), count = lk_shape_count(&image);
    int64_t channels = image.dims[image.rank - 1];
    x = lk_reshape(x, &(lk_shape){3, {count / channels, groups, channels / groups}});
    lk_var y = standardize(call, x, 1U << 0 | 1U << 2, count / groups);
    return lk_channels_first(apply_parameters(call, lk_reshape(y, &image)));
}

static lk_var norm_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_shape shape = {0};
    lk_status status = check_parameters(call, &shape);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    if (is(call, GROUP_NORM))
        return normalize_groups(call);
    lk_axes axes = LK_ALL_AXES << (x->type.shape.rank - shape.rank);
    lk_var fused = lk_rowwise_norm(call->inputs, call->input_count, axes, is(call, LAYER_NORM),
                                   lk_get_real(call->attrs, "eps"));
    if (fused)
        return fused;
    return apply_parameters(call, standardize(call, x, axes, lk_shape_count(&shape)));
}

static lk_var norm_layer(const lk_op_call *call)
{
    lk_shape shape = {0};
    lk_status status = read_parameter_shape(call, &shape);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var inputs[3] = {call->inputs[0]};
    size_t count = parameter_count(call);
    if (count > 0)
        inputs[1] = lk_layer_parameter(call, "weight", &shape, "1", true);
    if (count > 1)
        inputs[2] = lk_layer_parameter(call, "bias", &shape, "0", true);
    return lk_op_add_whole(call, inputs, 1 + count);
}

#define FIRST_AXIS                                                                  \
    {                                                                               \
        "axis", LK_OPTION_INT, "-1", "the first of the axes, which run to the last" \
    }

#define NORM(op_name, biased, text, ...)                                            \
    {                                                                               \
        .name = (op_name), .doc = (text), .min_inputs = 1, .max_inputs = 3,         \
        .attributes =                                                               \
            (const lk_option[]){                                                    \
                __VA_ARGS__,                                                        \
                {"eps", LK_OPTION_POSITIVE, "1e-5", "added under the root"},        \
                {"affine", LK_OPTION_BOOL, "true", "whether it has parameters"},    \
                {"bias", LK_OPTION_BOOL, (biased), "whether a bias is among them"}, \
                {0},                                                                \
            },                                                                      \
        .needs_name = true, .compose = norm_compose, .layer = norm_layer            \
    }

static const lk_op_def ops[] = {
    [LAYER_NORM] = NORM("layer_norm", "true",
                        "Gives the last axes of each sample mean 0 and variance 1. Then it applies "
                        "`weight` and `bias`, which have the shape of those axes.",
                        FIRST_AXIS),
    [RMS_NORM] = NORM("rms_norm", "false",
                      "Divides the last axes of each sample by the root of their mean square. Then "
                      "it applies `weight` and any `bias`, which have the shape of those axes.",
                      FIRST_AXIS),
    [GROUP_NORM] = NORM("group_norm", "true",
                        "Gives each group of the channels of a sample [C, ...] mean 0 and variance "
                        "1. Then it applies `weight` and `bias`, which are [C].",
                        {"groups", LK_OPTION_COUNT, NULL, "their number, which divides C"}),
};

const lk_op_family lk_ops_within_samples = {ops, LK_COUNT(ops)};
