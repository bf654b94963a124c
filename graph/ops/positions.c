/* Telling steps their positions. */
#include "graph/ops/attention.h"

#include <inttypes.h>
#include <math.h>

/* In float64, so that a late step's angle keeps its digits. It is [1, 1], or [steps, 1, 1]. */
static lk_var position_of_steps(lk_var x)
{
    if (lk_steps_are_rows(x))
        return lk_reshape(lk_positions(x->graph, LK_FLOAT64, x->type.rows), &(lk_shape){2, {1, 1}});
    if (x->type.shape.rank == 1)
        return lk_typed_number(x->graph, LK_FLOAT64, 0);
    int64_t steps = x->type.shape.dims[0];
    return lk_reshape(lk_count_up(x->graph, LK_FLOAT64, steps), &(lk_shape){3, {steps, 1, 1}});
}

lk_var lk_rotate(lk_var x, int64_t heads, double base, bool interleaved)
{
    if (lk_poisoned(x))
        return x;
    if (lk_width(x) / heads % 2)
        return lk_reject(x->graph, LK_ERR_SHAPE,
                         "rotary positions turn pairs, but a head's width is %" PRId64,
                         lk_width(x) / heads);
    int64_t pairs = lk_width(x) / heads / 2;
    lk_var speeds = LK_EACH(
        EXP, lk_times(lk_count_up(x->graph, LK_FLOAT64, pairs), -log(base) / (double)pairs));
    lk_var angles = LK_EACH(MULTIPLY, position_of_steps(x), speeds);
    lk_var cosine = lk_cast(LK_EACH(COS, angles), x->type.dtype);
    lk_var sine = lk_cast(LK_EACH(SIN, angles), x->type.dtype);

    /* A half is [steps, heads, pairs], and the two lie side by side along its last axis. */
    int rank = x->type.shape.rank + 1;
    lk_shape half = x->type.shape;
    half.dims[rank - 2] = heads;
    half.dims[rank - 1] = pairs;
    half.rank = rank;
    lk_shape one = half, both;
    if (interleaved)
        one.dims[one.rank++] = 1;
    both = one;
    both.dims[both.rank - 1] *= 2;
    lk_var parts[2];
    for (int i = 0; i < 2; i++) {
        int64_t size = one.dims[one.rank - 1];
        parts[i] = lk_reshape(lk_part(lk_reshape(x, &both), both.rank - 1, i * size, size), &half);
    }
    const lk_var turned[] = {lk_reshape(LK_EACH(SUBTRACT, LK_EACH(MULTIPLY, parts[0], cosine),
                                                LK_EACH(MULTIPLY, parts[1], sine)),
                                        &one),
                             lk_reshape(LK_EACH(ADD, LK_EACH(MULTIPLY, parts[1], cosine),
                                                LK_EACH(MULTIPLY, parts[0], sine)),
                                        &one)};
    return lk_reshape(lk_concat(turned, 2, one.rank - 1), &x->type.shape);
}

static lk_status check_has_steps(lk_var x, int64_t heads)
{
    LK_TRY(lk_check_steps(x, heads));
    return x->type.shape.rank == 1 ? lk_check_sequence(x, false) : LK_OK;
}

static lk_var rotary_compose(const lk_op_call *call)
{
    int64_t heads = lk_get_int(call->attrs, "heads");
    lk_status status = check_has_steps(call->inputs[0], heads);
    return status == LK_OK ? lk_rotate(call->inputs[0], heads, lk_get_real(call->attrs, "base"),
                                       lk_get_int(call->attrs, "interleaved"))
                           : lk_poison(call->graph, status);
}

static lk_status table_shape(const lk_op_call *call, lk_shape *shape)
{
    lk_var x = call->inputs[0];
    LK_TRY(check_has_steps(x, 1));
    int64_t steps = lk_get_int(call->attrs, "steps");
    int64_t fixed = x->type.shape.rank == 2 ? x->type.shape.dims[0] : 0;
    *shape = (lk_shape){2, {steps ? steps : fixed, lk_width(x)}};
    if (shape->dims[0] >= lk_max(1, fixed))
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT, "'steps' must be at least as many as %s ever has",
                   lk_var_phrase(x).text);
}

static lk_var learned_layer(const lk_op_call *call)
{
    lk_shape shape;
    lk_status status = table_shape(call, &shape);
    return status == LK_OK ? lk_layer_with_weight(call, &shape) : lk_poison(call->graph, status);
}

static lk_var learned_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], table = call->inputs[1];
    lk_shape shape;
    lk_status status = table_shape(call, &shape);
    if (status == LK_OK)
        status = lk_check_weight(call, &shape);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_relation by_position = {LK_BY_POSITION, lk_packed(x->type.rows), {LK_FLAT, shape.dims[0]}};
    return LK_EACH(ADD, x,
                   lk_steps_are_rows(x) ? lk_move(table, by_position, x->type.rows, &x->type.shape)
                                        : lk_part(table, 0, 0, x->type.shape.dims[0]));
}

static const lk_op_def ops[] = {
    {"learned_positions",
     "Adds row t of `weight`, [steps, width], to step t of a sequence of vectors, or of a sample "
     "[steps, width]. A longer sequence is an error.",
     1, 2,
     (const lk_option[]){
         {"steps", LK_OPTION_COUNT, "null", "the most; by default those of such a sample"},
         LK_INIT_OPTIONS,
         {0}},
     .needs_name = true, .compose = learned_compose, .layer = learned_layer},
    {"rotary_positions",
     "Likewise turns pair i of a head's n pairs by the angle t base^(-i / n). A pair is the values "
     "i and n + i.",
     1, 1,
     (const lk_option[]){
         LK_HEADS_OPTION,
         {"base", LK_OPTION_POSITIVE, "10000", "about the steps in which the slowest turns by 1"},
         {"interleaved", LK_OPTION_BOOL, "false", "whether a pair is 2 i and 2 i + 1 instead"},
         {0}},
     .compose = rotary_compose},
};

const lk_op_family lk_ops_positions = {ops, LK_COUNT(ops)};
