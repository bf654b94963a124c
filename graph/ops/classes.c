/* The loss and the error of a choice among classes. */
#include "graph/ops/losses.h"
#include "graph/ops/rowwise.h"

#include <inttypes.h>

lk_var lk_class_of(lk_var x)
{
    if (lk_shape_count(&x->type.shape) > 1)
        x = lk_reduce_axes(lk_cast(x, lk_kernel_dtype(x->type.dtype)), LK_REDUCE_ARGMAX,
                           LK_ALL_AXES);
    return lk_drop_axes(lk_cast(x, LK_INT64), LK_ALL_AXES);
}

lk_var lk_softmax_loss(lk_var scores, lk_var labels, lk_axes axes, double smoothing)
{
    lk_var fused = lk_rowwise_loss(scores, labels, axes, smoothing);
    if (fused)
        return fused;
    if (smoothing > 0) {
        double even = smoothing;
        for (int i = 0; i < scores->type.shape.rank; i++)
            even /= axes >> i & 1 ? (double)scores->type.shape.dims[i] : 1;
        labels = lk_plus(lk_times(labels, 1 - smoothing), even);
    }
    lk_var top = lk_stop_gradient(lk_reduce_axes(scores, LK_REDUCE_MAX, axes));
    lk_var powers = LK_EACH(EXP, LK_EACH(SUBTRACT, scores, top));
    lk_var spread = LK_EACH(LOG, lk_reduce_axes(powers, LK_REDUCE_SUM, axes));
    /* The two large terms meet first, so that a small loss keeps its digits. */
    lk_var right = lk_reduce_axes(LK_EACH(MULTIPLY, labels, scores), LK_REDUCE_SUM, axes);
    return LK_EACH(ADD, spread, LK_EACH(SUBTRACT, top, right));
}

typedef struct choice {
    lk_var scores, labels;
    lk_axes axis;
    lk_shape classes; /* the scores' shape, with the size 1 along every other axis */
} choice;

static lk_status read_choice(const lk_op_call *call, choice *c)
{
    lk_var scores = call->inputs[0];
    *c = (choice){scores, lk_match_target(scores, call->inputs[1], "the label has classes"), 0,
                  scores->type.shape};
    LK_TRY(lk_var_status(c->labels));
    LK_TRY(lk_read_axes(call, "axis", &c->axis));
    for (int i = 0; i < c->classes.rank; i++)
        c->classes.dims[i] = c->axis >> i & 1 ? c->classes.dims[i] : 1;
    int axes = lk_shape_squeezed(&c->classes).rank;
    if (axes == 1)
        return LK_OK;
    return lk_fail(LK_ERR_SHAPE, "%s must be a vector of scores for two or more classes%s",
                   lk_var_phrase(scores).text, axes ? ", or 'axis' must say where those are" : "");
}

static lk_var cross_entropy_compose(const lk_op_call *call)
{
    choice c;
    lk_status status = read_choice(call, &c);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    double smoothing = lk_get_real(call->attrs, "label_smoothing");
    lk_var losses = lk_softmax_loss(c.scores, c.labels, c.axis, smoothing);
    return lk_reduce_losses(call, lk_drop_axes(losses, c.axis));
}

/* How many classes come before `truth`: by score, and at a tie by index. A NaN always does. */
static lk_var rank_of(const choice *c, lk_var truth)
{
    lk_var zero = lk_number(c->scores, 0), one = lk_number(c->scores, 1);
    lk_var places = lk_reshape(lk_count_up(c->scores->graph, LK_INT64, lk_shape_count(&c->classes)),
                               &c->classes);
    lk_var own = lk_reduce_axes(LK_EACH(WHERE, LK_EACH(EQUAL, places, truth), c->scores, zero),
                                LK_REDUCE_SUM, c->axis);
    lk_var at_a_tie = LK_EACH(WHERE, LK_EACH(LESS, places, truth), one, zero);
    lk_var before = LK_EACH(WHERE, LK_EACH(EQUAL, c->scores, own), at_a_tie,
                            LK_EACH(WHERE, LK_EACH(LESS, c->scores, own), zero, one));
    return lk_reduce_axes(before, LK_REDUCE_SUM, c->axis);
}

static lk_var error_compose(const lk_op_call *call)
{
    choice c;
    int64_t top = lk_get_int(call->attrs, "top_n");
    lk_status status = read_choice(call, &c);
    if (status == LK_OK && top >= lk_shape_count(&c.classes))
        status = lk_fail(LK_ERR_ARGUMENT,
                         "'top_n' is %" PRId64 ", but must be less than the %" PRId64 " classes",
                         top, lk_shape_count(&c.classes));
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var fused = top == 1 ? lk_rowwise_error(c.scores, c.labels, c.axis) : NULL;
    if (fused)
        return lk_reduce_losses(call, lk_drop_axes(fused, c.axis));
    lk_var truth = lk_reduce_axes(c.labels, LK_REDUCE_ARGMAX, c.axis);
    lk_var right = top == 1
                       ? LK_EACH(EQUAL, lk_reduce_axes(c.scores, LK_REDUCE_ARGMAX, c.axis), truth)
                       : LK_EACH(LESS, rank_of(&c, truth), lk_number(c.scores, (double)top));
    lk_var wrong = LK_EACH(WHERE, right, lk_number(c.scores, 0), lk_number(c.scores, 1));
    return lk_reduce_losses(call, lk_drop_axes(wrong, c.axis));
}

#define ALONG_AN_AXIS                                                             \
    {"axis", LK_OPTION_INT, "null", "of the classes, in a sample that has more"}, \
        LK_REDUCTION_OPTION("mean", "those other axes")

const lk_op_def lk_op_cross_entropy_with_softmax = {
    .name = "cross_entropy_with_softmax",
    .doc = "Of (scores, label): log(sum(exp(scores))) - sum(label * scores).",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes =
        (const lk_option[]){{"label_smoothing", LK_OPTION_SHARE, "0",
                             "the share of the label that is spread evenly over all classes"},
                            ALONG_AN_AXIS,
                            {0}},
    .compose = cross_entropy_compose,
};

const lk_op_def lk_op_classification_error = {
    .name = "classification_error",
    .doc = "Of (scores, label): 0 if the label's class is among the `top_n` of the scores, else 1. "
           "At a "
           "tie the first class wins.",
    .min_inputs = 2,
    .max_inputs = 2,
    .attributes = (const lk_option[]){{"top_n", LK_OPTION_COUNT, "1", "the number of guesses"},
                                      ALONG_AN_AXIS,
                                      {0}},
    .compose = error_compose,
};
