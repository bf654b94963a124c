/* Attention over a sequence. Its pairs of steps are packed too, so none is padding. */
#include "graph/ops/sequence.h"

static lk_status check_operands(lk_var query, lk_var keys, lk_var values)
{
    LK_TRY(lk_check_real(query));
    LK_TRY(lk_check_sequence(keys, false));
    if (lk_is_sequence(query->graph, query->type.rows))
        LK_TRY(lk_check_sequence(query, false));
    if (values->type.rows != keys->type.rows)
        return lk_refuse_rows(keys, values);
    if (lk_shape_equal(&query->type.shape, &keys->type.shape))
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE,
                   "the query %s and the keys %s must have the same shape; put a dense layer "
                   "before one of them",
                   lk_var_phrase(query).text, lk_var_phrase(keys).text);
}

static lk_var attention_compose(const lk_op_call *call)
{
    lk_var query = call->inputs[0], keys = call->inputs[1];
    lk_var values = call->inputs[call->input_count - 1];
    lk_status status = check_operands(query, keys, values);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    if (lk_is_sequence(call->graph, query->type.rows)) {
        values = lk_nest(values, query->type.rows);
        if (lk_poisoned(keys = lk_nest(keys, query->type.rows)))
            return keys;
    }
    double scale = lk_attr_get(call->attrs, "scale")
                       ? lk_get_real(call->attrs, "scale")
                       : 1 / sqrt((double)lk_shape_count(&query->type.shape));
    lk_var scaled = lk_spread(LK_EACH(MULTIPLY, query, lk_number(query, scale)), keys->type.rows);
    lk_var scores = lk_reduce_axes(LK_EACH(MULTIPLY, scaled, keys), LK_REDUCE_SUM, LK_ALL_AXES);
    lk_var weights = lk_softmax_steps(lk_drop_axes(scores, LK_ALL_AXES));
    return lk_fold_steps(LK_EACH(MULTIPLY, weights, values), LK_REDUCE_SUM);
}

const lk_op_def lk_op_sequence_attention = {
    .name = "sequence_attention",
    .doc = "Of (query, keys, [values]): the values of the query's own sequence, weighted by the "
           "softmax of scale * query . key. The query may be a sequence on another axis, and on a "
           "cycle. The values are by default the keys.",
    .min_inputs = 2,
    .max_inputs = 3,
    .attributes =
        (const lk_option[]){
            {"scale", LK_OPTION_REAL, "null", "by default 1 / sqrt(the query's size)"}, {0}},
    .compose = attention_compose,
};
