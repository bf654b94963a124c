/* What the sequence ops share. */
#ifndef LK_GRAPH_OPS_SEQUENCE_H
#define LK_GRAPH_OPS_SEQUENCE_H

#include "graph/ops/move.h"

/* An attribute that counts steps, small enough to calculate with. */
static inline int64_t lk_get_steps(const lk_op_call *call, const char *key)
{
    return lk_max(-LK_TOO_LARGE, lk_min(lk_get_int(call->attrs, key), LK_TOO_LARGE));
}

/* One step of each sequence. A negative one counts from the end. */
lk_var lk_pick_step(lk_var x, int64_t step);

lk_var lk_softmax_steps(lk_var x);

/* For each step of the axis `outer`, all steps of `x`. */
lk_var lk_nest(lk_var x, lk_dim outer);

/* From steps to a free first axis, padded with zeros; and from a first axis to the steps `rows`,
 * each of `shape`. */
lk_var lk_pad_steps(lk_var x);
lk_var lk_cut_steps(lk_var x, lk_dim rows, const lk_shape *shape);

#endif
