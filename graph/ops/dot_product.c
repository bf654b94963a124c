/* Scaled dot-product attention, and its composition: batched products, for which sequences are
 * padded to the longest of the worker's part. */
#include "graph/ops/attention.h"
#include "graph/ops/sequence.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

enum { QUERY, KEYS, VALUES, MASK };

lk_status lk_check_steps(lk_var x, int64_t heads)
{
    LK_TRY(lk_check_real(x));
    if (x->type.shape.rank != 1 && x->type.shape.rank != 2)
        return lk_fail(LK_ERR_SHAPE, "%s must be a sequence of vectors, or [steps, width]",
                       lk_var_phrase(x).text);
    if (lk_width(x) % heads)
        return lk_fail(LK_ERR_SHAPE, "the width of %s must be a multiple of the %" PRId64 " heads",
                       lk_var_phrase(x).text, heads);
    return lk_steps_are_rows(x) ? lk_check_sequence(x, false) : LK_OK;
}

/* To [heads, steps, the width of one]. */
static lk_var split_heads(lk_var x, int64_t heads)
{
    if (!lk_poisoned(x) && lk_steps_are_rows(x))
        x = lk_pad_steps(x);
    if (lk_poisoned(x))
        return x;
    lk_dim steps = x->type.shape.rank == 2 ? x->type.shape.dims[0] : 1;
    return lk_swap_axes(lk_reshape(x, &(lk_shape){3, {steps, heads, lk_width(x) / heads}}), 0, 1);
}

/* And back, to the steps of the query. */
static lk_var merge_heads(lk_var y, lk_var query)
{
    if (lk_poisoned(y = lk_swap_axes(y, 0, 1)))
        return y;
    const int64_t *dims = y->type.shape.dims;
    lk_shape step = {1, {dims[1] * dims[2]}}, all = {2, {dims[0], step.dims[0]}};
    if (!lk_steps_are_rows(query))
        return lk_reshape(y, query->type.shape.rank == 2 ? &all : &step);
    return lk_cut_steps(lk_spread(y, LK_BATCH), query->type.rows, &step);
}

/* Positive where a query may not see a key, and else not; NULL if all see all. These are real
 * numbers, since a map is slow to convert a bool for each pair. */
static lk_var hidden_keys(const lk_op_call *call, lk_var keys, const lk_shape *pairs)
{
    lk_var one = lk_number(keys, 1), padding = NULL;
    if (lk_steps_are_rows(keys))
        padding = LK_EACH(SUBTRACT, one, lk_pad_steps(lk_spread(one, keys->type.rows)));
    if (!lk_get_int(call->attrs, "causal"))
        return padding;
    lk_var asking = lk_reshape(lk_count_up(call->graph, keys->type.dtype, pairs->dims[1]),
                               &(lk_shape){2, {pairs->dims[1], 1}});
    lk_var ahead =
        LK_EACH(SUBTRACT, lk_count_up(call->graph, keys->type.dtype, pairs->dims[2]), asking);
    return padding ? LK_EACH(MAXIMUM, ahead, padding) : ahead;
}

static lk_status check_operands(lk_var query, lk_var keys, lk_var values)
{
    if (lk_width(query) != lk_width(keys))
        return lk_fail(LK_ERR_SHAPE, "the query %s and the keys %s must have the same width",
                       lk_var_phrase(query).text, lk_var_phrase(keys).text);
    if (keys->type.rows != values->type.rows &&
        (lk_steps_are_rows(keys) || lk_steps_are_rows(values)))
        return lk_refuse_rows(keys, values);
    if (lk_shape_count(&keys->type.shape) / lk_width(keys) !=
        lk_shape_count(&values->type.shape) / lk_width(values))
        return lk_fail(LK_ERR_SHAPE, "the keys %s and the values %s must have as many steps",
                       lk_var_phrase(keys).text, lk_var_phrase(values).text);
    return LK_OK;
}

static bool masks_steps(lk_var mask, lk_var keys)
{
    return lk_steps_are_rows(keys) && mask->type.rows == keys->type.rows &&
           lk_shape_count(&mask->type.shape) == 1;
}

/* A mask with steps of its own goes with the keys'. */
static lk_var mask_of_pairs(lk_var mask, lk_var keys)
{
    lk_var own = lk_cast(mask, keys->type.dtype);
    return masks_steps(mask, keys) ? lk_pad_steps(lk_drop_axes(own, LK_ALL_AXES)) : own;
}

static lk_var fit_mask(lk_var mask, lk_var keys, lk_var scores)
{
    const lk_shape *have = &mask->type.shape, *pairs = &scores->type.shape;
    bool fits =
        have->rank <= pairs->rank && (!mask->type.rows || mask->type.rows == scores->type.rows);
    for (int back = 1; fits && back <= have->rank; back++) {
        lk_dim size = have->dims[have->rank - back];
        fits = size == 1 || size == pairs->dims[pairs->rank - back];
    }
    return fits || masks_steps(mask, keys)
               ? mask_of_pairs(mask, keys)
               : lk_reject(mask->graph, LK_ERR_SHAPE,
                           "the mask %s must be a number at each step of the keys, or broadcast "
                           "to [heads, queries, keys], which is %s",
                           lk_var_phrase(mask).text, lk_var_phrase(scores).text);
}

lk_var lk_attend(const lk_op_call *call, lk_var query, lk_var keys, lk_var values, lk_var mask)
{
    const lk_var operands[] = {query, keys, values};
    lk_status status = lk_vars_check(operands, LK_COUNT(operands));
    if (status == LK_OK)
        status = check_operands(query, keys, values);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    int64_t heads = lk_get_int(call->attrs, "heads");
    double scale = lk_attr_get(call->attrs, "scale")
                       ? lk_get_real(call->attrs, "scale")
                       : sqrt((double)heads / (double)lk_width(query));
    lk_var tiled =
        lk_attend_by_tiles(call, operands, mask ? mask_of_pairs(mask, keys) : NULL, scale);
    if (tiled)
        return tiled;
    lk_var scores = lk_batched_product(lk_times(split_heads(query, heads), scale), false,
                                       split_heads(keys, heads), true);
    if (lk_poisoned(scores))
        return scores;
    if (lk_steps_are_rows(query) && scores->type.rows != LK_BATCH)
        return lk_poison(call->graph, lk_refuse_rows(query, keys));
    lk_var hidden = hidden_keys(call, keys, &scores->type.shape), zero = lk_number(scores, 0);
    if (mask)
        hidden = LK_EACH(WHERE, fit_mask(mask, keys, scores), hidden ? hidden : zero,
                         lk_number(scores, 1));
    /* A finite penalty keeps NaN out of a query that sees nothing. Padded values are 0 anyway. */
    lk_var penalty =
        lk_number(scores, query->type.dtype == LK_FLOAT32 ? -FLT_MAX / 2 : -DBL_MAX / 2);
    if (hidden)
        scores = LK_EACH(ADD, scores, LK_EACH(IF_POSITIVE, hidden, penalty));
    lk_var weights = lk_softmax(scores, 1U << 2);
    if (mask)
        weights = LK_EACH(SUBTRACT, weights, LK_EACH(IF_POSITIVE, hidden, weights));
    weights = lk_dropout(call, weights, lk_get_real(call->attrs, "dropout"));
    return merge_heads(lk_batched_product(weights, false, split_heads(values, heads), false),
                       query);
}

static lk_var dot_product_compose(const lk_op_call *call)
{
    const lk_var *in = call->inputs;
    lk_status status = LK_OK;
    for (int i = QUERY; status == LK_OK && i <= VALUES; i++)
        status = lk_check_steps(in[i], lk_get_int(call->attrs, "heads"));
    return status == LK_OK ? lk_attend(call, in[QUERY], in[KEYS], in[VALUES],
                                       call->input_count > MASK ? in[MASK] : NULL)
                           : lk_poison(call->graph, status);
}

static const lk_op_def ops[] = {
    {"scaled_dot_product_attention",
     "Of (query, keys, values, [mask]): for each head, softmax(scale query keys^T) values. Each is "
     "a sequence of vectors, on any axis, or [steps, width]. A query sees the keys where the mask "
     "is not 0, and gives 0 if there are none. The mask is a number at each step of the keys, or "
     "broadcasts to [heads, queries, keys].",
     3, 4,
     (const lk_option[]){LK_HEADS_OPTION,
                         LK_CAUSAL_OPTION,
                         {"scale", LK_OPTION_REAL, "null", "by default 1 / sqrt(a head's width)"},
                         {"dropout", LK_OPTION_FRACTION, "0", "of the weights, in training"},
                         LK_SEED_OPTION,
                         {0}},
     .needs_name = true, .compose = dot_product_compose},
};

const lk_op_family lk_ops_dot_product = {ops, LK_COUNT(ops)};
