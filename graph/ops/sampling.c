/* Drawing classes in proportion to their weights. It computes in float64. */
#include "graph/ops/math.h"

#include <inttypes.h>

/* The weights as they are used: a negative one counts as 0. */
static lk_var checked_weights(lk_var weights, int64_t count, bool duplicates)
{
    lk_status status = lk_check_real(weights);
    if (status != LK_OK)
        return lk_poisoned(weights) ? weights : lk_poison(weights->graph, status);
    if (weights->type.rows || weights->type.shape.rank != 1)
        return lk_reject(weights->graph, LK_ERR_SHAPE,
                         "the weights, %s, must be a vector that is the same for all samples",
                         lk_var_phrase(weights).text);
    if (!duplicates && count >= weights->type.shape.dims[0])
        return lk_reject(weights->graph, LK_ERR_SHAPE,
                         "without duplicates, draw fewer classes than %s has, not %" PRId64,
                         lk_var_phrase(weights).text, count);
    return LK_EACH(RELU, lk_cast(lk_stop_gradient(weights), LK_FLOAT64));
}

static lk_var whole_number(lk_graph *graph, int64_t value)
{
    return lk_typed_number(graph, LK_INT64, (double)value);
}

/* All draws search the running sums at once, a bit of the index at a time. One uniform number has
 * too few bits for rare classes. */
static lk_var draw_independently(const lk_op_call *call, lk_var weights, int64_t count)
{
    lk_graph *graph = call->graph;
    int64_t classes = weights->type.shape.dims[0];
    lk_type type = {LK_FLOAT64, 0, {1, {count}}};
    lk_var sums = lk_running_sum(weights, 0, false);
    lk_var u = LK_EACH(ADD, lk_draw_uniform(call, &type, "op"),
                       lk_times(lk_draw_uniform(call, &type, "low bits"), 0x1p-24));
    lk_var point = LK_EACH(MULTIPLY, u, lk_part(sums, 0, classes - 1, 1));
    lk_var found = lk_broadcast(whole_number(graph, 0), &type);
    for (int64_t bit = INT64_C(1) << (63 - __builtin_clzll((uint64_t)classes)); bit; bit /= 2) {
        lk_var tried =
            LK_EACH(MINIMUM, lk_plus(found, (double)bit), whole_number(graph, classes - 1));
        lk_var too_far = LK_EACH(LESS, point, lk_take(sums, 0, lk_plus(tried, -1)));
        found = LK_EACH(WHERE, too_far, found, tried);
    }
    return found;
}

/* Without duplicates it is a race: the first of exponential times, at these rates, come in the
 * order of successive draws. */
lk_var lk_draw_classes(const lk_op_call *call, lk_var weights, int64_t count, bool duplicates)
{
    weights = checked_weights(weights, count, duplicates);
    if (lk_poisoned(weights))
        return weights;
    return duplicates
               ? draw_independently(call, weights, count)
               : lk_top_indices(LK_EACH(DIVIDE, weights, lk_draw_exponential(call, &weights->type)),
                                count);
}

static lk_var chance_of_a_hit(lk_var log_miss, lk_var draws)
{
    return LK_EACH(NEGATE, LK_EACH(EXPM1, LK_EACH(MULTIPLY, log_miss, draws)));
}

/* Bisects the logarithm of the number of draws in which `count` classes are expected to be hit. */
static lk_var chance_without_duplicates(lk_var shares, int64_t count)
{
    enum { BISECTIONS = 32, WIDEST_STEP = 16 };
    lk_var log_miss = LK_EACH(LOG1P, LK_EACH(NEGATE, shares));
    lk_var wanted = lk_number(shares, (double)count), draws = wanted;
    for (int i = 0; i < BISECTIONS; i++) {
        lk_var more = lk_times(draws, exp(ldexp(WIDEST_STEP, -i)));
        lk_var hit = lk_reduce_axes(chance_of_a_hit(log_miss, more), LK_REDUCE_SUM, LK_ALL_AXES);
        draws = LK_EACH(WHERE, LK_EACH(LESS, hit, wanted), more, draws);
    }
    return chance_of_a_hit(log_miss, draws);
}

lk_var lk_inclusion_frequency(lk_var weights, int64_t count, bool duplicates)
{
    lk_var used = checked_weights(weights, count, duplicates);
    if (lk_poisoned(used))
        return used;
    lk_var shares = LK_EACH(DIVIDE, used, lk_reduce_axes(used, LK_REDUCE_SUM, LK_ALL_AXES));
    return lk_cast(duplicates ? lk_times(shares, (double)count)
                              : chance_without_duplicates(shares, count),
                   weights->type.dtype);
}

static lk_var sample_compose(const lk_op_call *call)
{
    lk_var weights = call->inputs[0];
    lk_var drawn = lk_draw_classes(call, weights, lk_get_int(call->attrs, "count"),
                                   lk_get_int(call->attrs, "duplicates"));
    if (lk_poisoned(drawn) || lk_get_int(call->attrs, "indices"))
        return drawn;
    return lk_cast(lk_one_hot(drawn, 1, weights->type.shape.dims[0]), weights->type.dtype);
}

static lk_var frequency_compose(const lk_op_call *call)
{
    return lk_inclusion_frequency(call->inputs[0], lk_get_int(call->attrs, "count"),
                                  lk_get_int(call->attrs, "duplicates"));
}

/* The frequency has only the last two. */
static const lk_option attributes[] = {
    LK_SEED_OPTION,
    {"indices", LK_OPTION_BOOL, "false", "whether it gives int64 [count] instead, as for `gather`"},
    {"count", LK_OPTION_COUNT, NULL, "how many are drawn"},
    {"duplicates", LK_OPTION_BOOL, "true", "whether a class may come twice"},
    {0},
};

static const lk_op_def ops[] = {
    {"random_sample",
     "One-hot rows, [count, classes], drawn in proportion to a vector of weights that has no "
     "dynamic axes. A negative weight counts as 0. It passes no gradient.",
     1, 1, attributes, .needs_name = true, .compose = sample_compose},
    {"random_sample_inclusion_frequency",
     "How often `random_sample` is expected to draw each class: count p, for a share p of the "
     "weights. Without duplicates it estimates 1 - (1 - p)^t, with the t for which those add up to "
     "count. It passes no gradient.",
     1, 1, attributes + 2, .compose = frequency_compose},
};

const lk_op_family lk_ops_sampling = {ops, LK_COUNT(ops)};
