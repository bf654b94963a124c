/* The same values in another shape or order. */
#include "formats/onnx/expr.h"

/* The symbols from the slowest to the fastest, each with the product of the sizes before it. */
typedef struct places {
    int count;
    struct {
        unsigned symbol;
        int64_t before;
    } at[2];
} places;

static places places_in(const lk_extents *shape)
{
    places found = {0};
    for (int i = 0; i < shape->rank; i++) {
        lk_extent axis = shape->at[i];
        unsigned first = axis.symbols & LK_TIME_FIRST ? LK_BY_TIME : LK_BY_BATCH;
        for (unsigned k = 0, symbol = first; k < 2; k++, symbol ^= LK_BY_ROWS) {
            if (!(axis.symbols & symbol))
                continue;
            found.at[found.count].symbol = symbol;
            found.at[found.count++].before = lk_extents_product(shape, 0, i).size * axis.outer;
        }
    }
    return found;
}

/* Each row keeps its own values just if as many run slower than its symbol as did before. */
static bool place_symbols(const lk_extents *from, lk_extents *to)
{
    places wanted = places_in(from);
    int next = 0;
    for (int i = 0; i < to->rank; i++) {
        lk_extent *axis = &to->at[i];
        unsigned symbols = axis->symbols & LK_BY_ROWS;
        int last = next + (symbols == LK_BY_ROWS);
        if (!symbols)
            continue;
        int64_t before = lk_extents_product(to, 0, i).size;
        if (last >= wanted.count || (wanted.at[next].symbol | wanted.at[last].symbol) != symbols ||
            wanted.at[next].before != wanted.at[last].before || wanted.at[next].before % before ||
            axis->size % (wanted.at[next].before / before))
            return false;
        axis->outer = wanted.at[next].before / before;
        axis->symbols =
            symbols | (last > next && wanted.at[next].symbol == LK_BY_TIME ? LK_TIME_FIRST : 0);
        next = last + 1;
    }
    return next == wanted.count;
}

lk_expr lk_expr_reshape(lk_expr x, const lk_extents *shape)
{
    lk_builder *b = x->builder;
    lk_extents placed = *shape;
    int64_t count = lk_expr_count(x);
    if (lk_builder_failed(b))
        return &b->harmless;
    if (lk_extents_count(shape) != count)
        return lk_builder_fail(b, "%s cannot become %s", lk_extents_text(&x->shape).text,
                               lk_extents_text(shape).text);
    if (count && !place_symbols(&x->shape, &placed))
        return lk_builder_fail(b, "making %s into %s would mix samples or steps",
                               lk_extents_text(&x->shape).text, lk_extents_text(shape).text);
    lk_expr y = lk_expr_of(b, x->type, &placed, x->known ? NULL : x->var);
    if (!lk_builder_failed(b))
        y->known = x->known;
    return y;
}

lk_expr lk_expr_splice(lk_expr x, int first, int removed, const lk_extent added[], int count)
{
    lk_extents shape = x->shape;
    lk_extents_splice(x->builder, &shape, first, removed, added, count);
    return lk_expr_reshape(x, &shape);
}

lk_expr lk_expr_merge(lk_expr x, int first, int end)
{
    lk_extent product = lk_extents_product(&x->shape, first, end);
    return lk_expr_splice(x, first, end - first, &product, 1);
}

lk_expr lk_expr_squeeze(lk_expr x, int axis)
{
    return lk_expr_splice(x, axis, 1, NULL, 0);
}

lk_expr lk_expr_unsqueeze(lk_expr x, int axis)
{
    return lk_expr_splice(x, axis, 0, (lk_extent[]){lk_fixed(1)}, 1);
}

lk_expr lk_expr_strided(lk_expr x, const lk_extents *shape, int64_t first, const int64_t strides[])
{
    lk_known *values;
    lk_expr y = lk_expr_known(x->builder, x->type, shape, &values);
    for (int64_t i = 0, count = lk_expr_count(y); values && i < count; i++) {
        int64_t source = first, rest = i;
        for (int axis = shape->rank; axis-- > 0; rest /= shape->at[axis].size)
            source += rest % shape->at[axis].size * strides[axis];
        values[i] = x->known[source];
    }
    return y;
}

static int64_t stride_of(lk_expr x, int axis)
{
    return lk_extents_product(&x->shape, axis + 1, x->shape.rank).size;
}

lk_expr lk_expr_permute(lk_expr x, const int order[])
{
    lk_extents shape = x->shape;
    int64_t strides[LK_MAX_RANK] = {0};
    lk_shape axes = {0};
    bool moves = false;
    for (int i = 0, latest = -1; i < shape.rank; i++) {
        shape.at[i] = x->shape.at[order[i]];
        strides[i] = stride_of(x, order[i]);
        if (lk_extent_is_rows(shape.at[i]))
            continue;
        for (int k = 0; k < order[i]; k++)
            axes.dims[axes.rank] += !lk_extent_is_rows(x->shape.at[k]);
        axes.rank++;
        moves = moves || order[i] < latest;
        latest = order[i];
    }
    if (x->known)
        return lk_expr_strided(x, &shape, 0, strides);
    return lk_expr_of(x->builder, x->type, &shape,
                      moves ? lk_builder_apply(x->builder, "transpose", &x->var, 1, "{axes: %s}",
                                               lk_shape_text(&axes).text)
                            : x->var);
}

lk_expr lk_expr_move_axis(lk_expr x, int from, int to)
{
    int order[LK_MAX_RANK] = {0};
    if (lk_min(from, to) < 0 || lk_max(from, to) >= x->shape.rank)
        return lk_builder_fail(x->builder, "%s has too few axes", lk_extents_text(&x->shape).text);
    for (int i = 0, next = 0; i < x->shape.rank; i++) {
        next += i != to && next == from;
        order[i] = i == to ? from : next++;
    }
    return lk_expr_permute(x, order);
}

lk_expr lk_expr_expand(lk_expr x, const lk_extents *shape)
{
    lk_builder *b = x->builder;
    lk_extents wide = x->shape, own = b->harmless.shape;
    lk_extents_broadcast(b, &wide, shape);
    if (lk_builder_failed(b))
        return &b->harmless;
    int64_t strides[LK_MAX_RANK] = {0}, count = lk_extents_count(&wide);
    own.rank = wide.rank;
    for (int i = 0, missing = wide.rank - x->shape.rank; i < x->shape.rank; i++) {
        own.at[missing + i] = x->shape.at[i];
        strides[missing + i] = x->shape.at[i].size == 1 ? 0 : stride_of(x, i);
    }
    if (!count || (x->known && count <= LK_MOST_FOLDED))
        return lk_expr_strided(x, &wide, 0, strides);
    lk_var var = lk_expr_var_within(lk_expr_reshape(x, &own), &wide);
    for (int i = 0, axis = 0; i < wide.rank; axis += !lk_extent_is_rows(wide.at[i++]))
        if (own.at[i].size != wide.at[i].size)
            var = lk_builder_apply(b, "tile", &var, 1, "{axis: %d, copies: %" PRId64 "}", axis,
                                   wide.at[i].size);
    return lk_expr_of(b, x->type, &wide, var);
}

lk_expr lk_expr_for_any_batch(lk_expr x, int axis)
{
    int64_t size = x->builder->fixed_batch, stride = stride_of(x, axis);
    if (!x->known || size < 2 || !lk_extent_is(x->shape.at[axis], size) ||
        !lk_builder_spend(x->builder, lk_expr_count(x)))
        return x;
    for (int64_t i = 0, count = lk_expr_count(x); i < count; i++)
        if (i / stride % size &&
            (x->known[i].integer != x->known[i - stride].integer ||
             !lk_known_is_plain(x->known[i]) || !lk_known_is_plain(x->known[i - stride])))
            return x;
    return lk_expr_slice(x, axis, 0, 1, 1);
}
