/* Batch normalisation, from three primitives over channels-last values. All that is per element is
 * a map, which fuses with the activations and residual sums around it. */
#include "graph/build.h"

static int64_t channels_of(lk_var x)
{
    return x->type.shape.dims[x->type.shape.rank - 1];
}

static void columns_describe(lk_kernel_kind kind, const lk_node *node, const lk_sizes *sizes,
                             lk_kernel_desc *desc)
{
    lk_var x = node->inputs[0];
    desc->kind = kind;
    desc->dtype = x->type.dtype;
    desc->columns = (lk_columns){lk_type_count(&x->type, sizes) / channels_of(x), channels_of(x)};
}

/* A node with two results for each channel of its first input. */
static lk_var per_channel_pair(const lk_op_def *op, const lk_var inputs[], size_t count)
{
    if (lk_poisoned(inputs[0]))
        return inputs[0];
    lk_type type = {inputs[0]->type.dtype, 0, {1, {channels_of(inputs[0])}}};
    return lk_node_add(inputs[0]->graph, op, inputs, count, NULL, (const lk_type[]){type, type}, 2);
}

static lk_var values_per_channel(lk_var x, lk_dtype dtype)
{
    lk_dim count;
    lk_status status = lk_dim_product(&x->graph->terms, x->type.rows ? x->type.rows : 1,
                                      lk_shape_count(&x->type.shape) / channels_of(x), &count);
    return status == LK_OK ? lk_dim_number(x->graph, dtype, count) : lk_poison(x->graph, status);
}

static void centered_sums_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    columns_describe(LK_KERNEL_CENTERED_SUMS, node, sizes, desc);
}

static const lk_op_def centered_sums = {
    .name = "centered_sums", .lowering = LK_LOWER_KERNEL, .describe = centered_sums_describe};

static void normalize_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0], center = node->inputs[1], scale = node->inputs[2];
    lk_var sum = per_channel_pair(&centered_sums, (const lk_var[]){dy[0], x, center}, 3);
    dx[0] = LK_EACH(MULTIPLY, dy[0], scale);
    dx[1] = LK_EACH(NEGATE, LK_EACH(MULTIPLY, sum, scale));
    dx[2] = lk_sibling(sum, 1);
    dx[3] = sum;
}

static const lk_op_def normalize_op = {
    .name = "normalize",
    .lowering = LK_LOWER_MAP,
    .formula = LK_MAP_NORMALIZE,
    .gradient = normalize_gradient,
};

/* (x - center) * scale + shift, the last three for each channel. */
static lk_var normalize(lk_var x, lk_var center, lk_var scale, lk_var shift)
{
    lk_type type = x->type;
    return lk_node_add(x->graph, &normalize_op, (const lk_var[]){x, center, scale, shift}, 4, NULL,
                       &type, 1);
}

static void moments_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    columns_describe(LK_KERNEL_MOMENTS, node, sizes, desc);
}

/* dx = (dmean + 2 dvariance (x - mean)) / n */
static void moments_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0], mean = lk_output(node, 0);
    lk_var n = values_per_channel(x, x->type.dtype);
    lk_var zeros = lk_broadcast(lk_number(x, 0), &mean->type);
    lk_var slope = dy[1] ? LK_EACH(DIVIDE, LK_EACH(ADD, dy[1], dy[1]), n) : zeros;
    dx[0] = normalize(x, mean, slope, dy[0] ? LK_EACH(DIVIDE, dy[0], n) : zeros);
}

static const lk_op_def moments = {
    .name = "moments",
    .lowering = LK_LOWER_KERNEL,
    .describe = moments_describe,
    .gradient = moments_gradient,
};

/* Each worker weighs as many values as it has for a channel, unless that is one, which has no
 * variance. The running variance takes the unbiased estimate. */
static lk_status follow_statistics(const lk_op_call *call, lk_var x, lk_var mean, lk_var variance)
{
    lk_var n = values_per_channel(x, LK_FLOAT64), one = lk_number(n, 1), zero = lk_number(n, 0);
    lk_var several = LK_EACH(LESS, one, n), weight = LK_EACH(WHERE, several, n, zero);
    lk_var unbias = LK_EACH(WHERE, several, LK_EACH(DIVIDE, n, LK_EACH(SUBTRACT, n, one)), zero);
    lk_var estimates[2] = {lk_cast(mean, LK_FLOAT64),
                           LK_EACH(MULTIPLY, lk_cast(variance, LK_FLOAT64), unbias)};
    for (int i = 0; i < 2; i++) {
        lk_average average = {call->inputs[3 + i]->node->origin,
                              LK_EACH(MULTIPLY, estimates[i], weight), weight,
                              lk_get_real(call->attrs, "momentum")};
        LK_TRY(lk_var_status(average.weighted));
        average.values = n->node->args.size;
        LK_TRY(LK_PUSH(call->graph->averages, average));
    }
    return LK_OK;
}

static const char *const roles[] = {"weight", "bias", "running_mean", "running_var"};

static lk_status check_input(lk_var x)
{
    if (x->type.shape.rank == 0)
        return lk_fail(LK_ERR_SHAPE, "%s has no channels; reshape it to [1]",
                       lk_var_phrase(x).text);
    return lk_check_real(x);
}

static lk_status check_operands(const lk_op_call *call)
{
    LK_TRY(check_input(call->inputs[0]));
    if (call->input_count != 5)
        return lk_fail(LK_ERR_ARGUMENT, "batch_norm takes one input, or that and its weight, bias, "
                                        "running_mean and running_var");
    lk_shape shape = {1, {call->inputs[0]->type.shape.dims[0]}};
    for (size_t i = 0; i < LK_COUNT(roles); i++) {
        LK_TRY(lk_check_operand(call, 1 + i, roles[i], &shape));
        if (i >= 2 && call->inputs[1 + i]->node->op != &lk_op_parameter)
            return lk_fail(LK_ERR_ARGUMENT, "its %s must be a parameter", roles[i]);
    }
    return LK_OK;
}

static lk_var batch_norm_compose(const lk_op_call *call)
{
    lk_status status = check_operands(call);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var x = lk_channels_last(call->inputs[0]);
    if (lk_poisoned(x))
        return x;
    lk_var mean = call->inputs[3], variance = call->inputs[4];
    if (call->graph->mode.training) {
        mean = per_channel_pair(&moments, &x, 1);
        variance = lk_sibling(mean, 1);
        status = follow_statistics(call, x, mean, variance);
        if (status != LK_OK)
            return lk_poison(call->graph, status);
    }
    lk_var epsilon = lk_number(x, lk_get_real(call->attrs, "eps"));
    lk_var scale = LK_EACH(DIVIDE, call->inputs[1], LK_EACH(SQRT, LK_EACH(ADD, variance, epsilon)));
    return lk_channels_first(lk_activate(normalize(x, mean, scale, call->inputs[2]), call->attrs));
}

static lk_var batch_norm_layer(const lk_op_call *call)
{
    static const char *const starts[] = {"1", "0", "0", "1"};
    lk_var inputs[5] = {call->inputs[0]};
    lk_status status = check_input(inputs[0]);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_shape shape = {1, {inputs[0]->type.shape.dims[0]}};
    for (size_t i = 0; i < LK_COUNT(roles); i++)
        inputs[1 + i] = lk_layer_parameter(call, roles[i], &shape, starts[i], i < 2);
    return lk_op_add_whole(call, inputs, LK_COUNT(inputs));
}

const lk_op_def lk_op_batch_norm = {
    .name = "batch_norm",
    .doc =
        "Normalises each channel of [C, ...]: in training by the worker's own statistics, else by "
        "`running_mean` and `running_var`. Then it applies `weight` and `bias`.",
    .min_inputs = 1,
    .max_inputs = 5,
    .attributes =
        (const lk_option[]){
            {"eps", LK_OPTION_POSITIVE, "1e-5", "added to the variance"},
            {"momentum", LK_OPTION_SHARE, "0.1", "a step's weight in the running statistics"},
            LK_ACTIVATION_OPTION,
            {0},
        },
    .needs_name = true,
    .compose = batch_norm_compose,
    .layer = batch_norm_layer,
};
