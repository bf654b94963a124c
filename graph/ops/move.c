#include "graph/ops/move.h"

static void move_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    const lk_relation *relation = &node->args.relation;
    const lk_type *type = &node->outputs[0].type;
    int64_t rows = lk_side_rows(relation->transposed ? relation->from : relation->to, sizes);
    desc->kind = node->input_count ? LK_KERNEL_GATHER : LK_KERNEL_EXPAND;
    desc->dtype = type->dtype;
    desc->gather =
        (lk_gather){rows, lk_type_count(type, sizes) / rows, node->args.reduce == LK_REDUCE_MAX};
}

/* Every value that ties for the greatest gets the whole gradient, as in a reduction. */
static void move_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0];
    lk_relation back = node->args.relation;
    back.transposed = !back.transposed;
    dx[0] = lk_move(dy[0], back, x->type.rows, &x->type.shape);
    if (node->args.reduce == LK_REDUCE_MAX) {
        lk_var greatest = lk_move(lk_output(node, 0), back, x->type.rows, &x->type.shape);
        dx[0] = LK_EACH(WHERE, LK_EACH(EQUAL, x, greatest), dx[0], lk_number(x, 0));
    }
}

static const lk_op_def move_op = {
    .name = "move",
    .lowering = LK_LOWER_KERNEL,
    .describe = move_describe,
    .gradient = move_gradient,
};

const lk_op_def lk_op_expand = {
    .name = "expand", .lowering = LK_LOWER_KERNEL, .describe = move_describe};

static lk_var add_move(lk_var x, const lk_args *args, lk_dim rows, const lk_shape *shape)
{
    if (lk_poisoned(x))
        return x;
    lk_var real = lk_cast(x, lk_kernel_dtype(x->type.dtype));
    lk_type type = {lk_kernel_dtype(x->type.dtype), rows, *shape};
    return lk_cast(lk_node_add(x->graph, &move_op, &real, 1, args, &type, 1), x->type.dtype);
}

lk_var lk_move(lk_var x, lk_relation relation, lk_dim rows, const lk_shape *shape)
{
    return add_move(x, &(lk_args){.relation = relation}, rows, shape);
}

lk_var lk_move_rows(lk_var x, lk_relation relation, lk_dim rows)
{
    if (lk_poisoned(x))
        return x;
    relation.to = lk_packed(relation.transposed ? x->type.rows : rows);
    relation.from = lk_packed(relation.transposed ? rows : x->type.rows);
    return lk_move(x, relation, rows, &x->type.shape);
}

static lk_var reorder(lk_var x, bool unpacks)
{
    if (lk_poisoned(x) || !lk_is_sequence(x->graph, x->type.rows))
        return x;
    lk_dim rows = x->type.rows;
    lk_relation same = {LK_SHIFTED, lk_packed(rows), {LK_LISTED, rows}, .transposed = unpacks};
    return lk_move(x, same, rows, &x->type.shape);
}

lk_var lk_pack(lk_var listed)
{
    return reorder(listed, false);
}

lk_var lk_unpack(lk_var packed)
{
    return reorder(packed, true);
}

lk_var lk_spread(lk_var x, lk_dim rows)
{
    if (lk_poisoned(x) || !x->type.rows || x->type.rows == rows)
        return lk_poisoned(x) ? x : lk_broadcast(x, &(lk_type){0, rows, x->type.shape});
    return lk_move_rows(x, (lk_relation){LK_PARENT}, rows);
}

lk_var lk_fold_steps(lk_var x, lk_reduce_op op)
{
    if (lk_poisoned(x))
        return x;
    const lk_axis *axis = lk_axis_of(x->graph, x->type.rows);
    lk_dim parent = axis->kind == LK_AXIS_NESTED ? axis->parent : LK_BATCH;
    lk_args args = {
        .reduce = (uint8_t)op,
        .relation = {LK_PARENT, lk_packed(axis->dim), lk_packed(parent), .transposed = true}};
    return add_move(x, &args, parent, &x->type.shape);
}

lk_var lk_positions(lk_graph *graph, lk_dtype dtype, lk_dim rows)
{
    return lk_move_rows(lk_typed_number(graph, dtype, 1), (lk_relation){LK_POSITION}, rows);
}

lk_var lk_count_up(lk_graph *graph, lk_dtype dtype, int64_t count)
{
    return lk_move(lk_typed_number(graph, dtype, 1),
                   (lk_relation){LK_POSITION, {LK_FLAT, count}, lk_packed(0)}, 0,
                   &(lk_shape){1, {count}});
}

lk_var lk_expand(lk_graph *graph, lk_var input)
{
    lk_type type = input->type;
    lk_args args = {
        .relation = {LK_ENTRIES, lk_packed(type.rows), {LK_FLAT, lk_shape_count(&type.shape)}}};
    lk_status status = lk_axis_intern(
        graph, (lk_axis){LK_AXIS_TOUCHED, .parent = type.rows, .var = input}, &args.relation.along);
    if (status != LK_OK)
        return lk_poison(graph, status);
    type.dtype = lk_kernel_dtype(type.dtype);
    return lk_cast(lk_node_add(graph, &lk_op_expand, NULL, 0, &args, &type, 1), input->type.dtype);
}

lk_status lk_check_sequence(lk_var x, bool nested_too)
{
    if (!lk_is_sequence(x->graph, x->type.rows))
        return lk_fail(LK_ERR_SHAPE,
                       "%s is not a sequence, but %s; declare its input with sequence: true",
                       lk_var_phrase(x).text, lk_rows_phrase(x->graph, x->type.rows).text);
    if (!nested_too && lk_axis_of(x->graph, x->type.rows)->kind == LK_AXIS_NESTED)
        return lk_fail(LK_ERR_SHAPE,
                       "%s is a nested sequence; reduce it over its inner steps first",
                       lk_var_phrase(x).text);
    return LK_OK;
}
