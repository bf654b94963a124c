/* Products on a cycle that share their input become one, by their weights side by side, as the
 * gates of a built-in cell are. It comes before differentiation, so their gradients become one too.
 */
#include "graph/cycles.h"
#include "graph/ops/delay.h"
#include "graph/passes/passes.h"

typedef struct siblings {
    const lk_node *first;
    size_t count, done;
    int64_t columns, columns_done;
    lk_var weights[LK_MAX_PARTS];
    lk_var all_weights, product; /* the first is a placeholder, until the last sibling is met */
} siblings;

static int weights_axis(const lk_node *product)
{
    return product->args.transpose_b ? 0 : 1;
}

static int64_t columns_of(const lk_node *product)
{
    return product->inputs[1]->type.shape.dims[weights_axis(product)];
}

static bool is_candidate(const lk_node *node, const size_t components[])
{
    return node->op == &lk_op_matmul && !node->args.transpose_a &&
           node->inputs[1]->node->op == &lk_op_parameter && node->inputs[1]->type.shape.rank == 2 &&
           components[node->inputs[0]->node->id] == components[node->id];
}

typedef struct families {
    siblings *by_input; /* of each variable */
    bool *belongs;      /* of each node */
} families;

static void find(const lk_graph *graph, const size_t components[], families *found)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        if (!is_candidate(node, components))
            continue;
        siblings *own = &found->by_input[node->inputs[0]->id];
        own->first = own->first ? own->first : node;
        if (own->count < LK_MAX_PARTS && weights_axis(node) == weights_axis(own->first)) {
            found->belongs[n] = true;
            own->count++;
            own->columns += columns_of(node);
        }
    }
}

static bool merge(lk_rewrite *r)
{
    const families *found = r->context;
    const lk_node *node = r->node;
    siblings *own = found->belongs[node->id] ? &found->by_input[node->inputs[0]->id] : NULL;
    if (!own || own->count == 1)
        return false;
    if (!own->done) {
        lk_type type = r->inputs[1]->type;
        type.shape.dims[weights_axis(node)] = own->columns;
        own->all_weights = lk_open(r->graph, &type);
        own->product =
            lk_matrix_product(r->inputs[0], false, own->all_weights, node->args.transpose_b);
    }
    own->weights[own->done++] = r->inputs[1];
    if (own->done == own->count) {
        lk_var joined = lk_concat(own->weights, own->count, weights_axis(node));
        if (lk_poisoned(joined = lk_close(own->all_weights, joined)))
            return lk_replace(r, joined);
    }
    own->columns_done += columns_of(node);
    return lk_replace(r, lk_part(own->product, node->outputs[0].type.shape.rank - 1,
                                 own->columns_done - columns_of(node), columns_of(node)));
}

lk_status lk_merge_siblings(lk_var roots[], size_t count, lk_graph **out)
{
    const lk_graph *graph = roots[0]->graph;
    lk_components components = {0};
    families found = {0};
    lk_status status = LK_NEW(found.by_input, graph->variable_count);
    if (status == LK_OK)
        status = LK_NEW(found.belongs, graph->nodes.count);
    if (status == LK_OK)
        status = lk_components_find(graph, NULL, 0, false, &components);
    if (status == LK_OK) {
        find(graph, components.of, &found);
        status = lk_rewrite_graph_with(merge, &found, graph->mode, roots, count, out);
    }
    lk_components_free(&components);
    free(found.by_input);
    free(found.belongs);
    return status;
}
