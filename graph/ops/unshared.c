/* A convolution in which positions have weights of their own. The image is unfolded into patches,
 * and then those positions are the groups of a pointwise convolution. */
#include "device/sizes.h"
#include "graph/ops/conv.h"

/* The window that picks one tap along one axis, at each position. */
static lk_window tap_window(const lk_geometry *g, int axis, int64_t tap)
{
    lk_window window = lk_unit_window();
    window.stride[axis] = g->window.stride[axis];
    window.pad_before[axis] = g->window.pad_before[axis] - tap * g->window.dilation[axis];
    return window;
}

/* [in..., C] to [out..., taps * C] */
static lk_var unfold(const lk_geometry *g, lk_var x)
{
    for (int own = g->axes, axis = LK_WINDOW_AXES - 1; own-- > 0 && !lk_poisoned(x); axis--) {
        lk_var taps[LK_MAX_UNSHARED_KERNEL] = {0};
        lk_type type = x->type;
        type.shape.dims[own] = g->out[axis];
        for (int64_t tap = 0; tap < g->window.size[axis]; tap++) {
            lk_window window = tap_window(g, axis, tap);
            taps[tap] = lk_window_sums(x, &window, false, &type);
        }
        x = lk_concat(taps, (size_t)g->window.size[axis], g->axes);
    }
    return x;
}

/* The transpose of unfold(). */
static lk_var fold(const lk_geometry *g, lk_var x)
{
    for (int own = 0, axis = LK_WINDOW_AXES - g->axes; own < g->axes && !lk_poisoned(x);
         own++, axis++) {
        lk_type type = x->type;
        type.shape.dims[own] = g->in[axis];
        int64_t depth = type.shape.dims[g->axes] /= g->window.size[axis];
        lk_var sum = NULL;
        for (int64_t tap = 0; tap < g->window.size[axis]; tap++) {
            lk_window window = tap_window(g, axis, tap);
            lk_var term =
                lk_window_sums(lk_part(x, g->axes, tap * depth, depth), &window, true, &type);
            sum = tap ? LK_EACH(ADD, sum, term) : term;
        }
        x = sum;
    }
    return x;
}

/* How [out..., a, groups, b] becomes an image [shared positions, other positions * groups * a * b].
 */
typedef struct grouping {
    lk_shape spread, sorted, pointwise;
    uint8_t order[LK_MAX_RANK];
} grouping;

static grouping grouping_of(const lk_convolution *conv, int64_t a, int64_t b)
{
    int axes = conv->geometry.axes, first = LK_WINDOW_AXES - axes, next = 0;
    grouping g = {{axes + 3}, {axes + 3}, {2, {1}}};
    for (int shared = 1; shared >= 0; shared--)
        for (int own = 0; own < axes; own++)
            if (conv->shared[first + own] == shared) {
                g.order[next++] = (uint8_t)own;
                g.spread.dims[own] = conv->geometry.out[first + own];
                g.pointwise.dims[0] =
                    lk_size_mul(g.pointwise.dims[0], shared ? g.spread.dims[own] : 1);
            }
    const int64_t sizes[] = {a, conv->groups, b};
    static const int places[] = {1, 0, 2};
    for (int i = 0; i < 3; i++) {
        g.spread.dims[axes + i] = sizes[i];
        g.order[axes + i] = (uint8_t)(axes + places[i]);
    }
    for (int i = 0; i < g.sorted.rank; i++)
        g.sorted.dims[i] = g.spread.dims[g.order[i]];
    g.pointwise.dims[1] = lk_shape_count(&g.spread) / g.pointwise.dims[0];
    return g;
}

lk_var lk_convolve_unshared(const lk_convolution *conv, lk_var x, lk_var weight)
{
    const lk_geometry *geometry = &conv->geometry;
    int64_t taps = lk_cell_count(geometry->window.size);
    int64_t depth = conv->channels / conv->groups;
    int64_t filters = lk_shape_count(&weight->type.shape) / depth / taps;
    weight = lk_permute(lk_reshape(weight, &(lk_shape){3, {filters, depth, taps}}),
                        (const uint8_t[]){0, 2, 1});
    weight = lk_reshape(weight, &(lk_shape){3, {filters, 1, taps * depth}});

    const grouping sides[] = {grouping_of(conv, taps, depth),
                              grouping_of(conv, 1, conv->filters / conv->groups)};
    const grouping *from = &sides[conv->transposed], *to = &sides[!conv->transposed];
    lk_type result =
        lk_image_type(x, geometry->axes, geometry->out,
                      conv->transposed ? lk_size_mul(taps, conv->channels) : conv->filters);
    lk_type pointwise = {result.dtype, result.rows, to->pointwise};
    lk_window window = lk_unit_window();
    uint8_t back[LK_MAX_RANK];
    lk_invert_order(to->sorted.rank, to->order, back);

    x = lk_reshape(conv->transposed ? x : unfold(geometry, x), &from->spread);
    x = lk_reshape(lk_permute(x, from->order), &from->pointwise);
    x = lk_convolve(x, weight, &window, conv->transposed, &pointwise);
    x = lk_reshape(lk_permute(lk_reshape(x, &to->sorted), back), &result.shape);
    return conv->transposed ? fold(geometry, x) : x;
}
