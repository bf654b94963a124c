/* The cycles of a graph. Each passes through a placeholder, whose target may come after it. */
#ifndef LK_GRAPH_CYCLES_H
#define LK_GRAPH_CYCLES_H

#include "graph/graph.h"

/* Strongly connected components. Starts zeroed. */
typedef struct lk_components {
    size_t *order; /* all nodes: a component's together, and after those that it depends on */
    size_t *of;    /* each node's component, as the place in `order` where that starts */
} lk_components;

/* What `first` need comes first, and otherwise nodes keep their order as far as they can. With
 * `cut_delays`, a delay does not count as depending on what it delays. */
lk_status lk_components_find(const lk_graph *graph, const lk_var first[], size_t count,
                             bool cut_delays, lk_components *found);
void lk_components_free(lk_components *found);

/* Whether a node reads its first input at another step. */
bool lk_is_delay(const lk_node *node);

/* For messages: the user's node that this one is, or was made for. */
lk_phrase lk_node_phrase(const lk_node *node);

/* Fails for a placeholder that has no target. */
lk_status lk_check_closed(const lk_node *node);

/* Fails if a cycle has no delay, and names its nodes. */
lk_status lk_check_cycles(const lk_graph *graph);

#endif
