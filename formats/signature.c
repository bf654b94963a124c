#include "formats/signature.h"

#include "graph/op.h"

static lk_status add_entry(lk_graph *model, const char *key, const lk_model_port *port,
                           lk_attr **entry)
{
    if (!model->notes && !(model->notes = lk_attr_new(LK_ATTR_MAP)))
        return LK_ERR_NOMEM;
    if (!lk_attr_get(model->notes, key))
        LK_TRY(lk_attr_put(model->notes, key, lk_attr_new(LK_ATTR_LIST)));
    LK_TRY(lk_attr_append(lk_attr_get(model->notes, key), *entry = lk_attr_new(LK_ATTR_MAP)));
    if (port->name)
        LK_TRY(lk_attr_put(*entry, "name", lk_attr_text(port->name)));
    if (port->type)
        LK_TRY(lk_attr_put(*entry, "type", lk_attr_text(port->type)));
    return lk_attr_put(*entry, "whole", lk_attr_bool(port->whole));
}

lk_status lk_model_add_input(lk_graph *model, lk_model_port port)
{
    lk_attr *entry;
    if (port.var)
        LK_TRY(lk_var_status(port.var));
    LK_TRY(add_entry(model, "inputs", &port, &entry));
    return port.var ? lk_attr_put(entry, "node", lk_attr_text(port.var->node->name)) : LK_OK;
}

lk_status lk_model_add_output(lk_graph *model, lk_model_port port)
{
    lk_attr *entry;
    if (port.var)
        LK_TRY(lk_var_status(port.var));
    LK_TRY(add_entry(model, "outputs", &port, &entry));
    if (!port.var)
        return lk_attr_put(entry, "empty", lk_attr_shape(&port.shape));
    return LK_PUSH(model->outputs, port.var);
}

bool lk_model_has_outputs(const lk_graph *model, const lk_var outputs[], size_t count)
{
    bool same = count == model->outputs.count;
    for (size_t i = 0; same && i < count; i++)
        same = outputs[i] == model->outputs.items[i];
    return same;
}

lk_status lk_names_list(const lk_attr *list, lk_names *names)
{
    for (size_t i = 0; i < lk_attr_count(list); i++)
        LK_TRY(LK_PUSH(*names, lk_attr_item(list, i)->text));
    return LK_OK;
}

static lk_status check_entries(lk_attr *entries)
{
    static const lk_option keys[] = {
        {"name", LK_OPTION_TEXT, "null", "the user's"},
        {"type", LK_OPTION_WORD, "null", "of its array", LK_ARRAY_TYPE_WORDS},
        {"whole", LK_OPTION_BOOL, "false", "whether its array is one sample"},
        {"node", LK_OPTION_TEXT, "null", "an input's"},
        {"empty", LK_OPTION_WHOLE, "null", "an empty output's shape", .list_limit = LK_MAX_RANK},
        {0},
    };
    for (size_t i = 0; i < lk_attr_count(entries); i++)
        LK_TRY(lk_options_check(lk_attr_item(entries, i), keys, "an input or output"));
    return LK_OK;
}

lk_status lk_signature_check(lk_graph *model)
{
    lk_attr *outputs = lk_attr_get(model->notes, "outputs");
    size_t computed = 0;
    if (model->notes && model->notes->kind != LK_ATTR_MAP)
        return lk_fail(LK_ERR_DATA, "its notes are not a mapping");
    LK_TRY(check_entries(lk_attr_get(model->notes, "inputs")));
    LK_TRY(check_entries(outputs));
    for (size_t i = 0; i < lk_attr_count(outputs); i++) {
        lk_shape empty = lk_get_shape(lk_attr_item(outputs, i), "empty");
        if (!lk_attr_get(lk_attr_item(outputs, i), "empty"))
            computed++;
        else if (lk_shape_count(&empty))
            return lk_fail(LK_ERR_DATA, "its output %zu has values, but no node", i);
    }
    if (outputs && computed != model->outputs.count)
        return lk_fail(LK_ERR_DATA, "its notes describe other outputs than its graph has");
    return LK_OK;
}

/* `entry` may be NULL. */
static lk_model_port port_of(const lk_attr *entry, lk_var var)
{
    const char *name = lk_get_text(entry, "name"), *type = lk_get_text(entry, "type");
    lk_model_port port = {name, var, lk_get_int(entry, "whole"), type,
                          lk_get_shape(entry, "empty")};
    if (var) {
        port.name = name ? name : var->node->name;
        port.shape = var->type.shape;
    }
    port.whole = port.whole || (var ? !var->type.rows : lk_attr_get(entry, "empty") != NULL);
    port.type = type ? type : lk_dtype_name(var ? var->type.dtype : LK_FLOAT32);
    return port;
}

lk_status lk_model_list_inputs(const lk_graph *model, lk_ports *inputs)
{
    const lk_attr *entries = lk_attr_get(model->notes, "inputs");
    for (size_t i = 0; i < lk_attr_count(entries); i++) {
        const lk_attr *entry = lk_attr_item(entries, i);
        lk_var var = lk_var_named(model, lk_get_text(entry, "node"));
        lk_model_port port = port_of(entry, var && var->node->op == &lk_op_input ? var : NULL);
        port.name = port.name ? port.name : "";
        LK_TRY(LK_PUSH(*inputs, port));
    }
    size_t declared = inputs->count;
    for (size_t n = 0; n < model->nodes.count; n++) { /* those that have been added since */
        lk_var var = model->nodes.items[n]->outputs;
        bool listed = var->node->op != &lk_op_input;
        for (size_t i = 0; !listed && i < declared; i++)
            listed = inputs->items[i].var == var;
        if (!listed)
            LK_TRY(LK_PUSH(*inputs, port_of(NULL, var)));
    }
    return LK_OK;
}

lk_status lk_model_list_outputs(const lk_graph *model, lk_ports *outputs)
{
    const lk_attr *entries = lk_attr_get(model->notes, "outputs");
    size_t count = entries ? lk_attr_count(entries) : model->outputs.count;
    for (size_t i = 0, computed = 0; i < count; i++) {
        const lk_attr *entry = entries ? lk_attr_item(entries, i) : NULL;
        lk_var var = lk_attr_get(entry, "empty") ? NULL : model->outputs.items[computed++];
        LK_TRY(LK_PUSH(*outputs, port_of(entry, var)));
    }
    return LK_OK;
}

/* The array of a node is whole if those of the inputs are. */
static lk_status add_node_as_output(lk_var var, lk_signature *s)
{
    lk_model_port port = port_of(NULL, var);
    for (size_t i = 0; i < s->inputs.count; i++)
        port.whole = port.whole || (s->inputs.items[i].var && s->inputs.items[i].whole);
    return LK_PUSH(s->outputs, port);
}

static lk_status pick_output(lk_graph *model, const lk_ports *declared, const char *name,
                             lk_signature *s)
{
    for (size_t i = 0; i < declared->count; i++)
        if (declared->items[i].name && strcmp(declared->items[i].name, name) == 0)
            return LK_PUSH(s->outputs, declared->items[i]);
    for (size_t i = 0; !lk_var_named(model, name) && i < declared->count; i++)
        if (strcmp(lk_phrase_of("output_%zu", i).text, name) == 0)
            return LK_PUSH(s->outputs, declared->items[i]);
    lk_var var = lk_graph_find(model, name);
    LK_TRY(lk_var_status(var));
    return add_node_as_output(var, s);
}

static lk_status pick_outputs(lk_graph *model, const lk_names *wanted, lk_signature *s)
{
    lk_ports declared = {0};
    lk_status status = lk_model_list_outputs(model, &declared);
    for (size_t i = 0; status == LK_OK && i < wanted->count; i++)
        status = pick_output(model, &declared, wanted->items[i], s);
    free(declared.items);
    return status;
}

static lk_status find_needs(const lk_graph *model, lk_signature *s)
{
    for (size_t i = 0; i < s->outputs.count; i++)
        if (s->outputs.items[i].var)
            LK_TRY(LK_PUSH(s->roots, s->outputs.items[i].var));
    LK_TRY(lk_graph_count_uses(model, s->roots.items, s->roots.count, &s->uses));
    for (size_t i = 0; i < s->inputs.count; i++)
        if (s->inputs.items[i].var && !s->uses[s->inputs.items[i].var->id])
            s->inputs.items[i].var = NULL;
    return LK_OK;
}

lk_status lk_signature_read(lk_graph *model, const lk_names *wanted, lk_signature *s)
{
    LK_TRY(lk_model_list_inputs(model, &s->inputs));
    LK_TRY(wanted && wanted->count ? pick_outputs(model, wanted, s)
                                   : lk_model_list_outputs(model, &s->outputs));
    return find_needs(model, s);
}

lk_status lk_signature_under(const lk_var outputs[], size_t count, lk_signature *s)
{
    LK_TRY(lk_vars_check(outputs, count));
    const lk_graph *model = outputs[0]->graph;
    bool are_declared = lk_model_has_outputs(model, outputs, count);
    LK_TRY(lk_model_list_inputs(model, &s->inputs));
    LK_TRY(are_declared ? lk_model_list_outputs(model, &s->outputs) : LK_OK);
    for (size_t i = 0; !are_declared && i < count; i++)
        LK_TRY(add_node_as_output(outputs[i], s));
    return find_needs(model, s);
}

void lk_signature_free(lk_signature *s)
{
    free(s->inputs.items);
    free(s->outputs.items);
    free(s->roots.items);
    free(s->uses);
}

lk_status lk_signature_input(const lk_signature *s, const char *name, const lk_model_port **out)
{
    lk_hint hint = {.wrong = name};
    *out = NULL;
    for (size_t i = 0; i < s->inputs.count; i++) {
        const lk_model_port *port = &s->inputs.items[i];
        if (strcmp(port->name, name) == 0 ||
            (!*out && strcmp(lk_phrase_of("%zu", i).text, name) == 0))
            *out = port;
        lk_hint_offer(&hint, port->name);
    }
    return *out ? LK_OK
                : lk_fail(LK_ERR_ARGUMENT, "the model has no input '%s'; %s", name,
                          s->inputs.count ? lk_hint_text(&hint).text : "it takes none");
}

lk_phrase lk_port_shape_text(const lk_model_port *port)
{
    lk_phrase sample = lk_dims_text(&port->shape);
    if (port->whole || !port->var)
        return sample;
    return lk_phrase_of("[batch%s%s%s", lk_var_is_sequence(port->var) ? ", time" : "",
                        port->shape.rank ? ", " : "", sample.text + 1);
}
