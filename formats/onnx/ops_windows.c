/* Convolution and pooling. */
#include "formats/onnx/import_op.h"

#include <math.h>

/* Several images within one sample become the steps of a sequence, which are rows too. */
lk_var lk_onnx_images(lk_expr x)
{
    for (int i = 1; i < x->shape.rank; i++)
        lk_expr_sample_axis(x, i);
    lk_shape image = lk_extents_sizes(&x->shape);
    if (!image.rank)
        return lk_builder_fail(x->builder, "a scalar is no batch of images")->var;
    memmove(image.dims, image.dims + 1, (size_t)--image.rank * sizeof *image.dims);
    if (x->shape.at[0].size != 1)
        return lk_builder_apply(x->builder, "to_sequence", LK_VARS(lk_expr_var_with_rows(x)), "{}");
    return lk_builder_view(
        x->builder, x->shape.at[0].symbols ? lk_expr_var_with_rows(x) : lk_expr_var(x), &image);
}

lk_expr lk_onnx_from_images(lk_expr x, lk_var y)
{
    lk_builder *b = x->builder;
    if (!y)
        return &b->harmless;
    lk_extent images = x->shape.at[0];
    lk_extents shape = lk_extents_of(&y->type.shape);
    lk_extents_splice(b, &shape, 0, 0, &images, 1);
    return lk_expr_of(b, x->type, &shape,
                      images.size == 1 ? y : lk_builder_unpack(b, y, images.size));
}

enum { EXPLICIT, VALID, SAME_UPPER, SAME_LOWER };

typedef struct window {
    int axes, padding;
    lk_shape size, stride, dilation, before, after;
} window;

/* From entry `first` of a list that has `parts` entries for each axis. */
static lk_shape per_axis(lk_onnx_node *n, const char *name, int axes, int64_t least, int part,
                         int parts)
{
    lk_expr list = lk_onnx_numbers(n, name);
    lk_shape values = {axes};
    if (list && lk_expr_count(list) != (int64_t)parts * axes)
        lk_onnx_fail(n, "'%s' must have %d numbers", name, parts * axes);
    for (int i = 0; i < axes; i++)
        values.dims[i] =
            list ? lk_onnx_bounded(n, name, lk_expr_integer_at(list, part * axes + i), least)
                 : least;
    return values;
}

static int64_t reach_of(const window *w, int axis)
{
    return (w->size.dims[axis] - 1) * w->dilation.dims[axis] + 1;
}

static void share_padding(window *w, int axis, int64_t total)
{
    total = lk_max(total, 0);
    w->before.dims[axis] = w->padding == SAME_UPPER ? total / 2 : total - total / 2;
    w->after.dims[axis] = total - w->before.dims[axis];
}

/* `weight` may be NULL. */
static bool read_window(lk_onnx_node *n, lk_expr weight, window *w)
{
    int rank = n->in[0]->shape.rank, axes = rank - 2;
    if (!lk_onnx_check_rank(n, 0, 3, 5) || (weight && !lk_onnx_check_rank(n, 1, rank, rank)))
        return false;
    *w = (window){axes,
                  lk_onnx_word(n, "auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER"),
                  per_axis(n, "kernel_shape", axes, 1, 0, 1),
                  per_axis(n, "strides", axes, 1, 0, 1),
                  per_axis(n, "dilations", axes, 1, 0, 1),
                  per_axis(n, "pads", axes, 0, 0, 2),
                  per_axis(n, "pads", axes, 0, 1, 2)};
    for (int i = 0; i < axes; i++) {
        int64_t side = n->in[0]->shape.at[2 + i].size, stride = w->stride.dims[i];
        if (weight)
            w->size.dims[i] = lk_onnx_bounded(n, "kernel_shape", weight->shape.at[2 + i].size, 1);
        if (w->padding == VALID)
            share_padding(w, i, 0);
        else if (w->padding != EXPLICIT)
            share_padding(w, i, (lk_ceil_div(side, stride) - 1) * stride + reach_of(w, i) - side);
    }
    return !lk_onnx_failed(n);
}

static lk_phrase window_text(const window *w, const char *size_key)
{
    lk_phrase text =
        lk_phrase_of("%s: %s, stride: %s, pad: %s", size_key, lk_shape_text(&w->size).text,
                     lk_shape_text(&w->stride).text, lk_shape_text(&w->before).text);
    if (!lk_shape_equal(&w->before, &w->after))
        lk_phrase_add(&text, ", pad_end: %s", lk_shape_text(&w->after).text);
    return text;
}

static lk_phrase transposed_sizes(lk_onnx_node *n, window *w)
{
    lk_shape extra = per_axis(n, "output_padding", w->axes, 0, 0, 1);
    lk_shape sizes = per_axis(n, "output_shape", w->axes, 0, 0, 1);
    for (int i = 0; i < w->axes; i++) {
        int64_t side = n->in[0]->shape.at[2 + i].size, stride = w->stride.dims[i];
        int64_t full = lk_size_mul(side - 1, stride) + reach_of(w, i) + extra.dims[i];
        if (!sizes.dims[i] && w->padding >= SAME_UPPER)
            sizes.dims[i] = lk_size_mul(side, stride);
        if (sizes.dims[i])
            share_padding(w, i, full - sizes.dims[i]);
        else
            sizes.dims[i] = full - w->before.dims[i] - w->after.dims[i];
    }
    return lk_phrase_of(", output_size: %s", lk_shape_text(&sizes).text);
}

static lk_expr convolve(lk_onnx_node *n)
{
    lk_expr x = n->in[0], weight = n->in[1], bias = n->in[2];
    bool is_transposed = n->op->variant;
    int64_t groups = lk_onnx_bounded(n, "group", lk_onnx_int(n, "group", 1), 1);
    window w;
    if (!read_window(n, weight, &w))
        return x;
    lk_phrase sizes = is_transposed ? transposed_sizes(n, &w) : (lk_phrase){""};
    lk_var inputs[3] = {lk_onnx_images(x)};
    inputs[1] = lk_expr_var_shared(weight);
    inputs[2] = bias ? lk_expr_var_shared(bias) : NULL;
    lk_var y = lk_builder_apply(
        n->builder, is_transposed ? "conv_transpose" : "conv", inputs, bias ? 3 : 2,
        "{filters: %" PRId64 ", groups: %" PRId64 ", bias: %s, dilation: %s, %s%s}",
        is_transposed ? lk_size_mul(weight->shape.at[1].size, groups) : weight->shape.at[0].size,
        groups, bias ? "true" : "false", lk_shape_text(&w.dilation).text,
        window_text(&w, "kernel").text, sizes.text);
    return lk_onnx_from_images(x, y);
}

/* For what the kernels lack, axis by axis and tap by tap. `outside` pads the last windows. */
static lk_expr pool_by_taps(lk_expr x, const window *w, bool rounds_up, lk_map_op formula,
                            double padding, double outside)
{
    for (int i = 0; i < w->axes; i++)
        x = lk_onnx_pad_axis(x, 2 + i, w->before.dims[i], w->after.dims[i],
                             lk_expr_like(x, padding));
    for (int i = 0; i < w->axes && !lk_expr_failed(x); i++) {
        int64_t stride = w->stride.dims[i], real = x->shape.at[2 + i].size - w->after.dims[i];
        int64_t room = real + w->after.dims[i] - reach_of(w, i), count = room / stride + 1;
        if (room < 0)
            return lk_builder_fail(x->builder, "its window does not fit");
        count += rounds_up && room % stride && count * stride < real;
        x = lk_onnx_pad_axis(x, 2 + i, 0, lk_max(0, (count - 1) * stride - room),
                             lk_expr_like(x, outside));
        lk_expr y = lk_expr_slice(x, 2 + i, 0, stride, count);
        for (int64_t tap = 1; tap < w->size.dims[i] && !lk_expr_failed(x); tap++)
            y = lk_expr_each(
                formula,
                (lk_expr[]){y, lk_expr_slice(x, 2 + i, tap * w->dilation.dims[i], stride, count)});
        x = y;
    }
    return x;
}

static lk_expr pool_reals(lk_onnx_node *n, lk_expr x, const window *w)
{
    bool averages = n->op->variant, rounds_up = lk_onnx_flag(n, "ceil_mode", false);
    bool counts_pad = averages && lk_onnx_flag(n, "count_include_pad", false);
    rounds_up = rounds_up && w->padding == EXPLICIT;
    if (lk_shape_count(&w->dilation) == 1 && !(counts_pad && rounds_up))
        return lk_onnx_from_images(
            x, lk_builder_apply(n->builder, averages ? "average_pool" : "max_pool",
                                LK_VARS(lk_onnx_images(x)), "{%s, ceil: %s%s}",
                                window_text(w, "window").text, rounds_up ? "true" : "false",
                                counts_pad ? ", count_pad: true" : ""));
    if (!averages)
        return pool_by_taps(x, w, rounds_up, LK_MAP_MAXIMUM, -INFINITY, -INFINITY);
    lk_extents image = x->shape;
    image.at[0] = image.at[1] = lk_fixed(1);
    lk_expr ones = lk_expr_expand(lk_expr_like(x, 1), &image);
    lk_expr cells = pool_by_taps(ones, w, rounds_up, LK_MAP_ADD, counts_pad, 0);
    return LK_EXPR(DIVIDE, pool_by_taps(x, w, rounds_up, LK_MAP_ADD, 0, 0), cells);
}

static lk_expr pool(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    window w;
    lk_onnx_attribute(n, "storage_order"); /* of the indices */
    lk_onnx_required(n, "kernel_shape", 1);
    if (!read_window(n, NULL, &w))
        return x;
    lk_expr reals = lk_expr_is_real(x) ? x : lk_expr_cast(x, LK_ONNX_TYPE(DOUBLE));
    return lk_expr_cast(pool_reals(n, reals, &w), x->type);
}

static const char UP_TO_THREE[] = "one to three axes";

static const lk_onnx_op ops[] = {
    {"Conv", convolve, 2, 3, false, .since = 1, .limits = UP_TO_THREE},
    {"ConvTranspose", convolve, 2, 3, true, .since = 1, .limits = UP_TO_THREE},
    {"MaxPool", pool, 1, 1, false, .since = 1, .limits = "one to three axes; no indices"},
    {"AveragePool", pool, 1, 1, true, .limits = UP_TO_THREE},
};

const lk_onnx_family lk_onnx_windows = {ops, LK_COUNT(ops)};
