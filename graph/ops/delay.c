#include "graph/ops/delay.h"

#include "graph/cycles.h"
#include "graph/inference.h"

/* A call's own part of the state, which lk_runner's caller supplies. */
static const lk_op_def carried_op = {.name = "carried", .lowering = LK_LOWER_LEAF};

/* In the type and shape of `x`, on rows of its own. */
static lk_var fit_initial(lk_var x, lk_var initial)
{
    lk_graph *graph = x->graph;
    lk_status status = lk_var_status(initial);
    if (status == LK_OK && lk_is_sequence(graph, initial->type.rows))
        status = lk_check_sequence(initial, false);
    if (status != LK_OK)
        return lk_poison(graph, status);
    lk_var zeros = lk_cast(lk_number(x, 0), x->type.dtype);
    lk_type wanted = {x->type.dtype, initial->type.rows, x->type.shape};
    lk_var sum = LK_EACH(WHERE, zeros, lk_broadcast(zeros, &wanted), initial);
    if (!lk_poisoned(sum) && lk_same_extent(&sum->type, &wanted))
        return lk_broadcast(lk_cast(initial, x->type.dtype), &wanted);
    return lk_reject(graph, LK_ERR_SHAPE, "the initial state, %s %s, does not fit %s %s",
                     lk_dtype_name(initial->type.dtype), lk_var_phrase(initial).text,
                     lk_dtype_name(x->type.dtype), lk_var_phrase(x).text);
}

static lk_var add_if_any(lk_var sum, lk_var more)
{
    return more ? LK_EACH(ADD, sum, more) : sum;
}

/* The state is the last `offset` steps of each sequence, as flat rows. */
static lk_var carry(const lk_op_call *call, lk_var x, lk_var initial, lk_relation beyond)
{
    lk_graph *graph = x->graph;
    lk_side steps = {LK_GRID, beyond.offset};
    lk_type type = {x->type.dtype, LK_BATCH, {2, {beyond.offset}}};
    lk_args args = {0};
    for (size_t i = 0; i < graph->carries.count; i++)
        args.firsts[0] += graph->carries.items[i].state->node->origin == call->node;
    lk_status status = lk_sample_size(graph, &x->type.shape, &type.shape.dims[1]);
    lk_var state = status == LK_OK ? lk_node_add(graph, &carried_op, NULL, 0, &args, &type, 1)
                                   : lk_poison(graph, status);
    if (lk_poisoned(state))
        return state;
    state->node->origin = (lk_node *)call->node;

    lk_relation tail = {LK_FROM_END, steps, beyond.to, .offset = -beyond.offset};
    lk_relation kept = {LK_CARRIED, steps, steps, beyond.along, beyond.offset}, fresh = beyond;
    fresh.to = steps;
    lk_var next = LK_EACH(ADD, lk_move(x, tail, LK_BATCH, &type.shape),
                          lk_move(state, kept, LK_BATCH, &type.shape));
    next = add_if_any(next, initial ? lk_move(initial, fresh, LK_BATCH, &type.shape) : NULL);
    status = lk_var_status(next);
    if (status == LK_OK)
        status = LK_PUSH(graph->carries, (lk_carry){state, next});
    kept.to = beyond.to;
    return status == LK_OK ? lk_move(state, kept, x->type.rows, &x->type.shape)
                           : lk_poison(graph, status);
}

/* Only the shift is on a cycle. What comes from beyond the sequence is added to its zeros. */
lk_var lk_delay(const lk_op_call *call, lk_var x, lk_var initial, int64_t offset)
{
    if (lk_poisoned(x))
        return x;
    double known;
    lk_dtype dtype = x->type.dtype;
    if (initial && lk_poisoned(initial = fit_initial(x, initial)))
        return initial;
    if (initial && lk_is_known(initial, &known) && known == 0)
        initial = NULL;
    initial = initial ? lk_cast(initial, lk_kernel_dtype(dtype)) : NULL;
    if (lk_poisoned(x = lk_cast(x, lk_kernel_dtype(dtype))) || (initial && lk_poisoned(initial)))
        return lk_poisoned(x) ? x : initial;
    lk_dim rows = x->type.rows;
    lk_relation beyond = {LK_INITIAL, lk_packed(rows), lk_packed(initial ? initial->type.rows : 0),
                          rows, offset};
    lk_var y = lk_move_rows(x, (lk_relation){LK_SHIFTED, .along = rows, .offset = offset}, rows);
    y = add_if_any(y, initial ? lk_move(initial, beyond, rows, &x->type.shape) : NULL);
    if (x->graph->mode.carries && offset > 0)
        y = LK_EACH(ADD, y, carry(call, x, initial, beyond));
    return lk_cast(y, dtype);
}

static lk_var delay_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_shape shape = lk_get_shape(call->attrs, "shape");
    lk_status status = lk_check_sequence(x, false);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    if (lk_attr_get(call->attrs, "shape") && !lk_shape_equal(&shape, &x->type.shape))
        return lk_reject(call->graph, LK_ERR_SHAPE, "'shape' is %s, but it delays %s",
                         lk_shape_text(&shape).text, lk_var_phrase(x).text);
    double number = lk_get_real(call->attrs, "initial");
    if (call->input_count > 1 && number != 0)
        return lk_reject(call->graph, LK_ERR_ARGUMENT,
                         "give the initial state either as 'initial' or as a second input");
    int64_t offset = lk_min(lk_get_int(call->attrs, "offset"), LK_TOO_LARGE);
    return lk_delay(call, x, call->input_count > 1 ? call->inputs[1] : lk_number(x, number),
                    call->op == &lk_op_past_value ? offset : -offset);
}

static const lk_option delay_attributes[] = {
    {"offset", LK_OPTION_COUNT, "1", "in steps"},
    {"initial", LK_OPTION_REAL, "0", "the initial state, unless it is the second input"},
    {"shape", LK_OPTION_COUNT, "null", "of a sample; a job needs it to name a later layer",
     .list_limit = LK_MAX_RANK},
    {0},
};

const lk_op_def lk_op_past_value = {
    .name = "past_value",
    .doc = "Of (x, [initial]): x at step t - offset, or the initial state before the first step. "
           "That broadcasts, and may be a parameter, one for each sequence, or a sequence of 1 or "
           "at least `offset` steps, which is read as if it came before x.",
    .min_inputs = 1,
    .max_inputs = 2,
    .attributes = delay_attributes,
    .compose = delay_compose,
};

const lk_op_def lk_op_future_value = {
    .name = "future_value",
    .doc = "As past_value, for step t + offset. An initial sequence is read as if it came after x.",
    .min_inputs = 1,
    .max_inputs = 2,
    .attributes = delay_attributes,
    .compose = delay_compose,
};

lk_var lk_open(lk_graph *graph, const lk_type *type)
{
    return lk_node_add(graph, &lk_op_placeholder, NULL, 0, NULL, type, 1);
}

lk_var lk_close(lk_var placeholder, lk_var value)
{
    if (lk_poisoned(placeholder) || lk_poisoned(value))
        return lk_poisoned(placeholder) ? placeholder : value;
    return placeholder->node->target = value;
}

static lk_var placeholder_compose(const lk_op_call *call)
{
    if (!call->input_count) /* it has waited for its target */
        return lk_open(call->graph, &call->node->outputs[0].type);
    lk_type type = call->inputs[0]->type;
    type.dtype = lk_declared_dtype(call);
    if (lk_attr_get(call->attrs, "shape"))
        type.shape = lk_get_shape(call->attrs, "shape");
    return lk_open(call->graph, &type);
}

const lk_op_def lk_op_placeholder = {
    .name = "placeholder",
    .doc = "Stands for a value on the dynamic axes of its input, until lk_replace_placeholder() "
           "says which. That is how C closes a cycle; in a job, a delay names a later layer.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){
            {"shape", LK_OPTION_COUNT, "null", "by default its input's", .list_limit = LK_MAX_RANK},
            LK_TYPE_OPTION,
            {0},
        },
    .compose = placeholder_compose,
};

lk_status lk_check_replacement(lk_var placeholder, lk_var value)
{
    LK_TRY(lk_vars_check((const lk_var[]){placeholder, value}, 2));
    const lk_type *want = &placeholder->type, *have = &value->type;
    if (placeholder->node->op != &lk_op_placeholder || placeholder->node->target)
        return lk_fail(LK_ERR_ARGUMENT, "%s is not an open placeholder",
                       lk_var_phrase(placeholder).text);
    if (have->rows != want->rows)
        return lk_fail(LK_ERR_SHAPE, "%s is %s, but its placeholder is %s",
                       lk_var_phrase(value).text, lk_rows_phrase(value->graph, have->rows).text,
                       lk_rows_phrase(value->graph, want->rows).text);
    if (have->dtype != want->dtype || !lk_same_extent(have, want))
        return lk_fail(LK_ERR_SHAPE, "%s is %s, but its placeholder is %s %s; correct its 'shape'",
                       lk_var_phrase(value).text, lk_dtype_name(have->dtype),
                       lk_dtype_name(want->dtype), lk_var_phrase(placeholder).text);
    return LK_OK;
}

lk_status lk_replace_placeholder(lk_var placeholder, lk_var value)
{
    LK_TRY(lk_vars_check_owner((const lk_var[]){placeholder, value}, 2));
    value = lk_settled(value);
    if (lk_waits(placeholder) && !placeholder->node->wanted && !placeholder->node->target)
        return lk_settle(placeholder, value);
    LK_TRY(lk_check_replacement(placeholder, value));
    placeholder->node->target = value;
    lk_status status = lk_check_cycles(value->graph);
    if (status != LK_OK)
        placeholder->node->target = NULL;
    return status;
}
