/* Which activations to recompute.
 *
 * The forward pass is cut into segments. What crosses a cut is kept, and the rest of a segment is
 * made again when the backward pass gets there. The cuts are those that need the least memory: for
 * n equal layers, about the square root of 2n. The last segment is kept, since its turn is next. */
#include "graph/passes/recompute.h"
#include "graph/patterns.h"

enum { ASSUMED_SIZE = 32 }; /* of every dynamic axis */

/* Of a variable that is no view. */
typedef struct activation {
    int64_t bytes;
    size_t maker, last_reader; /* in the forward pass */
    bool needed;               /* by the backward pass */
    bool may_drop;
    const struct activation *next; /* with the same last reader */
} activation;

/* Of a node. */
typedef struct place {
    int64_t made;             /* the bytes of its results */
    const activation *ending; /* those that it reads last */
    int64_t least;            /* the memory for all from here on, if a segment starts here */
    size_t cut;               /* where that segment ends */
} place;

typedef struct survey {
    const lk_graph *graph;
    size_t forward;
    bool *named; /* by the user's node */
    activation *values;
    place *places;
} survey;

/* The nodes inside a layer may have no names, but its last has. */
static lk_status mark_layers(const lk_graph *model, const lk_attr *pattern, bool named[])
{
    lk_hint hint = {.wrong = pattern->text};
    lk_hint_offer(&hint, "auto");
    bool all = strcmp(pattern->text, "auto") == 0, inside = all, found = all;
    for (size_t n = model->nodes.count; n-- > 0;) {
        const lk_node *node = model->nodes.items[n];
        if (!all && node->name && node->op->lowering != LK_LOWER_LEAF) {
            lk_hint_offer(&hint, node->name);
            inside = lk_name_matches(pattern->text, node->name);
        }
        named[n] = named[n] || inside;
        found = found || inside;
    }
    return found ? LK_OK
                 : lk_fail_at(LK_ERR_ARGUMENT, pattern->place,
                              "'recompute' has '%s', which matches no layer; %s", pattern->text,
                              lk_hint_text(&hint).text);
}

static activation *activation_of(const survey *s, lk_var x)
{
    return &s->values[lk_behind_views(x)->id];
}

/* A user's function need not give the same result twice. */
static bool can_repeat(const lk_graph *graph, size_t first, size_t *end)
{
    bool can = true;
    *end = first;
    do
        can = can && graph->nodes.items[*end]->op->lowering != LK_LOWER_HOST;
    while (lk_continues_loop(graph, ++*end));
    return can;
}

/* Only what grows with the minibatch counts. So statistics, and the weights' casts, are kept. */
static void describe_results(const survey *s, const lk_sizes *sizes)
{
    bool repeatable = false;
    for (size_t n = 0, end = 0; n < s->forward; n++) {
        const lk_node *node = s->graph->nodes.items[n];
        if (n == end)
            repeatable = can_repeat(s->graph, n, &end);
        for (size_t i = 0; i < node->output_count; i++) {
            const lk_type *type = &node->outputs[i].type;
            bool counts = type->rows && node->op->lowering >= LK_LOWER_MAP;
            s->values[node->outputs[i].id] = (activation){
                counts ? lk_type_bytes(type, sizes) : 0, n, n,
                .may_drop = counts && repeatable && node->source && s->named[node->source->id]};
        }
    }
}

static void describe_readers(const survey *s)
{
    for (size_t n = 0; n < s->graph->nodes.count; n++) {
        const lk_node *node = s->graph->nodes.items[n];
        for (size_t i = 0; node->op->lowering != LK_LOWER_VIEW && i < node->input_count; i++) {
            activation *input = activation_of(s, node->inputs[i]);
            if (n >= s->forward)
                input->needed = true;
            else if (n > input->last_reader)
                input->last_reader = n;
        }
    }
    for (size_t v = 0; v < s->graph->variable_count; v++) {
        activation *value = &s->values[v];
        if (!value->bytes)
            continue;
        s->places[value->maker].made = lk_size_add(s->places[value->maker].made, value->bytes);
        value->next = s->places[value->last_reader].ending;
        s->places[value->last_reader].ending = value;
    }
}

/* The best segment that starts at `first`, given those for all later places. While the backward
 * pass is in a segment, it holds that one's inside, and what the earlier ones keep. */
static void choose_cut(const survey *s, size_t first, int64_t uncut)
{
    place *own = &s->places[first];
    own->least = uncut;
    own->cut = s->forward;
    int64_t kept = 0, inside = 0;
    for (size_t n = first; n + 1 < s->forward && inside < own->least; n++) {
        kept = lk_size_add(kept, s->places[n].made);
        for (const activation *value = s->places[n].ending; value; value = value->next) {
            if (value->maker < first || (value->needed && !value->may_drop))
                continue;
            kept -= value->bytes;
            inside = lk_size_add(inside, value->needed ? value->bytes : 0);
        }
        int64_t peak = kept + lk_max(inside, s->places[n + 1].least);
        if (peak < own->least && !lk_continues_loop(s->graph, n + 1)) {
            own->least = peak;
            own->cut = n + 1;
        }
    }
}

static void choose(const survey *s, bool dropped[])
{
    int64_t uncut = 0;
    for (size_t n = s->forward; n-- > 0;) {
        const lk_node *node = s->graph->nodes.items[n];
        for (size_t i = 0; i < node->output_count; i++) {
            const activation *value = &s->values[node->outputs[i].id];
            uncut = lk_size_add(uncut, value->needed ? value->bytes : 0);
        }
        choose_cut(s, n, uncut);
    }
    for (size_t n = 0, cut = 0; n < s->forward; n++) {
        const lk_node *node = s->graph->nodes.items[n];
        cut = n == cut ? s->places[n].cut : cut;
        for (size_t i = 0; i < node->output_count; i++) {
            const activation *value = &s->values[node->outputs[i].id];
            dropped[node->outputs[i].id] =
                node->op->lowering == LK_LOWER_VIEW
                    ? dropped[node->inputs[0]->id]
                    : value->may_drop && value->last_reader < cut && cut < s->forward;
        }
    }
}

static lk_status describe(survey *s, const lk_graph *model, const lk_attr *layers, lk_sizes *sizes)
{
    LK_TRY(LK_NEW(s->named, model->nodes.count));
    LK_TRY(LK_NEW(s->values, s->graph->variable_count));
    LK_TRY(LK_NEW(s->places, s->graph->nodes.count));
    for (size_t i = 0; i < lk_attr_count(layers); i++)
        LK_TRY(mark_layers(model, lk_attr_item(layers, i), s->named));
    LK_TRY(lk_sizes_assume(&s->graph->terms, ASSUMED_SIZE, sizes));
    describe_results(s, sizes);
    return LK_OK;
}

lk_status lk_choose_dropped(const lk_graph *model, const lk_attr *layers, const lk_var roots[],
                            size_t count, size_t forward, bool dropped[])
{
    survey s = {roots[0]->graph, forward};
    lk_sizes sizes = {0};
    lk_status status = describe(&s, model, layers, &sizes);
    if (status == LK_OK) {
        for (size_t i = 0; i < count; i++) /* they lie outside the arena */
            *activation_of(&s, roots[i]) = (activation){0};
        describe_readers(&s);
        choose(&s, dropped);
    }
    free(sizes.items);
    free(s.named);
    free(s.values);
    free(s.places);
    return status;
}
