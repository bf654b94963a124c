/* The public calls that describe variables, find them, and change their attributes. */
#include "base/json.h"
#include "graph/inference.h"
#include "lockstep/surgery.h"

#include <fnmatch.h>
#include <stdio.h>

static const lk_node *node_of(lk_var var)
{
    return lk_poisoned(var) ? NULL : lk_settled(var)->node;
}

static const lk_op_def *op_of(const lk_node *node)
{
    return node->wanted ? node->wanted : node->op == &lk_op_waiting ? &lk_op_placeholder : node->op;
}

lk_kind lk_var_kind(lk_var var)
{
    const lk_op_def *op = node_of(var) ? op_of(node_of(var)) : NULL;
    return !op                        ? LK_KIND_POISONED
           : op == &lk_op_input       ? LK_KIND_INPUT
           : op == &lk_op_parameter   ? LK_KIND_PARAMETER
           : op == &lk_op_constant    ? LK_KIND_CONSTANT
           : op == &lk_op_placeholder ? LK_KIND_PLACEHOLDER
                                      : LK_KIND_RESULT;
}

lk_graph *lk_var_graph(lk_var var)
{
    return lk_poisoned(var) ? NULL : var->graph;
}

const char *lk_var_op(lk_var var)
{
    const lk_node *node = node_of(var);
    return !node                         ? NULL
           : op_of(node) == &lk_op_block ? lk_get_text(node->attrs, "kind")
                                         : op_of(node)->name;
}

size_t lk_var_input_count(lk_var var)
{
    const lk_node *node = node_of(var);
    if (!node || op_of(node) == &lk_op_placeholder)
        return node && node->target;
    return node->input_count - (op_of(node) == &lk_op_block);
}

lk_var lk_var_input(lk_var var, size_t index)
{
    const lk_node *node = node_of(var);
    if (!node)
        return var;
    if (index >= lk_var_input_count(var))
        return lk_reject(var->graph, LK_ERR_ARGUMENT, "%s has no input %zu",
                         lk_var_phrase(var).text, index);
    return lk_settled(node->target ? node->target
                                   : node->inputs[index + (op_of(node) == &lk_op_block)]);
}

static size_t give_text(const char *whole, char *text, size_t size)
{
    return (size_t)snprintf(text, text ? size : 0, "%s", whole);
}

static void add_axis(lk_phrase *text, const lk_graph *graph, lk_dim dim)
{
    const lk_axis *axis = lk_axis_of(graph, dim);
    if (axis->kind == LK_AXIS_NAMED)
        lk_phrase_add(text, ", %s", axis->name);
    else
        lk_phrase_add(text, ", #%zu", lk_axis_index(graph, dim));
}

size_t lk_var_axes(lk_var var, char *text, size_t size)
{
    if (lk_poisoned(var) || lk_waits(var) || !var->type.rows)
        return give_text(!lk_poisoned(var) && lk_waits(var) ? "?" : "", text, size);
    const lk_axis *axis = lk_axis_of(var->graph, var->type.rows);
    lk_phrase axes = {"batch"};
    if (axis->kind == LK_AXIS_NESTED)
        add_axis(&axes, var->graph, axis->parent);
    if (axis->kind != LK_AXIS_BATCH)
        add_axis(&axes, var->graph, axis->kind == LK_AXIS_NESTED ? axis->inner : axis->dim);
    return give_text(axes.text, text, size);
}

size_t lk_var_attributes(lk_var var, char *text, size_t size)
{
    const lk_node *node = node_of(var);
    lk_bytes json = {0};
    bool written = node && node->attrs && lk_json_write(node->attrs, false, &json) == LK_OK;
    if (written)
        json.items[strcspn(json.items, "\n")] = '\0';
    size_t length = give_text(written ? json.items : node ? "{}" : "", text, size);
    free(json.items);
    return length;
}

static lk_status merge_changes(const lk_node *node, const lk_attr *changes, lk_attr *attrs)
{
    const lk_op_def *op = op_of(node);
    bool is_random = lk_options_have(op->attributes, "seed");
    for (size_t i = 0; i < changes->children.count; i++) {
        const lk_attr *change = changes->children.items[i];
        if (!is_random || (strcmp(change->key, "rate") != 0 && strcmp(change->key, "seed") != 0))
            return lk_fail(
                LK_ERR_ARGUMENT,
                "'%s' of %s cannot change; only the rate and the seed of a random op can",
                change->key, op->name);
        LK_TRY(lk_attr_put(attrs, change->key, lk_attr_copy(change)));
    }
    return is_random ? lk_options_check(attrs, op->attributes, op->name) : LK_OK;
}

lk_status lk_var_set(lk_var var, const char *options)
{
    lk_attr *changes;
    LK_TRY(lk_var_status(var));
    LK_TRY(lk_options_parse(options, &changes));
    lk_node *node = lk_settled(var)->node;
    lk_attr *attrs = lk_attr_copy(node->attrs);
    lk_status status = merge_changes(node, changes, attrs);
    bool changed = status == LK_OK && changes->children.count;
    lk_attr_free(changed ? node->attrs : attrs);
    if (changed)
        node->attrs = attrs;
    lk_attr_free(changes);
    return status;
}

size_t lk_graph_find_all(lk_graph *graph, const char *pattern, lk_var found[], size_t room)
{
    size_t count = 0;
    for (size_t n = 0; graph && pattern && n < graph->nodes.count; n++) {
        lk_node *node = graph->nodes.items[n];
        if (!node->name || fnmatch(pattern, node->name, 0) != 0)
            continue;
        if (found && count < room)
            found[count] = node->outputs;
        count++;
    }
    return count;
}

lk_status lk_find_under(const lk_var outputs[], size_t count, lk_kind kind, lk_var found[],
                        size_t room, size_t *total)
{
    if (!total)
        return lk_fail(LK_ERR_ARGUMENT, "lk_find_under: total is NULL");
    *total = 0;
    LK_TRY(lk_vars_check_owner(outputs, count));
    const lk_graph *graph = outputs[0]->graph;
    size_t *uses;
    LK_TRY(lk_graph_count_uses(graph, outputs, count, &uses));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        lk_var var = graph->nodes.items[n]->outputs;
        if (!lk_node_is_live(var->node, uses) || lk_settled(var) != var || lk_var_kind(var) != kind)
            continue;
        if (found && *total < room)
            found[*total] = var;
        ++*total;
    }
    free(uses);
    return LK_OK;
}

lk_status lk_combine(const lk_var outputs[], size_t count)
{
    LK_TRY(lk_vars_check(outputs, count));
    lk_vars *own = &outputs[0]->graph->outputs;
    LK_TRY(LK_RESERVE(*own, count));
    if (outputs[0]->graph->notes) /* they described the outputs so far */
        lk_attr_remove(outputs[0]->graph->notes, "outputs");
    for (own->count = 0; own->count < count; own->count++)
        own->items[own->count] = lk_settled(outputs[own->count]);
    return LK_OK;
}
