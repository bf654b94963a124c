/* The native format: safetensors, with the graph in the metadata. */
#include "formats/model.h"

#include "base/file.h"
#include "formats/safetensors.h"
#include "graph/cycles.h"
#include "graph/inference.h"
#include "graph/ops/delay.h"
#include "graph/parameter.h"

enum { FORMAT_VERSION = 1 };

static const char VERSION_KEY[] = "lockstep.model", GRAPH_KEY[] = "lockstep.graph",
                  NOTES_KEY[] = "lockstep.notes";

/* A variable is stored as its node's position among the stored nodes. */
static lk_status put_positions(lk_attr *map, const char *key, const lk_var vars[], size_t count,
                               const size_t positions[])
{
    lk_attr *list = lk_attr_new(LK_ATTR_LIST);
    LK_TRY(lk_attr_put(map, key, list));
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_attr_append(list, lk_attr_int((int64_t)positions[lk_settled(vars[i])->id])));
    return LK_OK;
}

static lk_status describe_node(lk_attr *nodes, const lk_node *node, const size_t positions[])
{
    LK_TRY(lk_check_closed(node));
    if (!node->attrs)
        return lk_fail(LK_ERR_ARGUMENT, "a model cannot hold a %s", node->op->name);
    lk_attr *entry = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_append(nodes, entry));
    LK_TRY(lk_attr_put(entry, "op", lk_attr_text(node->op->name)));
    if (node->name)
        LK_TRY(lk_attr_put(entry, "name", lk_attr_text(node->name)));
    LK_TRY(put_positions(entry, "in", node->inputs, node->input_count, positions));
    return lk_attr_put(entry, "attributes", lk_attr_copy(node->attrs));
}

typedef struct writer {
    size_t *positions; /* each variable's uses, until its node is stored */
    lk_attr *description, *notes, *metadata;
    lk_tensor_file file;
    LK_LIST(lk_node *) parameters;
    lk_vars placeholders;
} writer;

static lk_status describe_graph(writer *w, const lk_graph *graph)
{
    lk_attr *top = w->description = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(top, "seed", lk_attr_int((int64_t)graph->seed)));
    LK_TRY(lk_attr_put(top, "precision", lk_attr_text(lk_dtype_name(graph->precision))));
    lk_attr *nodes = lk_attr_new(LK_ATTR_LIST);
    LK_TRY(lk_attr_put(top, "nodes", nodes));
    for (size_t n = 0; n < graph->nodes.count; n++) {
        lk_node *node = graph->nodes.items[n];
        const lk_type *type = &node->outputs[0].type;
        if (!lk_node_is_live(node, w->positions) || lk_settled(node->outputs) != node->outputs)
            continue;
        w->positions[node->outputs[0].id] = nodes->children.count;
        LK_TRY(describe_node(nodes, node, w->positions));
        if (node->op == &lk_op_parameter) {
            LK_TRY(LK_PUSH(w->parameters, node));
            LK_TRY(LK_PUSH(w->file.tensors, (lk_tensor){node->name, type->dtype, type->shape}));
        }
        if (node->target)
            LK_TRY(LK_PUSH(w->placeholders, lk_output(node, 0)));
    }
    for (size_t i = 0; i < w->placeholders.count; i++) {
        lk_var open = w->placeholders.items[i];
        LK_TRY(lk_attr_put(lk_attr_item(nodes, w->positions[open->id]), "target",
                           lk_attr_int((int64_t)w->positions[open->node->target->id])));
    }
    return LK_OK;
}

static lk_status put_notes(writer *w, const lk_graph *graph, const lk_var outputs[], size_t count)
{
    if (!graph->notes)
        return LK_OK;
    if (!(w->notes = lk_attr_copy(graph->notes)))
        return LK_ERR_NOMEM;
    if (!lk_model_has_outputs(graph, outputs, count))
        lk_attr_remove(w->notes, "outputs");
    return lk_safetensors_put_json(w->metadata, NOTES_KEY, w->notes);
}

static lk_status encode(writer *w, const lk_graph *graph, const lk_var roots[], size_t count,
                        size_t output_count)
{
    const lk_var *outputs = output_count ? roots + count - output_count : NULL;
    LK_TRY(lk_graph_count_uses(graph, roots, count, &w->positions));
    LK_TRY(describe_graph(w, graph));
    LK_TRY(put_positions(w->description, "outputs", outputs, output_count, w->positions));
    w->metadata = lk_attr_new(LK_ATTR_MAP);
    LK_TRY(lk_attr_put(w->metadata, VERSION_KEY,
                       lk_attr_text(lk_phrase_of("%d", FORMAT_VERSION).text)));
    LK_TRY(lk_safetensors_put_json(w->metadata, GRAPH_KEY, w->description));
    LK_TRY(put_notes(w, graph, outputs, output_count));
    LK_TRY(lk_safetensors_lay_out(&w->file, w->metadata));
    for (size_t i = 0; i < w->parameters.count; i++) {
        const lk_tensor *tensor = &w->file.tensors.items[i];
        LK_TRY(lk_parameter_read(w->parameters.items[i]->outputs, tensor->data,
                                 (size_t)tensor->bytes));
    }
    return LK_OK;
}

static void writer_free(writer *w)
{
    free(w->positions);
    free(w->parameters.items);
    free(w->placeholders.items);
    lk_attr_free(w->description);
    lk_attr_free(w->notes);
    lk_attr_free(w->metadata);
    lk_tensor_file_free(&w->file);
}

lk_status lk_model_write(const lk_var roots[], size_t count, size_t output_count, const char *path)
{
    LK_TRY(lk_vars_check(roots, count));
    writer w = {0};
    lk_status status = encode(&w, roots[0]->graph, roots, count, output_count);
    if (status == LK_OK)
        status = lk_file_replace(path, w.file.bytes.items, w.file.bytes.count);
    writer_free(&w);
    return status;
}

static lk_status list_all(const lk_graph *model, lk_vars *roots)
{
    for (size_t n = 0; n < model->nodes.count; n++)
        LK_TRY(LK_PUSH(*roots, model->nodes.items[n]->outputs));
    for (size_t i = 0; i < model->outputs.count; i++)
        LK_TRY(LK_PUSH(*roots, model->outputs.items[i]));
    return LK_OK;
}

lk_status lk_model_encode(const lk_graph *model, lk_bytes *bytes)
{
    writer w = {0};
    lk_vars roots = {0};
    lk_status status = list_all(model, &roots);
    if (status == LK_OK)
        status = encode(&w, model, roots.items, roots.count, model->outputs.count);
    *bytes = w.file.bytes;
    w.file.bytes = (lk_bytes){0};
    writer_free(&w);
    free(roots.items);
    return status;
}

lk_status lk_model_save(const lk_var outputs[], size_t count, const char *path)
{
    return path ? lk_model_write(outputs, count, count, path)
                : lk_fail(LK_ERR_ARGUMENT, "lk_model_save: the path is NULL");
}

static const lk_option graph_keys[] = {
    {"seed", LK_OPTION_WHOLE, NULL, "of its random ops"},
    {"precision", LK_OPTION_WORD, NULL, "its default type", "float32 float64"},
    {"nodes", LK_OPTION_MAP, NULL, "its ops", .list_limit = LK_ANY_LENGTH},
    {"outputs", LK_OPTION_WHOLE, NULL, "positions of nodes", .list_limit = LK_ANY_LENGTH},
    {0},
};

static const lk_option node_keys[] = {
    {"op", LK_OPTION_TEXT, NULL, "its op"},
    {"name", LK_OPTION_TEXT, "null", "its name"},
    {"in", LK_OPTION_WHOLE, NULL, "positions of nodes", .list_limit = LK_ANY_LENGTH},
    {"attributes", LK_OPTION_MAP, NULL, "the op's attributes"},
    {"target", LK_OPTION_WHOLE, "null", "the position of what a placeholder stands for"},
    {0},
};

typedef struct reader {
    lk_tensor_file file;
    lk_attr *description;
    lk_graph *graph;
    lk_vars built, inputs;
} reader;

static lk_status resolve(const reader *r, const lk_attr *positions, lk_vars *vars)
{
    vars->count = 0;
    for (size_t i = 0; i < lk_attr_count(positions); i++) {
        size_t position = (size_t)lk_attr_item(positions, i)->integer;
        if (position >= r->built.count)
            return lk_fail(LK_ERR_DATA, "node %zu is used before it is defined", position);
        LK_TRY(LK_PUSH(*vars, r->built.items[position]));
    }
    return LK_OK;
}

static lk_status take_values(const reader *r, lk_var parameter)
{
    const lk_tensor *tensor;
    void *values;
    LK_TRY(lk_safetensors_find(&r->file, parameter->node->name, parameter->type.dtype,
                               &parameter->type.shape, &tensor));
    LK_TRY(lk_parameter_overwrite(parameter->node, &values));
    lk_tensor_convert(tensor, tensor->dtype, values);
    return LK_OK;
}

/* A stored op is whole. One that made parameters or layers could outgrow its file. */
static lk_status build_node(reader *r, lk_attr *entry)
{
    const lk_op_def *op;
    LK_TRY(lk_options_check(entry, node_keys, "a node"));
    LK_TRY(lk_op_select(entry, &op));
    LK_TRY(resolve(r, lk_attr_get(entry, "in"), &r->inputs));
    lk_var var = lk_op_apply(r->graph, op, lk_get_text(entry, "name"),
                             lk_attr_copy(lk_attr_get(entry, "attributes")), r->inputs.items,
                             r->inputs.count);
    LK_TRY(lk_var_status(var));
    LK_TRY(LK_PUSH(r->built, var));
    if (r->graph->nodes.count != r->built.count || var->node->op != op)
        return lk_fail(LK_ERR_DATA, "node %zu, a %s, lacks its parameters", r->built.count - 1,
                       op->name);
    return op == &lk_op_parameter ? take_values(r, var) : LK_OK;
}

static lk_status close_cycles(reader *r, const lk_attr *nodes)
{
    for (size_t i = 0; i < r->built.count; i++) {
        LK_TRY(resolve(r, lk_attr_get(lk_attr_item(nodes, i), "target"), &r->inputs));
        if (r->inputs.count) {
            LK_TRY(lk_check_replacement(r->built.items[i], r->inputs.items[0]));
            lk_close(r->built.items[i], r->inputs.items[0]);
        }
        LK_TRY(lk_check_closed(r->built.items[i]->node));
    }
    return lk_check_cycles(r->graph); /* once, since it walks the whole graph */
}

static lk_status decode(reader *r)
{
    LK_TRY(lk_safetensors_parse(&r->file));
    if (lk_safetensors_metadata(&r->file, "lockstep.checkpoint"))
        return lk_fail(
            LK_ERR_DATA,
            "this is a checkpoint, not a model; train the run to its end, and name its folder");
    if (!lk_safetensors_metadata(&r->file, VERSION_KEY))
        return lk_fail(LK_ERR_DATA, "these are tensors with no graph, and not a model; give them "
                                    "to one as a job's model.weights, or with convert --weights");
    LK_TRY(lk_safetensors_check_version(&r->file, VERSION_KEY, "model", FORMAT_VERSION));
    LK_TRY(lk_safetensors_get_json(&r->file, GRAPH_KEY, &r->description));
    LK_TRY(lk_options_check(r->description, graph_keys, "its graph"));
    LK_TRY(lk_graph_new((uint64_t)lk_get_int(r->description, "seed"),
                        lk_dtype_named(lk_get_text(r->description, "precision")), &r->graph));
    const lk_attr *nodes = lk_attr_get(r->description, "nodes");
    for (size_t i = 0; i < lk_attr_count(nodes); i++)
        LK_TRY(build_node(r, lk_attr_item(nodes, i)));
    LK_TRY(close_cycles(r, nodes));
    LK_TRY(resolve(r, lk_attr_get(r->description, "outputs"), &r->graph->outputs));
    if (lk_safetensors_metadata(&r->file, NOTES_KEY))
        LK_TRY(lk_safetensors_get_json(&r->file, NOTES_KEY, &r->graph->notes));
    return LK_OK;
}

static lk_status build(const lk_import *import, lk_graph **graph)
{
    reader r = {lk_tensor_file_on(import->bytes, import->size)};
    lk_status status = decode(&r);
    *graph = r.graph;
    lk_tensor_file_free(&r.file);
    lk_attr_free(r.description);
    free(r.built.items);
    free(r.inputs.items);
    return status;
}

/* The header's size, whose upper bytes are 0, and its opening brace. */
static bool recognises(const char *bytes, size_t size)
{
    return size > 8 && !memcmp(bytes + 5, "\0\0\0", 3) && bytes[8] == '{';
}

const lk_importer lk_importer_native = {"safetensors", recognises, build};
