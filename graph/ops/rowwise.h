/* Softmax, the loss and the error of a choice, and the norms of a sample, as row kernels.
 *
 * Each builder returns NULL where its composition must serve: unless the graph's mode fuses, the
 * values are float32, and the axes are the sample's last. */
#ifndef LK_GRAPH_OPS_ROWWISE_H
#define LK_GRAPH_OPS_ROWWISE_H

#include "graph/build.h"

lk_var lk_rowwise_softmax(lk_var x, lk_axes axes, bool logarithm);

/* As lk_softmax_loss(). */
lk_var lk_rowwise_loss(lk_var scores, lk_var labels, lk_axes axes, double smoothing);

/* 0 where the scores and the labels are greatest at the same place, and else 1. */
lk_var lk_rowwise_error(lk_var scores, lk_var labels, lk_axes axes);

/* Of (x, [weight, [bias]]), whose parameters have the shape of the axes. */
lk_var lk_rowwise_norm(const lk_var inputs[], size_t count, lk_axes axes, bool centers,
                       double epsilon);

/* These are of (scores, labels); or of the scores alone, with the labels' entries as a relation. */
extern const lk_op_def lk_op_softmax_loss, lk_op_wrong_class;

#endif
