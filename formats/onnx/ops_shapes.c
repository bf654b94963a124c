/* Ops that change a tensor's shape or order. */
#include "formats/onnx/import_op.h"

/* Where the file fixes the batch, its sizes hide it. It may be in any axis that starts no later
 * than the batch did, and reaches as far. The likeliest is one of its own, and then one that it
 * starts, unless that is the last. */
static void find_batch(lk_expr x, lk_extents *shape)
{
    int64_t batch = x->builder->fixed_batch, before = 1;
    for (int i = 0; i < x->shape.rank; i++)
        if (x->shape.at[i].symbols & LK_BY_BATCH)
            before = lk_extents_product(&x->shape, 0, i).size * x->shape.at[i].outer;
    int best = -1, best_score = -1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t size = shape->at[i].size, start = lk_extents_product(shape, 0, i).size;
        if (start < 1 || before % start || size % lk_size_mul(before / start, batch))
            continue;
        int score = start < before ? 0 : size == batch ? 2 : i + 1 < shape->rank;
        if (score > best_score) {
            best = i;
            best_score = score;
        }
    }
    if (best >= 0) {
        shape->at[best].size /= batch;
        shape->at[best].symbols |= LK_BY_BATCH;
    }
}

static lk_expr reshape(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    lk_extents shape = lk_onnx_extents(n->in[1]);
    bool keeps_zeros = lk_onnx_flag(n, "allowzero", false);
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (lk_extent_is(shape.at[i], 0) && !keeps_zeros && i < x->shape.rank)
            shape.at[i] = x->shape.at[i];
        else if (lk_extent_is(shape.at[i], -1) && open < 0)
            shape.at[open = i].size = 1;
    }
    unsigned missing = lk_extents_symbols(&x->shape) & ~lk_extents_symbols(&shape);
    bool hides_batch = missing & LK_BY_BATCH && n->builder->fixed_batch && lk_expr_count(x);
    int64_t count = lk_size_mul(lk_expr_count(x), hides_batch ? n->builder->fixed_batch : 1);
    if (open >= 0 && lk_extents_count(&shape) > 0) {
        shape.at[open].size = count / lk_extents_count(&shape);
        shape.at[open].symbols = hides_batch ? missing & LK_BY_TIME : missing;
    }
    if (hides_batch)
        find_batch(x, &shape);
    return lk_expr_reshape(x, &shape);
}

static lk_expr flatten(lk_onnx_node *n)
{
    const lk_extents *shape = &n->in[0]->shape;
    int axis = lk_onnx_int(n, "axis", 1) == shape->rank ? shape->rank : lk_onnx_axis(n, 1);
    lk_extents flat = {
        2, {lk_extents_product(shape, 0, axis), lk_extents_product(shape, axis, shape->rank)}};
    return lk_expr_reshape(n->in[0], &flat);
}

static lk_expr squeeze(lk_onnx_node *n)
{
    lk_expr x = n->in[0], listed = lk_onnx_operand(n, "axes", 1);
    if (listed && lk_expr_count(listed))
        return lk_expr_drop_axes(x, lk_onnx_axes_of(n, listed, x->shape.rank));
    lk_axes axes = 0;
    for (int i = 0; i < x->shape.rank; i++) {
        /* Whether the batch stays depends on its size; if that is known, it shall decide. */
        bool may_be_one = lk_extent_is_rows(x->shape.at[i]) && !n->builder->may_mix;
        axes |= (unsigned)(lk_extent_is(x->shape.at[i], 1) || may_be_one) << i;
    }
    return lk_expr_drop_axes(x, axes);
}

static lk_expr unsqueeze(lk_onnx_node *n)
{
    lk_expr listed = lk_onnx_required(n, "axes", 1);
    lk_extents shape = n->in[0]->shape;
    int rank = shape.rank + (int)lk_min(lk_expr_count(listed), LK_MAX_RANK + 1);
    lk_axes axes = lk_onnx_axes_of(n, listed, rank);
    for (int i = 0; i < rank; i++)
        if (axes >> i & 1)
            lk_extents_splice(n->builder, &shape, i, 0, (lk_extent[]){lk_fixed(1)}, 1);
    return lk_expr_reshape(n->in[0], &shape);
}

static lk_expr transpose(lk_onnx_node *n)
{
    lk_expr x = n->in[0], listed = lk_onnx_numbers(n, "perm");
    int order[LK_MAX_RANK] = {0}, rank = x->shape.rank;
    if (listed && lk_onnx_axes_of(n, listed, rank) != (1U << rank) - 1)
        return lk_onnx_fail(n, "'perm' must name each of the %d axes", rank);
    for (int i = 0; i < rank; i++)
        order[i] = listed ? lk_onnx_axis_of(n, lk_expr_integer_at(listed, i), rank) : rank - 1 - i;
    return lk_expr_permute(x, order);
}

static lk_expr expand(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    lk_extents shape = lk_onnx_extents(n->in[1]);
    for (int back = 1; back <= shape.rank && back <= x->shape.rank; back++) {
        lk_extent *wanted = &shape.at[shape.rank - back], own = x->shape.at[x->shape.rank - back];
        if (own.symbols == LK_BY_BATCH && n->builder->fixed_batch &&
            lk_extent_is(*wanted, lk_size_mul(own.size, n->builder->fixed_batch)))
            *wanted = own;
    }
    return lk_expr_expand(x, &shape);
}

lk_expr lk_onnx_repeat(lk_expr x, int axis, lk_extent copies, bool adjacent)
{
    if (lk_extent_is(copies, 1))
        return x;
    x = lk_expr_unsqueeze(x, axis + adjacent);
    lk_extents wide = x->shape;
    wide.at[lk_min(axis + adjacent, LK_MAX_RANK - 1)] = copies;
    return lk_expr_merge(lk_expr_expand(x, &wide), axis, (int)lk_min(axis + 2, LK_MAX_RANK));
}

static lk_expr tile(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    lk_extents copies = lk_onnx_extents(n->in[1]);
    if (copies.rank != x->shape.rank)
        return lk_onnx_fail(n, "it needs a number of copies for each of %d axes", x->shape.rank);
    for (int i = 0; i < copies.rank; i++)
        x = lk_onnx_repeat(x, i, copies.at[i], false);
    return x;
}

/* Both go through [N, a, b, c, d, e], and differ in where the two axes of a block are. */
static lk_expr move_blocks(lk_onnx_node *n)
{
    static const int orders[2][2][LK_MAX_RANK] = {{{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}},
                                                  {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}}};
    bool to_space = n->op->variant;
    int channels_first = lk_onnx_word(n, "mode", "DCR CRD");
    int64_t side = lk_onnx_bounded(n, "blocksize", lk_onnx_int(n, "blocksize", 0), 1);
    if (!lk_onnx_check_rank(n, 0, 4, 4))
        return n->in[0];
    const lk_extent *at = n->in[0]->shape.at, block = lk_fixed(side);
    lk_extent depth = lk_fixed(at[1].size / side / side);
    lk_extents split = {
        6, {at[0], at[1], lk_fixed(at[2].size / side), block, lk_fixed(at[3].size / side), block}};
    if (to_space)
        split = (lk_extents){6,
                             {at[0], channels_first ? depth : block, block,
                              channels_first ? block : depth, at[2], at[3]}};
    lk_expr y =
        lk_expr_permute(lk_expr_reshape(n->in[0], &split), orders[to_space][channels_first]);
    return to_space ? lk_expr_merge(lk_expr_merge(y, 4, 6), 2, 4) : lk_expr_merge(y, 1, 4);
}

static const lk_onnx_op ops[] = {
    {"Reshape", reshape, 2, 2, .decisive = LK_INPUT(1), .since = 5},
    {"Flatten", flatten, 1, 1, .since = 1},
    {"Squeeze", squeeze, 1, 2, .decisive = LK_INPUT(1), .since = 1},
    {"Unsqueeze", unsqueeze, 1, 2, .decisive = LK_INPUT(1), .since = 1},
    {"Transpose", transpose, 1, 1, .since = 1},
    {"Expand", expand, 2, 2, .decisive = LK_INPUT(1)},
    {"Tile", tile, 2, 2, .decisive = LK_INPUT(1), .since = 6},
    {"DepthToSpace", move_blocks, 1, 1, true, .since = 1},
    {"SpaceToDepth", move_blocks, 1, 1, false, .since = 1},
};

const lk_onnx_family lk_onnx_shapes = {ops, LK_COUNT(ops)};
