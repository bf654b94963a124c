/* Ops along a sequence axis that keep it, or fold it away. */
#include "graph/ops/sequence.h"

static lk_var within(const lk_op_call *call, int64_t steps)
{
    lk_var one = lk_typed_number(call->graph, call->graph->precision, 1);
    return lk_move_rows(one, (lk_relation){LK_WITHIN, .offset = steps}, call->inputs[0]->type.rows);
}

static lk_var is_first_compose(const lk_op_call *call)
{
    return within(call, 1);
}

static lk_var is_last_compose(const lk_op_call *call)
{
    return within(call, -1);
}

static lk_var is_within_compose(const lk_op_call *call)
{
    return within(call, lk_get_steps(call, "steps"));
}

static lk_var first_compose(const lk_op_call *call)
{
    return lk_pick_step(call->inputs[0], 0);
}

static lk_var last_compose(const lk_op_call *call)
{
    return lk_pick_step(call->inputs[0], -1);
}

lk_var lk_pick_step(lk_var x, int64_t step)
{
    return lk_move_rows(x,
                        step < 0 ? (lk_relation){LK_FROM_END, .offset = step}
                                 : (lk_relation){LK_SHIFTED, .offset = -step},
                        LK_BATCH);
}

static lk_var fold(lk_var x, lk_reduce_op op)
{
    lk_status status = lk_check_real(x);
    return status == LK_OK ? lk_fold_steps(x, op) : lk_poison(x->graph, status);
}

static lk_var sum_compose(const lk_op_call *call)
{
    return fold(call->inputs[0], LK_REDUCE_SUM);
}

static lk_var max_compose(const lk_op_call *call)
{
    return fold(call->inputs[0], LK_REDUCE_MAX);
}

/* The mean of no steps is 0. */
static lk_var mean_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], one = lk_number(x, 1);
    lk_var length = fold(lk_spread(one, x->type.rows), LK_REDUCE_SUM);
    return LK_EACH(DIVIDE, sum_compose(call), LK_EACH(WHERE, length, length, one));
}

lk_var lk_softmax_steps(lk_var x)
{
    if (lk_poisoned(x))
        return x;
    lk_dim rows = x->type.rows;
    lk_var greatest = lk_stop_gradient(fold(x, LK_REDUCE_MAX));
    lk_var powers = LK_EACH(EXP, LK_EACH(SUBTRACT, x, lk_spread(greatest, rows)));
    return LK_EACH(DIVIDE, powers, lk_spread(lk_fold_steps(powers, LK_REDUCE_SUM), rows));
}

static lk_var softmax_compose(const lk_op_call *call)
{
    return lk_softmax_steps(call->inputs[0]);
}

static const lk_op_def ops[] = {
    {"sequence_is_first", "1 at a sequence's first step, else 0.", 1, 1, .takes = LK_A_SEQUENCE,
     .free_axes = true, .compose = is_first_compose},
    {"sequence_is_last", "1 at a sequence's last step, else 0.", 1, 1, .takes = LK_A_SEQUENCE,
     .free_axes = true, .compose = is_last_compose},
    {"sequence_is_within", "1 at a sequence's first `steps` steps, else 0.", 1, 1,
     (const lk_option[]){{"steps", LK_OPTION_INT, NULL, "if negative, the last so many"}, {0}},
     .takes = LK_A_SEQUENCE, .free_axes = true, .compose = is_within_compose},
    {"sequence_first", "The first step of each sequence; 0 if it has none.", 1, 1,
     .takes = LK_A_SEQUENCE, .free_axes = true, .compose = first_compose},
    {"sequence_last", "The last step of each sequence; 0 if it has none.", 1, 1,
     .takes = LK_A_SEQUENCE, .free_axes = true, .compose = last_compose},
    {"sequence_reduce_sum",
     "The sum over each sequence's steps, or over the inner steps of a nested one.", 1, 1,
     .takes = LK_ANY_SEQUENCE, .free_axes = true, .compose = sum_compose},
    {"sequence_reduce_mean", "Likewise the mean; 0 for no steps.", 1, 1, .takes = LK_ANY_SEQUENCE,
     .free_axes = true, .compose = mean_compose},
    {"sequence_reduce_max",
     "Likewise the maximum; 0 for no steps. Every tie gets the whole gradient.", 1, 1,
     .takes = LK_ANY_SEQUENCE, .free_axes = true, .compose = max_compose},
    {"sequence_softmax", "exp(x), scaled so that each element adds up to 1 over those steps.", 1, 1,
     .takes = LK_ANY_SEQUENCE, .free_axes = true, .compose = softmax_compose},
};

const lk_op_family lk_ops_along_sequences = {ops, LK_COUNT(ops)};
