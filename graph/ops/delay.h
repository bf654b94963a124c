/* Delays and placeholders, from which compositions make their loops. */
#ifndef LK_GRAPH_OPS_DELAY_H
#define LK_GRAPH_OPS_DELAY_H

#include "graph/ops/move.h"

/* x[t - offset], or `initial` beyond the sequence, which may be NULL for zeros. A negative offset
 * looks ahead. In a graph that carries state, it also registers its own under the call's node. */
lk_var lk_delay(const lk_op_call *call, lk_var x, lk_var initial, int64_t offset);

/* A value that is defined later, by lk_close(). That returns `value`. */
lk_var lk_open(lk_graph *graph, const lk_type *type);
lk_var lk_close(lk_var placeholder, lk_var value);

/* Whether a user's open placeholder could stand for the value, cycles aside. */
lk_status lk_check_replacement(lk_var placeholder, lk_var value);

#endif
