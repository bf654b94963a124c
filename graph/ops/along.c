/* The primitives that work along one axis: taking by indices, running sums, and the top k. */
#include "graph/ops/math.h"

/* `whole` has the axis at its full length. */
static void describe_along(const lk_node *node, const lk_type *whole, const lk_sizes *sizes,
                           lk_kernel_desc *desc)
{
    int64_t dims[LK_MAX_DIMS];
    int rank = lk_type_dims(whole, sizes, dims), axis = 1 + node->args.first_axis;
    desc->dtype = whole->dtype;
    desc->along = (lk_along){1, dims[axis], 1, .reverse = node->args.transpose_a};
    for (int i = 0; i < rank; i++)
        if (i != axis)
            *(i < axis ? &desc->along.outer : &desc->along.inner) *= dims[i];
}

static const lk_op_def take_op, put_op;

static void indexed_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    bool takes = node->op == &take_op;
    describe_along(node, takes ? &node->inputs[0]->type : &node->outputs[0].type, sizes, desc);
    desc->kind = takes ? LK_KERNEL_TAKE : LK_KERNEL_PUT;
    desc->along.count = lk_type_count(&node->inputs[1]->type, sizes) / desc->along.outer;
}

static void indexed_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0];
    dx[0] = lk_node_add(x->graph, node->op == &take_op ? &put_op : &take_op,
                        (const lk_var[]){dy[0], node->inputs[1]}, 2, &node->args, &x->type, 1);
}

static const lk_op_def take_op = {"take", .lowering = LK_LOWER_KERNEL, .describe = indexed_describe,
                                  .gradient = indexed_gradient};
static const lk_op_def put_op = {"put", .lowering = LK_LOWER_KERNEL, .describe = indexed_describe,
                                 .gradient = indexed_gradient};

static lk_var take_as_reals(lk_var x, int axis, lk_var indices, lk_type type)
{
    lk_dtype dtype = type.dtype;
    type.dtype = lk_kernel_dtype(dtype);
    const lk_var inputs[] = {lk_cast(x, type.dtype), lk_cast(indices, LK_INT64)};
    lk_args args = {.first_axis = (uint8_t)axis};
    return lk_cast(lk_node_add(x->graph, &take_op, inputs, 2, &args, &type, 1), dtype);
}

static lk_var add_take(lk_var x, int axis, lk_var indices, lk_type type)
{
    if (type.dtype != LK_INT64)
        return take_as_reals(x, axis, indices, type);
    lk_var low = take_as_reals(lk_half_of(x, false), axis, indices, type);
    return LK_EACH(ADD, low, take_as_reals(lk_half_of(x, true), axis, indices, type));
}

lk_var lk_take_each(lk_var x, lk_var indices)
{
    if (lk_poisoned(x) || lk_poisoned(indices))
        return lk_poisoned(x) ? x : indices;
    return add_take(x, x->type.shape.rank - 1, indices,
                    (lk_type){x->type.dtype, x->type.rows, indices->type.shape});
}

lk_var lk_take(lk_var x, int axis, lk_var indices)
{
    if (lk_poisoned(x) || lk_poisoned(indices))
        return lk_poisoned(x) ? x : indices;
    const lk_shape *own = &x->type.shape, *listed = &indices->type.shape;
    lk_dim rows = x->type.rows ? x->type.rows : indices->type.rows;
    if (indices->type.rows && indices->type.rows != rows)
        return lk_poison(x->graph, lk_refuse_rows(x, indices));
    if (own->rank + listed->rank - 1 > LK_MAX_RANK)
        return lk_reject(x->graph, LK_ERR_SHAPE, "%s at %s would have more than %d axes",
                         lk_var_phrase(x).text, lk_var_phrase(indices).text, LK_MAX_RANK);
    lk_type type = {x->type.dtype, rows, *own};
    type.shape.rank = axis;
    for (int i = 0; i < listed->rank; i++)
        type.shape.dims[type.shape.rank++] = listed->dims[i];
    lk_type for_each_block = type;
    for (int i = axis + 1; i < own->rank; i++)
        type.shape.dims[type.shape.rank++] = own->dims[i];
    /* A table that all rows share is one block. */
    lk_var blocks = axis ? lk_broadcast(x, &(lk_type){.rows = rows, .shape = *own}) : x;
    return lk_poisoned(blocks)
               ? blocks
               : add_take(blocks, axis, lk_broadcast(indices, &for_each_block), type);
}

static void scan_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    describe_along(node, &node->inputs[0]->type, sizes, desc);
    desc->kind = LK_KERNEL_SCAN;
}

static void scan_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = lk_running_sum(dy[0], node->args.first_axis, !node->args.transpose_a);
}

lk_var lk_running_sum(lk_var x, int axis, bool reverse)
{
    static const lk_op_def op = {"scan", .lowering = LK_LOWER_KERNEL, .describe = scan_describe,
                                 .gradient = scan_gradient};
    lk_args args = {.first_axis = (uint8_t)axis, .transpose_a = reverse};
    return lk_poisoned(x) ? x : lk_node_add(x->graph, &op, &x, 1, &args, &x->type, 1);
}

static void top_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    describe_along(node, &node->inputs[0]->type, sizes, desc);
    desc->kind = LK_KERNEL_TOP_K;
    desc->along.count = node->outputs[0].type.shape.dims[node->args.first_axis];
}

lk_var lk_top_indices(lk_var x, int64_t count)
{
    static const lk_op_def op = {"top", .lowering = LK_LOWER_KERNEL, .describe = top_describe};
    if (lk_poisoned(x))
        return x;
    lk_args args = {.first_axis = (uint8_t)(x->type.shape.rank - 1)};
    lk_type type = {LK_INT64, x->type.rows, x->type.shape};
    type.shape.dims[args.first_axis] = count;
    return lk_node_add(x->graph, &op, &x, 1, &args, &type, 1);
}
