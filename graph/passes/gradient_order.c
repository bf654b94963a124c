/* Whether a graph has gradients, and gradients of gradients. */
#include "graph/passes/passes.h"

static lk_status has_gradient(lk_var y, bool *found)
{
    size_t *uses;
    LK_TRY(lk_graph_count_uses(y->graph, &y, 1, &uses));
    for (size_t n = 0; n < y->graph->nodes.count; n++) {
        const lk_node *node = y->graph->nodes.items[n];
        *found = *found || (node->op == &lk_op_gradient && lk_node_is_live(node, uses));
    }
    free(uses);
    return LK_OK;
}

lk_status lk_find_gradients(const lk_var roots[], size_t count, bool *any, bool *nested)
{
    const lk_graph *graph = roots[0]->graph;
    size_t *uses;
    LK_TRY(lk_graph_count_uses(graph, roots, count, &uses));
    lk_status status = LK_OK;
    *any = *nested = false;
    for (size_t n = 0; status == LK_OK && n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        if (node->op == &lk_op_gradient && lk_node_is_live(node, uses)) {
            *any = true;
            status = has_gradient(node->inputs[0], nested);
        }
    }
    free(uses);
    return status;
}
