#include "job/layers.h"

#include "base/json.h"
#include "graph/parameter.h"

#include <inttypes.h>

enum { MAX_NODES = 1000000 };

/* The name of a repeated layer stands for its last copy. */
static lk_var find_own(const lk_layer_scope *scope, const char *name)
{
    char *full = lk_format("%s%s", scope->prefix, name);
    lk_var last = NULL, next = full ? lk_var_named(scope->graph, full) : NULL;
    for (size_t copy = 0; full && !next; copy++) {
        lk_var found = lk_var_named(scope->graph, lk_phrase_of("%s.%zu", full, copy).text);
        if (!found)
            break;
        last = found;
    }
    free(full);
    return next ? next : last;
}

/* In a cell, `input` is its input and `past.NAME` a state of the step before. */
static lk_var find_given(const lk_layer_scope *scope, const char *name)
{
    for (size_t i = 0; scope->states && i < scope->states->children.count; i++)
        if (strncmp(name, "past.", 5) == 0 &&
            strcmp(name + 5, scope->states->children.items[i]->key) == 0)
            return scope->before[i];
    return strcmp(name, "input") == 0 ? scope->input : NULL;
}

/* NULL if there is none so far. A later layer of a list hides the names around that list. */
static lk_var find(const lk_layer_scope *scope, const char *name)
{
    for (; scope; scope = scope->outer) {
        lk_var found = find_own(scope, name);
        if (found || lk_layer_named(scope->layers, name))
            return found;
        if ((found = find_given(scope, name)))
            return found;
    }
    return NULL;
}

static lk_var find_or_poison(const lk_layer_scope *scope, const char *name)
{
    lk_var found = find(scope, name);
    return found ? found : lk_graph_find(scope->graph, name);
}

/* What gives a later layer its axis: `like`, the layer before, or the model's one axis. */
static lk_var axis_model(const lk_layer_scope *scope, const lk_attr *layer)
{
    if (lk_attr_get(layer, "like"))
        return find_or_poison(scope, lk_get_text(layer, "like"));
    if (lk_var_is_sequence(scope->previous))
        return scope->previous;
    lk_var only = NULL;
    for (size_t n = 0; n < scope->graph->nodes.count; n++) {
        lk_var input = scope->graph->nodes.items[n]->outputs;
        if (input->node->op != &lk_op_input || !lk_var_is_sequence(input))
            continue;
        if (only && only->type.rows != input->type.rows)
            return lk_reject(
                scope->graph, LK_ERR_ARGUMENT,
                "there are several sequence axes; name a layer on the right one with 'like'");
        only = only ? only : input;
    }
    return only ? only
                : lk_reject(scope->graph, LK_ERR_SHAPE,
                            "no input is a sequence; declare one with sequence: true");
}

static lk_status add_forward_name(lk_layer_scope *scope, const lk_attr *layer, const lk_attr *item)
{
    if (!lk_attr_get(layer, "shape"))
        return lk_fail_at(
            LK_ERR_ARGUMENT, item->place,
            "'in' names the later layer '%s'; give its 'shape' here, such as shape: [128]",
            item->text);
    lk_shape shape = lk_get_shape(layer, "shape");
    lk_var open = lk_placeholder(axis_model(scope, layer),
                                 lk_phrase_of("shape: %s", lk_shape_text(&shape).text).text);
    LK_TRY(lk_var_status(open));
    LK_TRY(LK_PUSH(scope->forward, (lk_forward_name){open, layer, item}));
    return LK_PUSH(scope->inputs, open);
}

static lk_status add_input(lk_layer_scope *scope, const lk_attr *layer, const lk_attr *item)
{
    if (!item->text || item->kind == LK_ATTR_NULL)
        return lk_fail_at(LK_ERR_ARGUMENT, item->place, "'in' has %s, but takes names and numbers",
                          lk_attr_phrase(item).text);
    bool is_name = !lk_attr_is_number(item);
    if (is_name && !find(scope, item->text) && lk_layer_named(scope->layers, item->text))
        return lk_layer_is_delay(layer) && !scope->inputs.count
                   ? add_forward_name(scope, layer, item)
                   : lk_layer_refuse_later(scope->layers, layer, item);
    lk_var var =
        is_name ? find_or_poison(scope, item->text) : lk_constant(scope->graph, item->real);
    lk_status status = lk_var_status(var);
    if (status != LK_OK)
        return lk_fail_context_at(status, item->place, "'in'");
    return LK_PUSH(scope->inputs, var);
}

static lk_status resolve_inputs(lk_layer_scope *scope, const lk_attr *layer, size_t least)
{
    const lk_attr *in = lk_attr_get(layer, "in");
    scope->inputs.count = 0;
    if (!in && least > 1)
        return lk_fail(LK_ERR_ARGUMENT, "%s takes %zu inputs; name them, as in: [a, b]",
                       lk_get_text(layer, "op"), least);
    if (!in && least && !scope->previous)
        return lk_fail(
            LK_ERR_ARGUMENT,
            "there is no layer before it; name one of the inputs with 'in', such as in: %s",
            scope->graph->nodes.items[0]->name);
    if (!in)
        return least ? LK_PUSH(scope->inputs, scope->previous) : LK_OK;
    for (size_t i = 0; i < lk_attr_count(in); i++)
        LK_TRY(add_input(scope, layer, lk_attr_item(in, i)));
    return LK_OK;
}

static lk_status check_size(lk_model_budget *b, const lk_graph *graph)
{
    const lk_vars *parameters = &graph->parameters;
    lk_var largest = NULL;
    for (; b->parameters_counted < parameters->count; b->parameters_counted++) {
        lk_var next = parameters->items[b->parameters_counted];
        b->parameter_bytes = lk_size_add(b->parameter_bytes, lk_parameter_bytes(next->node));
        if (!largest || lk_parameter_bytes(next->node) > lk_parameter_bytes(largest->node))
            largest = next;
    }
    if (largest && b->parameter_bytes > b->memory)
        return lk_fail(
            LK_ERR_NOMEM,
            "with %s the parameters take %s of memory, and a rank has %s; make the model smaller",
            lk_var_phrase(largest).text, lk_bytes_text(b->parameter_bytes).text,
            lk_bytes_text(b->memory).text);
    return LK_OK;
}

typedef struct cell {
    const lk_layer_scope *outer;
    const lk_attr *layer;
    const char *name;
} cell;

static lk_var build_cell(void *user, lk_var x, const lk_var before[], lk_var now[], bool reverse)
{
    const cell *c = user;
    const lk_attr *states = lk_attr_get(c->layer, "states");
    char *prefix = lk_format("%s%s.", c->name,
                             reverse && lk_get_int(c->layer, "bidirectional") ? ".reverse" : "");
    lk_layer_scope scope = {
        x->graph, c->outer->budget, lk_attr_get(c->layer, "cell"), prefix, x, c->outer, x, states,
        before};
    lk_status status = prefix ? lk_layers_add(&scope, NULL) : LK_ERR_NOMEM;
    for (size_t i = 0; status == LK_OK && i < states->children.count; i++)
        now[i] = find_own(&scope, states->children.items[i]->key);
    lk_layer_scope_free(&scope);
    free(prefix);
    return status == LK_OK ? scope.previous : lk_poison(x->graph, status);
}

static lk_status describe_recurrence(const lk_attr *layer, lk_attr *options, lk_bytes *text)
{
    const lk_attr *states = lk_attr_get(layer, "states");
    lk_attr *shapes = lk_attr_new(LK_ATTR_LIST);
    LK_TRY(lk_attr_put(options, "states", shapes));
    for (size_t i = 0; i < states->children.count; i++)
        LK_TRY(lk_attr_append(shapes, lk_attr_copy(states->children.items[i])));
    LK_TRY(lk_attr_put(options, "reverse", lk_attr_bool(lk_get_int(layer, "reverse"))));
    LK_TRY(lk_attr_put(options, "bidirectional", lk_attr_bool(lk_get_int(layer, "bidirectional"))));
    return lk_json_write(options, false, text);
}

/* Its inputs are the sequence, and then none or all of the initial states. */
static lk_var add_recurrence(const lk_layer_scope *scope, const lk_attr *layer, const char *name)
{
    const lk_vars *inputs = &scope->inputs;
    size_t states = lk_attr_get(layer, "states")->children.count;
    if (inputs->count != 1 && inputs->count != 1 + states)
        return lk_reject(
            scope->graph, LK_ERR_ARGUMENT,
            "a recurrence takes a sequence, or that and its %zu initial states, but has %zu inputs",
            states, inputs->count);
    lk_attr *options = lk_attr_new(LK_ATTR_MAP);
    lk_bytes text = {0};
    lk_status status = describe_recurrence(layer, options, &text);
    lk_var y = status == LK_OK
                   ? lk_recurrence(inputs->items[0], build_cell, &(cell){scope, layer, name},
                                   inputs->count > 1 ? inputs->items + 1 : NULL, text.items)
                   : lk_poison(scope->graph, status);
    lk_attr_free(options);
    free(text.items);
    return lk_op_apply(scope->graph, &lk_op_alias, name, lk_attr_new(LK_ATTR_MAP), &y, 1);
}

/* `op` is NULL for a recurrence. */
static lk_status add_copy(lk_layer_scope *scope, const lk_attr *layer, const lk_op_def *op,
                          const char *name, lk_var *out)
{
    if (op) {
        lk_attr *attrs = lk_attr_copy(layer);
        for (const lk_option *option = lk_layer_options; attrs && option->name; option++)
            lk_attr_remove(attrs, option->name);
        if (attrs && lk_layer_is_delay(layer))
            lk_attr_remove(attrs, "like");
        *out = lk_op_apply(scope->graph, op, name, attrs, scope->inputs.items, scope->inputs.count);
    } else {
        *out = add_recurrence(scope, layer, name);
    }
    LK_TRY(lk_var_status(*out));
    return check_size(scope->budget, scope->graph);
}

static lk_status add_copies(lk_layer_scope *scope, const lk_attr *layer, const char *name,
                            lk_var *out)
{
    const lk_op_def *op = NULL;
    int64_t copies = lk_get_int(layer, "repeat");
    if (!lk_text_is(layer, "op", "recurrence"))
        LK_TRY(lk_op_select(layer, &op));
    LK_TRY(resolve_inputs(scope, layer, op ? op->min_inputs : 1));
    if (!copies)
        return add_copy(scope, layer, op, name, out);
    if (lk_var_named(scope->graph, name))
        return lk_fail(LK_ERR_ARGUMENT, "the name '%s' is taken; choose another", name);
    for (int64_t copy = 0; copy < copies; copy++) {
        if (copies - copy > MAX_NODES - (int64_t)scope->graph->nodes.count)
            return lk_fail(LK_ERR_NOMEM,
                           "'repeat' is %" PRId64
                           ", but to fit in memory a graph has a limit of %d nodes",
                           copies, MAX_NODES);
        char *own_name = lk_format("%s.%" PRId64, name, copy);
        lk_status status = own_name ? add_copy(scope, layer, op, own_name, out) : LK_ERR_NOMEM;
        free(own_name);
        LK_TRY(status);
        if (scope->inputs.count)
            scope->inputs.items[0] = *out;
    }
    return LK_OK;
}

static lk_status blame(lk_status status, const lk_attr *layer)
{
    return status == LK_OK
               ? LK_OK
               : lk_fail_context_at(status, layer->place, "layer '%s'", lk_get_text(layer, "name"));
}

lk_status lk_layer_add(lk_layer_scope *scope, const lk_attr *layer, lk_var *out)
{
    char *name = lk_format("%s%s", scope->prefix, lk_get_text(layer, "name"));
    lk_status status = name ? add_copies(scope, layer, name, out) : LK_ERR_NOMEM;
    free(name);
    return blame(status, layer);
}

static lk_status close_cycle(const lk_layer_scope *scope, const lk_forward_name *open)
{
    lk_var later = find_own(scope, open->item->text);
    lk_status status = lk_replace_placeholder(open->placeholder, later);
    if (status != LK_OK && later && later->type.rows != open->placeholder->type.rows)
        status = lk_fail_context(status, "name a layer on the axis of '%s' with 'like'",
                                 open->item->text);
    return blame(status, open->layer);
}

lk_status lk_layers_add(lk_layer_scope *scope, lk_vars *built)
{
    for (size_t i = 0; i < lk_attr_count(scope->layers); i++) {
        lk_var layer = NULL;
        LK_TRY(lk_layer_add(scope, lk_attr_item(scope->layers, i), &layer));
        scope->previous = layer;
        if (built)
            LK_TRY(LK_PUSH(*built, layer));
    }
    for (size_t i = 0; i < scope->forward.count; i++)
        LK_TRY(close_cycle(scope, &scope->forward.items[i]));
    return LK_OK;
}

void lk_layer_scope_free(lk_layer_scope *scope)
{
    free(scope->inputs.items);
    free(scope->forward.items);
}
