/* Recomputation: activations that the backward pass makes again, rather than have them kept.
 *
 * It works on a scheduled graph. There the order is final and nothing merges any more, and a loop
 * is a run of nodes, which is copied whole. A copy runs the same kernels, so it has the same bits.
 */
#ifndef LK_GRAPH_PASSES_RECOMPUTE_H
#define LK_GRAPH_PASSES_RECOMPUTE_H

#include "graph/op.h"

/* Makes `*out` from all nodes of the graph of `roots`. `layers` is the value of
 * LK_RECOMPUTE_OPTION, and names nodes of `model`, the user's graph. */
lk_status lk_recompute(const lk_graph *model, const lk_attr *layers, lk_var roots[], size_t count,
                       lk_graph **out);

/* Sets `dropped` for each variable of the first `forward` nodes that is not to be kept for the
 * rest. */
lk_status lk_choose_dropped(const lk_graph *model, const lk_attr *layers, const lk_var roots[],
                            size_t count, size_t forward, bool dropped[]);

/* Whether the node at `index` is in the same loop as the one before it. */
static inline bool lk_continues_loop(const lk_graph *graph, size_t index)
{
    lk_node *const *nodes = graph->nodes.items;
    return index && index < graph->nodes.count && nodes[index]->loop &&
           nodes[index]->loop == nodes[index - 1]->loop;
}

#endif
