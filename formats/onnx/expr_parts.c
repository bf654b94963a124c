/* Cutting tensors, joining them, and looking values up. */
#include "formats/onnx/expr.h"

lk_expr lk_expr_slice(lk_expr x, int axis, int64_t first, int64_t step, int64_t count)
{
    lk_builder *b = x->builder;
    int own = lk_expr_sample_axis(x, axis);
    int64_t size = x->shape.at[axis].size;
    step = count > 1 ? step : 1;
    int64_t last = first + (count - 1) * step;
    if (axis >= x->shape.rank ||
        (count && (lk_min(first, last) < 0 || lk_max(first, last) >= size)))
        return lk_builder_fail(b, "a part lies outside %s", lk_extents_text(&x->shape).text);
    if (count == size && step == 1)
        return x;
    lk_extents shape = x->shape;
    shape.at[axis].size = count;
    if (x->known || !count) {
        int64_t strides[LK_MAX_RANK] = {0};
        for (int i = 0; i < shape.rank; i++)
            strides[i] = lk_extents_product(&x->shape, i + 1, shape.rank).size;
        int64_t start = count ? first * strides[axis] : 0;
        strides[axis] *= step;
        return lk_expr_strided(x, &shape, start, strides);
    }
    lk_var part = lk_builder_apply(b, "slice", &x->var, 1,
                                   "{axis: %d, begin: %" PRId64 ", end: %" PRId64 "%s}", own,
                                   lk_min(first, last), lk_max(first, last) + 1,
                                   step == 1 ? "" : lk_phrase_of(", stride: %" PRId64, step).text);
    return lk_expr_of(b, x->type, &shape, part);
}

/* With the symbols that another part has along the other axes. */
static lk_expr widened(lk_expr part, const lk_extents *whole, int axis)
{
    lk_builder *b = part->builder;
    lk_extents shape = *whole;
    shape.at[axis] = part->shape.at[axis];
    for (int i = 0; i < shape.rank; i++) {
        if (lk_extent_equal(shape.at[i], part->shape.at[i]))
            continue;
        if (shape.at[i].symbols != LK_BY_BATCH || !b->fixed_batch)
            return lk_builder_fail(b, "%s differs from the other parts, not just along axis %d",
                                   lk_extents_text(&part->shape).text, axis);
        return lk_expr_expand(lk_expr_for_any_batch(part, i), &shape);
    }
    return part;
}

static lk_extents joined_shape(const lk_expr parts[], size_t count, int axis)
{
    lk_extents shape = parts[0]->shape;
    shape.at[axis] = lk_fixed(0);
    for (size_t k = 0; k < count; k++) {
        lk_expr part = parts[k];
        if (part->type != parts[0]->type || part->shape.rank != shape.rank || axis >= shape.rank)
            lk_builder_fail(part->builder, "it cannot join %s %s and %s %s", parts[0]->type->name,
                            lk_extents_text(&parts[0]->shape).text, part->type->name,
                            lk_extents_text(&part->shape).text);
        lk_expr_sample_axis(part, axis);
        for (int i = 0; i < shape.rank; i++)
            if (part->shape.at[i].symbols)
                shape.at[i] = part->shape.at[i];
        shape.at[axis].size = lk_size_add(shape.at[axis].size, part->shape.at[axis].size);
    }
    return shape;
}

static lk_expr join_known(const lk_expr parts[], size_t count, int axis, const lk_extents *shape)
{
    lk_known *values;
    lk_expr y = lk_expr_known(parts[0]->builder, parts[0]->type, shape, &values);
    int64_t blocks = values && lk_expr_count(y) ? lk_extents_product(shape, 0, axis).size : 0;
    int64_t width = blocks ? lk_expr_count(y) / blocks : 0;
    for (size_t k = 0; blocks && k < count; k++) {
        int64_t own = lk_expr_count(parts[k]) / blocks;
        for (int64_t block = 0; own && block < blocks; block++)
            memcpy(values + block * width, parts[k]->known + block * own,
                   (size_t)own * sizeof *values);
        values += own;
    }
    return y;
}

lk_expr lk_expr_concat(const lk_expr parts[], size_t count, int axis)
{
    lk_builder *b = parts[0]->builder;
    if (count == 1)
        return parts[0];
    lk_extents shape = joined_shape(parts, count, axis);
    lk_expr *wide = lk_builder_alloc(b, (int64_t)count, sizeof(lk_expr));
    lk_var *vars = lk_builder_alloc(b, (int64_t)count, sizeof(lk_var));
    if (!wide || !vars)
        return &b->harmless;
    bool known = lk_extents_count(&shape) <= LK_MOST_FOLDED;
    for (size_t k = 0; k < count; k++) {
        wide[k] = widened(parts[k], &shape, axis);
        known = known && wide[k]->known;
    }
    if (known)
        return join_known(wide, count, axis, &shape);
    size_t used = 0;
    for (size_t k = 0; k < count; k++)
        if (lk_expr_count(wide[k]))
            vars[used++] = lk_expr_var(wide[k]);
    lk_builder_align_rows(b, vars, used);
    return lk_expr_of(b, parts[0]->type, &shape,
                      used == 1 ? vars[0]
                                : lk_builder_apply(b, "concat", vars, used, "{axis: %d}",
                                                   lk_expr_sample_axis(wide[0], axis)));
}

/* `x` is read as [blocks, size, width]. */
static lk_expr take_known(lk_expr x, int64_t size, int64_t width, lk_expr indices,
                          const lk_extents *shape)
{
    lk_known *values;
    lk_expr y = lk_expr_known(x->builder, x->type, shape, &values);
    int64_t listed = lk_expr_count(indices);
    for (int64_t i = 0, count = lk_expr_count(y); values && i < count; i++) {
        int64_t index = indices->known[i / width % listed].integer;
        values[i] = x->known[(i / width / listed * size + index + (index < 0 ? size : 0)) * width +
                             i % width];
    }
    return y;
}

static void check_indices(lk_expr indices, int64_t size)
{
    lk_builder *b = indices->builder;
    int64_t count = indices->known ? lk_expr_count(indices) : 0;
    if (lk_expr_is_real(indices) || indices->type->dtype == LK_BOOL)
        lk_builder_fail(b, "its indices are %s", indices->type->name);
    lk_builder_spend(b, count);
    for (int64_t i = 0; i < count && !lk_builder_failed(b); i++) {
        lk_known index = indices->known[i];
        if (!lk_known_is_plain(index))
            lk_builder_fail(b, "an index depends on the size of the batch, or on a place in it");
        else if (index.integer < -size || index.integer >= size)
            lk_builder_fail(b, "the index %" PRId64 " lies outside an axis of %" PRId64,
                            index.integer, size);
    }
}

/* Along an axis of `x`'s sample, which is `own` there. */
static lk_expr look_up(lk_expr x, int axis, int own, lk_expr indices, const lk_extents *shape)
{
    lk_builder *b = x->builder;
    int64_t size = x->shape.at[axis].size, count = lk_extents_count(shape);
    check_indices(indices, size);
    if (!count || (x->known && indices->known && count <= LK_MOST_FOLDED))
        return take_known(x, size, lk_extents_product(&x->shape, axis + 1, x->shape.rank).size,
                          indices, shape);
    lk_var vars[] = {lk_expr_var(x), lk_expr_var(indices)};
    lk_builder_align_rows(b, vars, 2);
    return lk_expr_of(b, x->type, shape, lk_builder_apply(b, "gather", vars, 2, "{axis: %d}", own));
}

/* One sample, flat, without the symbols that its variable still has as rows. */
static lk_expr sample_as(lk_expr x, const lk_shape *shape)
{
    lk_extents plain = lk_extents_of(shape);
    lk_expr y = lk_expr_of(x->builder, x->type, &plain, x->known ? NULL : x->var);
    if (!lk_expr_failed(y))
        y->known = x->known;
    return y;
}

/* Indices into a flattened batch, each of which stays within its own sample. */
static lk_expr own_indices(lk_expr indices, lk_extent axis)
{
    if (!indices->known || axis.symbols != LK_BY_BATCH || axis.outer != 1 ||
        !(lk_extents_symbols(&indices->shape) & LK_BY_BATCH))
        return NULL;
    lk_known *values;
    lk_expr within = lk_expr_known(indices->builder, indices->type, &indices->shape, &values);
    for (int64_t i = 0, count = lk_expr_count(indices); values && i < count; i++) {
        lk_known index = indices->known[i];
        if (index.symbols || index.per_sample != axis.size || index.integer < 0)
            return NULL;
        values[i].integer = index.integer;
    }
    return within;
}

lk_expr lk_expr_take(lk_expr x, int axis, lk_expr indices)
{
    lk_extent along = x->shape.at[axis];
    lk_extents shape = x->shape;
    lk_extents_splice(x->builder, &shape, axis, 1, indices->shape.at, indices->shape.rank);
    if (lk_expr_failed(x))
        return &x->builder->harmless;
    lk_expr within = own_indices(indices, along);
    if (within) {
        lk_shape sizes = lk_extents_sizes(&x->shape);
        return look_up(sample_as(x, &sizes), axis, axis, within, &shape);
    }
    if (!indices->known || indices->shape.rank)
        return look_up(x, axis, lk_expr_sample_axis(x, axis), indices, &shape);
    int64_t index = lk_expr_integer_at(indices, 0);
    if (along.symbols == LK_BY_TIME && (index == 0 || index == -1))
        return lk_expr_squeeze(lk_expr_end_step(x, axis, index < 0), axis);
    lk_expr_sample_axis(x, axis);
    check_indices(indices, along.size);
    if (lk_expr_failed(x))
        return &x->builder->harmless;
    return lk_expr_squeeze(lk_expr_slice(x, axis, index < 0 ? index + along.size : index, 1, 1),
                           axis);
}

lk_expr lk_expr_pick(lk_expr x, lk_expr positions)
{
    if (lk_extents_symbols(&x->shape) & ~lk_extents_symbols(&positions->shape))
        return lk_builder_fail(x->builder, "it picks from %s across samples or steps",
                               lk_extents_text(&x->shape).text);
    return look_up(sample_as(x, &(lk_shape){1, {lk_expr_count(x)}}), 0, 0, positions,
                   &positions->shape);
}

lk_expr lk_expr_to_steps(lk_expr x)
{
    lk_builder *b = x->builder;
    const lk_extent steps = {1, LK_BY_TIME, 1};
    lk_extents shape = x->shape;
    lk_extents_splice(b, &shape, 0, 1, &steps, 1);
    if (lk_extent_equal(x->shape.at[0], steps))
        return lk_expr_of(b, x->type, &shape, lk_expr_var_with_rows(x));
    lk_expr_sample_axis(x, 0);
    return lk_expr_of(b, x->type, &shape,
                      lk_builder_apply(b, "to_sequence", LK_VARS(lk_expr_var_with_rows(x)), "{}"));
}

/* Unpacking gives a free axis, and gathering from that a fixed one. */
lk_var lk_builder_unpack(lk_builder *b, lk_var steps, int64_t count)
{
    lk_var padded = lk_builder_apply(b, "sequence_unpack", &steps, 1, "{}");
    lk_var all = lk_expr_var(lk_expr_indices(b, &(lk_extents){1, {lk_fixed(count)}}, 0));
    return lk_builder_apply(b, "gather", LK_VARS(padded, all), "{}");
}

lk_expr lk_expr_from_steps(lk_expr x, lk_extent axis)
{
    if (axis.symbols & LK_BY_TIME)
        return x;
    lk_extents shape = x->shape;
    shape.at[0] = axis;
    return lk_expr_of(x->builder, x->type, &shape,
                      lk_builder_unpack(x->builder, x->var, axis.size));
}

lk_expr lk_expr_end_step(lk_expr x, int axis, bool last)
{
    lk_extents shape = x->shape;
    shape.at[axis] = lk_fixed(1);
    return lk_expr_of(x->builder, x->type, &shape,
                      lk_builder_apply(x->builder, last ? "sequence_last" : "sequence_first",
                                       LK_VARS(lk_expr_var_with_rows(x)), "{}"));
}
