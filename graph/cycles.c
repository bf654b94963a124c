/* Tarjan's algorithm, with its recursion on a list. */
#include "graph/cycles.h"

#include "graph/op.h"

typedef struct visit {
    size_t number, lowest; /* from 1; the lowest is of the open nodes that it reaches */
    size_t edges_done;
    size_t caller;
    bool open;
} visit;

typedef struct search {
    const lk_graph *graph;
    bool cut_delays;
    visit *visits;
    size_t *open;
    size_t visited, open_count, done;
    lk_components *found;
} search;

bool lk_is_delay(const lk_node *node)
{
    return node->op == &lk_op_past_value || node->op == &lk_op_future_value ||
           (node->args.relation.kind == LK_SHIFTED && node->args.relation.along);
}

/* A placeholder's input only gives it its axis. */
static lk_var next_edge(search *s, size_t n)
{
    const lk_node *node = s->graph->nodes.items[n];
    size_t index = s->visits[n].edges_done++;
    if (node->op == &lk_op_placeholder)
        return index ? NULL : node->target;
    index += s->cut_delays && lk_is_delay(node);
    return index < node->input_count ? node->inputs[index] : NULL;
}

static void enter(search *s, size_t n, size_t caller)
{
    s->visited++;
    s->visits[n] = (visit){s->visited, s->visited, 0, caller, true};
    s->open[s->open_count++] = n;
}

static void close_component(search *s, size_t root)
{
    size_t start = s->done, n;
    do {
        n = s->open[--s->open_count];
        s->visits[n].open = false;
        s->found->of[n] = start;
        s->found->order[s->done++] = n;
    } while (n != root);
}

static void lower_to(visit *v, size_t number)
{
    v->lowest = number < v->lowest ? number : v->lowest;
}

static void explore(search *s, size_t start)
{
    if (s->visits[start].number)
        return;
    enter(s, start, SIZE_MAX);
    for (size_t n = start; n != SIZE_MAX;) {
        visit *here = &s->visits[n];
        lk_var edge = next_edge(s, n);
        if (edge && !s->visits[edge->node->id].number) {
            enter(s, edge->node->id, n);
            n = edge->node->id;
        } else if (edge) {
            if (s->visits[edge->node->id].open)
                lower_to(here, s->visits[edge->node->id].number);
        } else {
            if (here->lowest == here->number)
                close_component(s, n);
            if ((n = here->caller) != SIZE_MAX)
                lower_to(&s->visits[n], here->lowest);
        }
    }
}

lk_status lk_components_find(const lk_graph *graph, const lk_var first[], size_t count,
                             bool cut_delays, lk_components *found)
{
    size_t nodes = graph->nodes.count;
    search s = {graph, cut_delays, .found = found};
    LK_TRY(LK_NEW(found->order, nodes));
    LK_TRY(LK_NEW(found->of, nodes));
    lk_status status = LK_NEW(s.visits, nodes);
    if (status == LK_OK)
        status = LK_NEW(s.open, nodes);
    for (size_t i = 0; status == LK_OK && i < count; i++)
        explore(&s, first[i]->node->id);
    /* A backward pass starts with the placeholders of all its loops. Starting from those would put
     * every weight's gradient, and the release of what it reads, after the last loop. */
    for (size_t n = 0; status == LK_OK && n < nodes; n++)
        if (cut_delays || !graph->nodes.items[n]->target)
            explore(&s, n);
    for (size_t n = 0; status == LK_OK && n < nodes; n++)
        explore(&s, n);
    free(s.visits);
    free(s.open);
    return status;
}

void lk_components_free(lk_components *found)
{
    free(found->order);
    free(found->of);
}

lk_phrase lk_node_phrase(const lk_node *node)
{
    const lk_node *own = node->source ? node->source : node;
    const char *name = own->name ? own->name : own->wanted_name,
               *op = (own->wanted ? own->wanted : own->op)->name;
    return name ? lk_phrase_of("'%s' (%s)", name, op) : lk_phrase_of("%s", op);
}

static lk_status refuse_cycle(const lk_graph *graph, const lk_components *found, size_t component)
{
    lk_phrase names = {""};
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (found->of[n] == component)
            lk_phrase_add(&names, "%s%s", *names.text ? ", " : "",
                          lk_node_phrase(graph->nodes.items[n]).text);
    return lk_fail(LK_ERR_ARGUMENT,
                   "a cycle with no delay runs through %s; put a past_value or future_value on it",
                   names.text);
}

lk_status lk_check_cycles(const lk_graph *graph)
{
    lk_components found = {0};
    lk_status status = lk_components_find(graph, NULL, 0, true, &found);
    for (size_t i = 0; status == LK_OK && i < graph->nodes.count; i++) {
        const lk_node *node = graph->nodes.items[found.order[i]];
        if (found.of[node->id] != i || node->target == node->outputs)
            status = refuse_cycle(graph, &found, found.of[node->id]);
    }
    lk_components_free(&found);
    return status;
}

lk_status lk_check_closed(const lk_node *node)
{
    if (node->op != &lk_op_placeholder || node->target)
        return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT,
                   "the placeholder %s is still open; close it with lk_replace_placeholder()",
                   lk_var_phrase(lk_output(node, 0)).text);
}
