/* What the losses and metrics share. Each gives one number for each sample, or for each sequence,
 * and a trainer averages those. */
#ifndef LK_GRAPH_OPS_LOSSES_H
#define LK_GRAPH_OPS_LOSSES_H

#include "graph/ops/math.h"
#include "graph/ops/move.h"

/* The sum of each sample, as a scalar. */
lk_var lk_total(lk_var x);

/* y log(p), where 0 log(0) is 0, in the gradient too. */
lk_var lk_times_log(lk_var y, lk_var p);

/* Fails if both have dynamic axes, and those differ. */
lk_status lk_check_same_rows(lk_var a, lk_var b);

/* Gives a target in the prediction's shape and type. Broadcasting would hide a wrong last layer.
 * `units` says what that layer's units must equal. */
lk_var lk_match_target(lk_var prediction, lk_var target, const char *units);

/* log(sum(exp(scores))) - sum(labels * scores) along some axes, which stay with size 1.
 * `smoothing` is the share of the labels that is spread evenly. */
lk_var lk_softmax_loss(lk_var scores, lk_var labels, lk_axes axes, double smoothing);

/* The class that each sample names, as an int64 scalar: the sample itself if it is one number, and
 * else the place of its first maximum. */
lk_var lk_class_of(lk_var x);

/* The gradient rule of a host op whose second output is the slope of its first, for input 0. */
void lk_slopes_gradient(const lk_node *node, const lk_var dy[], lk_var dx[]);

#define LK_REDUCTION_OPTION(fallback, over)                                  \
    {                                                                        \
        "reduction", LK_OPTION_WORD, fallback, "over " over, "sum mean none" \
    }

/* Applies that attribute to a sample's losses. */
lk_var lk_reduce_losses(const lk_op_call *call, lk_var losses);

#endif
