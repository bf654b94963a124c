/* Ops that cut a sample along an axis, and that put samples together. */
#include "graph/ops/math.h"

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

lk_var lk_half_of(lk_var x, bool high)
{
    lk_var low = lk_cast(lk_cast(x, LK_INT32), LK_INT64);
    return high ? LK_EACH(SUBTRACT, x, low) : low;
}

static lk_var add_join(const lk_var parts[], const int64_t firsts[], size_t count, int axis,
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

lk_var lk_place_parts(const lk_var parts[], const int64_t firsts[], size_t count, int axis,
                      const lk_shape *shape)
{
    if (lk_poisoned(parts[0]) || parts[0]->type.dtype != LK_INT64)
        return add_join(parts, firsts, count, axis, shape);
    lk_var joined[2], halves[LK_MAX_PARTS] = {parts[0]};
    for (int high = 0; high < 2; high++) {
        for (size_t i = 0; i < count; i++)
            halves[i] = lk_half_of(parts[i], high);
        joined[high] = add_join(halves, firsts, count, axis, shape);
    }
    return lk_each(LK_MAP_ADD, joined);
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

/* The size of the axis that is `back` from the end, which is 1 before the first. */
static lk_dim size_from_end(const lk_shape *shape, int back)
{
    return back <= shape->rank ? shape->dims[shape->rank - back] : 1;
}

/* What all parts are broadcast to, but for their own sizes along the axis. */
static lk_status common_type(const lk_op_call *call, lk_type *type, int *axis)
{
    lk_var first = call->inputs[0];
    int64_t given = lk_get_int(call->attrs, "axis");
    int rank = given < 0 && given >= -LK_MAX_RANK ? (int)-given : 0;
    for (size_t i = 0; i < call->input_count; i++)
        rank = (int)lk_max(rank, call->inputs[i]->type.shape.rank);
    if (given < -rank || given >= rank)
        return lk_fail(LK_ERR_SHAPE,
                       "'axis' is %" PRId64 ", but the inputs have %d axes: count them from 0",
                       given, rank);
    *axis = (int)(given < 0 ? given + rank : given);
    *type = (lk_type){first->type.dtype, 0, {rank}};
    for (int k = 0; k < rank; k++)
        type->shape.dims[k] = 1;
    lk_var with_rows = first;
    for (size_t i = 0; i < call->input_count; i++) {
        lk_var other = call->inputs[i];
        with_rows = with_rows->type.rows ? with_rows : other;
        if (other->type.rows && other->type.rows != with_rows->type.rows)
            return lk_refuse_rows(with_rows, other);
        bool fits = other->type.dtype == type->dtype;
        for (int k = 0; k < rank; k++) {
            lk_dim size = size_from_end(&other->type.shape, rank - k),
                   *common = &type->shape.dims[k];
            fits = fits && (k == *axis || size == 1 || *common == 1 || size == *common);
            *common = size == 1 ? *common : size;
        }
        if (!fits)
            return lk_fail(LK_ERR_SHAPE, "%s %s and %s %s may differ only along axis %d",
                           lk_dtype_name(first->type.dtype), lk_var_phrase(first).text,
                           lk_dtype_name(other->type.dtype), lk_var_phrase(other).text, *axis);
    }
    type->rows = with_rows->type.rows;
    return LK_OK;
}

static lk_var concat_compose(const lk_op_call *call)
{
    lk_type type = {0};
    int axis = 0;
    lk_vars parts = {0};
    lk_status status = common_type(call, &type, &axis);
    for (size_t i = 0; status == LK_OK && i < call->input_count; i++) {
        type.shape.dims[axis] = size_from_end(&call->inputs[i]->type.shape, type.shape.rank - axis);
        status = LK_PUSH(parts, lk_broadcast(call->inputs[i], &type));
    }
    lk_var whole = status == LK_OK && parts.items ? lk_concat(parts.items, parts.count, axis)
                                                  : lk_poison(call->graph, status);
    free(parts.items);
    return whole;
}

const lk_op_def lk_op_concat = {
    .name = "concat",
    .doc = "Its inputs, one after the other along an axis. The other axes broadcast, and a "
           "negative axis beyond the first is a new one.",
    .min_inputs = 2,
    .max_inputs = SIZE_MAX,
    .attributes = (const lk_option[]){LK_AXIS_OPTION, {0}},
    .compose = concat_compose,
};

/* A lone number serves every axis. */
static int64_t for_axis(const lk_attr *attrs, const char *key, int index, int64_t otherwise)
{
    const lk_attr *given = lk_attr_get(attrs, key);
    return given ? lk_attr_item(given, (size_t)index)->integer : otherwise;
}

static lk_var slice_axis(lk_var x, const lk_attr *attrs, int index)
{
    int axis = 0;
    lk_status status = lk_read_axis(attrs, "axis", index, x, &axis);
    if (status != LK_OK)
        return lk_poison(x->graph, status);
    int64_t size = x->type.shape.dims[axis], stride = for_axis(attrs, "stride", index, 1);
    int64_t begin = for_axis(attrs, "begin", index, 0), end = for_axis(attrs, "end", index, 0);
    int64_t first = begin < 0 ? size + begin : begin, last = end <= 0 ? size + end : end;
    if (first < 0 || first >= last || last > size)
        return lk_reject(x->graph, LK_ERR_SHAPE,
                         "axis %d of %s has nothing from %" PRId64 " up to %" PRId64
                         "; keep both within its size",
                         axis, lk_var_phrase(x).text, begin, end);
    if (!stride)
        return lk_reject(x->graph, LK_ERR_ARGUMENT, "'stride' may not be 0");
    if (stride == 1)
        return lk_part(x, axis, first, last - first);
    stride = lk_max(-size, lk_min(stride, size));
    int64_t count = lk_ceil_div(last - first, llabs(stride));
    return lk_take(x, axis, lk_progression(x->graph, stride > 0 ? first : last - 1, stride, count));
}

static lk_var slice_compose(const lk_op_call *call)
{
    static const char *const keys[] = {"begin", "end", "stride"};
    size_t count = lk_attr_count(lk_attr_get(call->attrs, "axis"));
    for (size_t i = 0; i < LK_COUNT(keys); i++) {
        const lk_attr *given = lk_attr_get(call->attrs, keys[i]);
        if (given && given->kind == LK_ATTR_LIST && given->children.count != count)
            return lk_reject(call->graph, LK_ERR_ARGUMENT, "'%s' is %s, but 'axis' names %zu",
                             keys[i], lk_attr_phrase(given).text, count);
    }
    lk_var x = call->inputs[0];
    for (int i = 0; i < (int)count && !lk_poisoned(x); i++)
        x = slice_axis(x, call->attrs, i);
    return x;
}

const lk_op_def lk_op_slice = {
    .name = "slice",
    .doc = "A part of the sample, along an axis. For several axes, each attribute may be a list.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){
            {"axis", LK_OPTION_INT, "-1", "of the sample", .list_limit = LK_MAX_RANK},
            {"begin", LK_OPTION_INT, "0", "the first; if negative, from the end",
             .list_limit = LK_MAX_RANK},
            {"end", LK_OPTION_INT, "0", "the one after the last; if 0 or negative, from the end",
             .list_limit = LK_MAX_RANK},
            {"stride", LK_OPTION_INT, "null",
             "by default 1; a negative one walks the same range from its last",
             .list_limit = LK_MAX_RANK},
            {0},
        },
    .compose = slice_compose,
};
