#include "formats/model.h"

#include "base/file.h"
#include "formats/model_bytes.h"
#include "formats/request.h"

lk_status lk_model_import(const char *name, const lk_import *import, lk_graph **out)
{
    const lk_importer *importer;
    *out = NULL;
    lk_status status = lk_importer_for(import->bytes, import->size, &importer);
    if (status == LK_OK)
        status = importer->build(import, out);
    if (status == LK_OK)
        status = lk_signature_check(*out);
    if (status == LK_OK && !import->wanted_count && !(*out)->outputs.count &&
        !lk_attr_count(lk_attr_get((*out)->notes, "outputs")))
        status = lk_fail(LK_ERR_DATA, "its graph has no output");
    if (status == LK_OK)
        return LK_OK;
    lk_graph_destroy(*out);
    *out = NULL;
    return lk_fail_context(status == LK_ERR_NOMEM ? status : LK_ERR_DATA, "%s", name);
}

lk_status lk_model_read(const char *path, lk_import import, lk_graph **out)
{
    *out = NULL;
    lk_model_bytes file = {0};
    char *folder = lk_path_folder(path);
    lk_status status = folder ? lk_model_bytes_open(&file, path) : LK_ERR_NOMEM;
    import.bytes = file.bytes;
    import.size = file.size;
    import.folder = folder;
    if (status == LK_OK)
        status = lk_model_import(path, &import, out);
    lk_model_bytes_close(&file);
    free(folder);
    return status;
}

/* From the file at `path`, or if that is NULL from the bytes. */
static lk_status load(const char *path, const void *bytes, size_t size, const char *options,
                      lk_graph **out)
{
    static const lk_option table[] = {
        LK_REQUEST_OPTIONS,
        {"precision", LK_OPTION_WORD, "null", "mixed; by default the file's", "bfloat16"},
        {0}};
    if (out)
        *out = NULL;
    if ((!path && !bytes) || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_load: the model or out is NULL");
    lk_model_request request = {.import = {bytes, size}};
    lk_status status = lk_model_request_read(&request, options, table, "loading a model");
    if (status == LK_OK)
        status = path ? lk_model_read(path, request.import, out)
                      : lk_model_import("the model in memory", &request.import, out);
    if (status == LK_OK && (status = lk_model_request_cut(&request, *out)) != LK_OK) {
        lk_graph_destroy(*out);
        *out = NULL;
    }
    if (status == LK_OK)
        (*out)->mixed = lk_attr_get(request.options, "precision");
    lk_model_request_free(&request);
    return status;
}

lk_status lk_model_load(const char *path, lk_graph **out)
{
    return load(path, NULL, 0, NULL, out);
}

lk_status lk_model_load_with(const char *path, const char *options, lk_graph **out)
{
    return load(path, NULL, 0, options, out);
}

lk_status lk_model_load_memory(const void *bytes, size_t size, lk_graph **out)
{
    return load(NULL, bytes, size, NULL, out);
}

lk_status lk_model_load_memory_with(const void *bytes, size_t size, const char *options,
                                    lk_graph **out)
{
    return load(NULL, bytes, size, options, out);
}

/* Counts the inputs that have a variable, and finds the one at `index`. */
static size_t find_input(const lk_graph *model, size_t index, lk_var *input)
{
    lk_ports ports = {0};
    size_t count = 0;
    bool listed = model && lk_model_list_inputs(model, &ports) == LK_OK;
    for (size_t i = 0; listed && i < ports.count; i++)
        if (ports.items[i].var && count++ == index)
            *input = ports.items[i].var;
    free(ports.items);
    return count;
}

size_t lk_model_input_count(const lk_graph *model)
{
    lk_var first;
    return find_input(model, 0, &first);
}

lk_var lk_model_input(lk_graph *model, size_t index)
{
    lk_var input = NULL;
    find_input(model, index, &input);
    return input ? input : lk_reject(model, LK_ERR_ARGUMENT, "there is no input %zu", index);
}

size_t lk_model_output_count(const lk_graph *model)
{
    return model ? model->outputs.count : 0;
}

lk_var lk_model_output(lk_graph *model, size_t index)
{
    if (index >= lk_model_output_count(model))
        return lk_reject(model, LK_ERR_ARGUMENT, "there is no output %zu", index);
    return model->outputs.items[index];
}
