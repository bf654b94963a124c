/* The last pass: cycles become loops.
 *
 * Until here a recurrence is ordinary graph over whole sequences, and so is its gradient. Now the
 * nodes of each cycle are put side by side, in the order in which one step computes them. A loop
 * runs just those step by step; all else, the weights' gradients too, runs once over all steps.
 * Placeholders drop out, so the input of a delay in a loop may come after it. */
#include "graph/cycles.h"
#include "graph/passes/passes.h"

typedef struct scheduler {
    const lk_graph *old;
    lk_graph *graph;
    lk_components cycles, within_step;
    size_t *order;
    lk_var *counterparts;
} scheduler;

static bool runs_backward(const lk_node *delay)
{
    return (delay->args.relation.offset < 0) != (delay->args.relation.transposed != 0);
}

static lk_status refuse(const lk_node *node, const char *reason)
{
    return lk_fail(LK_ERR_ARGUMENT, "%s is on a cycle, but %s", lk_node_phrase(node).text, reason);
}

static lk_status check_member(const lk_graph *graph, const lk_node *node, const lk_node *delay)
{
    const lk_relation *relation = &node->args.relation;
    lk_dim axis = delay->args.relation.along;
    if (lk_is_delay(node) && relation->along == axis && runs_backward(node) != runs_backward(delay))
        return refuse(node, "another delay on it looks the other way; give each direction a cycle "
                            "of its own");
    bool stepwise = !relation->kind || lk_is_delay(node) || relation->kind == LK_PARENT;
    stepwise = stepwise && (node->op->lowering != LK_LOWER_HOST || node->args.stepwise);
    for (size_t i = 0; i < node->output_count; i++)
        stepwise = stepwise && lk_steps_with(graph, node->outputs[i].type.rows, axis);
    return stepwise ? LK_OK
                    : refuse(node, "needs all steps at once; only what works step by step can be");
}

/* `members` are a component of more than one node. */
static lk_status add_loop(scheduler *s, const size_t members[], size_t count)
{
    const lk_node *delay = NULL;
    for (size_t i = 0; !delay && i < count; i++)
        if (lk_is_delay(s->old->nodes.items[members[i]]))
            delay = s->old->nodes.items[members[i]];
    if (!delay)
        return lk_check_cycles(s->old);
    for (size_t i = 0; i < count; i++)
        if (s->old->nodes.items[members[i]]->op != &lk_op_placeholder)
            LK_TRY(check_member(s->old, s->old->nodes.items[members[i]], delay));
    return LK_PUSH(s->graph->loops, (lk_loop){delay->args.relation.along, runs_backward(delay)});
}

static lk_status copy_component(scheduler *s, const size_t members[], size_t count)
{
    size_t first = s->graph->nodes.count;
    if (count > 1)
        LK_TRY(add_loop(s, members, count));
    for (size_t i = 0; i < count; i++) {
        const lk_node *node = s->old->nodes.items[members[i]];
        lk_var copy = node->target ? s->counterparts[node->target->id]
                                   : lk_node_copy(s->graph, node, node->inputs);
        LK_TRY(lk_var_status(copy));
        for (size_t k = 0; k < node->output_count; k++)
            s->counterparts[node->outputs[k].id] = node->target ? copy : lk_sibling(copy, k);
    }
    for (size_t n = first; n < s->graph->nodes.count; n++) {
        lk_node *node = s->graph->nodes.items[n];
        node->loop = count > 1 ? s->graph->loops.count : 0;
        for (size_t i = 0; i < node->input_count; i++)
            node->inputs[i] = s->counterparts[node->inputs[i]->id];
    }
    return LK_OK;
}

/* Sorts each component's members by their order within a step. */
static lk_status sort_nodes(scheduler *s)
{
    size_t *filled;
    LK_TRY(LK_NEW(s->order, s->old->nodes.count));
    LK_TRY(LK_NEW(filled, s->old->nodes.count));
    for (size_t i = 0; i < s->old->nodes.count; i++) {
        size_t n = s->within_step.order[i], component = s->cycles.of[n];
        s->order[component + filled[component]++] = n;
    }
    free(filled);
    return LK_OK;
}

static lk_status schedule(scheduler *s, lk_var roots[], size_t count, const lk_var early[],
                          size_t early_count)
{
    size_t nodes = s->old->nodes.count;
    LK_TRY(lk_components_find(s->old, early, early_count, false, &s->cycles));
    LK_TRY(lk_components_find(s->old, NULL, 0, true, &s->within_step));
    LK_TRY(sort_nodes(s));
    LK_TRY(LK_NEW(s->counterparts, s->old->variable_count));
    for (size_t first = 0, end = 0; first < nodes; first = end) {
        while (end < nodes && s->cycles.of[s->order[end]] == first)
            end++;
        LK_TRY(copy_component(s, s->order + first, end - first));
    }
    for (size_t i = 0; i < count; i++)
        roots[i] = s->counterparts[roots[i]->id];
    return LK_OK;
}

lk_status lk_schedule(lk_var roots[], size_t count, const lk_var first[], size_t first_count,
                      lk_graph **out)
{
    LK_TRY(lk_graph_like(roots[0]->graph, out));
    scheduler s = {roots[0]->graph, *out};
    lk_status status = schedule(&s, roots, count, first, first_count);
    lk_components_free(&s.cycles);
    lk_components_free(&s.within_step);
    free(s.order);
    free(s.counterparts);
    return status;
}
