#include "job/freezing.h"

#include "graph/op.h"
#include "graph/patterns.h"

/* An imported layer's parameters may be named otherwise than itself. */
static lk_status mark(const lk_graph *graph, const lk_attr *pattern, bool marked[])
{
    lk_hint hint = {.wrong = pattern->text};
    bool found = false;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        if (node->op == &lk_op_parameter)
            lk_hint_offer(&hint, node->name);
        if (!lk_name_matches(pattern->text, node->name))
            continue;
        for (size_t i = 0; i <= node->input_count; i++) {
            const lk_node *own = i < node->input_count ? node->inputs[i]->node : node;
            if (own->op == &lk_op_parameter)
                found = marked[own->id] = true;
        }
    }
    return found ? LK_OK
                 : lk_fail_at(LK_ERR_ARGUMENT, pattern->place,
                              "'freeze' has '%s', which matches no parameter; %s", pattern->text,
                              lk_hint_text(&hint).text);
}

/* An op that keeps statistics stops when those are frozen. */
static bool keeps_marked_state(const lk_node *node, const bool marked[])
{
    for (size_t i = 0; i < node->input_count; i++) {
        const lk_node *input = node->inputs[i]->node;
        if (marked[input->id] && !lk_get_int(input->attrs, "trainable"))
            return true;
    }
    return false;
}

static lk_status list_switches(const lk_graph *graph, const bool marked[], lk_frozen *frozen)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        lk_attr *stopped = lk_attr_get(node->attrs, "frozen");
        if (marked[n] && lk_get_int(node->attrs, "trainable"))
            LK_TRY(LK_PUSH(*frozen, lk_attr_get(node->attrs, "trainable")));
        if (stopped && !stopped->integer && keeps_marked_state(node, marked))
            LK_TRY(LK_PUSH(*frozen, stopped));
    }
    return LK_OK;
}

lk_status lk_freeze(lk_graph *graph, const lk_attr *patterns, lk_frozen *frozen)
{
    bool *marked;
    lk_status status = LK_NEW(marked, graph->nodes.count);
    for (size_t i = 0; status == LK_OK && i < lk_attr_count(patterns); i++)
        status = mark(graph, lk_attr_item(patterns, i), marked);
    if (status == LK_OK)
        status = list_switches(graph, marked, frozen);
    free(marked);
    lk_frozen_toggle(frozen);
    return status;
}

void lk_frozen_toggle(const lk_frozen *frozen)
{
    for (size_t i = 0; i < frozen->count; i++)
        frozen->items[i]->integer = !frozen->items[i]->integer;
}
