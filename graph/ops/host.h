/* Primitives that run on the host: rare ops, and users' functions. The plan shows each as a step.
 * On a GPU it waits for its inputs, and copies them there and its results back.
 *
 * Such an op has `lowering = LK_LOWER_HOST`, a `run` function, and perhaps a `gradient` rule, which
 * may add another of the kind with lk_host_node(). */
#ifndef LK_GRAPH_OPS_HOST_H
#define LK_GRAPH_OPS_HOST_H

#include "device/samples.h"
#include "graph/ops/move.h"

/* One run of a node, on one worker's part. All values are dense. */
struct lk_host_call {
    const lk_node *node;
    const lk_attr *attrs;             /* of the user's op */
    const lk_value *inputs, *outputs; /* as many as the node has */
    void *const *results;             /* the outputs' rows, to be written; they start as zeros */
};

/* One number of an input or an output, of any type. They count through all its rows. */
static inline double lk_host_get(const lk_value *input, int64_t index)
{
    return lk_value_get(lk_samples_row(input, 0), input->dtype, index);
}

static inline void lk_host_set(const lk_host_call *call, size_t output, int64_t index, double value)
{
    lk_value_set(call->results[output], call->outputs[output].dtype, index, value);
}

/* Adds such a primitive for a call, and returns its first output. It sees whole sequences, one
 * after the other, with their lengths. `args` may be NULL. */
lk_var lk_on_host(const lk_op_call *call, const lk_op_def *op, const lk_var inputs[], size_t count,
                  const lk_args *args, const lk_type types[], size_t output_count,
                  lk_var outputs[]);

/* The node alone: its sequences must already be listed, as its gradient rule gets and gives them.
 * Or `args->stepwise` is set: then it sees rows in any order and no lengths, and may be on a cycle.
 * `args->owner` is the user's node. */
static inline lk_var lk_host_node(const lk_op_def *op, const lk_var inputs[], size_t count,
                                  const lk_args *args, const lk_type types[], size_t output_count)
{
    return lk_poisoned(inputs[0])
               ? inputs[0]
               : lk_node_add(inputs[0]->graph, op, inputs, count, args, types, output_count);
}

#endif
