/* Random ops. Their numbers depend on the seed, the op's name, the step, the sample's place in the
 * global minibatch and its position in its sequence, and on nothing else. */
#include "graph/ops/math.h"

static void uniform_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    const lk_type *type = &node->outputs[0].type;
    int64_t samples = type->rows ? lk_size_of(sizes, type->rows) : 1;
    desc->kind = LK_KERNEL_RANDOM;
    desc->dtype = type->dtype;
    desc->random = (lk_random){node->args.key, samples, lk_type_count(type, sizes) / samples,
                               type->rows != 0, node->args.relation.kind == LK_PLACE};
}

static const lk_op_def uniform_op = {
    .name = "uniform", .lowering = LK_LOWER_KERNEL, .describe = uniform_describe};

lk_var lk_draw_uniform(const lk_op_call *call, const lk_type *type, const char *stream)
{
    lk_graph *graph = call->graph;
    lk_var clock =
        lk_node_add(graph, &lk_op_clock, NULL, 0, NULL, &(lk_type){LK_INT64, 0, {1, {2}}}, 1);
    const lk_attr *seed = lk_attr_get(call->attrs, "seed");
    lk_args args = {
        .key = lk_random_key(seed ? (uint64_t)seed->integer : graph->seed, stream, call->name)};
    if (lk_is_sequence(graph, type->rows))
        args.relation = (lk_relation){LK_PLACE, {LK_PACKED, type->rows}, {LK_PACKED, LK_BATCH}};
    return lk_node_add(graph, &uniform_op, &clock, 1, &args, type, 1);
}

/* A uniform 0 moves up by half its step, so that the logarithm of this is finite too. */
lk_var lk_draw_exponential(const lk_op_call *call, const lk_type *type)
{
    lk_var u = lk_draw_uniform(call, type, "exponential");
    u = LK_EACH(MAXIMUM, u, lk_number(u, 0x1p-25));
    return LK_EACH(NEGATE, LK_EACH(LOG1P, LK_EACH(NEGATE, u)));
}

lk_var lk_dropout(const lk_op_call *call, lk_var x, double rate)
{
    if (lk_poisoned(x) || !call->graph->mode.training || rate == 0)
        return x;
    lk_var dropped = LK_EACH(LESS, lk_draw_uniform(call, &x->type, "op"), lk_number(x, rate));
    return LK_EACH(MULTIPLY, x,
                   LK_EACH(WHERE, dropped, lk_number(x, 0), lk_number(x, 1 / (1 - rate))));
}

static lk_var dropout_compose(const lk_op_call *call)
{
    lk_status status = lk_check_real(call->inputs[0]);
    return status == LK_OK ? lk_dropout(call, call->inputs[0], lk_get_real(call->attrs, "rate"))
                           : lk_poison(call->graph, status);
}

const lk_op_def lk_op_dropout = {
    .name = "dropout",
    .doc = "In training, zeroes values at random and scales the rest by 1 / (1 - rate).",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){
            {"rate", LK_OPTION_FRACTION, "0.5", "the share that is dropped"}, LK_SEED_OPTION, {0}},
    .needs_name = true,
    .compose = dropout_compose,
};

static lk_type drawn_type(const lk_op_call *call)
{
    lk_type type = call->input_count
                       ? call->inputs[0]->type
                       : (lk_type){call->graph->precision, 0, lk_get_shape(call->attrs, "shape")};
    if (type.dtype != LK_FLOAT32 && type.dtype != LK_FLOAT64)
        type.dtype = call->graph->precision;
    return type;
}

static lk_var uniform_compose(const lk_op_call *call)
{
    lk_type type = drawn_type(call);
    double low = lk_get_real(call->attrs, "low"), high = lk_get_real(call->attrs, "high");
    if (low > high)
        return lk_reject(call->graph, LK_ERR_ARGUMENT,
                         "'low' is %s, and may not be above 'high', %s", lk_real_text(low).text,
                         lk_real_text(high).text);
    return lk_plus(lk_times(lk_draw_uniform(call, &type, "op"), high - low), low);
}

/* By Box and Muller's method. */
static lk_var normal_compose(const lk_op_call *call)
{
    lk_type type = drawn_type(call);
    lk_var radius = LK_EACH(SQRT, lk_times(lk_draw_exponential(call, &type), 2));
    lk_var angle = lk_times(lk_draw_uniform(call, &type, "op"), 2 * M_PI);
    lk_var standard = LK_EACH(MULTIPLY, radius, LK_EACH(COS, angle));
    return lk_plus(lk_times(standard, lk_get_real(call->attrs, "deviation")),
                   lk_get_real(call->attrs, "mean"));
}

static lk_var gumbel_compose(const lk_op_call *call)
{
    lk_type type = drawn_type(call);
    lk_var negated = LK_EACH(LOG, lk_draw_exponential(call, &type));
    return lk_plus(lk_times(negated, -lk_get_real(call->attrs, "scale")),
                   lk_get_real(call->attrs, "location"));
}

static lk_var bernoulli_compose(const lk_op_call *call)
{
    lk_type type = drawn_type(call);
    lk_var u = lk_draw_uniform(call, &type, "op");
    return lk_cast(LK_EACH(LESS, u, lk_number(u, lk_get_real(call->attrs, "mean"))), type.dtype);
}

/* The op that is like its input has each table without the shape. */
#define SHAPE                                                                      \
    {                                                                              \
        "shape", LK_OPTION_COUNT, NULL, "of the result", .list_limit = LK_MAX_RANK \
    }

static const lk_option uniform_attributes[] = {
    SHAPE,
    {"low", LK_OPTION_REAL, "0", "the lower bound"},
    {"high", LK_OPTION_REAL, "1", "the upper bound"},
    LK_SEED_OPTION,
    {0},
};

static const lk_option normal_attributes[] = {
    SHAPE,
    {"mean", LK_OPTION_REAL, "0", "the mean"},
    {"deviation", LK_OPTION_NON_NEGATIVE, "1", "the standard deviation"},
    LK_SEED_OPTION,
    {0},
};

static const lk_option gumbel_attributes[] = {
    SHAPE,
    {"location", LK_OPTION_REAL, "0", "the mode"},
    {"scale", LK_OPTION_NON_NEGATIVE, "1", "the width"},
    LK_SEED_OPTION,
    {0},
};

static const lk_option bernoulli_attributes[] = {
    SHAPE,
    {"mean", LK_OPTION_SHARE, "0.5", "the chance of a 1"},
    LK_SEED_OPTION,
    {0},
};

#define LONE(name, what, attributes, rule)                                                     \
    {                                                                                          \
        name,                                                                                  \
            what                                                                               \
            ", with no dynamic axes. It takes no input, and draws anew in every step or run.", \
            0, 0, (attributes), .needs_name = true, .compose = (rule)                          \
    }
#define LIKE(name, attributes, rule)                                                        \
    {                                                                                       \
        name "_like",                                                                       \
            "`" name                                                                        \
            "`, in the shape and on the dynamic axes of its input. It passes no gradient.", \
            1, 1, (attributes) + 1, .needs_name = true, .compose = (rule)                   \
    }

static const lk_op_def ops[] = {
    LONE("random_uniform", "Uniform random numbers", uniform_attributes, uniform_compose),
    LONE("random_normal", "Normal random numbers", normal_attributes, normal_compose),
    LONE("random_gumbel", "Random numbers of Gumbel's distribution", gumbel_attributes,
         gumbel_compose),
    LONE("random_bernoulli", "Random ones and zeros", bernoulli_attributes, bernoulli_compose),
    LIKE("random_uniform", uniform_attributes, uniform_compose),
    LIKE("random_normal", normal_attributes, normal_compose),
    LIKE("random_gumbel", gumbel_attributes, gumbel_compose),
    LIKE("random_bernoulli", bernoulli_attributes, bernoulli_compose),
};

const lk_op_family lk_ops_random = {ops, LK_COUNT(ops)};
