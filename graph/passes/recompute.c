#include "graph/passes/recompute.h"

typedef struct copier {
    const lk_graph *old;
    lk_graph *graph;
    size_t forward;        /* so many nodes are the forward pass */
    bool *wanted;          /* by node */
    bool *dropped;         /* this and the rest by variable */
    lk_var *first, *again; /* in the new graph */
} copier;

/* Some nodes that are copied together: a loop, or a single one. */
typedef struct unit {
    size_t first, end;
} unit;

static unit unit_around(const lk_graph *graph, size_t index)
{
    unit u = {index, index + 1};
    while (lk_continues_loop(graph, u.first))
        u.first--;
    while (lk_continues_loop(graph, u.end))
        u.end++;
    return u;
}

/* A delay may read a later node of its loop, so the inputs are set afterwards. */
static lk_status copy_unit(const copier *c, unit u, lk_var copies[])
{
    size_t start = c->graph->nodes.count, loop = c->old->nodes.items[u.first]->loop;
    bool is_late = copies == c->again || u.first >= c->forward;
    if (loop)
        LK_TRY(LK_PUSH(c->graph->loops, c->old->loops.items[loop - 1]));
    for (size_t n = u.first; n < u.end; n++) {
        const lk_node *node = c->old->nodes.items[n];
        lk_var copy = lk_node_copy(c->graph, node, node->inputs);
        LK_TRY(lk_var_status(copy));
        copy->node->loop = loop ? c->graph->loops.count : 0;
        for (size_t i = 0; i < node->output_count; i++)
            copies[node->outputs[i].id] = lk_sibling(copy, i);
    }
    for (size_t n = start; n < c->graph->nodes.count; n++) {
        const lk_node *node = c->graph->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++) {
            lk_var x = node->inputs[i];
            node->inputs[i] = (x->node->id >= u.first         ? copies
                               : is_late && c->dropped[x->id] ? c->again
                                                              : c->first)[x->id];
        }
    }
    return LK_OK;
}

static bool is_wanted(const copier *c, unit u)
{
    bool wanted = false;
    for (size_t n = u.first; n < u.end; n++)
        wanted = wanted || c->wanted[n];
    return wanted;
}

/* Wants the inputs that were dropped, and are not there again yet. */
static void want_inputs(const copier *c, unit u, size_t *lowest)
{
    for (size_t n = u.first; n < u.end; n++) {
        const lk_node *node = c->old->nodes.items[n];
        for (size_t i = 0; i < node->input_count; i++) {
            lk_var x = node->inputs[i];
            if (!c->dropped[x->id] || c->again[x->id])
                continue;
            c->wanted[x->node->id] = true;
            *lowest = x->node->id < *lowest ? x->node->id : *lowest;
        }
    }
}

/* Wants all that must be made again for `reader`. Returns the first, or the forward pass's end. */
static size_t want_again(const copier *c, unit reader)
{
    size_t lowest = c->forward;
    want_inputs(c, reader, &lowest);
    for (unit u = {c->forward}; u.first > lowest;) {
        u = unit_around(c->old, u.first - 1);
        if (is_wanted(c, u))
            want_inputs(c, u, &lowest);
    }
    return lowest;
}

static lk_status copy_wanted(const copier *c, size_t from, lk_var copies[])
{
    for (unit u = {.end = from}; u.end < c->forward;) {
        u = unit_around(c->old, u.end);
        if (is_wanted(c, u))
            LK_TRY(copy_unit(c, u, copies));
        memset(c->wanted + u.first, 0, u.end - u.first);
    }
    return LK_OK;
}

/* What only the backward pass reads is not made twice. */
static void want_forward_pass(const copier *c)
{
    for (unit u = {c->forward}; u.first;) {
        u = unit_around(c->old, u.first - 1);
        for (size_t n = u.first; n < u.end; n++)
            for (size_t i = 0; i < c->old->nodes.items[n]->output_count; i++)
                c->wanted[n] = c->wanted[n] || !c->dropped[c->old->nodes.items[n]->outputs[i].id];
        for (size_t n = is_wanted(c, u) ? u.first : u.end; n < u.end; n++)
            for (size_t i = 0; i < c->old->nodes.items[n]->input_count; i++)
                c->wanted[c->old->nodes.items[n]->inputs[i]->node->id] = true;
    }
}

static size_t forward_length(const lk_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->backward && graph->nodes.items[n]->outputs[0].type.rows)
            return unit_around(graph, n).first;
    return 0;
}

static lk_status copy_all(copier *c, const lk_graph *model, const lk_attr *layers, lk_var roots[],
                          size_t count)
{
    LK_TRY(LK_NEW(c->wanted, c->old->nodes.count));
    LK_TRY(LK_NEW(c->dropped, c->old->variable_count));
    LK_TRY(LK_NEW(c->first, c->old->variable_count));
    LK_TRY(LK_NEW(c->again, c->old->variable_count));
    LK_TRY(lk_choose_dropped(model, layers, roots, count, c->forward, c->dropped));
    want_forward_pass(c);
    LK_TRY(copy_wanted(c, 0, c->first));
    for (unit u = {.end = c->forward}; u.end < c->old->nodes.count;) {
        u = unit_around(c->old, u.end);
        LK_TRY(copy_wanted(c, want_again(c, u), c->again));
        LK_TRY(copy_unit(c, u, c->first));
    }
    for (size_t i = 0; i < count; i++)
        roots[i] = c->first[roots[i]->id];
    return LK_OK;
}

lk_status lk_recompute(const lk_graph *model, const lk_attr *layers, lk_var roots[], size_t count,
                       lk_graph **out)
{
    LK_TRY(lk_graph_like(roots[0]->graph, out));
    copier c = {roots[0]->graph, *out, forward_length(roots[0]->graph)};
    lk_status status = copy_all(&c, model, layers, roots, count);
    free(c.wanted);
    free(c.dropped);
    free(c.first);
    free(c.again);
    return status;
}
