/* Assignment, and statistics of the training data. */
#include "graph/ops/state.h"

#include "graph/ops/sublayer.h"

enum { ASSIGN, DATA_MEAN, DATA_INVERSE_DEVIATION, STANDARDIZE, UNSTANDARDIZE, OP_COUNT };

static const lk_op_def ops[OP_COUNT];

lk_var lk_layer_counter(const lk_op_call *call, const char *suffix)
{
    return lk_sublayer(call, "parameter", suffix,
                       "shape: [], type: float64, init: 0, trainable: false", NULL, 0);
}

lk_status lk_check_counter(lk_var counter, const char *role)
{
    if (counter->node->op == &lk_op_parameter && counter->type.dtype == LK_FLOAT64 &&
        counter->type.shape.rank == 0)
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "its %s must be a float64 parameter of shape [], but is %s %s",
                   role, lk_dtype_name(counter->type.dtype), lk_var_phrase(counter).text);
}

/* A trial for the type alone leaves no request behind. */
static lk_var request(const lk_op_call *call, lk_average average, lk_var result)
{
    if (lk_poisoned(average.weighted) || lk_poisoned(average.weight))
        return lk_poisoned(average.weighted) ? average.weighted : average.weight;
    lk_status status = call->node ? LK_PUSH(call->graph->averages, average) : LK_OK;
    return status == LK_OK ? result : lk_poison(call->graph, status);
}

/* Worker 0's samples come first in the minibatch. */
static lk_var is_first_worker(lk_graph *graph)
{
    static const lk_type type = {LK_INT64, 0, {1, {sizeof(lk_clock) / sizeof(int64_t)}}};
    lk_var clock = lk_node_add(graph, &lk_op_clock, NULL, 0, NULL, &type, 1);
    lk_var first = lk_part(clock, 0, offsetof(lk_clock, first_sample) / sizeof(int64_t), 1);
    return lk_reshape(LK_EACH(EQUAL, first, lk_number(first, 0)), &(lk_shape){0});
}

static lk_var assign_compose(const lk_op_call *call)
{
    lk_var target = call->inputs[0], x = call->inputs[1];
    if (lk_users_input(call, 0)->node->op != &lk_op_parameter)
        return lk_reject(call->graph, LK_ERR_ARGUMENT,
                         "assign writes to a parameter, and %s is none",
                         lk_var_phrase(target).text);
    lk_status status = lk_check_operand(call, 1, "value", &target->type.shape);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    if (lk_get_int(call->attrs, "frozen"))
        return x;
    lk_var first = is_first_worker(call->graph), value = lk_cast(x, LK_FLOAT64);
    return request(call,
                   (lk_average){target->node->origin,
                                LK_EACH(WHERE, first, value, lk_number(value, 0)),
                                lk_cast(first, LK_FLOAT64),
                                {LK_BY_REPLACING}},
                   x);
}

bool lk_is_statistic(const lk_node *node)
{
    return node->op == &ops[DATA_MEAN] || node->op == &ops[DATA_INVERSE_DEVIATION];
}

bool lk_statistic_is_mean(const lk_node *node)
{
    return node->op == &ops[DATA_MEAN];
}

static lk_status check_statistic(const lk_op_call *call)
{
    lk_var x = call->inputs[LK_STATISTIC_OF];
    LK_TRY(lk_check_real(x));
    if (!x->type.rows)
        return lk_fail(LK_ERR_SHAPE,
                       "%s is the same for all samples, so the data say nothing of it",
                       lk_var_phrase(x).text);
    if (call->input_count != LK_STATISTIC_INPUTS)
        return lk_fail(LK_ERR_ARGUMENT, "%s takes one input, or that and its value and count",
                       call->op->name);
    if (call->inputs[LK_STATISTIC_VALUE]->node->op != &lk_op_parameter)
        return lk_fail(LK_ERR_ARGUMENT, "its value must be a parameter");
    LK_TRY(lk_check_operand(call, LK_STATISTIC_VALUE, "value", &x->type.shape));
    return lk_check_counter(call->inputs[LK_STATISTIC_COUNT], "count");
}

static lk_var statistic_compose(const lk_op_call *call)
{
    lk_status status = check_statistic(call);
    return status == LK_OK ? lk_stop_gradient(call->inputs[LK_STATISTIC_VALUE])
                           : lk_poison(call->graph, status);
}

static lk_var statistic_layer(const lk_op_call *call)
{
    lk_var x = call->inputs[LK_STATISTIC_OF], inputs[LK_STATISTIC_INPUTS] = {x};
    inputs[LK_STATISTIC_VALUE] = lk_layer_parameter(call, "value", &x->type.shape,
                                                    call->op == &ops[DATA_MEAN] ? "0" : "1", false);
    inputs[LK_STATISTIC_COUNT] = lk_layer_counter(call, ".count");
    return lk_op_add_whole(call, inputs, LK_COUNT(inputs));
}

static lk_var sums_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[LK_STATISTIC_OF], value = call->inputs[LK_STATISTIC_VALUE];
    lk_var gap = lk_flatten(LK_EACH(SUBTRACT, lk_cast(x, LK_FLOAT64), lk_cast(value, LK_FLOAT64)));
    lk_type sum = {LK_FLOAT64, 0, {1, {lk_shape_count(&x->type.shape)}}};
    const lk_var sums[] = {lk_sum_to(gap, &sum), lk_sum_to(LK_EACH(MULTIPLY, gap, gap), &sum)};
    return request(call,
                   (lk_average){value->node->origin,
                                lk_concat(sums, LK_COUNT(sums), 0),
                                lk_dim_number(call->graph, LK_FLOAT64, x->type.rows),
                                {LK_ON_THE_HOST}},
                   lk_typed_number(call->graph, LK_FLOAT64, 0));
}

lk_var lk_sums_around(const lk_node *statistic, lk_var others)
{
    static const lk_op_def op = {.name = "sums_around", .compose = sums_compose};
    const lk_var inputs[] = {statistic->inputs[LK_STATISTIC_OF],
                             statistic->inputs[LK_STATISTIC_VALUE], others};
    return lk_node_add(inputs[0]->graph, &op, inputs, others ? 3 : 2, NULL, &(lk_type){LK_FLOAT64},
                       1);
}

static lk_var standardize_compose(const lk_op_call *call)
{
    const lk_var *in = call->inputs;
    if (call->input_count != 3)
        return lk_reject(call->graph, LK_ERR_ARGUMENT,
                         "standardize takes one input, or that and its mean and inverse deviation");
    return call->op == &ops[STANDARDIZE] ? LK_EACH(MULTIPLY, LK_EACH(SUBTRACT, in[0], in[1]), in[2])
                                         : LK_EACH(ADD, LK_EACH(DIVIDE, in[0], in[2]), in[1]);
}

static lk_var standardize_layer(const lk_op_call *call)
{
    lk_var inputs[3] = {call->inputs[0]};
    inputs[1] = lk_sublayer(call, ops[DATA_MEAN].name, ".mean", NULL, inputs, 1);
    inputs[2] =
        lk_sublayer(call, ops[DATA_INVERSE_DEVIATION].name, ".inverse_deviation", NULL, inputs, 1);
    return lk_op_add_whole(call, inputs, LK_COUNT(inputs));
}

#define STATISTIC(op_name, text)                                                               \
    {                                                                                          \
        .name = (op_name),                                                                     \
        .doc = text " It is [computed before training](state.md#statistics-of-the-data), and " \
                    "kept as `value`, with the samples in `count`.",                           \
        .min_inputs = 1, .max_inputs = LK_STATISTIC_INPUTS, .needs_name = true,                \
        .compose = statistic_compose, .layer = statistic_layer                                 \
    }

static const lk_op_def ops[OP_COUNT] = {
    [ASSIGN] =
        {
            .name = "assign",
            .doc =
                "Of (parameter, x), with no dynamic axes: x. [After the step](state.md#assignment) "
                "the parameter becomes x, so all that reads it sees the old value.",
            .min_inputs = 2,
            .max_inputs = 2,
            .attributes =
                (const lk_option[]){
                    {"frozen", LK_OPTION_BOOL, "false", "whether it writes nothing"}, {0}},
            .compose = assign_compose,
        },
    [DATA_MEAN] = STATISTIC("data_mean", "The mean of each element over the training data."),
    [DATA_INVERSE_DEVIATION] =
        STATISTIC("data_inverse_deviation",
                  "1 / sqrt(max(variance, 1e-10)) of each element over the training data."),
    [STANDARDIZE] =
        {
            .name = "standardize",
            .doc = "Of (x, mean, inverse_deviation): (x - mean) inverse_deviation. Given x alone, "
                   "it adds its `data_mean` and `data_inverse_deviation` under those two names.",
            .min_inputs = 1,
            .max_inputs = 3,
            .needs_name = true,
            .compose = standardize_compose,
            .layer = standardize_layer,
        },
    [UNSTANDARDIZE] =
        {
            .name = "unstandardize",
            .doc = "Of (x, mean, inverse_deviation): x / inverse_deviation + mean.",
            .min_inputs = 3,
            .max_inputs = 3,
            .compose = standardize_compose,
        },
};

const lk_op_family lk_ops_with_state = {ops, OP_COUNT};
