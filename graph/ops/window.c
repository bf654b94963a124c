#include "graph/ops/window.h"

#include <inttypes.h>

enum { MAX_SIDE = 1 << 30 };

/* One value serves all axes. */
static const lk_attr *entry_of(const lk_attr *attrs, const char *key, int axes, int axis)
{
    const lk_attr *value = lk_attr_get(attrs, key);
    int own = axis - (LK_WINDOW_AXES - axes);
    if (!value || own < 0)
        return NULL;
    return lk_attr_item(value, lk_attr_count(value) > 1 ? (size_t)own : 0);
}

static bool is_word(const lk_attr *entry, const char *word)
{
    return entry && entry->kind == LK_ATTR_TEXT && strcmp(entry->text, word) == 0;
}

lk_status lk_read_per_axis(const lk_attr *attrs, const char *key, int axes, int64_t otherwise,
                           int64_t values[LK_WINDOW_AXES])
{
    static const char *const lists[] = {"[width]", "[height, width]", "[depth, height, width]"};
    const lk_attr *value = lk_attr_get(attrs, key);
    bool valid = !value || lk_attr_count(value) == 1 || lk_attr_count(value) == (size_t)axes;
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++) {
        const lk_attr *entry = valid ? entry_of(attrs, key, axes, axis) : NULL;
        values[axis] = entry && entry->kind != LK_ATTR_TEXT ? entry->integer : otherwise;
        valid = valid && values[axis] <= MAX_SIDE;
    }
    return valid ? LK_OK
                 : lk_fail(LK_ERR_ARGUMENT, "'%s' is %s; give one value, or %s, with none above %d",
                           key, lk_attr_phrase(value).text, lists[axes - 1], MAX_SIDE);
}

static int64_t extent_of(const lk_window *window, int axis)
{
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

/* All but what follows from the image's size, which goes into `sides`. */
static lk_status read_window(const lk_op_call *call, lk_var image, const char *size_key,
                             lk_geometry *g, int64_t sides[LK_WINDOW_AXES])
{
    const lk_attr *attrs = call->attrs;
    lk_window *window = &g->window;
    g->axes = image->type.shape.rank - 1;
    if (g->axes < 1 || g->axes > LK_WINDOW_AXES)
        return lk_fail(LK_ERR_SHAPE,
                       "%s takes an image, which is channels and then one to three axes, but %s is "
                       "not one; change its shape, or put a reshape before",
                       call->op->name, lk_var_phrase(image).text);
    LK_TRY(lk_check_real(image));
    LK_TRY(lk_read_per_axis(attrs, size_key, g->axes, 1, window->size));
    LK_TRY(lk_read_per_axis(attrs, "stride", g->axes, 1, window->stride));
    LK_TRY(lk_read_per_axis(attrs, "dilation", g->axes, 1, window->dilation));
    LK_TRY(lk_read_per_axis(attrs, "pad", g->axes, 0, window->pad_before));
    LK_TRY(lk_read_per_axis(attrs, "pad_end", g->axes, 0, window->pad_after));
    for (int axis = 0, own = 1 + g->axes - LK_WINDOW_AXES; axis < LK_WINDOW_AXES; axis++, own++) {
        sides[axis] = own > 0 ? image->type.shape.dims[own] : 1;
        if (is_word(entry_of(attrs, size_key, g->axes, axis), "all"))
            window->size[axis] = sides[axis];
        if (!lk_attr_get(attrs, "stride"))
            window->stride[axis] = window->size[axis];
        if (!lk_attr_get(attrs, "pad_end"))
            window->pad_after[axis] = window->pad_before[axis];
        else if (own > 0 && window->pad_after[axis] &&
                 entry_of(attrs, "pad", g->axes, axis)->kind == LK_ATTR_TEXT)
            return lk_fail(LK_ERR_ARGUMENT, "'pad_end' must be 0 where 'pad' is a word");
    }
    return LK_OK;
}

/* Finds `out` from `in`, and leaves it 0 if the window does not fit. */
static void slide(const lk_attr *attrs, int axis, lk_geometry *g)
{
    const lk_attr *pad = entry_of(attrs, "pad", g->axes, axis);
    int64_t *before = &g->window.pad_before[axis], *after = &g->window.pad_after[axis];
    int64_t in = g->in[axis], stride = g->window.stride[axis], extent = extent_of(&g->window, axis);
    if (is_word(pad, "same") || is_word(pad, "auto")) {
        int64_t rest = (in - 1) % stride, needed = extent - 1 - rest;
        *before = is_word(pad, "same") ? lk_max(0, needed) / 2 : (extent - 1) / 2 - rest / 2;
        *after = lk_max(0, needed - *before);
        g->out[axis] = lk_ceil_div(in, stride);
        return;
    }
    int64_t room = *before + in + *after - extent;
    g->out[axis] = room < 0 ? 0 : room / stride + 1;
    /* A window that would start beyond the image is left out. */
    if (room > 0 && room % stride && lk_get_int(attrs, "ceil") &&
        g->out[axis] * stride < *before + in)
        g->out[axis]++;
}

lk_status lk_geometry_read(const lk_op_call *call, lk_var image, const char *size_key,
                           lk_geometry *g)
{
    LK_TRY(read_window(call, image, size_key, g, g->in));
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++) {
        slide(call->attrs, axis, g);
        if (!g->out[axis])
            return lk_fail(LK_ERR_SHAPE,
                           "a %s of %" PRId64
                           " does not fit in %s; make it smaller, or add padding",
                           size_key, extent_of(&g->window, axis), lk_var_phrase(image).text);
    }
    return LK_OK;
}

/* The usual one of the sizes that slide() takes to `out`. */
static int64_t size_giving(const lk_attr *attrs, int axis, const lk_geometry *g, int64_t out)
{
    const lk_attr *pad = entry_of(attrs, "pad", g->axes, axis);
    const lk_window *window = &g->window;
    int64_t last_start = lk_size_mul(out - 1, window->stride[axis]);
    if (is_word(pad, "same") || is_word(pad, "auto"))
        return last_start + (is_word(pad, "same") ? window->stride[axis] : 1);
    return last_start + extent_of(window, axis) - window->pad_before[axis] -
           window->pad_after[axis];
}

lk_status lk_geometry_read_transposed(const lk_op_call *call, lk_var image, lk_geometry *g)
{
    int64_t sides[LK_WINDOW_AXES] = {0}, extra[LK_WINDOW_AXES];
    LK_TRY(read_window(call, image, "kernel", g, sides));
    LK_TRY(lk_read_per_axis(call->attrs, "output_pad", g->axes, 0, extra));
    LK_TRY(lk_read_per_axis(call->attrs, "output_size", g->axes, 0, g->in));
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++) {
        if (g->in[axis] && extra[axis])
            return lk_fail(LK_ERR_ARGUMENT, "give either 'output_size' or 'output_pad', not both");
        if (!g->in[axis])
            g->in[axis] = size_giving(call->attrs, axis, g, sides[axis]) + extra[axis];
        if (g->in[axis] < 1)
            return lk_fail(LK_ERR_SHAPE, "the padding leaves nothing of %s; make it smaller",
                           lk_var_phrase(image).text);
        slide(call->attrs, axis, g);
        if (g->out[axis] != sides[axis])
            return lk_fail(LK_ERR_SHAPE,
                           "a result of size %" PRId64 " would convolve back to %" PRId64
                           ", but %s has %" PRId64 " there; check 'output_size' and 'output_pad'",
                           g->in[axis], g->out[axis], lk_var_phrase(image).text, sides[axis]);
    }
    return LK_OK;
}

lk_type lk_image_type(lk_var like, int axes, const int64_t size[LK_WINDOW_AXES], int64_t channels)
{
    lk_type type = {like->type.dtype, like->type.rows, {axes + 1}};
    memcpy(type.shape.dims, size + LK_WINDOW_AXES - axes, (size_t)axes * sizeof *size);
    type.shape.dims[axes] = channels;
    return type;
}

lk_window lk_unit_window(void)
{
    return (lk_window){{1, 1, 1}, {1, 1, 1}, {1, 1, 1}};
}

/* Returns the channels. */
static int64_t read_sides(const lk_shape *image, int64_t sides[LK_WINDOW_AXES])
{
    for (int axis = 0, own = image->rank - 1 - LK_WINDOW_AXES; axis < LK_WINDOW_AXES; axis++, own++)
        sides[axis] = own < 0 ? 1 : image->dims[own];
    return image->dims[image->rank - 1];
}

void lk_window_describe(lk_kernel_kind kind, const lk_node *node, const lk_type *x,
                        const lk_type *y, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_sliding *sliding = &desc->sliding;
    desc->kind = kind;
    desc->dtype = x->dtype;
    desc->epilogue = node->args.epilogue;
    *sliding =
        (lk_sliding){node->args.window, x->rows ? lk_size_of(sizes, x->rows) : 1, .groups = 1};
    sliding->channels = read_sides(&x->shape, sliding->in);
    sliding->filters = read_sides(&y->shape, sliding->out);
}
