/* Ops that pick values by their indices, or repeat them. */
#include "graph/ops/math.h"
#include "graph/ops/move.h"

#include <inttypes.h>

lk_var lk_progression(lk_graph *graph, int64_t first, int64_t step, int64_t count)
{
    return lk_plus(lk_times(lk_count_up(graph, LK_INT64, count), (double)step), (double)first);
}

static lk_var gather_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], indices = lk_cast(call->inputs[1], LK_INT64);
    int axis = 0;
    lk_status status = lk_read_axis(call->attrs, "axis", 0, x, &axis);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var from_end =
        LK_EACH(ADD, indices, lk_dim_number(call->graph, LK_INT64, x->type.shape.dims[axis]));
    return lk_take(
        x, axis, LK_EACH(WHERE, LK_EACH(LESS, indices, lk_number(indices, 0)), from_end, indices));
}

static lk_shape with_axis(lk_shape shape, int axis, lk_dim size)
{
    for (int i = shape.rank++; i > axis; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[axis] = size;
    return shape;
}

lk_var lk_one_hot(lk_var indices, int axis, int64_t classes)
{
    if (lk_poisoned(indices))
        return indices;
    lk_shape spread = with_axis(indices->type.shape, axis, 1), column = {spread.rank - axis};
    for (int i = 0; i < column.rank; i++)
        column.dims[i] = i ? 1 : classes;
    return LK_EACH(EQUAL, lk_reshape(lk_cast(indices, LK_INT64), &spread),
                   lk_reshape(lk_count_up(indices->graph, LK_INT64, classes), &column));
}

static lk_var one_hot_compose(const lk_op_call *call)
{
    lk_var indices = call->inputs[0];
    int64_t axis = lk_get_int(call->attrs, "axis"), rank = indices->type.shape.rank + 1;
    if (rank > LK_MAX_RANK || axis < -rank || axis >= rank)
        return lk_reject(call->graph, LK_ERR_SHAPE, "%s has no room for a new axis %" PRId64,
                         lk_var_phrase(indices).text, axis);
    lk_var hot = lk_one_hot(indices, (int)(axis < 0 ? axis + rank : axis),
                            lk_get_int(call->attrs, "classes"));
    return lk_cast(hot, lk_declared_dtype(call));
}

static lk_var diagonal_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    const lk_shape *shape = &x->type.shape;
    if (shape->rank != 2 || shape->dims[0] != shape->dims[1])
        return lk_reject(call->graph, LK_ERR_SHAPE, "%s must be a square matrix",
                         lk_var_phrase(x).text);
    return lk_take(lk_flatten(x), 0,
                   lk_progression(call->graph, 0, shape->dims[0] + 1, shape->dims[0]));
}

static lk_var tile_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int axis = 0;
    lk_status status = lk_read_axis(call->attrs, "axis", 0, x, &axis);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    int64_t copies = lk_get_int(call->attrs, "copies");
    lk_shape result = x->type.shape, before = result;
    before.rank = axis;
    int64_t blocks = lk_shape_count(&before), block = lk_shape_count(&result) / blocks;
    result.dims[axis] = lk_size_mul(result.dims[axis], copies);
    lk_type spread = {.rows = x->type.rows, .shape = {3, {blocks, copies, block}}};
    return lk_reshape(lk_broadcast(lk_reshape(x, &(lk_shape){3, {blocks, 1, block}}), &spread),
                      &result);
}

/* Indices beyond an end turn back at it: at the last value, or if that is to repeat, behind it. */
static lk_var mirrored(lk_var indices, int64_t size, bool repeats_edge)
{
    lk_var below = lk_plus(LK_EACH(NEGATE, indices), -(double)repeats_edge);
    lk_var above = lk_plus(LK_EACH(NEGATE, indices), (double)(2 * size - 2 + repeats_edge));
    return LK_EACH(MINIMUM, LK_EACH(MAXIMUM, indices, below), above);
}

static lk_var pad_axis(lk_var x, const lk_attr *attrs, int axis, int64_t before, int64_t after)
{
    if (lk_poisoned(x) || (!before && !after))
        return x;
    lk_shape shape = x->type.shape;
    int64_t size = shape.dims[axis];
    shape.dims[axis] =
        lk_size_add(lk_size_add(lk_min(before, LK_TOO_LARGE), size), lk_min(after, LK_TOO_LARGE));
    if (lk_text_is(attrs, "mode", "constant"))
        return lk_place_parts(&x, &before, 1, axis, &shape);
    bool repeats_edge = lk_text_is(attrs, "mode", "symmetric");
    if (lk_max(before, after) >= size + repeats_edge)
        return lk_reject(x->graph, LK_ERR_SHAPE,
                         "axis %d has only %" PRId64 " values to mirror at each end; pad it less",
                         axis, size - 1 + repeats_edge);
    return lk_take(
        x, axis,
        mirrored(lk_progression(x->graph, -before, 1, shape.dims[axis]), size, repeats_edge));
}

static lk_var pad_all(lk_var x, const lk_attr *attrs)
{
    lk_shape before = lk_get_shape(attrs, "before"), after = lk_get_shape(attrs, "after");
    for (int i = 0; i < before.rank; i++)
        x = pad_axis(x, attrs, i, before.dims[i], after.dims[i]);
    return x;
}

static lk_var pad_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int rank = x->type.shape.rank;
    if (lk_get_shape(call->attrs, "before").rank != rank ||
        lk_get_shape(call->attrs, "after").rank != rank)
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "'before' and 'after' need a number for each of the %d axes of %s", rank,
                         lk_var_phrase(x).text);
    double value = lk_get_real(call->attrs, "value");
    if (value == 0)
        return pad_all(x, call->attrs);
    if (!lk_text_is(call->attrs, "mode", "constant"))
        return lk_reject(call->graph, LK_ERR_ARGUMENT, "'value' goes only with mode: constant");
    lk_var ones = lk_broadcast(lk_number(x, 1), &(lk_type){.shape = x->type.shape});
    return LK_EACH(WHERE, pad_all(ones, call->attrs), pad_all(x, call->attrs),
                   lk_typed_number(call->graph, LK_FLOAT64, value));
}

/* Axes that are missing before the first have size 1. */
static lk_var swap_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_shape axes = lk_get_shape(call->attrs, "axes"), shape = x->type.shape;
    bool valid = axes.rank == 2;
    for (int i = 0; valid && i < 2; i++) {
        valid = axes.dims[i] >= -LK_MAX_RANK && axes.dims[i] < x->type.shape.rank;
        axes.dims[i] -= axes.dims[i] < 0 ? 0 : x->type.shape.rank;
        while (valid && shape.rank < -axes.dims[i])
            shape = with_axis(shape, 0, 1);
    }
    if (!valid)
        return lk_reject(call->graph, LK_ERR_SHAPE, "'axes' is %s, but must be two axes of %s",
                         lk_attr_phrase(lk_attr_get(call->attrs, "axes")).text,
                         lk_var_phrase(x).text);
    return lk_swap_axes(lk_reshape(x, &shape), shape.rank + (int)axes.dims[0],
                        shape.rank + (int)axes.dims[1]);
}

static const lk_option gather_attributes[] = {{"axis", LK_OPTION_INT, "0", "of x"}, {0}};

static const lk_option one_hot_attributes[] = {
    {"classes", LK_OPTION_COUNT, NULL, "the size of the new axis"},
    {"axis", LK_OPTION_INT, "-1", "its place in the result"},
    LK_TYPE_OPTION,
    {0},
};

static const lk_option tile_attributes[] = {
    {"copies", LK_OPTION_COUNT, NULL, "how many"}, LK_AXIS_OPTION, {0}};

static const lk_option pad_attributes[] = {
    {"before", LK_OPTION_WHOLE, NULL, "how many values, for each axis", .list_limit = LK_MAX_RANK},
    {"after", LK_OPTION_WHOLE, NULL, "likewise", .list_limit = LK_MAX_RANK},
    {"mode", LK_OPTION_WORD, "constant", "as in NumPy, but mirroring only once",
     "constant reflect symmetric"},
    {"value", LK_OPTION_EXTENDED, "0", "the constant"},
    {0},
};

static const lk_option swap_attributes[] = {
    {"axes", LK_OPTION_INT, "[-2, -1]",
     "the two; negative ones beyond the first are new, with size 1", .list_limit = 2},
    {0},
};

static const lk_op_def ops[] = {
    {"gather",
     "Of (x, indices): x at the indices, whose axes take the place of `axis`. A negative index "
     "counts from the end, and one outside the axis gives 0.",
     2, 2, gather_attributes, .free_axes = true, .compose = gather_compose},
    {"one_hot",
     "A new axis, with 1 at each index and 0 elsewhere. An index outside it gives only zeros. The "
     "result is dense, so look rows up with `gather`.",
     1, 1, one_hot_attributes, .free_axes = true, .compose = one_hot_compose},
    {"diagonal", "The diagonal of a square matrix, as a vector.", 1, 1,
     .compose = diagonal_compose},
    {"tile", "Copies of the sample, one after the other along an axis.", 1, 1, tile_attributes,
     .compose = tile_compose},
    {"pad", "Adds values at both ends of each axis.", 1, 1, pad_attributes, .compose = pad_compose},
    {"swap_axes", "Swaps two axes of the sample.", 1, 1, swap_attributes, .free_axes = true,
     .compose = swap_compose},
};

const lk_op_family lk_ops_indexing = {ops, LK_COUNT(ops)};
