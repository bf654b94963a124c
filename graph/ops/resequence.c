/* Ops that put a value on another dynamic axis. */
#include "graph/ops/sequence.h"

/* `x` on a new axis, whose steps it takes from its own. */
static lk_var select_steps(lk_var x, lk_axis axis)
{
    lk_dim rows;
    axis.parent = x->type.rows;
    lk_status status = lk_axis_intern(x->graph, axis, &rows);
    return status == LK_OK ? lk_move_rows(x, (lk_relation){LK_SOURCE, .along = rows}, rows)
                           : lk_poison(x->graph, status);
}

static lk_var slice_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int64_t begin = lk_get_steps(call, "begin"), end = lk_get_steps(call, "end");
    bool fixed_length = (begin < 0) == (end <= 0);
    if (fixed_length && end <= begin)
        return lk_reject(call->graph, LK_ERR_SHAPE, "'end' must come after 'begin'");
    if (fixed_length && end - begin == 1)
        return lk_pick_step(x, begin);
    return begin || end ? select_steps(x, (lk_axis){LK_AXIS_SLICE, .begin = begin, .end = end}) : x;
}

static lk_status check_scalars(lk_var x, const char *role)
{
    if (lk_shape_count(&x->type.shape) == 1)
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE, "%s must be one number at a time, but is %s", role,
                   lk_var_phrase(x).text);
}

/* The axis of the steps that input `index` repeats, and that it is itself on `parent`. */
static lk_status where_axis(const lk_op_call *call, size_t index, lk_axis *axis)
{
    lk_var condition = call->inputs[index];
    *axis = (lk_axis){LK_AXIS_WHERE, .parent = condition->type.rows,
                      .var = lk_users_input(call, index)};
    LK_TRY(lk_check_sequence(condition, false));
    return check_scalars(condition, "the condition");
}

static lk_var where_compose(const lk_op_call *call)
{
    lk_axis axis;
    lk_status status = where_axis(call, 0, &axis);
    lk_var steps = status == LK_OK ? lk_positions(call->graph, LK_INT64, axis.parent)
                                   : lk_poison(call->graph, status);
    return lk_poisoned(steps) ? steps : select_steps(steps, axis);
}

static lk_var gather_compose(const lk_op_call *call)
{
    lk_axis axis;
    lk_status status = where_axis(call, 1, &axis);
    if (status == LK_OK && call->inputs[0]->type.rows != axis.parent)
        status = lk_refuse_rows(call->inputs[0], call->inputs[1]);
    return status == LK_OK ? select_steps(call->inputs[0], axis) : lk_poison(call->graph, status);
}

static lk_var align(lk_var x, lk_dim rows)
{
    return lk_poisoned(x) || x->type.rows == rows
               ? x
               : lk_move_rows(x, (lk_relation){LK_ALIGNED}, rows);
}

/* The inverse of select_steps(). */
static lk_var place_steps(lk_var x, lk_axis axis)
{
    lk_dim rows;
    lk_status status = lk_axis_intern(x->graph, axis, &rows);
    if (status != LK_OK)
        return lk_poison(x->graph, status);
    lk_relation back = {LK_SOURCE, .along = rows, .transposed = true};
    return lk_move_rows(align(x, rows), back, axis.parent);
}

static lk_var scatter_compose(const lk_op_call *call)
{
    lk_axis axis;
    lk_status status = where_axis(call, 1, &axis);
    return status == LK_OK ? place_steps(call->inputs[0], axis) : lk_poison(call->graph, status);
}

/* The axis of the steps of `parent` that the second input lists. */
static lk_status indexed_axis(const lk_op_call *call, lk_var parent, lk_axis *axis)
{
    *axis = (lk_axis){LK_AXIS_INDEXED, .parent = parent->type.rows, .var = lk_users_input(call, 1)};
    LK_TRY(lk_check_sequence(parent, false));
    LK_TRY(lk_check_sequence(call->inputs[1], false));
    return check_scalars(call->inputs[1], "the index");
}

/* A step's number is all that the two ops below need to find it. */
static lk_var packed_index_compose(const lk_op_call *call)
{
    lk_axis axis;
    lk_status status = indexed_axis(call, call->inputs[0], &axis);
    return status == LK_OK ? lk_cast(call->inputs[1], LK_INT64) : lk_poison(call->graph, status);
}

static lk_var gather_packed_compose(const lk_op_call *call)
{
    lk_axis axis;
    lk_status status = indexed_axis(call, call->inputs[0], &axis);
    return status == LK_OK ? align(select_steps(call->inputs[0], axis), call->inputs[1]->type.rows)
                           : lk_poison(call->graph, status);
}

static lk_var scatter_packed_compose(const lk_op_call *call)
{
    lk_axis axis;
    lk_status status = indexed_axis(call, call->inputs[2], &axis);
    return status == LK_OK ? place_steps(call->inputs[0], axis) : lk_poison(call->graph, status);
}

static lk_var broadcast_as_compose(const lk_op_call *call)
{
    const lk_graph *graph = call->graph;
    lk_var x = call->inputs[0], like = call->inputs[1];
    lk_dim from = x->type.rows, to = like->type.rows;
    if (!from || (from == LK_BATCH && to) || lk_steps_with(graph, to, from))
        return lk_spread(x, to);
    if (to && lk_axis_of(graph, to)->kind != LK_AXIS_NESTED &&
        lk_axis_of(graph, from)->kind != LK_AXIS_NESTED)
        return align(x, to);
    return lk_reject(call->graph, LK_ERR_SHAPE, "%s is %s, which cannot become %s",
                     lk_var_phrase(x).text, lk_rows_phrase(graph, from).text,
                     lk_rows_phrase(graph, to).text);
}

static lk_var zeros_compose(const lk_op_call *call)
{
    return lk_spread(lk_typed_number(call->graph, call->graph->precision, 0),
                     call->inputs[0]->type.rows);
}

lk_var lk_nest(lk_var x, lk_dim outer)
{
    if (lk_poisoned(x))
        return x;
    lk_dim rows;
    lk_status status = lk_axis_intern(
        x->graph, (lk_axis){LK_AXIS_NESTED, .parent = outer, .inner = x->type.rows}, &rows);
    return status == LK_OK ? lk_move_rows(x, (lk_relation){LK_INNER}, rows)
                           : lk_poison(x->graph, status);
}

static lk_var nest_compose(const lk_op_call *call)
{
    lk_status status = lk_check_sequence(call->inputs[1], false);
    return status == LK_OK ? lk_nest(call->inputs[0], call->inputs[1]->type.rows)
                           : lk_poison(call->graph, status);
}

static const lk_op_def ops[] = {
    {"sequence_slice",
     "Some steps of each sequence, as many of them as it has, on a new axis. A range of exactly "
     "one step gives one value for each sequence.",
     1, 1, (const lk_option[]){LK_RANGE_OPTIONS, {0}}, .takes = LK_A_SEQUENCE, .free_axes = true,
     .compose = slice_compose},
    {"sequence_where",
     "The numbers of the steps, as int64 on a new axis. A step is repeated until there are as many "
     "as the running sum of the input: 1 keeps it, 0 drops it, 2 doubles it, and 0.5 keeps every "
     "other one.",
     1, 1, .compose = where_compose},
    {"sequence_gather", "Of (x, condition): x at the steps that sequence_where gives.", 2, 2,
     .takes = LK_A_SEQUENCE, .compose = gather_compose},
    {"sequence_scatter",
     "Of (x, condition): the inverse. The steps of x go to those steps of the condition's axis, "
     "and "
     "the others are 0.",
     2, 2, .takes = LK_A_SEQUENCE, .compose = scatter_compose},
    {"packed_index", "Of (x, steps): numbers of steps of x, as the next two ops take them.", 2, 2,
     .compose = packed_index_compose},
    {"gather_packed", "Of (x, index): x at those steps, on the index's axis.", 2, 2,
     .compose = gather_packed_compose},
    {"scatter_packed", "Of (x, index, like): the steps of x, added to those steps of like's axis.",
     3, 3, .takes = LK_A_SEQUENCE, .compose = scatter_packed_compose},
    {"sequence_broadcast_as",
     "Of (x, like): x on the dynamic axes of like. It is repeated if it has one step, or none, or "
     "if like is nested in it. Otherwise the lengths must match. This is also CNTK's "
     "ReconcileDynamicAxes.",
     2, 2, .free_axes = true, .compose = broadcast_as_compose},
    {"zeros_with_dynamic_axes_like", "A scalar 0 on the dynamic axes of its input.", 1, 1,
     .free_axes = true, .compose = zeros_compose},
    {"sequence_nest",
     "Of (x, outer): for each step of outer, all steps of x. Attention of any kind is written with "
     "it, in a loop over outer too.",
     2, 2, .takes = LK_A_SEQUENCE, .compose = nest_compose},
};

const lk_op_family lk_ops_between_axes = {ops, LK_COUNT(ops)};
