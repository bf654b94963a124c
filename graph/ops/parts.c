/* Ops that cut a sample along an axis, and that put samples together. */
#include "graph/build.h"

#include <inttypes.h>

static void part_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    dx[0] = lk_place_parts(dy, node->args.firsts, 1, node->args.first_axis,
                           &node->inputs[0]->type.shape);
}

/* A map reads it where it lies. */
const lk_op_def lk_op_part = {
    .name = "part", .lowering = LK_LOWER_MAP, .formula = LK_MAP_COPY, .gradient = part_gradient};

lk_var lk_part(lk_var x, int axis, int64_t first, int64_t size)
{
    if (lk_poisoned(x) || size == x->type.shape.dims[axis])
        return x;
    lk_type type = x->type;
    type.shape.dims[axis] = size;
    return lk_node_add(x->graph, &lk_op_part, &x, 1,
                       &(lk_args){.first_axis = (uint8_t)axis, .firsts = {first}}, &type, 1);
}

static void join_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    const lk_type *type = &node->outputs[0].type;
    int64_t dims[LK_MAX_DIMS], inner = 1;
    int axis = node->args.first_axis;
    for (int i = lk_type_dims(type, sizes, dims); --i > axis + 1;)
        inner *= dims[i];
    int64_t width = type->shape.dims[axis] * inner;
    desc->kind = LK_KERNEL_JOIN;
    desc->dtype = type->dtype;
    desc->join = (lk_join){lk_type_count(type, sizes) / width, width, (int)node->input_count};
    for (size_t i = 0; i < node->input_count; i++) {
        desc->join.firsts[i] = node->args.firsts[i] * inner;
        desc->join.widths[i] = node->inputs[i]->type.shape.dims[axis] * inner;
    }
}

static void join_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    int axis = node->args.first_axis;
    for (size_t i = 0; i < node->input_count; i++)
        dx[i] = lk_part(dy[0], axis, node->args.firsts[i], node->inputs[i]->type.shape.dims[axis]);
}

const lk_op_def lk_op_join = {
    .name = "join",
    .lowering = LK_LOWER_KERNEL,
    .describe = join_describe,
    .gradient = join_gradient,
};

lk_var lk_place_parts(const lk_var parts[], const int64_t firsts[], size_t count, int axis,
                      const lk_shape *shape)
{
    lk_args args = {.first_axis = (uint8_t)axis};
    lk_var reals[LK_MAX_PARTS] = {0};
    for (size_t i = 0; i < count; i++) {
        if (lk_poisoned(parts[i]))
            return parts[i];
        reals[i] = lk_cast(parts[i], lk_kernel_dtype(parts[i]->type.dtype));
        args.firsts[i] = firsts[i];
    }
    const lk_type *own = &parts[0]->type;
    lk_type type = {lk_kernel_dtype(own->dtype), own->rows, *shape};
    return lk_cast(lk_node_add(parts[0]->graph, &lk_op_join, reals, count, &args, &type, 1),
                   own->dtype);
}

lk_var lk_concat(const lk_var parts[], size_t count, int axis)
{
    lk_var whole = parts[0];
    for (size_t next = 1; next < count && !lk_poisoned(whole);) {
        lk_var group[LK_MAX_PARTS] = {whole};
        int64_t firsts[LK_MAX_PARTS] = {0};
        lk_shape shape = whole->type.shape;
        size_t size = 1;
        for (; size < LK_MAX_PARTS && next < count; size++, next++) {
            if (lk_poisoned(group[size] = parts[next]))
                return parts[next];
            firsts[size] = shape.dims[axis];
            shape.dims[axis] = lk_size_add(shape.dims[axis], parts[next]->type.shape.dims[axis]);
        }
        whole = lk_place_parts(group, firsts, size, axis, &shape);
    }
    return whole;
}

static lk_status read_axis(const lk_op_call *call, int *axis)
{
    lk_axes axes;
    LK_TRY(lk_read_axes(call, "axis", &axes));
    *axis = __builtin_ctz(axes);
    return LK_OK;
}

static lk_status check_parts(const lk_op_call *call, int axis)
{
    lk_var first = call->inputs[0];
    for (size_t i = 1; i < call->input_count; i++) {
        lk_var other = call->inputs[i];
        lk_shape shape = other->type.shape;
        shape.dims[axis] = first->type.shape.dims[axis];
        if (other->type.rows != first->type.rows)
            return lk_refuse_rows(first, other);
        if (other->type.dtype != first->type.dtype || !lk_shape_equal(&shape, &first->type.shape))
            return lk_fail(LK_ERR_SHAPE, "%s %s and %s %s may differ only along axis %d",
                           lk_dtype_name(first->type.dtype), lk_var_phrase(first).text,
                           lk_dtype_name(other->type.dtype), lk_var_phrase(other).text, axis);
    }
    return LK_OK;
}

static lk_var concat_compose(const lk_op_call *call)
{
    int axis = 0;
    lk_status status = read_axis(call, &axis);
    if (status == LK_OK)
        status = check_parts(call, axis);
    return status == LK_OK ? lk_concat(call->inputs, call->input_count, axis)
                           : lk_poison(call->graph, status);
}

const lk_op_def lk_op_concat = {
    .name = "concat",
    .doc = "Its inputs, one after the other along an axis.",
    .min_inputs = 2,
    .max_inputs = SIZE_MAX,
    .attributes = (const lk_option[]){{"axis", LK_OPTION_INT, "-1", "of the sample"}, {0}},
    .compose = concat_compose,
};

static lk_var slice_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int axis = 0;
    lk_status status = read_axis(call, &axis);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    int64_t size = x->type.shape.dims[axis];
    int64_t begin = lk_get_int(call->attrs, "begin"), end = lk_get_int(call->attrs, "end");
    int64_t first = begin < 0 ? size + begin : begin, last = end <= 0 ? size + end : end;
    if (first < 0 || first >= last || last > size)
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "axis %d of %s has nothing from %" PRId64 " up to %" PRId64
                         "; keep both within its size",
                         axis, lk_var_phrase(x).text, begin, end);
    return lk_part(x, axis, first, last - first);
}

const lk_op_def lk_op_slice = {
    .name = "slice",
    .doc = "A part of the sample, along an axis.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){{"axis", LK_OPTION_INT, "-1", "of the sample"}, LK_RANGE_OPTIONS, {0}},
    .compose = slice_compose,
};
