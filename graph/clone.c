/* Cloning. Every op is applied anew, so shapes follow the replacements. */
#include "graph/cycles.h"
#include "graph/inference.h"
#include "graph/parameter.h"
#include "lockstep/surgery.h"

static const lk_option options_table[] = {
    {"parameters", LK_OPTION_WORD, "null", "what becomes of them", "share copy freeze"},
    {"prefix", LK_OPTION_TEXT, "null", "of the copies' names"},
    {0},
};

typedef struct cloner {
    const lk_graph *from;
    lk_graph *into;
    size_t node_count; /* of `from`, before */
    bool shares, freezes;
    const char *prefix;
    lk_var *copies; /* by node */
    bool *needed;
    lk_vars inputs, pending;
} cloner;

static lk_var *copy_of(const cloner *c, lk_var var)
{
    return &c->copies[lk_settled(var)->node->id];
}

/* What lies under a replaced variable is not needed for it. */
static lk_status mark_needed(cloner *c, const lk_var outputs[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        LK_TRY(LK_PUSH(c->pending, outputs[i]));
    while (c->pending.count) {
        const lk_node *node = lk_settled(c->pending.items[--c->pending.count])->node;
        if (c->needed[node->id] || c->copies[node->id])
            continue;
        c->needed[node->id] = true;
        for (size_t i = 0; i < node->input_count; i++)
            LK_TRY(LK_PUSH(c->pending, node->inputs[i]));
        if (node->target)
            LK_TRY(LK_PUSH(c->pending, node->target));
    }
    return LK_OK;
}

static lk_status adjust(const cloner *c, const lk_node *node, const lk_op_def *op, lk_attr *attrs)
{
    const lk_type *type = &node->outputs[0].type;
    if (lk_options_have(op->attributes, "type") &&
        !lk_attr_get(attrs, "type")) /* the other graph may have another precision */
        LK_TRY(lk_attr_put(attrs, "type", lk_attr_text(lk_dtype_name(type->dtype))));
    if (c->freezes && op == &lk_op_parameter)
        return lk_attr_put(attrs, "trainable", lk_attr_bool(false));
    return c->freezes && lk_options_have(op->attributes, "frozen")
               ? lk_attr_put(attrs, "frozen", lk_attr_bool(true))
               : LK_OK;
}

static lk_var apply_again(cloner *c, const lk_node *node, const char *prefix)
{
    const lk_op_def *op = node->op == &lk_op_waiting ? node->wanted : node->op;
    const char *own = node->name ? node->name : node->wanted_name;
    char *name = own ? lk_format("%s%s", prefix, own) : NULL;
    lk_attr *attrs = op ? lk_attr_copy(node->attrs) : NULL;
    lk_status status = own && !name ? LK_ERR_NOMEM : op ? adjust(c, node, op, attrs) : LK_OK;
    c->inputs.count = 0;
    for (size_t i = 0; status == LK_OK && i < node->input_count; i++)
        status = LK_PUSH(c->inputs, *copy_of(c, node->inputs[i]));
    if (status != LK_OK)
        lk_attr_free(attrs);
    lk_var copy = status != LK_OK ? lk_poison(c->into, status)
                  : op ? lk_op_apply(c->into, op, name, attrs, c->inputs.items, c->inputs.count)
                       : lk_unknown(c->into, name);
    free(name);
    return copy;
}

static lk_var copy_parameter(cloner *c, lk_node *node)
{
    if (node->open_sizes)
        return lk_reject(c->into, LK_ERR_SHAPE,
                         "its sizes are still open; share it, or use it first");
    lk_var copy = apply_again(c, node, c->prefix);
    lk_status status = lk_var_status(copy);
    if (status == LK_OK)
        status = lk_parameter_realize(node);
    if (status == LK_OK)
        status = lk_parameter_write(copy, node->values, (size_t)lk_parameter_bytes(node));
    return status == LK_OK ? copy : lk_poison(c->into, status);
}

static lk_var copy_node(cloner *c, lk_node *node)
{
    if (!node->attrs)
        return lk_reject(c->into, LK_ERR_ARGUMENT,
                         "clone the model, and then ask for its gradients");
    if (node->op == &lk_op_parameter)
        return c->shares ? node->outputs : copy_parameter(c, node);
    if (node->op != &lk_op_input)
        return apply_again(c, node, c->prefix);
    lk_var known = lk_var_named(c->into, node->name);
    return known && known->node->op == &lk_op_input ? known : apply_again(c, node, "");
}

static lk_status copy_all(cloner *c)
{
    for (size_t n = 0; n < c->node_count; n++) {
        lk_node *node = c->from->nodes.items[n];
        lk_status status = c->needed[n] ? lk_var_status(c->copies[n] = copy_node(c, node)) : LK_OK;
        if (status != LK_OK)
            return lk_fail_context(status, "cloning %s", lk_node_phrase(node).text);
    }
    for (size_t n = 0; n < c->node_count; n++) {
        lk_var target = c->from->nodes.items[n]->target;
        if (c->needed[n] && target)
            LK_TRY(lk_replace_placeholder(c->copies[n], *copy_of(c, target)));
    }
    return LK_OK;
}

static lk_status check_owner(const lk_var vars[], size_t count, const lk_graph *graph,
                             const char *what)
{
    for (size_t i = 0; i < count; i++) {
        LK_TRY(lk_var_status(vars ? vars[i] : NULL));
        if (vars[i]->graph != graph)
            return lk_fail(LK_ERR_ARGUMENT, "lk_clone: %s %zu belongs to another graph", what, i);
    }
    return LK_OK;
}

static lk_status clone_under(cloner *c, const lk_var outputs[], size_t count,
                             const lk_var replaced[], const lk_var replacements[],
                             size_t replaced_count)
{
    LK_TRY(check_owner(outputs, count, c->from, "output"));
    LK_TRY(check_owner(replaced, replaced_count, c->from, "replaced variable"));
    LK_TRY(check_owner(replacements, replaced_count, c->into, "replacement"));
    if (c->shares && c->into != c->from)
        return lk_fail(LK_ERR_ARGUMENT, "two graphs cannot share parameters; copy or freeze them");
    LK_TRY(LK_NEW(c->copies, c->node_count));
    LK_TRY(LK_NEW(c->needed, c->node_count));
    for (size_t i = 0; i < replaced_count; i++)
        *copy_of(c, replaced[i]) = replacements[i];
    LK_TRY(mark_needed(c, outputs, count));
    return copy_all(c);
}

lk_status lk_clone(const lk_var outputs[], size_t count, const lk_var replaced[],
                   const lk_var replacements[], size_t replaced_count, lk_graph *into,
                   const char *options, lk_var clones[])
{
    lk_attr *settings = NULL;
    lk_status status =
        outputs && count && into && clones
            ? lk_var_status(outputs[0])
            : lk_fail(LK_ERR_ARGUMENT, "lk_clone needs outputs, a graph and room for the clones");
    if (status == LK_OK)
        status = lk_options_read(options, options_table, "a clone", &settings);
    cloner c = {status == LK_OK ? outputs[0]->graph : NULL, into};
    if (status == LK_OK) {
        size_t before = into->nodes.count;
        lk_phrase numbered = lk_phrase_of(c.from == into ? "clone_%zu." : "", before);
        c.node_count = c.from->nodes.count;
        c.shares = lk_attr_get(settings, "parameters") ? lk_text_is(settings, "parameters", "share")
                                                       : c.from == into;
        c.freezes = lk_text_is(settings, "parameters", "freeze");
        c.prefix =
            lk_attr_get(settings, "prefix") ? lk_get_text(settings, "prefix") : numbered.text;
        status = clone_under(&c, outputs, count, replaced, replacements, replaced_count);
        if (status != LK_OK)
            lk_graph_truncate(into, before);
    }
    lk_var poison = status == LK_OK ? NULL : lk_poison(into, status);
    for (size_t i = 0; clones && i < count; i++)
        clones[i] = status == LK_OK ? lk_settled(*copy_of(&c, outputs[i])) : poison;
    lk_attr_free(settings);
    free(c.copies);
    free(c.needed);
    free(c.inputs.items);
    free(c.pending.items);
    return status;
}
