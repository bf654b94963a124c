/* Loads an ONNX model. */
#include "formats/onnx/import.h"

/* A model starts with its IR version, field 1, which is a small number. */
static bool recognises(const char *bytes, size_t size)
{
    enum { VARINT_FIELD_1 = 8, NEWEST_PLAUSIBLE = 64 };
    return size >= 2 && bytes[0] == VARINT_FIELD_1 && bytes[1] > 0 && bytes[1] < NEWEST_PLAUSIBLE;
}

static lk_status unpack(lk_onnx_file *file)
{
    const lk_import *import = file->import;
    lk_status status = lk_messages_unpack(&file->messages, &onnx__model__descriptor, import->bytes,
                                          import->size, &file->model);
    if (status != LK_OK)
        return lk_fail_context(status, "as an ONNX model");
    const Onnx__Model *model = file->model;
    if (!model->graph || !model->graph->n_output || !model->n_opset_import)
        return lk_fail(LK_ERR_DATA, "as an ONNX model, it is truncated or damaged: it has no %s",
                       !model->graph            ? "graph"
                       : model->graph->n_output ? "opset"
                                                : "output");
    for (size_t i = 0; i < model->n_opset_import; i++)
        if (lk_onnx_is_standard(model->opset_import[i]->domain))
            file->opset = model->opset_import[i]->version;
    if (file->opset > LK_ONNX_NEWEST_OPSET)
        lk_say(&import->log, "warning: the model's opset is %" PRId64 "; its ops are read as of %d",
               file->opset, LK_ONNX_NEWEST_OPSET);
    return LK_OK;
}

/* That of its first input of reals. */
static lk_dtype precision_of(const Onnx__Graph *graph)
{
    for (size_t i = 0; i < graph->n_input; i++) {
        const lk_expr_type *type = lk_onnx_declared_type(graph->input[i]);
        if (type->bits && lk_dtype_is_real(type->dtype))
            return type->dtype;
    }
    return LK_FLOAT32;
}

static lk_status walk_model(const lk_onnx_file *file, bool whole, bool may_mix, lk_graph **graph)
{
    LK_TRY(lk_graph_new(0, precision_of(file->model->graph), graph));
    lk_onnx_walk walk = {file};
    lk_builder *b = &walk.builder;
    lk_builder_start(b, *graph, file->import->size);
    b->whole = whole;
    b->may_mix = may_mix;
    lk_onnx_define_inputs(&walk);
    lk_onnx_walk_nodes(&walk, file->model->graph);
    lk_onnx_finish(&walk);
    lk_status status = lk_builder_failed(b) ? lk_error_raise(&b->error) : LK_OK;
    if (status != LK_OK && b->rows[LK_BY_TIME] && !file->import->for_minibatches)
        status = lk_fail_context(status, "with the open length of an input taken as a sequence's "
                                         "(to fix it, give its shape)");
    lk_messages_free(&b->memory);
    lk_table_free(&walk.values);
    free(walk.named.items);
    free(walk.stores.items);
    return status;
}

static lk_status build_graph(const lk_onnx_file *file, lk_graph **graph)
{
    bool may_be_whole = !file->import->for_minibatches && lk_onnx_sizes_are_known(file);
    lk_status status = walk_model(file, false, !may_be_whole, graph);
    if (status == LK_OK || !may_be_whole)
        return status;
    lk_graph_destroy(*graph);
    *graph = NULL;
    return walk_model(file, true, false, graph);
}

static lk_status build(const lk_import *import, lk_graph **graph)
{
    lk_onnx_file file = {import, lk_messages_for(import->size, LK_ONNX_DEEPEST)};
    lk_status status = unpack(&file);
    if (status == LK_OK)
        status = lk_onnx_survey(&file);
    if (status == LK_OK)
        status = build_graph(&file, graph);
    lk_table_free(&file.roles);
    lk_table_free(&file.bodies);
    lk_messages_free(&file.messages);
    return status;
}

const lk_importer lk_importer_onnx = {"ONNX", recognises, build};
