/* Shapes whose axes may hold the symbols for the batch and for time. */
#include "formats/onnx/expr.h"

bool lk_extent_equal(lk_extent a, lk_extent b)
{
    return a.size == b.size && a.symbols == b.symbols && (!a.symbols || a.outer == b.outer);
}

lk_extents lk_extents_of(const lk_shape *shape)
{
    lk_extents extents = {shape->rank};
    for (int i = 0; i < shape->rank; i++)
        extents.at[i] = lk_fixed(shape->dims[i]);
    return extents;
}

lk_shape lk_extents_sizes(const lk_extents *shape)
{
    lk_shape sizes = {shape->rank};
    for (int i = 0; i < shape->rank; i++)
        sizes.dims[i] = shape->at[i].size;
    return sizes;
}

lk_shape lk_extents_sample(const lk_extents *shape)
{
    lk_shape sample = {0};
    for (int i = 0; i < shape->rank; i++)
        if (!lk_extent_is_rows(shape->at[i]))
            sample.dims[sample.rank++] = shape->at[i].size;
    return sample;
}

lk_extent lk_extents_product(const lk_extents *shape, int first, int end)
{
    lk_extent product = lk_fixed(1);
    for (int i = first; i < end; i++) {
        product.size = lk_size_mul(product.size, shape->at[i].size);
        product.symbols |= shape->at[i].symbols & LK_BY_ROWS;
    }
    return product;
}

int64_t lk_extents_count(const lk_extents *shape)
{
    return lk_extents_product(shape, 0, shape->rank).size;
}

unsigned lk_extents_symbols(const lk_extents *shape)
{
    return lk_extents_product(shape, 0, shape->rank).symbols;
}

lk_phrase lk_extents_text(const lk_extents *shape)
{
    static const char *const symbols[] = {"", "batch", "time", "batch time"};
    lk_phrase text = {"["};
    for (int i = 0; i < shape->rank; i++) {
        lk_extent axis = shape->at[i];
        lk_phrase_add(&text, "%s", i ? ", " : "");
        if (!lk_extent_is_rows(axis))
            lk_phrase_add(&text, "%" PRId64 "%s", axis.size, axis.symbols ? " " : "");
        lk_phrase_add(&text, "%s", symbols[axis.symbols & LK_BY_ROWS]);
    }
    lk_phrase_add(&text, "]");
    return text;
}

void lk_extents_splice(lk_builder *b, lk_extents *shape, int first, int removed,
                       const lk_extent added[], int count)
{
    int after = shape->rank - first - removed;
    if (first < 0 || removed < 0 || after < 0)
        lk_builder_fail(b, "%s has too few axes", lk_extents_text(shape).text);
    else if (first + count + after > LK_MAX_RANK)
        lk_builder_fail(b, "a tensor may have at most %d axes", LK_MAX_RANK);
    else {
        memmove(shape->at + first + count, shape->at + first + removed,
                (size_t)after * sizeof(lk_extent));
        for (int i = 0; i < count; i++)
            shape->at[first + i] = added[i];
        shape->rank = first + count + after;
    }
}

/* Where the file's batch is 1, what has the size of one sample's part serves every sample. */
static bool stretches(const lk_builder *b, lk_extent from, lk_extent to)
{
    return lk_extent_is(from, 1) || lk_extent_equal(from, to) ||
           (b->fixed_batch == 1 && to.symbols == LK_BY_BATCH && lk_extent_is(from, to.size));
}

void lk_extents_broadcast(lk_builder *b, lk_extents *shape, const lk_extents *other)
{
    lk_extents wide = shape->rank > other->rank ? *shape : *other;
    for (int back = 1; back <= shape->rank && back <= other->rank; back++) {
        lk_extent own = shape->at[shape->rank - back], theirs = other->at[other->rank - back];
        if (!stretches(b, own, theirs) && !stretches(b, theirs, own)) {
            lk_builder_fail(b, "%s and %s do not broadcast", lk_extents_text(shape).text,
                            lk_extents_text(other).text);
            return;
        }
        wide.at[wide.rank - back] = stretches(b, own, theirs) ? theirs : own;
    }
    *shape = wide;
}
