#include "graph/cycles.h"
#include "graph/passes/passes.h"

bool lk_replace(lk_rewrite *r, lk_var output)
{
    r->outputs[0] = output;
    return true;
}

bool lk_replace_all(lk_rewrite *r, lk_var first)
{
    for (size_t i = 0; i < r->node->output_count; i++)
        r->outputs[i] = lk_sibling(first, i);
    return true;
}

bool lk_is_sole_user(const lk_rewrite *r, size_t index)
{
    return r->uses[r->node->inputs[index]->id] == 1;
}

/* `counterparts` has an entry for each variable of the old graph. */
static lk_status rewrite_node(lk_rewrite *r, lk_rule *rule, lk_var counterparts[], lk_vars *inputs)
{
    const lk_node *node = r->node;
    inputs->count = 0;
    for (size_t i = 0; i < node->input_count; i++)
        LK_TRY(LK_PUSH(*inputs, counterparts[node->inputs[i]->id]));
    r->inputs = inputs->items;
    r->outputs = &counterparts[node->outputs[0].id];
    size_t first_new = r->graph->nodes.count;
    LK_TRY(lk_check_closed(node));
    if (!rule || !rule(r))
        lk_replace_all(r, lk_node_copy(r->graph, node, r->inputs));
    for (size_t i = 0; i < node->output_count; i++)
        LK_TRY(lk_var_status(r->outputs[i]));
    for (size_t n = first_new; n < r->graph->nodes.count; n++) {
        lk_node *made = r->graph->nodes.items[n];
        made->backward = made->backward || node->backward || node->op == &lk_op_gradient;
        if (!made->source)
            made->source = node->source ? node->source : node;
    }
    return LK_OK;
}

/* Closes the copies of the old placeholders in `open` as soon as their targets have been copied. */
static void close_cycles(lk_vars *open, lk_var counterparts[])
{
    for (size_t i = open->count; i-- > 0;) {
        lk_var target = counterparts[open->items[i]->node->target->id];
        if (target) {
            counterparts[open->items[i]->id]->node->target = target;
            open->items[i] = open->items[--open->count];
        }
    }
}

lk_status lk_rewrite_graph(lk_rule *rule, lk_mode mode, lk_var roots[], size_t count,
                           lk_graph **out)
{
    return lk_rewrite_graph_with(rule, NULL, mode, roots, count, out);
}

lk_status lk_rewrite_graph_with(lk_rule *rule, void *context, lk_mode mode, lk_var roots[],
                                size_t count, lk_graph **out)
{
    const lk_graph *old = roots[0]->graph;
    LK_TRY(lk_graph_like(old, out));
    (*out)->mode = mode;
    size_t *uses;
    LK_TRY(lk_graph_count_uses(old, roots, count, &uses));
    lk_table memory = {0};
    lk_rewrite r = {.graph = *out, .uses = uses, .memory = &memory, .context = context};
    lk_vars inputs = {0}, open = {0};
    lk_var *counterparts;
    lk_status status = LK_NEW(counterparts, old->variable_count);
    for (size_t n = 0; status == LK_OK && n < old->nodes.count; n++) {
        r.node = old->nodes.items[n];
        if (!lk_node_is_live(r.node, uses))
            continue;
        status = rewrite_node(&r, rule, counterparts, &inputs);
        if (status == LK_OK && r.node->target)
            status = LK_PUSH(open, lk_output(r.node, 0));
        if (status == LK_OK)
            close_cycles(&open, counterparts);
    }
    for (size_t i = 0; status == LK_OK && i < count; i++)
        roots[i] = counterparts[roots[i]->id];
    for (size_t i = 0; i < r.keys.count; i++)
        free(r.keys.items[i]);
    free(r.keys.items);
    lk_table_free(&memory);
    free(counterparts);
    free(inputs.items);
    free(open.items);
    free(uses);
    return status;
}

bool lk_inline_ops(lk_rewrite *r)
{
    const lk_node *node = r->node;
    if (node->op->compose)
        return lk_replace(
            r, node->op->compose(&(lk_op_call){r->graph, node->op, node->name, node->attrs,
                                               r->inputs, node->input_count, node}));
    lk_var copy = lk_node_copy(r->graph, node, r->inputs);
    if (!lk_poisoned(copy) && node->op->lowering == LK_LOWER_LEAF)
        copy->node->origin = (lk_node *)node;
    return lk_replace_all(r, copy);
}
