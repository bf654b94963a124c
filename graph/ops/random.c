/* Random ops. Their numbers depend on the seed, the op's name, the step, the sample's place in the
 * global minibatch and its position in its sequence, and on nothing else. */
#include "graph/build.h"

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

static lk_var uniform(const lk_op_call *call, const lk_type *type)
{
    lk_graph *graph = call->graph;
    lk_var clock =
        lk_node_add(graph, &lk_op_clock, NULL, 0, NULL, &(lk_type){LK_INT64, 0, {1, {2}}}, 1);
    lk_args args = {.key = lk_random_key(graph->seed, "op", call->name)};
    if (lk_is_sequence(graph, type->rows))
        args.relation = (lk_relation){LK_PLACE, {LK_PACKED, type->rows}, {LK_PACKED, LK_BATCH}};
    return lk_node_add(graph, &uniform_op, &clock, 1, &args, type, 1);
}

static lk_var dropout_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    double rate = lk_get_real(call->attrs, "rate");
    lk_status status = lk_check_real(x);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    if (!call->graph->mode.training || rate == 0)
        return x;
    lk_var dropped = LK_EACH(LESS, uniform(call, &x->type), lk_number(x, rate));
    return LK_EACH(MULTIPLY, x,
                   LK_EACH(WHERE, dropped, lk_number(x, 0), lk_number(x, 1 / (1 - rate))));
}

const lk_op_def lk_op_dropout = {
    .name = "dropout",
    .doc = "In training, zeroes values at random and scales the rest by 1 / (1 - rate).",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){{"rate", LK_OPTION_FRACTION, "0.5", "the share that is dropped"}, {0}},
    .needs_name = true,
    .compose = dropout_compose,
};
