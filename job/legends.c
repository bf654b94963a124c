#include "job/legends.h"

#include "graph/op.h"
#include "job/layers.h"
#include "readers/legend.h"

static const char LEGEND_KEY[] = "data", TARGETS_KEY[] = "targets";

static bool changes_values(const lk_attr *entry)
{
    const lk_attr *columns = lk_attr_get(entry, "columns");
    bool changes = lk_attr_get(entry, "classes");
    for (size_t i = 0; i < lk_attr_count(columns); i++) {
        const lk_attr *column = lk_attr_item(columns, i);
        changes = changes || column->children.count > (lk_attr_get(column, "name") != NULL);
    }
    return changes;
}

static bool fits(lk_var output, lk_var input)
{
    return output->node->name && output->node->op != &lk_op_input && output->type.rows &&
           lk_shape_count(&output->type.shape) == lk_shape_count(&input->type.shape);
}

/* A node predicts the input that the loss compares it with. Scores may go on to be probabilities,
 * so the last layer names the same classes. */
static lk_status note_pair(lk_attr *targets, const lk_attr *legend, lk_var last, lk_var output,
                           lk_var input)
{
    const lk_attr *entry =
        input->node->op == &lk_op_input ? lk_attr_get(legend, input->node->name) : NULL;
    if (!entry || !fits(output, input))
        return LK_OK;
    const char *name = input->node->name;
    if (lk_attr_get(entry, "classes") && fits(last, input) &&
        !lk_attr_get(targets, last->node->name))
        LK_TRY(lk_attr_put(targets, last->node->name, lk_attr_text(name)));
    return lk_attr_put(targets, output->node->name, lk_attr_text(name));
}

/* Comparisons are among the nodes that the loss needs, and the model's output does not. */
static lk_status note_targets(const lk_network *network, const lk_attr *legend, lk_attr *targets)
{
    const lk_graph *graph = network->graph;
    const lk_vars *ends = graph->outputs.count ? &graph->outputs : &network->layers;
    size_t count = graph->outputs.count ? ends->count : 1, *for_loss, *for_output = NULL;
    const lk_var *outputs = ends->items + ends->count - count;
    LK_TRY(lk_graph_count_uses(graph, &network->objective.loss, 1, &for_loss));
    lk_status status = lk_graph_count_uses(graph, outputs, count, &for_output);
    for (size_t n = 0; status == LK_OK && n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        if (node->input_count < 2 || !lk_node_is_live(node, for_loss) ||
            lk_node_is_live(node, for_output))
            continue;
        for (size_t i = 0; status == LK_OK && i < 2; i++)
            status = note_pair(targets, legend, *outputs, node->inputs[i], node->inputs[1 - i]);
    }
    free(for_loss);
    free(for_output);
    return status;
}

/* Whether the input had nodes that predicted it, and none of those does so now. */
static bool has_a_new_head(const lk_attr *before, const lk_attr *now, const lk_attr *layers,
                           const char *input)
{
    bool was_target = false;
    for (size_t i = 0; before && before->kind == LK_ATTR_MAP && i < before->children.count; i++) {
        const char *node = before->children.items[i]->key;
        if (!lk_text_is(before, node, input))
            continue;
        if (lk_text_is(now, node, input) && !lk_layer_named(layers, node))
            return false;
        was_target = true;
    }
    return was_target;
}

lk_status lk_network_forget_targets(const lk_network *network, const lk_attr *layers)
{
    lk_attr *legend = lk_attr_get(network->graph->notes, LEGEND_KEY);
    const lk_attr *before = lk_attr_get(network->graph->notes, TARGETS_KEY);
    if (!legend)
        return LK_OK;
    lk_attr *now = lk_attr_new(LK_ATTR_MAP);
    lk_status status = now ? note_targets(network, legend, now) : LK_ERR_NOMEM;
    for (size_t i = 0; status == LK_OK && i < network->fields.count; i++)
        if (has_a_new_head(before, now, layers, network->fields.items[i].name))
            lk_attr_remove(legend, network->fields.items[i].name);
    lk_attr_free(now);
    return status;
}

lk_status lk_network_keep_legend(lk_network *network, const lk_attr *legend)
{
    lk_graph *graph = network->graph;
    bool is_needed = false;
    for (size_t i = 0; legend && i < legend->children.count; i++)
        is_needed = is_needed || changes_values(legend->children.items[i]);
    if (graph->notes) { /* those of a model that trains on */
        lk_attr_remove(graph->notes, LEGEND_KEY);
        lk_attr_remove(graph->notes, TARGETS_KEY);
    }
    if (!is_needed)
        return LK_OK;
    if (!graph->notes && !(graph->notes = lk_attr_new(LK_ATTR_MAP)))
        return LK_ERR_NOMEM;
    LK_TRY(lk_attr_put(graph->notes, LEGEND_KEY, lk_attr_copy(legend)));
    lk_attr *targets = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(graph->notes, TARGETS_KEY, targets));
    return note_targets(network, lk_model_legend(graph), targets);
}

const lk_attr *lk_model_legend(const lk_graph *model)
{
    return lk_attr_get(model->notes, LEGEND_KEY);
}

lk_status lk_legend_follow_input(const lk_graph *from, const char *was, lk_graph *into,
                                 const char *now)
{
    const lk_attr *entry = now ? lk_attr_get(lk_model_legend(from), was) : NULL;
    return entry ? lk_attr_put(lk_attr_get(into->notes, LEGEND_KEY), now, lk_attr_copy(entry))
                 : LK_OK;
}

static lk_status entry_for(lk_var var, const char *input, const lk_attr **entry)
{
    int64_t width = lk_shape_count(&var->type.shape);
    *entry = input && lk_dtype_is_real(var->type.dtype) && !lk_has_free_axis(&var->type.shape)
                 ? lk_attr_get(lk_model_legend(var->graph), input)
                 : NULL;
    LK_TRY(*entry ? lk_legend_check(*entry, input, width) : LK_OK);
    if (!lk_attr_count(lk_attr_get(*entry, "classes")) &&
        lk_legend_values(lk_attr_get(*entry, "columns")) != width)
        *entry = NULL;
    return LK_OK;
}

lk_status lk_input_legend(lk_var input, const lk_attr **entry)
{
    return entry_for(input, input->node->name, entry);
}

lk_status lk_output_legend(lk_var output, const lk_attr **entry, const char **input)
{
    const lk_attr *targets = lk_attr_get(output->graph->notes, TARGETS_KEY);
    *input = output->node->name ? lk_get_text(targets, output->node->name) : NULL;
    return entry_for(output, *input, entry);
}
