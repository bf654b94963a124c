/* Resizing, axis by axis: each new cell is a weighted sum of one, two or four old ones. */
#include "formats/onnx/import_op.h"

#include <math.h>

enum { NEAREST, LINEAR, CUBIC, MOST_TAPS = 4 };
enum { HALF_PIXEL, PYTORCH, CORNERS, ASYMMETRIC, CROP, SYMMETRIC, TENSORFLOW };
enum { HALF_DOWN, HALF_UP, DOWN, UP };

typedef struct method {
    int mode, coordinates, rounding;
    bool excludes_outside;
    double cubic, beyond;
} method;

typedef struct side {
    int axis;
    int64_t from, to;
    double scale, start, end; /* the last two are shares of `from` */
} side;

static double source_of(const method *m, const side *s, double cell)
{
    double from = (double)s->from, to = (double)s->to, exact = from * s->scale;
    switch (m->coordinates) {
    case ASYMMETRIC:
        return cell / s->scale;
    case TENSORFLOW:
        return (cell + 0.5) / s->scale;
    case CORNERS:
        return to == 1 ? 0 : cell * (from - 1) / (to - 1);
    case CROP:
        return (from - 1) * (s->start + (s->end - s->start) * (to > 1 ? cell / (to - 1) : 0.5));
    case SYMMETRIC:
        return from / 2 * (1 - to / exact) + (cell + 0.5) / s->scale - 0.5;
    default:
        return m->coordinates == PYTORCH && to == 1 ? 0 : (cell + 0.5) / s->scale - 0.5;
    }
}

static double first_tap(const method *m, double source)
{
    if (m->mode != NEAREST)
        return floor(source) - (m->mode == CUBIC);
    source = (float)source; /* as runtimes have it; and a whole number must not fall just short */
    const double rounded[] = {ceil(source - 0.5), floor(source + 0.5), floor(source), ceil(source)};
    return rounded[m->rounding];
}

static double weight_at(const method *m, double distance)
{
    double a = m->cubic, d = fabs(distance);
    if (m->mode != CUBIC)
        return m->mode == NEAREST ? 1 : 1 - d;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
}

/* For each tap, and for what lies beyond a crop, a value for each new cell. */
typedef struct taps {
    int count;
    lk_known *cells[MOST_TAPS], *weights[MOST_TAPS], *is_beyond;
} taps;

static void weigh_cell(const method *m, const side *s, int64_t cell, const taps *t)
{
    double source = source_of(m, s, (double)cell), first = first_tap(m, source), sum = 0;
    double last = (double)(s->from - 1);
    t->is_beyond[cell].integer = source < 0 || source > last;
    for (int k = 0; k < t->count; k++) {
        double at = first + k, within = fmin(fmax(at, 0), last);
        t->cells[k][cell].integer = (int64_t)within;
        t->weights[k][cell].real =
            m->excludes_outside && at != within ? 0 : weight_at(m, at - source);
        sum += t->weights[k][cell].real;
    }
    for (int k = 0; m->excludes_outside && k < t->count; k++)
        t->weights[k][cell].real /= sum;
}

static lk_expr resize_side(lk_expr x, const method *m, const side *s)
{
    lk_builder *b = x->builder;
    lk_extents list = {1, {lk_fixed(s->to)}}, column = b->harmless.shape;
    column.rank = x->shape.rank - s->axis;
    column.at[0] = list.at[0];
    taps t = {1 << m->mode};
    lk_expr cells[MOST_TAPS] = {0}, weights[MOST_TAPS] = {0};
    for (int k = 0; k < t.count; k++) {
        cells[k] = lk_expr_known(b, LK_ONNX_TYPE(INT64), &list, &t.cells[k]);
        weights[k] = lk_expr_known(b, LK_ONNX_TYPE(DOUBLE), &column, &t.weights[k]);
    }
    lk_expr is_beyond = lk_expr_known(b, LK_ONNX_TYPE(BOOL), &column, &t.is_beyond), y = x;
    for (int64_t cell = 0; t.is_beyond && cell < s->to; cell++)
        weigh_cell(m, s, cell, &t);
    for (int k = 0; k < t.count; k++) {
        lk_expr tap = lk_expr_take(x, s->axis, cells[k]);
        if (m->mode != NEAREST)
            tap = LK_EXPR(MULTIPLY, tap, lk_expr_cast(weights[k], x->type));
        y = k ? LK_EXPR(ADD, y, tap) : tap;
    }
    return m->coordinates == CROP ? LK_EXPR(WHERE, is_beyond, lk_expr_like(x, m->beyond), y) : y;
}

static method read_method(lk_onnx_node *n)
{
    int mode = lk_onnx_word(n, "mode", "nearest linear cubic bilinear");
    method m = {mode > CUBIC ? LINEAR : mode, ASYMMETRIC, DOWN};
    if (m.mode != NEAREST && !lk_expr_is_real(n->in[0]))
        lk_onnx_fail(n, "it interpolates only reals");
    if (lk_onnx_flag(n, "antialias", false))
        lk_onnx_fail(n, "'antialias' is not supported");
    if (n->opset < 11)
        return m;
    m.coordinates = lk_onnx_word(n, "coordinate_transformation_mode",
                                 "half_pixel pytorch_half_pixel align_corners asymmetric "
                                 "tf_crop_and_resize half_pixel_symmetric tf_half_pixel_for_nn");
    m.rounding = lk_onnx_word(n, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    m.excludes_outside = lk_onnx_flag(n, "exclude_outside", false) && m.mode == CUBIC;
    m.cubic = lk_onnx_real(n, "cubic_coeff_a", -0.75);
    m.beyond = lk_onnx_real(n, "extrapolation_value", 0);
    lk_onnx_word(n, "keep_aspect_ratio_policy", "stretch");
    return m;
}

/* Either `scales` or `sizes` is NULL. False if the side stays as it is. */
static bool read_size(lk_expr x, lk_expr scales, lk_expr sizes, int64_t index, side *s)
{
    lk_extent own = x->shape.at[s->axis];
    s->from = own.size;
    if (sizes) {
        lk_extent wanted = lk_expr_extent_at(sizes, index);
        if (own.symbols &&
            (wanted.symbols ? lk_extent_equal(wanted, own)
                            : wanted.size == lk_size_mul(own.size, x->builder->fixed_batch)))
            return false;
        s->to = lk_expr_integer_at(sizes, index);
        s->scale = (double)s->to / (double)s->from;
    } else {
        s->scale = lk_expr_real_at(scales, index);
        /* The scale is float32, and so is the product whose floor the exporter meant. */
        double exact = (float)((double)s->from * s->scale);
        s->to = exact > 0 && exact < INT32_MAX ? (int64_t)exact : 0;
    }
    if (s->to < 1 || s->from < 1)
        lk_builder_fail(x->builder, "it makes axis %d empty, or endless", s->axis);
    return !lk_expr_failed(x) && (s->scale != 1 || s->start != 0 || s->end != 1);
}

static lk_expr resize(lk_onnx_node *n)
{
    lk_expr x = n->in[0], axes = lk_onnx_numbers(n, "axes"), region = n->in[1];
    lk_expr scales = lk_onnx_operand(n, "scales", n->opset < 11 ? 1 : 2);
    lk_expr sizes = n->in[3] && lk_expr_count(n->in[3]) ? n->in[3] : NULL;
    method m = read_method(n);
    int64_t count = axes ? lk_expr_count(axes) : x->shape.rank;
    if ((!sizes && !scales) || lk_expr_count(sizes ? sizes : scales) != count ||
        count > x->shape.rank || (m.coordinates == CROP && (!region || !sizes)))
        return lk_onnx_fail(
            n, "it needs a scale or a size for each axis; to crop, sizes and a region");
    for (int64_t i = 0; i < count && !lk_onnx_failed(n); i++) {
        side s = {lk_onnx_axis_of(n, axes ? lk_expr_integer_at(axes, i) : i, x->shape.rank),
                  .end = 1};
        if (m.coordinates == CROP) {
            s.start = lk_expr_real_at(region, i);
            s.end = lk_expr_real_at(region, count + i);
        }
        if (!read_size(x, sizes ? NULL : scales, sizes, i, &s))
            continue;
        if (m.coordinates == CORNERS && n->opset < 19 &&
            fabs((double)s.from * s.scale - (double)s.to) > 1e-3)
            return lk_onnx_fail(n, "before opset 19, ONNX's reference and its runtimes disagree on "
                                   "align_corners with such a scale; give sizes");
        x = resize_side(x, &m, &s);
    }
    return x;
}

static const lk_onnx_op ops[] = {
    {"Resize", resize, 1, 4, .decisive = ~LK_INPUT(0),
     .limits = "no antialiasing; it only stretches"},
    {"Upsample", resize, 1, 2, .decisive = LK_INPUT(1)},
};

const lk_onnx_family lk_onnx_resizing = {ops, LK_COUNT(ops)};
