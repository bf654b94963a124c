/* What a graph may leave open for a while: the types under an unknown placeholder, and the sizes of
 * a parameter before its first use. */
#ifndef LK_GRAPH_INFERENCE_H
#define LK_GRAPH_INFERENCE_H

#include "graph/op.h"

/* A node that waits. Its `wanted` op is NULL if it is the unknown placeholder itself. Once its
 * inputs are known it is applied, and becomes a placeholder, with no input, for the result. */
extern const lk_op_def lk_op_waiting;

static inline bool lk_waits(lk_var var)
{
    return var->node->op == &lk_op_waiting;
}

/* The result, if `var` has waited for it. */
lk_var lk_settled(lk_var var);

/* Adds a waiting node for a call whose attributes have been checked. */
lk_var lk_wait_for_inputs(const lk_op_call *call);

/* Closes an unknown placeholder, and applies all that need wait no longer. After a failure, nothing
 * has changed. */
lk_status lk_settle(lk_var placeholder, lk_var value);

/* Declares a parameter whose `shape` may have sizes of -1. Takes `attrs` over. */
lk_var lk_declare_parameter(lk_graph *graph, const char *name, lk_attr *attrs);

/* lk_op_add_whole(), which also gives the parameters among the inputs their open sizes. */
lk_var lk_add_inferring(const lk_op_call *call);

#endif
