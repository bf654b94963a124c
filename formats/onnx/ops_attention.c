/* Attention, and rotary positions. */
#include "formats/onnx/import_op.h"

#include <math.h>

/* [batch, steps, heads width] as [batch, heads, steps, width]. */
static lk_expr by_head(lk_onnx_node *n, size_t input, const char *heads_key)
{
    lk_expr x = n->in[input];
    int64_t heads = lk_onnx_int(n, heads_key, 0);
    if (!lk_onnx_check_rank(n, input, 3, 4) || x->shape.rank == 4)
        return x;
    heads = lk_onnx_bounded(n, heads_key, heads, 1);
    const lk_extent split[] = {lk_fixed(heads), lk_fixed(x->shape.at[2].size / heads)};
    return lk_expr_move_axis(lk_expr_splice(x, 2, 1, split, 2), 2, 1);
}

static lk_expr as_first_input(lk_onnx_node *n, lk_expr y)
{
    return n->in[0]->shape.rank == 4 ? y : lk_expr_merge(lk_expr_move_axis(y, 1, 2), 2, 4);
}

enum { QUERY, KEYS, VALUES, MASK, PAST_KEYS, PAST_VALUES };

/* With the past before them, and with each head once for every query head that shares it. */
static lk_expr memory_of(lk_onnx_node *n, size_t input, lk_expr query)
{
    lk_expr x = by_head(n, input, "kv_num_heads"), past = n->in[PAST_KEYS + input - KEYS];
    n->out[input] = x = past ? lk_expr_concat((lk_expr[]){past, x}, 2, 2) : x;
    int64_t copies = query->shape.at[1].size / lk_max(x->shape.at[1].size, 1);
    return lk_onnx_repeat(x, 1, lk_fixed(copies), true);
}

static lk_expr masked(lk_onnx_node *n, lk_expr scores)
{
    lk_expr mask = n->in[MASK], never = lk_expr_like(scores, -INFINITY);
    if (mask)
        scores = mask->type->dtype == LK_BOOL
                     ? LK_EXPR(WHERE, mask, scores, never)
                     : LK_EXPR(ADD, scores, lk_expr_cast(mask, scores->type));
    if (!lk_onnx_flag(n, "is_causal", false))
        return scores;
    lk_expr past =
        lk_expr_int64(n->builder, n->in[PAST_KEYS] ? n->in[PAST_KEYS]->shape.at[2].size : 0);
    return LK_EXPR(WHERE, LK_EXPR(LESS, past, lk_onnx_diagonals(scores)), never, scores);
}

static lk_expr attention(lk_onnx_node *n)
{
    lk_expr query = by_head(n, QUERY, "q_num_heads");
    lk_expr keys = memory_of(n, KEYS, query), values = memory_of(n, VALUES, query);
    double scale = lk_onnx_real(n, "scale", 1 / sqrt((double)query->shape.at[3].size));
    double cap = lk_onnx_real(n, "softcap", 0);
    lk_onnx_attribute(n, "softmax_precision");
    lk_onnx_attribute(n, "qk_matmul_output_mode");
    if (lk_onnx_int(n, "left_window_size", -1) >= 0 || lk_onnx_int(n, "right_window_size", -1) >= 0)
        return lk_onnx_fail(n, "windows are not supported");
    lk_expr scores = lk_expr_matmul(lk_expr_times(query, scale), lk_expr_move_axis(keys, 3, 2));
    if (cap > 0)
        scores = lk_expr_times(LK_EXPR(TANH, lk_expr_times(scores, 1 / cap)), cap);
    scores = masked(n, scores);
    /* A query that sees no key gives 0, and sends no NaN back. */
    lk_expr zero = lk_expr_like(scores, 0);
    lk_expr is_blind = LK_EXPR(EQUAL, lk_expr_reduce(scores, LK_EXPR_MAX, 1U << 3),
                               lk_expr_like(scores, -INFINITY));
    lk_expr shares = lk_onnx_softmax(LK_EXPR(WHERE, is_blind, zero, scores), 3, false);
    return as_first_input(n, LK_EXPR(WHERE, is_blind, zero, lk_expr_matmul(shares, values)));
}

/* As [batch, 1, steps, pairs]. */
static lk_expr angles_of(lk_onnx_node *n, size_t input)
{
    return lk_expr_unsqueeze(n->in[3] ? lk_expr_take(n->in[input], 0, n->in[3]) : n->in[input], 1);
}

static lk_expr rotary_embedding(lk_onnx_node *n)
{
    lk_expr x = by_head(n, 0, "num_heads"), cosines = angles_of(n, 1), sines = angles_of(n, 2);
    int64_t width = x->shape.at[3].size;
    int64_t turned =
        lk_onnx_bounded(n, "rotary_embedding_dim", lk_onnx_int(n, "rotary_embedding_dim", 0), 0);
    int64_t pairs = (turned ? turned : width) / 2;
    bool interleaves = lk_onnx_flag(n, "interleaved", false);
    lk_expr a = lk_expr_slice(x, 3, 0, 1 + interleaves, pairs);
    lk_expr b = lk_expr_slice(x, 3, interleaves ? 1 : pairs, 1 + interleaves, pairs);
    lk_expr halves[] = {
        LK_EXPR(SUBTRACT, LK_EXPR(MULTIPLY, a, cosines), LK_EXPR(MULTIPLY, b, sines)),
        LK_EXPR(ADD, LK_EXPR(MULTIPLY, a, sines), LK_EXPR(MULTIPLY, b, cosines))};
    for (int i = 0; i < 2; i++)
        halves[i] = lk_expr_unsqueeze(halves[i], 3 + interleaves);
    const lk_expr parts[] = {lk_expr_merge(lk_expr_concat(halves, 2, 3 + interleaves), 3, 5),
                             lk_expr_slice(x, 3, 2 * pairs, 1, lk_max(0, width - 2 * pairs))};
    return as_first_input(n, lk_expr_concat(parts, 2, 3));
}

static const lk_onnx_op ops[] = {
    {"Attention", attention, 3, 6, .limits = "no windows, key lengths or output of the scores"},
    {"RotaryEmbedding", rotary_embedding, 3, 4, .settings = LK_INPUT(1) | LK_INPUT(2)},
};

const lk_onnx_family lk_onnx_attention = {ops, LK_COUNT(ops)};
