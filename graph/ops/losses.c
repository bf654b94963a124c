/* Softmax, losses and metrics. A loss or a metric gives one number for each sample. */
#include "graph/ops/move.h"

/* The greatest value cancels out of a softmax, so no gradient need pass through it. */
static lk_var greatest(lk_var x, lk_axes axes)
{
    return lk_stop_gradient(lk_reduce_axes(x, LK_REDUCE_MAX, axes));
}

static lk_var total(lk_var x)
{
    return lk_drop_axes(lk_reduce_axes(x, LK_REDUCE_SUM, LK_ALL_AXES), LK_ALL_AXES);
}

static lk_var softmax_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_axes axes;
    lk_status status = lk_read_axes(call, "axis", &axes);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var powers = LK_EACH(EXP, LK_EACH(SUBTRACT, x, greatest(x, axes)));
    return LK_EACH(DIVIDE, powers, lk_reduce_axes(powers, LK_REDUCE_SUM, axes));
}

const lk_op_def lk_op_softmax = {
    .name = "softmax",
    .doc = "exp(x), scaled to add up to 1.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes = (const lk_option[]){{"axis", LK_OPTION_INT, "-1", "along which it adds up"}, {0}},
    .free_axes = true,
    .compose = softmax_compose,
};

static lk_var hardmax_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    lk_var winner = lk_reduce_axes(lk_flatten(x), LK_REDUCE_ARGMAX, LK_ALL_AXES);
    lk_var places = lk_count_up(call->graph, LK_INT64, lk_shape_count(&x->type.shape));
    return lk_reshape(lk_cast(LK_EACH(EQUAL, winner, places), x->type.dtype), &x->type.shape);
}

const lk_op_def lk_op_hardmax = {
    .name = "hardmax",
    .doc = "1 at the sample's first maximum, and 0 elsewhere. It passes no gradient.",
    .min_inputs = 1,
    .max_inputs = 1,
    .compose = hardmax_compose,
};

/* Gives the target in the prediction's shape. Broadcasting here would hide a wrong last layer. */
static lk_var matched_target(const lk_op_call *call, bool of_classes)
{
    lk_var prediction = call->inputs[0], target = call->inputs[1];
    lk_shape have = lk_shape_squeezed(&prediction->type.shape),
             want = lk_shape_squeezed(&target->type.shape);
    lk_status status = lk_check_real(prediction);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    if (prediction->type.rows && target->type.rows && prediction->type.rows != target->type.rows)
        return lk_poison(call->graph, lk_refuse_rows(prediction, target));
    if (!lk_shape_equal(&have, &want))
        return lk_reject(call->graph, LK_ERR_SHAPE, "%s and %s must have the same shape; %s",
                         lk_var_phrase(prediction).text, lk_var_phrase(target).text,
                         of_classes ? "give the last layer as many units as the label has classes"
                                    : "give the last layer as many units as the target has values");
    if (of_classes && have.rank != 1)
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "%s must be a vector of scores for two or more classes",
                         lk_var_phrase(prediction).text);
    return lk_cast(lk_reshape(target, &prediction->type.shape), prediction->type.dtype);
}

static lk_var cross_entropy_compose(const lk_op_call *call)
{
    lk_var scores = call->inputs[0], labels = matched_target(call, true);
    if (lk_poisoned(labels))
        return labels;
    lk_var top = greatest(scores, LK_ALL_AXES);
    lk_var spread = LK_EACH(LOG, total(LK_EACH(EXP, LK_EACH(SUBTRACT, scores, top))));
    /* The two large terms meet first, so that a small loss keeps its digits. */
    lk_var gap =
        LK_EACH(SUBTRACT, lk_drop_axes(top, LK_ALL_AXES), total(LK_EACH(MULTIPLY, labels, scores)));
    return LK_EACH(ADD, spread, gap);
}

const lk_op_def lk_op_cross_entropy_with_softmax = {
    .name = "cross_entropy_with_softmax",
    .doc = "Of (scores, label): log(sum(exp(scores))) - sum(label * scores).",
    .min_inputs = 2,
    .max_inputs = 2,
    .compose = cross_entropy_compose,
};

static lk_var squared_error_compose(const lk_op_call *call)
{
    lk_var difference = LK_EACH(SUBTRACT, call->inputs[0], matched_target(call, false));
    return total(LK_EACH(MULTIPLY, difference, difference));
}

const lk_op_def lk_op_squared_error = {
    .name = "squared_error",
    .doc = "Of (prediction, target): the sum of the squared differences over the sample.",
    .min_inputs = 2,
    .max_inputs = 2,
    .compose = squared_error_compose,
};

static lk_var classification_error_compose(const lk_op_call *call)
{
    lk_var scores = call->inputs[0];
    lk_var truth = lk_reduce_axes(matched_target(call, true), LK_REDUCE_ARGMAX, LK_ALL_AXES);
    if (lk_poisoned(truth))
        return truth;
    lk_var right = LK_EACH(EQUAL, lk_reduce_axes(scores, LK_REDUCE_ARGMAX, LK_ALL_AXES), truth);
    return lk_drop_axes(LK_EACH(WHERE, right, lk_number(scores, 0), lk_number(scores, 1)),
                        LK_ALL_AXES);
}

const lk_op_def lk_op_classification_error = {
    .name = "classification_error",
    .doc = "Of (scores, label): 0 if their first maxima are at the same class, else 1.",
    .min_inputs = 2,
    .max_inputs = 2,
    .compose = classification_error_compose,
};
