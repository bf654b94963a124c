#include "graph/graph.h"

#include "graph/cycles.h"
#include "graph/inference.h"

#include <assert.h>
#include <inttypes.h>

static_assert(sizeof(lk_args) == 56 + sizeof(lk_window) + sizeof(lk_relation) +
                                     sizeof(int64_t[LK_MAX_PARTS]) + LK_MAX_RANK + 8,
              "lk_args has padding");

lk_status lk_graph_new(uint64_t seed, lk_dtype precision, lk_graph **out)
{
    LK_TRY(LK_NEW(*out, 1));
    (*out)->seed = seed;
    (*out)->mixed = precision == LK_BFLOAT16;
    (*out)->precision = (*out)->mixed ? LK_FLOAT32 : precision;
    lk_dim batch;
    if (lk_axis_intern(*out, (lk_axis){LK_AXIS_BATCH}, &batch) == LK_OK)
        return LK_OK;
    lk_graph_destroy(*out);
    *out = NULL;
    return LK_ERR_NOMEM;
}

lk_status lk_graph_like(const lk_graph *model, lk_graph **out)
{
    LK_TRY(lk_graph_new(model->seed, model->precision, out));
    lk_graph *graph = *out;
    graph->mode = model->mode;
    graph->mixed = model->mixed;
    for (size_t i = graph->axes.count; i < model->axes.count; i++)
        LK_TRY(LK_PUSH(graph->axes, model->axes.items[i]));
    for (size_t i = graph->terms.count; i < model->terms.count; i++)
        LK_TRY(LK_PUSH(graph->terms, model->terms.items[i]));
    return LK_OK;
}

static void list_names_again(lk_graph *graph)
{
    lk_table_clear(&graph->names);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        lk_node *node = graph->nodes.items[n];
        if (node->name)
            (void)lk_table_put(&graph->names, node->name, strlen(node->name), node->outputs);
    }
}

void lk_graph_truncate(lk_graph *graph, size_t count)
{
    lk_vars *parameters = &graph->parameters;
    while (parameters->count && parameters->items[parameters->count - 1]->node->id >= count)
        parameters->count--;
    bool named = false;
    while (graph->nodes.count > count) {
        lk_node *node = graph->nodes.items[--graph->nodes.count];
        named = named || node->name;
        graph->variable_count -= node->output_count;
        lk_attr_free(node->attrs);
        free(node->name);
        free(node->wanted_name);
        free(node->values);
        free(node);
    }
    if (named)
        list_names_again(graph);
}

void lk_graph_destroy(lk_graph *graph)
{
    if (!graph)
        return;
    lk_graph_truncate(graph, 0);
    for (size_t i = 0; i < graph->poisons.count; i++)
        free(graph->poisons.items[i]);
    lk_table_free(&graph->names);
    free(graph->terms.items);
    free(graph->nodes.items);
    free(graph->parameters.items);
    free(graph->poisons.items);
    free(graph->outputs.items);
    lk_attr_free(graph->notes);
    free(graph->averages.items);
    free(graph->axes.items);
    free(graph->carries.items);
    free(graph->loops.items);
    free(graph);
}

lk_var lk_poison(lk_graph *graph, lk_status status)
{
    static const lk_error no_memory = {LK_ERR_NOMEM, 0, "out of memory while building a graph"};
    static struct lk_variable last_resort = {.poison = &no_memory};
    if (!graph)
        return NULL;
    struct poisoned {
        struct lk_variable var;
        lk_error error;
    } *poisoned = malloc(sizeof *poisoned);
    if (!poisoned || LK_PUSH(graph->poisons, &poisoned->var) != LK_OK) {
        free(poisoned);
        return &last_resort;
    }
    lk_error_keep(&poisoned->error, status);
    poisoned->var = (struct lk_variable){.graph = graph, .poison = &poisoned->error};
    return &poisoned->var;
}

lk_status lk_var_status(lk_var var)
{
    if (!var)
        return lk_fail(LK_ERR_ARGUMENT, "a variable is NULL, or was built without a graph");
    return var->poison ? lk_error_raise(var->poison) : LK_OK;
}

lk_status lk_vars_check_owner(const lk_var vars[], size_t count)
{
    if (!vars || !count)
        return lk_fail(LK_ERR_ARGUMENT, "no variable was given");
    for (size_t i = 0; i < count; i++) {
        LK_TRY(lk_var_status(vars[i]));
        if (vars[i]->graph != vars[0]->graph)
            return lk_fail(LK_ERR_ARGUMENT, "%s and %s belong to different graphs",
                           lk_var_phrase(vars[0]).text, lk_var_phrase(vars[i]).text);
    }
    return LK_OK;
}

lk_status lk_vars_check(const lk_var vars[], size_t count)
{
    LK_TRY(lk_vars_check_owner(vars, count));
    for (size_t i = 0; i < count; i++) {
        const lk_node *node = vars[i]->node;
        if (lk_waits(vars[i]))
            return lk_fail(
                LK_ERR_ARGUMENT,
                "%s waits for an unknown placeholder; close that with lk_replace_placeholder()",
                lk_node_phrase(node).text);
        if (node->open_sizes)
            return lk_fail(LK_ERR_SHAPE, "'%s' has sizes that its first use decides; use it first",
                           node->name);
    }
    return LK_OK;
}

lk_var lk_node_add(lk_graph *graph, const lk_op_def *op, const lk_var inputs[], size_t input_count,
                   const lk_args *args, const lk_type types[], size_t output_count)
{
    for (size_t i = 0; i < input_count; i++)
        if (lk_poisoned(inputs[i]))
            return inputs[i];
    for (size_t i = 0; i < output_count; i++)
        if (lk_size_mul(lk_shape_count(&types[i].shape), 8) >= LK_TOO_LARGE)
            return lk_reject(graph, LK_ERR_NOMEM,
                             "no memory can hold a value of shape %s; make it smaller",
                             lk_shape_text(&types[i].shape).text);
    lk_node *node = lk_alloc(1, sizeof *node + output_count * sizeof node->outputs[0] +
                                    input_count * sizeof(lk_var));
    if (!node || LK_PUSH(graph->nodes, node) != LK_OK) {
        free(node);
        return lk_poison(graph, LK_ERR_NOMEM);
    }
    node->op = op;
    node->id = graph->nodes.count - 1;
    node->args = args ? *args : (lk_args){0};
    node->input_count = input_count;
    node->output_count = output_count;
    node->inputs = (lk_var *)(node->outputs + output_count);
    for (size_t i = 0; i < input_count; i++)
        node->inputs[i] = inputs[i];
    for (size_t i = 0; i < output_count; i++)
        node->outputs[i] = (struct lk_variable){graph, node, graph->variable_count++, types[i]};
    return node->outputs;
}

lk_var lk_node_copy(lk_graph *graph, const lk_node *node, const lk_var inputs[])
{
    lk_type *types;
    if (LK_NEW(types, node->output_count) != LK_OK)
        return lk_poison(graph, LK_ERR_NOMEM);
    for (size_t i = 0; i < node->output_count; i++)
        types[i] = node->outputs[i].type;
    lk_var copy = lk_node_add(graph, node->op, inputs, node->input_count, &node->args, types,
                              node->output_count);
    free(types);
    if (!lk_poisoned(copy)) {
        copy->node->origin = node->origin;
        copy->node->source = node->source;
        copy->node->backward = node->backward;
    }
    return copy;
}

lk_var lk_sibling(lk_var first, size_t index)
{
    return lk_poisoned(first) ? first : &first->node->outputs[index];
}

lk_var lk_behind_views(lk_var x)
{
    while (x->node->op->lowering == LK_LOWER_VIEW || x->node->target)
        x = x->node->target ? x->node->target : x->node->inputs[0];
    return x;
}

lk_var lk_var_named(const lk_graph *graph, const char *name)
{
    return name ? lk_table_get(&graph->names, name, strlen(name)) : NULL;
}

lk_var lk_node_name(lk_var var, const char *name)
{
    if (lk_poisoned(var) || !name)
        return var;
    lk_graph *graph = var->graph;
    if (lk_var_named(graph, name))
        return lk_reject(graph, LK_ERR_ARGUMENT, "the name '%s' is taken; choose another", name);
    char *own = var->node->name = lk_format("%s", name);
    if (!own || lk_table_put(&graph->names, own, strlen(own), var) != LK_OK)
        return lk_poison(graph, LK_ERR_NOMEM);
    return var;
}

bool lk_node_is_live(const lk_node *node, const size_t uses[])
{
    for (size_t i = 0; i < node->output_count; i++)
        if (uses[node->outputs[i].id])
            return true;
    return false;
}

/* Counts a use, and lists the node if that is its first. */
static void add_use(lk_var var, size_t uses[], const lk_node *pending[], size_t *count)
{
    if (!lk_node_is_live(var->node, uses))
        pending[(*count)++] = var->node;
    uses[var->id]++;
}

lk_status lk_graph_count_uses(const lk_graph *graph, const lk_var roots[], size_t count,
                              size_t **uses)
{
    const lk_node **pending;
    size_t left = 0;
    LK_TRY(LK_NEW(pending, graph->nodes.count));
    lk_status status = LK_NEW(*uses, graph->variable_count);
    for (size_t i = 0; status == LK_OK && i < count; i++)
        add_use(roots[i], *uses, pending, &left);
    while (left) {
        const lk_node *node = pending[--left];
        for (size_t i = 0; i < node->input_count; i++)
            add_use(node->inputs[i], *uses, pending, &left);
        if (node->target)
            add_use(node->target, *uses, pending, &left);
    }
    free(pending);
    return status;
}

lk_phrase lk_dims_text(const lk_shape *shape)
{
    lk_phrase text = {"["};
    for (int i = 0; i < shape->rank; i++)
        lk_phrase_add(&text, shape->dims[i] < 0 ? "%sfree" : "%s%" PRId64, i ? ", " : "",
                      shape->dims[i]);
    lk_phrase_add(&text, "]");
    return text;
}

lk_phrase lk_var_phrase(lk_var var)
{
    lk_phrase shape = lk_dims_text(&var->type.shape);
    return var->node->name ? lk_phrase_of("'%s' %s", var->node->name, shape.text) : shape;
}
