/* Batch normalisation, from three primitives over channels-last values. All that is per element is
 * a map, which fuses with the activations and residual sums around it. */
#include "graph/ops/norm.h"

#include "graph/ops/state.h"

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
    desc->rectified = node->input_count > 3;
}

static const lk_op_def centered_sums = {
    .name = "centered_sums", .lowering = LK_LOWER_KERNEL, .describe = centered_sums_describe};

lk_var lk_centered_sums(lk_var g, lk_var x, lk_var center)
{
    return per_channel_pair(&centered_sums, (const lk_var[]){g, x, center}, 3);
}

static void normalize_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0], center = node->inputs[1], scale = node->inputs[2];
    lk_var sum = lk_centered_sums(dy[0], x, center);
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

enum { WEIGHT = 1, BIAS, RUNNING_MEAN, RUNNING_VAR, RUNNING_COUNT };

static const char *const roles[] = {NULL,           "weight",      "bias",
                                    "running_mean", "running_var", "running_count"};

/* In samples. CNTK's cumulative average is its negative one. */
static double time_constant(const lk_attr *attrs, const char *key)
{
    return lk_text_is(attrs, key, "infinite")     ? INFINITY
           : lk_text_is(attrs, key, "cumulative") ? -1
                                                  : lk_get_real(attrs, key);
}

static bool counts_samples(const lk_attr *attrs)
{
    return lk_attr_get(attrs, "time_constant") || time_constant(attrs, "blend_time_constant") > 0;
}

static lk_following following_of(const lk_op_call *call)
{
    if (!lk_attr_get(call->attrs, "time_constant"))
        return (lk_following){LK_AT_RATE, lk_get_real(call->attrs, "momentum")};
    return (lk_following){LK_BY_TIME_CONSTANT, time_constant(call->attrs, "time_constant"),
                          call->inputs[RUNNING_COUNT]->node->origin};
}

/* What one worker sees, in float64. */
typedef struct estimates {
    lk_var values, samples; /* for each channel */
    lk_var several;         /* whether there is more than one value, and so a variance */
    lk_var of[2];           /* the mean, and the unbiased variance */
} estimates;

static estimates estimate(lk_var x, lk_var mean, lk_var variance)
{
    lk_var n = values_per_channel(x, LK_FLOAT64), one = lk_number(n, 1);
    lk_var several = LK_EACH(LESS, one, n);
    lk_var unbias =
        LK_EACH(WHERE, several, LK_EACH(DIVIDE, n, LK_EACH(SUBTRACT, n, one)), lk_number(n, 0));
    return (estimates){
        n,
        lk_dim_number(x->graph, LK_FLOAT64, x->type.rows ? x->type.rows : 1),
        several,
        {lk_cast(mean, LK_FLOAT64), LK_EACH(MULTIPLY, lk_cast(variance, LK_FLOAT64), unbias)}};
}

static lk_status follow(const lk_op_call *call, int role, lk_average average)
{
    average.state = call->inputs[role]->node->origin;
    LK_TRY(lk_var_status(average.weighted));
    return LK_PUSH(call->graph->averages, average);
}

/* Each worker weighs as much as it has, unless that is one value. The count moves last, since the
 * others read it. */
static lk_status follow_statistics(const lk_op_call *call, const estimates *own)
{
    lk_following how = following_of(call);
    lk_var zero = lk_number(own->values, 0);
    lk_var samples = LK_EACH(WHERE, own->several, own->samples, zero);
    lk_var weight =
        how.kind == LK_AT_RATE ? LK_EACH(WHERE, own->several, own->values, zero) : samples;
    LK_TRY(lk_var_status(weight));
    for (int i = 0; i < 2; i++)
        LK_TRY(follow(call, RUNNING_MEAN + i,
                      (lk_average){NULL, LK_EACH(MULTIPLY, own->of[i], weight), weight, how,
                                   own->values->node->args.size}));
    if (!counts_samples(call->attrs))
        return LK_OK;
    if (isinf(how.rate) && isinf(time_constant(call->attrs, "blend_time_constant")))
        samples = LK_EACH(WHERE, call->inputs[RUNNING_COUNT], zero, samples);
    return follow(call, RUNNING_COUNT, (lk_average){NULL, samples, samples, {LK_BY_ADDING}});
}

/* The share of the minibatch in the running statistics, were this worker the only one. */
static lk_var own_rate(const lk_op_call *call, const estimates *own)
{
    lk_following how = following_of(call);
    lk_var n = own->samples, count = call->inputs[RUNNING_COUNT], one = lk_number(n, 1);
    lk_var rate = lk_number(n, how.rate);
    if (how.kind == LK_BY_TIME_CONSTANT && how.rate < 0)
        rate = LK_EACH(DIVIDE, n, LK_EACH(ADD, n, count));
    else if (how.kind == LK_BY_TIME_CONSTANT)
        rate = LK_EACH(SUBTRACT, one, LK_EACH(EXP, LK_EACH(NEGATE, LK_EACH(DIVIDE, n, rate))));
    return LK_EACH(WHERE, own->several, rate, lk_number(n, 0));
}

static lk_var mix(lk_var from, lk_var to, lk_var share)
{
    return LK_EACH(ADD, from, LK_EACH(MULTIPLY, LK_EACH(SUBTRACT, to, from), share));
}

static lk_var deviation_of(const lk_op_call *call, lk_var variance)
{
    return LK_EACH(SQRT,
                   LK_EACH(ADD, variance, lk_number(variance, lk_get_real(call->attrs, "eps"))));
}

/* Moves the minibatch's mean and scale towards those of the updated running statistics. */
static void blend(const lk_op_call *call, const estimates *own, lk_var *mean, lk_var *scale)
{
    lk_dtype dtype = call->inputs[0]->type.dtype;
    lk_var rate = own_rate(call, own), one = lk_number(rate, 1), running[2];
    lk_var constant = lk_number(one, time_constant(call->attrs, "blend_time_constant"));
    lk_var share = LK_EACH(DIVIDE, one, LK_EACH(ADD, one, LK_EACH(DIVIDE, own->samples, constant)));
    share = lk_cast(LK_EACH(WHERE, call->inputs[RUNNING_COUNT], share, lk_number(one, 0)), dtype);
    for (int i = 0; i < 2; i++) {
        lk_var before = lk_cast(lk_flatten(call->inputs[RUNNING_MEAN + i]), LK_FLOAT64);
        running[i] = lk_stop_gradient(lk_cast(mix(before, own->of[i], rate), dtype));
    }
    *mean = mix(*mean, running[0], share);
    *scale = mix(*scale,
                 LK_EACH(DIVIDE, lk_flatten(call->inputs[WEIGHT]), deviation_of(call, running[1])),
                 share);
}

static lk_status read_parameter_shape(const lk_op_call *call, lk_shape *shape)
{
    lk_var x = call->inputs[0];
    *shape = x->type.shape;
    if (shape->rank == 0)
        return lk_fail(LK_ERR_SHAPE, "%s has no channels; reshape it to [1]",
                       lk_var_phrase(x).text);
    if (lk_get_int(call->attrs, "spatial"))
        *shape = (lk_shape){1, {shape->dims[0]}};
    return lk_check_real(x);
}

static lk_status check_operands(const lk_op_call *call)
{
    lk_shape shape;
    bool counts = counts_samples(call->attrs);
    LK_TRY(read_parameter_shape(call, &shape));
    if (call->input_count != (size_t)RUNNING_COUNT + counts)
        return lk_fail(LK_ERR_ARGUMENT,
                       "batch_norm takes one input, or that and its weight, bias, running_mean%s",
                       counts ? ", running_var and running_count" : " and running_var");
    for (size_t i = WEIGHT; i < RUNNING_COUNT; i++) {
        LK_TRY(lk_check_operand(call, i, roles[i], &shape));
        if (i >= RUNNING_MEAN && call->inputs[i]->node->op != &lk_op_parameter)
            return lk_fail(LK_ERR_ARGUMENT, "its %s must be a parameter", roles[i]);
    }
    return counts ? lk_check_counter(call->inputs[RUNNING_COUNT], roles[RUNNING_COUNT]) : LK_OK;
}

static lk_var batch_norm_compose(const lk_op_call *call)
{
    lk_status status = check_operands(call);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    bool spatial = lk_get_int(call->attrs, "spatial");
    bool learns = call->graph->mode.training && !lk_get_int(call->attrs, "frozen");
    lk_var x = spatial ? lk_channels_last(call->inputs[0]) : lk_flatten(call->inputs[0]);
    if (lk_poisoned(x))
        return x;
    lk_var mean =
        learns ? per_channel_pair(&moments, &x, 1) : lk_flatten(call->inputs[RUNNING_MEAN]);
    lk_var variance = learns ? lk_sibling(mean, 1) : lk_flatten(call->inputs[RUNNING_VAR]);
    estimates own = {0};
    if (learns) {
        own = estimate(x, mean, variance);
        status = follow_statistics(call, &own);
        if (status != LK_OK)
            return lk_poison(call->graph, status);
    }
    lk_var scale = LK_EACH(DIVIDE, lk_flatten(call->inputs[WEIGHT]), deviation_of(call, variance));
    if (learns && time_constant(call->attrs, "blend_time_constant") > 0)
        blend(call, &own, &mean, &scale);
    lk_var y = lk_activate(normalize(x, mean, scale, lk_flatten(call->inputs[BIAS])), call->attrs);
    return spatial ? lk_channels_first(y) : lk_reshape(y, &call->inputs[0]->type.shape);
}

static lk_var batch_norm_layer(const lk_op_call *call)
{
    static const char *const starts[] = {NULL, "1", "0", "0", "1"};
    lk_var inputs[LK_COUNT(roles)] = {call->inputs[0]};
    lk_shape shape;
    lk_status status = read_parameter_shape(call, &shape);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    size_t count = WEIGHT;
    for (; count < RUNNING_COUNT; count++)
        inputs[count] =
            lk_layer_parameter(call, roles[count], &shape, starts[count], count < RUNNING_MEAN);
    if (counts_samples(call->attrs))
        inputs[count++] = lk_layer_counter(call, ".running_count");
    return lk_op_add_whole(call, inputs, count);
}

const lk_op_def lk_op_batch_norm = {
    .name = "batch_norm",
    .doc =
        "Normalises each channel of [C, ...]: in training by the worker's own statistics, else by "
        "`running_mean` and `running_var`. Then it applies `weight` and `bias`. With either time "
        "constant, `running_count` follows those four. See [state](state.md#batch-normalisation).",
    .min_inputs = 1,
    .max_inputs = LK_COUNT(roles),
    .attributes =
        (const lk_option[]){
            {"eps", LK_OPTION_POSITIVE, "1e-5", "added to the variance"},
            {"momentum", LK_OPTION_SHARE, "0.1", "a step's weight in the running statistics"},
            {"time_constant", LK_OPTION_NON_NEGATIVE, "null", "in samples, instead of `momentum`",
             "infinite cumulative"},
            {"blend_time_constant", LK_OPTION_NON_NEGATIVE, "0",
             "how many samples the running statistics count for in training", "infinite"},
            {"spatial", LK_OPTION_BOOL, "true", "if not, each element is a channel"},
            {"frozen", LK_OPTION_BOOL, "false",
             "training too uses the running statistics, and leaves them"},
            LK_ACTIVATION_OPTION,
            {0},
        },
    .needs_name = true,
    .compose = batch_norm_compose,
    .layer = batch_norm_layer,
};
