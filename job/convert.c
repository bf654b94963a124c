/* Writing a stored model in another format. */
#include "base/file.h"
#include "formats/weights.h"
#include "job/stored_model.h"
#include "lockstep/tools.h"

#include <strings.h>

static const lk_option options_table[] = {
    {"format", LK_OPTION_WORD, "null", "by default as the path ends", "native weights"},
    {"weights", LK_OPTION_TEXT, "null", "a safetensors file of values to take first"},
    LK_WEIGHTS_OPTIONS,
    LK_REQUEST_OPTIONS,
    {0},
};

static bool ends_with(const char *path, const char *ending)
{
    return strlen(path) >= strlen(ending) &&
           strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}

static lk_status write_all_nodes(const lk_graph *model, const char *path)
{
    lk_bytes bytes = {0};
    lk_status status = lk_model_encode(model, &bytes);
    if (status == LK_OK)
        status = lk_file_replace(path, bytes.items, bytes.count);
    free(bytes.items);
    return status;
}

static lk_status convert(lk_graph *model, const lk_vars *roots, const char *path,
                         const lk_request *request)
{
    const lk_attr *options = request->options;
    const lk_log *log = &request->import.log;
    const lk_vars *outputs = &model->outputs;
    if (lk_attr_get(options, "weights"))
        LK_TRY(lk_weights_read(roots, lk_get_text(options, "weights"), options, log));
    if (lk_text_is(options, "format", "weights"))
        return lk_weights_write(roots, path, options);
    if (!lk_attr_get(options, "format") && !ends_with(path, ".safetensors"))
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
    lk_request request = {.import.log = {log, user}};
    lk_graph *graph = NULL;
    lk_status status = lk_request_read(&request, options, options_table, "a conversion");
    if (status == LK_OK)
        status = lk_stored_model_open(model, &request, &graph);
    if (status == LK_OK) /* a side branch has weights too */
        status = convert(graph, request.wanted.count ? &graph->outputs : &graph->parameters, path,
                         &request);
    lk_graph_destroy(graph);
    lk_request_free(&request);
    return status;
}
