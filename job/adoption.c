/* Copying a stored model into a job's graph. */
#include "formats/signature.h"
#include "graph/op.h"
#include "graph/parameter.h"
#include "job/legends.h"
#include "job/model_file.h"
#include "lockstep/surgery.h"

#include <fnmatch.h>

typedef struct adoption {
    const lk_model_file *file;
    const lk_attr *settings;
    lk_graph *from, *into;
    lk_signature signature;
    lk_references references;
    lk_vars roots; /* for each reference, and then the outputs that are kept */
    lk_ports kept;
    size_t *uses;
    lk_vars replaced, replacements, clones;
} adoption;

/* Of a model that was itself trained from a file, `output_K` may name a node inside. That is what
 * its own job means by the name, and no other job. */
static lk_status find_reference(adoption *a, size_t index)
{
    const char *name = a->references.names.items[index];
    lk_var var = NULL;
    const lk_ports *outputs = &a->signature.outputs;
    for (size_t i = 0; !(a->file->is_trained && lk_var_named(a->from, name)) && i < outputs->count;
         i++)
        if (strcmp(lk_phrase_of("output_%zu", i).text, name) == 0 ||
            (!var && outputs->items[i].name && strcmp(outputs->items[i].name, name) == 0))
            var = outputs->items[i].var;
    var = var ? var : lk_var_named(a->from, name);
    lk_status status = lk_var_status(var ? var : lk_graph_find(a->from, name));
    if (status != LK_OK && !a->file->predicted)
        return lk_fail_context_at(status, a->references.places.items[index], "'in'");
    LK_TRY(status);
    return LK_PUSH(a->roots, var);
}

/* `unfed` is an input under the roots that the job does not feed, or NULL. */
static lk_status find_unfed(adoption *a, const lk_model_port **unfed)
{
    free(a->uses);
    LK_TRY(lk_graph_count_uses(a->from, a->roots.items, a->roots.count, &a->uses));
    *unfed = NULL;
    for (size_t i = a->signature.inputs.count; i-- > 0;) {
        const lk_model_port *port = &a->signature.inputs.items[i];
        if (port->var && a->uses[port->var->id] &&
            !lk_model_file_feeder(a->file, a->settings, port->name, i))
            *unfed = port;
    }
    return LK_OK;
}

static lk_status choose_roots(adoption *a)
{
    const lk_model_port *unfed;
    for (size_t i = 0; i < a->references.names.count; i++)
        LK_TRY(find_reference(a, i));
    const lk_names *predicted = a->file->predicted;
    bool keeps_outputs = predicted ? !predicted->count : !a->references.layers;
    for (size_t i = 0; keeps_outputs && i < a->signature.outputs.count; i++) {
        const lk_model_port *port = &a->signature.outputs.items[i];
        if (!port->var)
            continue;
        LK_TRY(LK_PUSH(a->roots, port->var));
        LK_TRY(find_unfed(a, &unfed));
        if (unfed && !predicted)
            a->roots.count--;
        else
            LK_TRY(LK_PUSH(a->kept, *port));
    }
    LK_TRY(find_unfed(a, &unfed));
    if (unfed)
        return lk_fail(LK_ERR_ARGUMENT,
                       "its input '%s' %s is none of the job's; give the job one of that name, or "
                       "bind it, as in model.bind: {%s: NAME}",
                       unfed->name, lk_port_shape_text(unfed).text, unfed->name);
    return a->roots.count ? LK_OK
                          : lk_fail(LK_ERR_ARGUMENT, "the job uses none of it; name one of its "
                                                     "nodes, or output_0, in a layer's 'in'");
}

static lk_status replace(adoption *a, lk_var theirs, lk_var ours)
{
    LK_TRY(lk_var_status(ours));
    LK_TRY(LK_PUSH(a->replaced, theirs));
    return LK_PUSH(a->replacements, ours);
}

/* The job's precision takes the place of the file's. */
static lk_dtype dtype_in_job(const adoption *a, lk_dtype dtype)
{
    return dtype == a->from->precision ? a->into->precision : dtype;
}

static lk_status bind_input(adoption *a, const lk_model_port *port, lk_var ours)
{
    lk_shape shape = port->shape, own = ours->type.shape;
    for (int i = 0; shape.rank == own.rank && i < shape.rank; i++)
        shape.dims[i] = shape.dims[i] < 0 ? own.dims[i] : shape.dims[i];
    if (lk_has_free_axis(&shape) || !lk_shapes_interchange(&own, &shape) ||
        lk_var_is_sequence(ours) != lk_var_is_sequence(port->var))
        return lk_fail(LK_ERR_SHAPE,
                       "its input '%s' takes %s, but the job's '%s' is %s; correct its 'shape' or "
                       "'sequence'",
                       port->name, lk_port_shape_text(port).text, ours->node->name,
                       lk_port_shape_text(&(lk_model_port){.var = ours, .shape = own}).text);
    lk_dtype dtype = dtype_in_job(a, port->var->type.dtype);
    if (!lk_shape_equal(&own, &shape))
        ours =
            lk_apply1("reshape", ours, lk_phrase_of("shape: %s", lk_shape_text(&shape).text).text);
    if (!lk_poisoned(ours) && ours->type.dtype != dtype)
        ours = lk_apply1("cast", ours, lk_phrase_of("type: %s", lk_dtype_name(dtype)).text);
    return replace(a, port->var, ours);
}

static lk_status bind_inputs(adoption *a)
{
    const lk_attr *bind =
        a->file->is_trained ? NULL : lk_attr_get(lk_attr_get(a->settings, "model"), "bind");
    const lk_model_port *port;
    for (size_t i = 0; bind && i < bind->children.count; i++)
        LK_TRY(lk_signature_input(&a->signature, bind->children.items[i]->key, &port));
    for (size_t i = 0; i < a->signature.inputs.count; i++) {
        port = &a->signature.inputs.items[i];
        if (port->var && a->uses[port->var->id])
            LK_TRY(bind_input(
                a, port,
                lk_var_named(a->into, lk_model_file_feeder(a->file, a->settings, port->name, i))));
    }
    return LK_OK;
}

static lk_status convert_parameter(adoption *a, lk_node *theirs)
{
    const lk_type *type = &theirs->outputs[0].type;
    void *values;
    LK_TRY(lk_parameter_realize(theirs));
    lk_var ours =
        lk_op_apply(a->into, &lk_op_parameter, theirs->name, lk_attr_copy(theirs->attrs), NULL, 0);
    LK_TRY(replace(a, theirs->outputs, ours));
    LK_TRY(lk_parameter_overwrite(ours->node, &values));
    for (int64_t i = 0, count = lk_shape_count(&type->shape); i < count; i++)
        lk_value_set(values, ours->type.dtype, i, lk_value_get(theirs->values, type->dtype, i));
    return LK_OK;
}

static lk_status change_precision(adoption *a)
{
    for (size_t n = 0; a->from->precision != a->into->precision && n < a->from->nodes.count; n++) {
        lk_node *node = a->from->nodes.items[n];
        if (!lk_node_is_live(node, a->uses) || node->outputs[0].type.dtype != a->from->precision ||
            !lk_options_have(node->op->attributes, "type"))
            continue;
        LK_TRY(lk_attr_put(node->attrs, "type", lk_attr_text(lk_dtype_name(a->into->precision))));
        if (node->op == &lk_op_parameter)
            LK_TRY(convert_parameter(a, node));
    }
    return LK_OK;
}

/* Frees the names that the job gives to other things. The file's graph is not searched again. */
static void drop_taken_names(const adoption *a)
{
    for (size_t n = 0; n < a->from->nodes.count; n++) {
        lk_node *node = a->from->nodes.items[n];
        if (!node->name || node->op->needs_name)
            continue;
        if (lk_var_named(a->into, node->name) ||
            (!a->file->is_trained && node->op == &lk_op_alias &&
             fnmatch("output_[0-9]*", node->name, 0) == 0)) {
            free(node->name);
            node->name = NULL;
        }
    }
    lk_table_clear(&a->from->names);
}

static lk_status name_references(adoption *a, lk_vars *all, lk_var *first)
{
    for (size_t i = 0; i < a->references.names.count; i++) {
        const char *name = a->references.names.items[i];
        lk_var var = a->clones.items[i];
        if (lk_var_named(a->into, name) != var)
            var = lk_op_apply(a->into, &lk_op_alias, name, lk_attr_new(LK_ATTR_MAP), &var, 1);
        LK_TRY(lk_var_status(var));
        LK_TRY(LK_PUSH(*all, var));
        *first = strcmp(name, "output_0") == 0 ? var : *first;
    }
    return LK_OK;
}

/* All notes but the signature, which is the job's from here on. */
static lk_status take_notes(adoption *a)
{
    if (!a->from->notes)
        return LK_OK;
    if (!(a->into->notes = lk_attr_copy(a->from->notes)))
        return LK_ERR_NOMEM;
    lk_attr_remove(a->into->notes, "inputs");
    lk_attr_remove(a->into->notes, "outputs");
    for (size_t i = 0; i < a->signature.inputs.count; i++) {
        const char *name = a->signature.inputs.items[i].name;
        LK_TRY(lk_legend_follow_input(a->from, name, a->into,
                                      lk_model_file_feeder(a->file, a->settings, name, i)));
    }
    return LK_OK;
}

static lk_status declare_outputs(adoption *a)
{
    bool has_names = lk_attr_get(a->from->notes, "outputs"); /* which outlive the nodes' own */
    for (size_t i = 0; i < a->kept.count; i++) {
        lk_var var = a->clones.items[a->references.names.count + i];
        LK_TRY(lk_model_add_output(a->into,
                                   (lk_model_port){has_names ? a->kept.items[i].name : NULL, var}));
    }
    return LK_OK;
}

static lk_status adopt(adoption *a, lk_vars *all, lk_var *first)
{
    LK_TRY(lk_model_list_inputs(a->from, &a->signature.inputs));
    LK_TRY(lk_model_list_outputs(a->from, &a->signature.outputs));
    LK_TRY(lk_references_list(&a->references, a->file, a->settings));
    LK_TRY(choose_roots(a));
    LK_TRY(bind_inputs(a));
    LK_TRY(change_precision(a));
    LK_TRY(LK_RESERVE(a->clones, a->roots.count));
    drop_taken_names(a);
    LK_TRY(lk_clone(a->roots.items, a->roots.count, a->replaced.items, a->replacements.items,
                    a->replaced.count, a->into, NULL, a->clones.items));
    LK_TRY(name_references(a, all, first));
    LK_TRY(take_notes(a));
    return declare_outputs(a);
}

lk_status lk_model_file_adopt(const lk_model_file *file, const lk_attr *settings, lk_graph *graph,
                              lk_vars *all, lk_var *first)
{
    adoption a = {file, settings, file->graph, graph};
    lk_status status = adopt(&a, all, first);
    lk_signature_free(&a.signature);
    lk_references_free(&a.references);
    free(a.roots.items);
    free(a.kept.items);
    free(a.uses);
    free(a.replaced.items);
    free(a.replacements.items);
    free(a.clones.items);
    return status;
}
