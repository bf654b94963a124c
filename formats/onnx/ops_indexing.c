/* Ops that read and write tensors at indices. */
#include "formats/onnx/import_op.h"

static lk_expr gather(lk_onnx_node *n)
{
    return lk_expr_take(n->in[0], lk_onnx_axis(n, 0), n->in[1]);
}

static lk_expr from_start(lk_expr indices, lk_extent axis)
{
    indices = lk_expr_cast(indices, LK_ONNX_TYPE(INT64));
    return LK_EXPR(WHERE, LK_EXPR(LESS, indices, lk_expr_like(indices, 0)),
                   LK_EXPR(ADD, indices, lk_expr_size(indices->builder, axis)), indices);
}

/* `sum` may be NULL. */
static lk_expr add_offsets(lk_expr sum, lk_expr indices, const lk_extents *shape, int axis, int end)
{
    lk_expr offsets = lk_expr_times(indices, (double)lk_extents_product(shape, axis + 1, end).size);
    return sum ? LK_EXPR(ADD, sum, offsets) : offsets;
}

/* Along an axis that `x` and the indices share, each index stays where it is. */
static lk_expr add_own_offsets(lk_expr sum, lk_expr x, const lk_extents *listed, int axis, int end)
{
    lk_extent own = x->shape.at[axis], theirs = listed->at[axis];
    if (own.symbols || theirs.symbols ? !lk_extent_equal(own, theirs) : theirs.size > own.size)
        return lk_builder_fail(x->builder, "the indices %s do not fit %s",
                               lk_extents_text(listed).text, lk_extents_text(&x->shape).text);
    if (theirs.size == 1)
        return sum;
    return add_offsets(sum, lk_expr_indices(x->builder, listed, axis), &x->shape, axis, end);
}

static lk_expr element_positions(lk_expr x, int axis, lk_expr indices)
{
    int rank = x->shape.rank;
    if (indices->shape.rank != rank)
        return lk_builder_fail(x->builder, "the indices must have %d axes", rank);
    lk_expr_sample_axis(x, axis);
    lk_expr sum = add_offsets(NULL, from_start(indices, x->shape.at[axis]), &x->shape, axis, rank);
    for (int i = 0; i < rank; i++)
        sum = i == axis ? sum : add_own_offsets(sum, x, &indices->shape, i, rank);
    return sum;
}

lk_expr lk_onnx_gather_elements(lk_expr x, int axis, lk_expr indices)
{
    return lk_expr_pick(x, element_positions(x, axis, indices));
}

static lk_expr gather_elements(lk_onnx_node *n)
{
    return lk_onnx_gather_elements(n->in[0], lk_onnx_axis(n, 0), n->in[1]);
}

/* The last axis of the indices names a block. This gives its number among those of the first `*end`
 * axes. */
static lk_expr block_numbers(lk_expr x, lk_expr indices, int64_t shared, int *end)
{
    lk_builder *b = x->builder;
    int last = indices->shape.rank - 1;
    int64_t named = last < 0 ? 0 : indices->shape.at[last].size;
    *end = 0;
    if (shared < 0 || shared > last || named < 1 || shared + named > x->shape.rank)
        return lk_builder_fail(b, "the indices %s do not fit %s",
                               lk_extents_text(&indices->shape).text,
                               lk_extents_text(&x->shape).text);
    *end = (int)(shared + named);
    lk_expr sum = NULL;
    for (int i = (int)shared; i < *end; i++) {
        lk_expr along = lk_expr_take(indices, last, lk_expr_int64(b, i - shared));
        sum = add_offsets(sum, from_start(along, x->shape.at[i]), &x->shape, i, *end);
    }
    lk_extents listed = indices->shape;
    listed.rank--;
    for (int i = 0; i < shared; i++)
        sum = add_own_offsets(sum, x, &listed, i, *end);
    return sum;
}

/* Of all the values in those blocks. */
static lk_expr block_positions(lk_expr x, lk_expr numbers, int end)
{
    lk_extents block = x->shape;
    lk_extents_splice(x->builder, &block, 0, end, NULL, 0);
    lk_extents flat = {1, {lk_extents_product(&block, 0, block.rank)}};
    int rank = numbers->shape.rank;
    lk_expr starts = lk_expr_times(lk_expr_unsqueeze(numbers, rank), (double)flat.at[0].size);
    return lk_expr_splice(LK_EXPR(ADD, starts, lk_expr_indices(x->builder, &flat, 0)), rank, 1,
                          block.at, block.rank);
}

static lk_expr gather_blocks(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    int64_t shared = lk_onnx_int(n, "batch_dims", 0);
    int end;
    lk_expr numbers = block_numbers(x, n->in[1], shared, &end);
    if (lk_onnx_failed(n) || !lk_extents_product(&x->shape, 0, (int)shared).symbols)
        return lk_expr_take(lk_expr_merge(x, 0, end), 0, numbers);
    for (int i = (int)shared; i < x->shape.rank; i++)
        lk_expr_sample_axis(x, i);
    return lk_expr_pick(x, block_positions(x, numbers, end));
}

/* The result is gathered from the data followed by the updates. */
static lk_expr scatter_at(lk_onnx_node *n, lk_expr positions)
{
    lk_expr x = n->in[0], updates = n->in[2];
    int64_t count = lk_expr_count(x);
    lk_onnx_word(n, "reduction", "none");
    if (lk_expr_count(positions) != lk_expr_count(updates))
        return lk_onnx_fail(n, "the updates do not fit the indices");
    lk_known *sources;
    lk_expr all = lk_expr_known(n->builder, LK_ONNX_TYPE(INT64), &x->shape, &sources);
    for (int64_t i = 0; sources && i < count; i++)
        sources[i].integer = i;
    for (int64_t i = 0; sources && i < lk_expr_count(positions) && !lk_onnx_failed(n); i++) {
        int64_t position = lk_expr_integer_at(positions, i);
        if (position < 0 || position >= count)
            return lk_onnx_fail(n, "an index lies outside %s", lk_extents_text(&x->shape).text);
        sources[position].integer = count + i;
    }
    const lk_expr both[] = {lk_expr_merge(x, 0, x->shape.rank),
                            lk_expr_merge(updates, 0, updates->shape.rank)};
    return lk_expr_take(lk_expr_concat(both, 2, 0), 0, all);
}

static lk_expr scatter_elements(lk_onnx_node *n)
{
    return scatter_at(n, element_positions(n->in[0], lk_onnx_axis(n, 0), n->in[1]));
}

static lk_expr scatter_blocks(lk_onnx_node *n)
{
    int end;
    lk_expr numbers = block_numbers(n->in[0], n->in[1], 0, &end);
    return scatter_at(n, block_positions(n->in[0], numbers, end));
}

/* Where a known tensor is not 0, in the flat. */
static lk_expr set_positions(lk_expr x)
{
    int64_t count = lk_expr_count(x), found = 0;
    lk_builder_spend(x->builder, count);
    for (int64_t i = 0; i < count && !lk_expr_failed(x); i++)
        found += lk_expr_real_at(x, i) != 0;
    lk_known *positions;
    lk_expr list = lk_expr_known(x->builder, LK_ONNX_TYPE(INT64),
                                 &(lk_extents){1, {lk_fixed(found)}}, &positions);
    for (int64_t i = 0; positions && i < count; i++)
        if (lk_expr_real_at(x, i) != 0)
            positions++->integer = i;
    return list;
}

static lk_expr non_zero(lk_onnx_node *n)
{
    lk_expr x = n->in[0], rest = lk_expr_unsqueeze(set_positions(x), 0), rows[LK_MAX_RANK] = {rest};
    if (!lk_onnx_check_rank(n, 0, 1, LK_MAX_RANK))
        return x;
    for (int i = x->shape.rank - 1; i > 0; i--) {
        lk_expr size = lk_expr_size(n->builder, x->shape.at[i]);
        rows[0] = LK_EXPR(DIVIDE, rest, size);
        rows[i] = LK_EXPR(SUBTRACT, rest, LK_EXPR(MULTIPLY, rows[0], size));
        rest = rows[0];
    }
    return lk_expr_concat(rows, (size_t)x->shape.rank, 0);
}

static lk_expr compress(lk_onnx_node *n)
{
    lk_expr x = n->in[0], kept = set_positions(n->in[1]);
    return lk_onnx_attribute(n, "axis") ? lk_expr_take(x, lk_onnx_axis(n, 0), kept)
                                        : lk_expr_take(lk_expr_merge(x, 0, x->shape.rank), 0, kept);
}

static lk_expr one_hot(lk_onnx_node *n)
{
    lk_builder *b = n->builder;
    lk_extent depth = lk_fixed(lk_onnx_bounded(n, "depth", lk_expr_integer_at(n->in[1], 0), 1));
    int axis = lk_onnx_axis_of(n, lk_onnx_int(n, "axis", -1), n->in[0]->shape.rank + 1);
    lk_expr indices = lk_expr_unsqueeze(from_start(n->in[0], depth), axis);
    lk_extents shape = indices->shape;
    shape.at[axis] = depth;
    return LK_EXPR(WHERE, LK_EXPR(EQUAL, indices, lk_expr_indices(b, &shape, axis)),
                   lk_expr_take(n->in[2], 0, lk_expr_int64(b, 1)),
                   lk_expr_take(n->in[2], 0, lk_expr_int64(b, 0)));
}

static const char SCATTERS[] = "constant indices, and no reduction";

static const lk_onnx_op ops[] = {
    {"Gather", gather, 2, 2, .since = 1, .limits = "an index outside the axis gives 0"},
    {"GatherElements", gather_elements, 2, 2},
    {"GatherND", gather_blocks, 2, 2},
    {"Scatter", scatter_elements, 3, 3, .decisive = LK_INPUT(1), .limits = SCATTERS},
    {"ScatterElements", scatter_elements, 3, 3, .decisive = LK_INPUT(1), .limits = SCATTERS},
    {"ScatterND", scatter_blocks, 3, 3, .decisive = LK_INPUT(1), .limits = SCATTERS},
    {"NonZero", non_zero, 1, 1, .decisive = LK_INPUT(0), .limits = "of a constant"},
    {"Compress", compress, 2, 2, .decisive = LK_INPUT(1), .limits = "a constant condition"},
    {"OneHot", one_hot, 3, 3, .decisive = LK_INPUT(1), .settings = LK_INPUT(2)},
};

const lk_onnx_family lk_onnx_indexing = {ops, LK_COUNT(ops)};
