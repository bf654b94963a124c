/* Ops that turn a dynamic axis into a sample's first axis, and back. */
#include "graph/ops/sequence.h"

static lk_status prepend_axis(lk_var x, lk_dim size, lk_shape *shape)
{
    *shape = (lk_shape){x->type.shape.rank + 1, {size}};
    if (shape->rank > LK_MAX_RANK)
        return lk_fail(LK_ERR_SHAPE, "%s has no room for another axis", lk_var_phrase(x).text);
    memcpy(shape->dims + 1, x->type.shape.dims, (size_t)x->type.shape.rank * sizeof(int64_t));
    return LK_OK;
}

/* `x` must have the rows `wanted`. */
static lk_status drop_first_axis(lk_var x, lk_dim wanted, lk_shape *shape)
{
    if (x->type.rows != wanted || !x->type.shape.rank)
        return lk_fail(LK_ERR_SHAPE, "%s must have an axis, and be %s, but is %s",
                       lk_var_phrase(x).text, lk_rows_phrase(x->graph, wanted).text,
                       lk_rows_phrase(x->graph, x->type.rows).text);
    *shape = (lk_shape){x->type.shape.rank - 1};
    memcpy(shape->dims, x->type.shape.dims + 1, (size_t)shape->rank * sizeof(int64_t));
    return LK_OK;
}

lk_var lk_pad_steps(lk_var x)
{
    if (lk_poisoned(x))
        return x;
    lk_dim longest = 0;
    lk_shape shape;
    lk_status status =
        lk_axis_intern(x->graph, (lk_axis){LK_AXIS_LONGEST, .parent = x->type.rows}, &longest);
    if (status == LK_OK)
        status = prepend_axis(x, longest, &shape);
    lk_relation same = {LK_SHIFTED, {LK_GRID, longest}, lk_packed(x->type.rows)};
    return status == LK_OK ? lk_move(x, same, LK_BATCH, &shape) : lk_poison(x->graph, status);
}

static lk_var mask_compose(const lk_op_call *call)
{
    lk_var one = lk_typed_number(call->graph, call->graph->precision, 1);
    return lk_pad_steps(lk_spread(one, call->inputs[0]->type.rows));
}

static lk_var unpack_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], padded = lk_pad_steps(x);
    double padding = lk_get_real(call->attrs, "padding");
    if (lk_poisoned(padded) || padding == 0)
        return padded;
    lk_shape column = padded->type.shape;
    for (int i = 1; i < column.rank; i++)
        column.dims[i] = 1;
    return LK_EACH(WHERE, lk_reshape(mask_compose(call), &column), padded, lk_number(x, padding));
}

lk_var lk_cut_steps(lk_var x, lk_dim rows, const lk_shape *shape)
{
    if (lk_poisoned(x))
        return x;
    lk_relation same = {LK_ALIGNED, lk_packed(rows), {LK_GRID, x->type.shape.dims[0]}};
    return lk_move(x, same, rows, shape);
}

static lk_var to_sequence_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], lengths = call->input_count > 1 ? call->inputs[1] : NULL;
    lk_shape shape;
    lk_dim rows = 0;
    if (lengths && (lengths->type.rows != LK_BATCH || lk_shape_count(&lengths->type.shape) != 1))
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "the lengths, %s, must be one number for each sequence",
                         lk_var_phrase(lengths).text);
    lk_status status = drop_first_axis(x, LK_BATCH, &shape);
    lk_axis axis = {LK_AXIS_CUT, .span = x->type.shape.dims[0],
                    .var = lengths ? lk_users_input(call, 1) : NULL};
    if (status == LK_OK)
        status = lk_axis_intern(call->graph, axis, &rows);
    return status == LK_OK ? lk_cut_steps(x, rows, &shape) : lk_poison(call->graph, status);
}

static lk_var to_sequence_like_compose(const lk_op_call *call)
{
    lk_shape shape;
    lk_status status = drop_first_axis(call->inputs[0], LK_BATCH, &shape);
    if (status == LK_OK)
        status = lk_check_sequence(call->inputs[1], false);
    return status == LK_OK ? lk_cut_steps(call->inputs[0], call->inputs[1]->type.rows, &shape)
                           : lk_poison(call->graph, status);
}

static lk_var to_batch_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_shape shape;
    lk_status status = drop_first_axis(x, 0, &shape);
    lk_relation same = {LK_ALIGNED, lk_packed(LK_BATCH), {LK_FLAT, x->type.shape.dims[0]}};
    return status == LK_OK ? lk_move(x, same, LK_BATCH, &shape) : lk_poison(call->graph, status);
}

static lk_var unpack_batch_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_type type = {x->type.dtype};
    if (x->type.rows != LK_BATCH)
        return lk_reject(call->graph, LK_ERR_SHAPE, "%s must be %s, but is %s",
                         lk_var_phrase(x).text, lk_rows_phrase(x->graph, LK_BATCH).text,
                         lk_rows_phrase(x->graph, x->type.rows).text);
    lk_status status = prepend_axis(x, LK_BATCH, &type.shape);
    return status == LK_OK ? lk_view_as(x, &type) : lk_poison(call->graph, status);
}

static const lk_op_def ops[] = {
    {"sequence_unpack",
     "One value for each sequence, whose first axis is its steps. That axis is free: it is as long "
     "as the longest sequence of the minibatch.",
     1, 1, (const lk_option[]){{"padding", LK_OPTION_REAL, "0", "after a shorter one"}, {0}},
     .takes = LK_A_SEQUENCE, .free_axes = true, .compose = unpack_compose},
    {"sequence_unpack_mask", "Along that axis, 1 for a step and 0 for padding.", 1, 1,
     .takes = LK_A_SEQUENCE, .free_axes = true, .compose = mask_compose},
    {"to_sequence",
     "Of (x, [lengths]): the sample's first axis becomes the steps of a new axis, cut to the "
     "lengths.",
     1, 2, .free_axes = true, .compose = to_sequence_compose},
    {"to_sequence_like", "Of (x, like): likewise, on the axis of like.", 2, 2, .free_axes = true,
     .compose = to_sequence_like_compose},
    {"to_batch", "The first axis of a value that has no dynamic axes becomes the batch.", 1, 1,
     .free_axes = true, .compose = to_batch_compose},
    {"unpack_batch", "The batch, which is one worker's part, becomes a free first axis.", 1, 1,
     .free_axes = true, .compose = unpack_batch_compose},
};

const lk_op_family lk_ops_with_padding = {ops, LK_COUNT(ops)};
