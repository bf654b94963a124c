/* Writing a stored model in another format. */
#include "base/file.h"
#include "formats/onnx/export.h"
#include "formats/weights.h"
#include "job/legends.h"
#include "job/stored_model.h"
#include "lockstep/tools.h"
#include "readers/legend.h"

static const lk_option options_table[] = {
    {"format", LK_OPTION_WORD, "null", "by default as the path ends", "native onnx weights"},
    {"weights", LK_OPTION_TEXT, "null", "a safetensors file of values to take first"},
    LK_WEIGHTS_OPTIONS,
    LK_REQUEST_OPTIONS,
    LK_EXPORT_OPTIONS,
    {0},
};

static lk_status write_all_nodes(const lk_graph *model, const char *path)
{
    lk_bytes bytes = {0};
    lk_status status = lk_model_encode(model, &bytes);
    if (status == LK_OK)
        status = lk_file_replace(path, bytes.items, bytes.count);
    free(bytes.items);
    return status;
}

static void warn_of_standardizing(const lk_graph *model, const lk_log *log)
{
    const lk_attr *legend = lk_model_legend(model);
    for (size_t i = 0; legend && i < legend->children.count; i++) {
        const lk_attr *entry = legend->children.items[i];
        if (entry->key && lk_legend_scales(entry))
            lk_say(log,
                   "warning: the reader standardized '%s', which the ONNX model does not do or "
                   "undo; the statistics are in the native model's notes",
                   entry->key);
    }
}

static lk_status export_onnx(lk_graph *model, const char *path, const lk_model_request *request)
{
    lk_signature signature = {0};
    lk_status status = lk_signature_read(model, NULL, &signature);
    if (status == LK_OK)
        status = lk_export_onnx(&signature, request->options, path);
    lk_signature_free(&signature);
    if (status == LK_OK)
        warn_of_standardizing(model, &request->import.log);
    return status;
}

static lk_status check_not_for_onnx(const lk_attr *options)
{
    static const lk_option table[] = {LK_EXPORT_OPTIONS};
    for (size_t i = 0; i < LK_COUNT(table); i++)
        if (lk_get_int(options, table[i].name))
            return lk_fail(LK_ERR_ARGUMENT, "'%s' is only for the format onnx", table[i].name);
    return LK_OK;
}

static lk_status convert(lk_graph *model, const lk_vars *roots, const char *path,
                         const lk_model_request *request)
{
    const lk_attr *options = request->options;
    const lk_log *log = &request->import.log;
    const lk_vars *outputs = &model->outputs;
    if (lk_attr_get(options, "weights"))
        LK_TRY(lk_weights_read(roots, lk_get_text(options, "weights"), options, log));
    if (lk_attr_get(options, "format") ? lk_text_is(options, "format", "onnx")
                                       : lk_ends_in(path, ".onnx"))
        return export_onnx(model, path, request);
    LK_TRY(check_not_for_onnx(options));
    if (lk_text_is(options, "format", "weights"))
        return lk_weights_write(roots, path, options);
    if (!lk_attr_get(options, "format") && !lk_ends_in(path, ".safetensors"))
        lk_say(log, "warning: %s will be a native model, whatever its name", path);
    return request->wanted.count
               ? lk_model_write(outputs->items, outputs->count, outputs->count, path)
               : write_all_nodes(model, path);
}

lk_status lk_model_convert(const char *model, const char *path, const char *options, lk_log_fn *log,
                           void *user)
{
    if (!model || !path)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_convert: the model or the path is NULL");
    lk_model_request request = {.import.log = {log, user}};
    lk_graph *graph = NULL;
    lk_status status = lk_model_request_read(&request, options, options_table, "a conversion");
    if (status == LK_OK)
        status = lk_stored_model_open(model, &request, &graph);
    if (status == LK_OK) /* a side branch has weights too */
        status = convert(graph, request.wanted.count ? &graph->outputs : &graph->parameters, path,
                         &request);
    lk_graph_destroy(graph);
    lk_model_request_free(&request);
    return status;
}
