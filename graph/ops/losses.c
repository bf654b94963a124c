/* Losses of numbers and of probabilities, and penalties. */
#include "graph/ops/losses.h"

lk_var lk_total(lk_var x)
{
    return lk_drop_axes(lk_reduce_axes(x, LK_REDUCE_SUM, LK_ALL_AXES), LK_ALL_AXES);
}

lk_status lk_check_same_rows(lk_var a, lk_var b)
{
    bool differ = a->type.rows && b->type.rows && a->type.rows != b->type.rows;
    return differ ? lk_refuse_rows(a, b) : LK_OK;
}

lk_var lk_match_target(lk_var prediction, lk_var target, const char *units)
{
    lk_shape have = lk_shape_squeezed(&prediction->type.shape),
             want = lk_shape_squeezed(&target->type.shape);
    lk_status status = lk_check_real(prediction);
    if (status == LK_OK)
        status = lk_check_same_rows(prediction, target);
    if (status != LK_OK)
        return lk_poison(prediction->graph, status);
    if (!lk_shape_equal(&have, &want))
        return lk_reject(
            prediction->graph, LK_ERR_SHAPE,
            "%s and %s must have the same shape; give the last layer as many units as %s",
            lk_var_phrase(prediction).text, lk_var_phrase(target).text, units);
    return lk_cast(lk_reshape(target, &prediction->type.shape), prediction->type.dtype);
}

lk_var lk_reduce_losses(const lk_op_call *call, lk_var losses)
{
    if (lk_poisoned(losses) || lk_text_is(call->attrs, "reduction", "none"))
        return losses;
    int64_t count = lk_shape_count(&losses->type.shape);
    return count > 1 && lk_text_is(call->attrs, "reduction", "mean")
               ? LK_EACH(DIVIDE, lk_total(losses), lk_number(losses, (double)count))
               : lk_total(losses);
}

void lk_slopes_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var slopes = lk_output(node, 1), factor = dy[0];
    lk_dim rows = slopes->type.rows;
    if (factor->type.rows != rows)
        factor = lk_move(factor, (lk_relation){LK_PARENT, {LK_LISTED, rows}, lk_packed(LK_BATCH)},
                         rows, &factor->type.shape);
    dx[0] = LK_EACH(MULTIPLY, factor, slopes);
}

static lk_var target_of(const lk_op_call *call)
{
    return lk_match_target(call->inputs[0], call->inputs[1], "the target has values");
}

static lk_var squared_error_compose(const lk_op_call *call)
{
    lk_var difference = LK_EACH(SUBTRACT, call->inputs[0], target_of(call));
    return lk_reduce_losses(call, lk_square(difference));
}

static lk_var complement(lk_var p)
{
    return LK_EACH(SUBTRACT, lk_number(p, 1), p);
}

lk_var lk_times_log(lk_var y, lk_var p)
{
    lk_var safe = LK_EACH(WHERE, y, p, LK_EACH(WHERE, p, p, lk_number(p, 1)));
    return LK_EACH(MULTIPLY, y, LK_EACH(LOG, safe));
}

static lk_var surprise(const lk_op_call *call, lk_var y, lk_var p)
{
    return LK_EACH(NEGATE, lk_times_log(y, lk_plus(p, lk_get_real(call->attrs, "epsilon"))));
}

static lk_var cross_entropy_compose(const lk_op_call *call)
{
    lk_var y = target_of(call);
    return lk_poisoned(y) ? y : lk_reduce_losses(call, surprise(call, y, call->inputs[0]));
}

static lk_var binary_compose(const lk_op_call *call)
{
    lk_var p = call->inputs[0], y = target_of(call);
    if (lk_poisoned(y))
        return y;
    return lk_reduce_losses(
        call, LK_EACH(ADD, surprise(call, y, p), surprise(call, complement(y), complement(p))));
}

static lk_var binary_with_logits_compose(const lk_op_call *call)
{
    lk_var z = call->inputs[0], y = target_of(call);
    if (lk_poisoned(y))
        return y;
    lk_var if_true = lk_softplus(LK_EACH(NEGATE, z)), if_false = lk_softplus(z);
    return lk_reduce_losses(call, LK_EACH(ADD, LK_EACH(MULTIPLY, y, if_true),
                                          LK_EACH(MULTIPLY, complement(y), if_false)));
}

/* Scaled to add up to the number of samples; all 0 stay so. */
static lk_var relative_weights(lk_var losses, lk_var weights)
{
    weights = lk_cast(weights, losses->type.dtype);
    weights = lk_shape_count(&weights->type.shape) == 1
                  ? lk_drop_axes(weights, LK_ALL_AXES)
                  : lk_match_target(losses, weights, "there are weights, or give one weight");
    if (lk_poisoned(weights))
        return weights;
    lk_dim rows = weights->type.rows;
    lk_var sum = lk_sum_to(weights, &(lk_type){0}), one = lk_number(sum, 1);
    lk_var samples = lk_dim_number(losses->graph, losses->type.dtype, rows ? rows : 1);
    return LK_EACH(MULTIPLY, weights, LK_EACH(DIVIDE, samples, LK_EACH(WHERE, sum, sum, one)));
}

static lk_var logistic_compose(const lk_op_call *call)
{
    lk_var p = call->inputs[0], y = target_of(call);
    if (lk_poisoned(y))
        return y;
    lk_var right =
        LK_EACH(ADD, LK_EACH(MULTIPLY, y, p), LK_EACH(MULTIPLY, complement(y), complement(p)));
    lk_var losses = LK_EACH(NEGATE, LK_EACH(LOG, right));
    if (call->input_count > 2 && !lk_poisoned(losses))
        losses = LK_EACH(MULTIPLY, losses, relative_weights(losses, call->inputs[2]));
    return lk_total(losses);
}

static lk_var external_compose(const lk_op_call *call)
{
    lk_var z = call->inputs[0];
    lk_var slopes = lk_match_target(z, call->inputs[2], "the gradient has values");
    lk_var nothing = LK_EACH(SUBTRACT, z, lk_stop_gradient(z));
    lk_var value = lk_total(lk_cast(lk_stop_gradient(call->inputs[1]), z->type.dtype));
    return LK_EACH(ADD, lk_total(LK_EACH(MULTIPLY, lk_stop_gradient(slopes), nothing)), value);
}

static lk_var l1_compose(const lk_op_call *call)
{
    return lk_total(LK_EACH(ABS, call->inputs[0]));
}

static lk_var l2_compose(const lk_op_call *call)
{
    lk_var squares = lk_total(lk_square(call->inputs[0]));
    lk_var root = LK_EACH(SQRT, LK_EACH(WHERE, squares, squares, lk_number(squares, 1)));
    return LK_EACH(WHERE, squares, root, lk_number(root, 0));
}

#define OVER_THE_SAMPLE LK_REDUCTION_OPTION("sum", "the sample")

static const lk_option plain[] = {OVER_THE_SAMPLE, {0}};
static const lk_option of_probabilities[] = {
    {"epsilon", LK_OPTION_NON_NEGATIVE, "0", "added under each logarithm"}, OVER_THE_SAMPLE, {0}};

static const lk_op_def ops[] = {
    {"squared_error", "Of (prediction, target): the sum of the squared differences.", 2, 2, plain,
     .compose = squared_error_compose},
    {"cross_entropy", "Of (p, y), for probabilities p: the sum of -y log(p), where 0 log(0) is 0.",
     2, 2, of_probabilities, .compose = cross_entropy_compose},
    {"binary_cross_entropy",
     "Of (p, y): likewise -y log(p) - (1 - y) log(1 - p). CNTK's has the epsilon 1e-6, and no "
     "reduction.",
     2, 2, of_probabilities, .compose = binary_compose},
    {"binary_cross_entropy_with_logits",
     "Of (scores, y): the same for p = sigmoid(scores), and finite however sure they are.", 2, 2,
     plain, .compose = binary_with_logits_compose},
    {"logistic_loss",
     "Of (p, y, [weights]): the sum of -weights log(y p + (1 - y) (1 - p)). The weights are scaled "
     "to add up to the number of samples, in each worker's part.",
     2, 3, .compose = logistic_compose},
    {"external_loss",
     "Of (x, value, gradient): a loss that was computed elsewhere. It is the sum of value, and "
     "sends gradient into x.",
     3, 3, .compose = external_compose},
    {"l1_norm", "The sum of the sample's absolute values.", 1, 1, .free_axes = true,
     .compose = l1_compose},
    {"l2_norm", "The root of the sum of its squares. Its gradient at 0 is 0.", 1, 1,
     .free_axes = true, .compose = l2_compose},
};

const lk_op_family lk_ops_losses = {ops, LK_COUNT(ops)};
