/* One pass from the outputs back: what is needed, what must be known, and what is not supported. */
#include "formats/onnx/import.h"

typedef struct survey {
    lk_onnx_file *file;
    lk_table seen; /* the unsupported ops */
    LK_LIST(const char *) unsupported;
} survey;

lk_onnx_role lk_onnx_role_of(const lk_onnx_file *file, const char *name)
{
    const lk_onnx_role *role = lk_table_get(&file->roles, name, strlen(name));
    return role ? *role : (lk_onnx_role){0};
}

static lk_status find_role(lk_onnx_file *file, const char *name, lk_onnx_role **role)
{
    if ((*role = lk_table_get(&file->roles, name, strlen(name))))
        return LK_OK;
    if (!(*role = lk_messages_alloc(&file->messages, 1, sizeof **role)))
        return LK_ERR_DATA;
    return lk_table_put(&file->roles, name, strlen(name), *role);
}

static lk_status need(lk_onnx_file *file, const char *name, lk_onnx_role as)
{
    lk_onnx_role *role;
    if (!*name)
        return LK_OK;
    LK_TRY(find_role(file, name, &role));
    role->needed = true;
    role->decisive |= as.decisive;
    role->statistic |= as.statistic;
    role->setting |= as.setting;
    return LK_OK;
}

bool lk_onnx_is_wanted(const lk_import *import, const char *name)
{
    for (size_t i = 0; name && i < import->wanted_count; i++)
        if (strcmp(import->wanted[i], name) == 0)
            return true;
    return false;
}

bool lk_onnx_output_is_wanted(const lk_onnx_file *file, size_t position)
{
    const lk_import *import = file->import;
    return !import->wanted_count ||
           lk_onnx_is_wanted(import, file->model->graph->output[position]->name) ||
           lk_onnx_is_wanted(import, lk_phrase_of("output_%zu", position).text) ||
           lk_onnx_is_wanted(import, lk_phrase_of("%zu", position).text);
}

/* What any of its outputs is. */
static lk_onnx_role role_of_node(const lk_onnx_file *file, const Onnx__Node *node)
{
    lk_onnx_role any = {0};
    for (size_t i = 0; i < node->n_output; i++) {
        lk_onnx_role role = lk_onnx_role_of(file, node->output[i]);
        any.needed |= role.needed;
        any.decisive |= role.decisive;
        any.statistic |= role.statistic;
    }
    return any;
}

bool lk_onnx_node_is_needed(const lk_onnx_file *file, const Onnx__Node *node)
{
    return role_of_node(file, node).needed;
}

static lk_status note_unsupported(survey *s, const Onnx__Node *node, const lk_onnx_op *op)
{
    lk_phrase name = lk_phrase_of("%.60s", lk_onnx_text(node->op_type));
    if (!lk_onnx_is_standard(node->domain))
        lk_phrase_add(&name, " (of %.60s)", node->domain);
    if (op)
        lk_phrase_add(&name, " (of opset %" PRId64 ")", s->file->opset);
    size_t length = strlen(name.text);
    if (lk_table_get(&s->seen, name.text, length))
        return LK_OK;
    char *kept = lk_messages_alloc(&s->file->messages, length + 1, 1);
    if (!kept)
        return LK_ERR_DATA;
    memcpy(kept, name.text, length + 1);
    LK_TRY(lk_table_put(&s->seen, kept, length, kept));
    return LK_PUSH(s->unsupported, kept);
}

static lk_status survey_graph(survey *s, const Onnx__Graph *graph, int depth);

static lk_status survey_body(survey *s, Onnx__Attribute *const *attribute, bool decisive, int depth)
{
    lk_onnx_file *file = s->file;
    Onnx__Graph *body;
    if (depth > LK_ONNX_DEEPEST)
        return lk_fail(LK_ERR_DATA, "its graphs are nested more than %d deep", LK_ONNX_DEEPEST);
    LK_TRY(lk_messages_unpack(&file->messages, &onnx__graph__descriptor, (*attribute)->g.data,
                              (*attribute)->g.len, &body));
    LK_TRY(lk_table_put(&file->bodies, attribute, sizeof(void *), body));
    for (size_t i = 0; i < body->n_output; i++)
        LK_TRY(
            need(file, lk_onnx_text(body->output[i]->name), (lk_onnx_role){.decisive = decisive}));
    return survey_graph(s, body, depth);
}

static lk_onnx_role role_of_input(const lk_onnx_file *file, const lk_onnx_op *op, size_t index,
                                  lk_onnx_role outputs)
{
    unsigned bit = index < LK_ONNX_MOST_INPUTS ? LK_INPUT(index) : 0;
    bool copies = strcmp(op->name, "Identity") == 0 && !file->merges_weights;
    return (lk_onnx_role){
        .decisive = op->decisive & bit || (outputs.decisive && !(op->only_shapes & bit)),
        .statistic =
            copies ? outputs.statistic : index >= 3 && strcmp(op->name, "BatchNormalization") == 0,
        .setting = op->settings & bit};
}

static lk_status survey_node(survey *s, const Onnx__Node *node, int depth)
{
    lk_onnx_file *file = s->file;
    if (!depth && node->n_output && lk_onnx_is_wanted(file->import, node->name))
        LK_TRY(need(file, node->output[0], (lk_onnx_role){0}));
    lk_onnx_role role = role_of_node(file, node);
    if (!role.needed)
        return LK_OK;
    const lk_onnx_op *op = lk_onnx_op_of(node);
    if (!op || file->opset < (op->since ? op->since : LK_ONNX_OLDEST_OPSET))
        LK_TRY(note_unsupported(s, node, op));
    for (size_t i = 0; i < node->n_input; i++)
        LK_TRY(
            need(file, node->input[i], op ? role_of_input(file, op, i, role) : (lk_onnx_role){0}));
    for (size_t i = 0; i < node->n_attribute; i++)
        if (node->attribute[i]->has_g)
            LK_TRY(survey_body(s, &node->attribute[i], role.decisive, depth + 1));
    return LK_OK;
}

static lk_status survey_graph(survey *s, const Onnx__Graph *graph, int depth)
{
    if (graph->n_sparse_initializer)
        return lk_fail(LK_ERR_DATA, "sparse initialisers are not supported");
    for (size_t i = 0; i < graph->n_initializer; i++) {
        lk_onnx_role *role;
        LK_TRY(find_role(s->file, lk_onnx_text(graph->initializer[i]->name), &role));
        if (role->initializer)
            return lk_fail(LK_ERR_DATA, "two initialisers have the name '%s'",
                           lk_onnx_text(graph->initializer[i]->name));
        role->initializer = graph->initializer[i];
    }
    for (size_t i = graph->n_node; i-- > 0;)
        LK_TRY(survey_node(s, graph->node[i], depth));
    return LK_OK;
}

/* PyTorch's newer exporter keeps parameters, buffers and mere numbers all as initialisers. */
static lk_status read_marks(lk_onnx_file *file, Onnx__ValueInfo *const infos[], size_t count)
{
    static const char KEY[] = "pkg.torch.export.graph_signature.InputSpec.kind";
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < infos[i]->n_metadata_props; k++) {
            const Onnx__Entry *entry = infos[i]->metadata_props[k];
            lk_onnx_role *role;
            if (strcmp(lk_onnx_text(entry->key), KEY) != 0)
                continue;
            LK_TRY(find_role(file, lk_onnx_text(infos[i]->name), &role));
            role->mark = strcmp(lk_onnx_text(entry->value), "PARAMETER") == 0 ? LK_ONNX_PARAMETER
                                                                              : LK_ONNX_BUFFER;
            file->has_marks = true;
        }
    }
    return LK_OK;
}

static lk_status refuse_unsupported(const survey *s)
{
    lk_bytes list = {0};
    lk_status status = LK_OK;
    for (size_t i = s->unsupported.count; status == LK_OK && i-- > 0;) {
        lk_phrase item = lk_phrase_of("%s%s", s->unsupported.items[i], i ? ", " : "");
        status = lk_bytes_append(&list, item.text, strlen(item.text));
    }
    if (status == LK_OK)
        status = lk_fail(LK_ERR_DATA, "it needs ONNX ops that are not supported: %s", list.items);
    free(list.items);
    return status;
}

static lk_status survey_model(survey *s)
{
    lk_onnx_file *file = s->file;
    const Onnx__Graph *graph = file->model->graph;
    LK_TRY(read_marks(file, graph->input, graph->n_input));
    LK_TRY(read_marks(file, graph->value_info, graph->n_value_info));
    file->merges_weights =
        !file->has_marks && strcmp(lk_onnx_text(file->model->producer_name), "pytorch") == 0;
    for (size_t i = 0; i < graph->n_output; i++)
        if (lk_onnx_output_is_wanted(file, i))
            LK_TRY(need(file, lk_onnx_text(graph->output[i]->name), (lk_onnx_role){0}));
    for (size_t i = 0; i < file->import->wanted_count; i++)
        LK_TRY(need(file, file->import->wanted[i], (lk_onnx_role){0}));
    LK_TRY(survey_graph(s, graph, 0));
    return s->unsupported.count ? refuse_unsupported(s) : LK_OK;
}

lk_status lk_onnx_survey(lk_onnx_file *file)
{
    survey s = {file};
    lk_status status = survey_model(&s);
    lk_table_free(&s.seen);
    free(s.unsupported.items);
    return status;
}
