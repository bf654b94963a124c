/* Ops that cut tensors, join them, and pad them. */
#include "formats/onnx/import_op.h"

#include <math.h>

/* Exporters slice all of an axis of rows; and a sequence has a first and a last step. */
static lk_expr slice_rows(lk_expr x, int axis, lk_extent start, lk_extent end, int64_t step)
{
    lk_extent own = x->shape.at[axis];
    int64_t fixed = own.symbols == LK_BY_BATCH ? x->builder->fixed_batch : 0;
    bool to_end = end.symbols ? end.size == own.size && end.symbols == (own.symbols & LK_BY_ROWS)
                              : end.size >= (fixed ? lk_size_mul(fixed, own.size) : INT32_MAX);
    if (step == 1 && lk_extent_is(start, 0) && to_end)
        return x;
    bool is_first = lk_extent_is(start, 0) && lk_extent_is(end, 1);
    if (own.symbols == LK_BY_TIME && own.size == 1 && step == 1 &&
        (is_first || (lk_extent_is(start, -1) && to_end)))
        return lk_expr_end_step(x, axis, !is_first);
    lk_expr_sample_axis(x, axis);
    return x;
}

static lk_expr slice_axis(lk_expr x, int axis, int64_t start, int64_t end, int64_t step)
{
    int64_t size = x->shape.at[axis].size, last = step > 0 ? size : size - 1;
    if (!size)
        return x;
    start = lk_max(0, lk_min(start < 0 ? start + size : start, last));
    end = lk_max(step > 0 ? 0 : -1, lk_min(end < 0 ? end + size : end, last));
    step = lk_max(-size, lk_min(step, size));
    int64_t span = lk_max(0, step > 0 ? end - start : start - end);
    return lk_expr_slice(x, axis, start, step, lk_ceil_div(span, llabs(step)));
}

static lk_expr slice(lk_onnx_node *n)
{
    lk_expr x = n->in[0], starts = lk_onnx_required(n, "starts", 1);
    lk_expr ends = lk_onnx_required(n, "ends", 2), axes = lk_onnx_operand(n, "axes", 3);
    for (int64_t i = 0; i < lk_expr_count(starts) && !lk_onnx_failed(n); i++) {
        int axis = lk_onnx_axis_of(n, axes ? lk_expr_integer_at(axes, i) : i, x->shape.rank);
        int64_t step = n->in[4] ? lk_expr_integer_at(n->in[4], i) : 1;
        if (!step || i >= LK_MAX_RANK)
            return lk_onnx_fail(n, "it has a step of 0, or too many axes");
        x = x->shape.at[axis].symbols ? slice_rows(x, axis, lk_expr_extent_at(starts, i),
                                                   lk_expr_extent_at(ends, i), step)
                                      : slice_axis(x, axis, lk_expr_integer_at(starts, i),
                                                   lk_expr_integer_at(ends, i), step);
    }
    return x;
}

static lk_expr split(lk_onnx_node *n)
{
    lk_expr x = n->in[0], sizes = lk_onnx_operand(n, "split", 1);
    int axis = lk_onnx_axis(n, 0);
    int64_t count = (int64_t)n->out_count, whole = x->shape.at[axis].size, first = 0;
    if (lk_onnx_int(n, "num_outputs", count) != count || (sizes && lk_expr_count(sizes) != count))
        return lk_onnx_fail(n, "it has another number of outputs than of parts");
    for (int64_t i = 0; i < count; i++) {
        int64_t size =
            sizes ? lk_expr_integer_at(sizes, i) : lk_min(lk_ceil_div(whole, count), whole - first);
        if (size < 0 || size > whole - first || (i + 1 == count && first + size != whole))
            return lk_onnx_fail(n, "its parts do not add up to %" PRId64, whole);
        n->out[i] = lk_expr_slice(x, axis, first, 1, size);
        first += size;
    }
    return n->out[0];
}

static lk_expr concat(lk_onnx_node *n)
{
    return lk_expr_concat(n->in, n->in_count, lk_onnx_axis(n, 1));
}

static lk_expr filler(lk_expr x, int axis, int64_t size, lk_expr value)
{
    lk_extents shape = x->shape;
    shape.at[axis] = lk_fixed(size);
    return lk_expr_expand(value, &shape);
}

lk_expr lk_onnx_pad_axis(lk_expr x, int axis, int64_t before, int64_t after, lk_expr value)
{
    if (!before && !after)
        return x;
    int own = lk_expr_sample_axis(x, axis);
    double number = value->known && lk_expr_is_real(value) ? lk_expr_real_at(value, 0) : NAN;
    if (x->known || isnan(number))
        return lk_expr_concat(
            (lk_expr[]){filler(x, axis, before, value), x, filler(x, axis, after, value)}, 3, axis);
    lk_extents shape = x->shape;
    lk_shape befores = {lk_extents_sample(&shape).rank}, afters = befores;
    shape.at[axis].size += (befores.dims[own] = before) + (afters.dims[own] = after);
    return lk_expr_of(x->builder, x->type, &shape,
                      lk_builder_apply(x->builder, "pad", &x->var, 1,
                                       "{before: %s, after: %s, value: %s}",
                                       lk_shape_text(&befores).text, lk_shape_text(&afters).text,
                                       lk_real_text(number).text));
}

enum { CONSTANT, REFLECT, EDGE, WRAP };

static int64_t source_of(int mode, int64_t index, int64_t size)
{
    if (mode == EDGE || size == 1)
        return lk_max(0, lk_min(index, size - 1));
    int64_t period = mode == WRAP ? size : 2 * size - 2, phase = (index % period + period) % period;
    return phase < size ? phase : period - phase;
}

static lk_expr pad_from_within(lk_expr x, int axis, int64_t before, int64_t after, int mode)
{
    int64_t size = x->shape.at[axis].size;
    if (!before && !after)
        return x;
    if (!size)
        return lk_builder_fail(x->builder, "an empty axis has nothing to pad with");
    lk_known *sources;
    lk_expr indices = lk_expr_known(x->builder, LK_ONNX_TYPE(INT64),
                                    &(lk_extents){1, {lk_fixed(before + size + after)}}, &sources);
    for (int64_t i = 0; sources && i < before + size + after; i++)
        sources[i].integer = source_of(mode, i - before, size);
    return lk_expr_take(x, axis, indices);
}

static lk_expr cropped(lk_expr x, int axis, int64_t before, int64_t after)
{
    int64_t left = x->shape.at[axis].size - before - after;
    return before || after ? lk_expr_slice(x, axis, before, 1, lk_max(left, 0)) : x;
}

static lk_expr pad(lk_onnx_node *n)
{
    enum { LEAST = -(1 << 24) };
    lk_expr x = n->in[0], pads = lk_onnx_required(n, "pads", 1), axes = n->in[3];
    lk_expr value = lk_onnx_operand(n, "value", 2);
    value = value ? lk_expr_cast(lk_expr_reshape(value, &(lk_extents){0}), x->type)
                  : lk_expr_like(x, 0);
    int mode = lk_onnx_word(n, "mode", "constant reflect edge wrap");
    int64_t count = axes ? lk_expr_count(axes) : x->shape.rank;
    if (lk_expr_count(pads) != 2 * count || count > x->shape.rank)
        return lk_onnx_fail(n, "'pads' must have two numbers for each axis");
    for (int64_t i = 0; i < count && !lk_onnx_failed(n); i++) {
        int axis = lk_onnx_axis_of(n, axes ? lk_expr_integer_at(axes, i) : i, x->shape.rank);
        int64_t before = lk_onnx_bounded(n, "pads", lk_expr_integer_at(pads, i), LEAST);
        int64_t after = lk_onnx_bounded(n, "pads", lk_expr_integer_at(pads, count + i), LEAST);
        int64_t front = lk_max(before, 0), back = lk_max(after, 0);
        if (mode == CONSTANT)
            x = cropped(lk_onnx_pad_axis(x, axis, front, back, value), axis, front - before,
                        back - after);
        else
            x = pad_from_within(cropped(x, axis, front - before, back - after), axis, front, back,
                                mode);
    }
    return x;
}

lk_expr lk_onnx_diagonals(lk_expr x)
{
    int last = (int)lk_max(x->shape.rank - 1, 1);
    lk_expr_sample_axis(x, last);
    lk_expr_sample_axis(x, last - 1);
    return LK_EXPR(SUBTRACT, lk_expr_indices(x->builder, &x->shape, last),
                   lk_expr_indices(x->builder, &x->shape, last - 1));
}

static lk_expr triangle(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    if (!lk_onnx_check_rank(n, 0, 2, LK_MAX_RANK))
        return x;
    lk_expr diagonals = lk_onnx_diagonals(x);
    lk_expr edge =
        n->in[1] ? lk_expr_reshape(n->in[1], &(lk_extents){0}) : lk_expr_int64(n->builder, 0);
    lk_expr is_outside = lk_onnx_flag(n, "upper", true) ? LK_EXPR(LESS, diagonals, edge)
                                                        : LK_EXPR(LESS, edge, diagonals);
    return LK_EXPR(WHERE, is_outside, lk_expr_like(x, 0), x);
}

static const lk_onnx_op ops[] = {
    {"Slice", slice, 1, 5, .decisive = ~LK_INPUT(0), .since = 1},
    {"Split", split, 1, 2, .decisive = LK_INPUT(1), .since = 2},
    {"Concat", concat, 1, LK_ONNX_MANY, .since = 4},
    {"Pad", pad, 1, 4, .decisive = LK_INPUT(1) | LK_INPUT(3), .settings = LK_INPUT(2), .since = 2},
    {"Trilu", triangle, 1, 2},
};

const lk_onnx_family lk_onnx_parts = {ops, LK_COUNT(ops)};
