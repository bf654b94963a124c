#include "formats/model.h"

#include "base/file.h"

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
    lk_bytes bytes = {0};
    char *folder = lk_path_folder(path);
    lk_status status = folder ? lk_file_read(path, SIZE_MAX, &bytes) : LK_ERR_NOMEM;
    import.bytes = bytes.items;
    import.size = bytes.count;
    import.folder = folder;
    if (status == LK_OK)
        status = lk_model_import(path, &import, out);
    free(bytes.items);
    free(folder);
    return status;
}

lk_status lk_model_load(const char *path, lk_graph **out)
{
    if (!path || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_load: the path or out is NULL");
    return lk_model_read(path, (lk_import){0}, out);
}

lk_status lk_model_load_memory(const void *bytes, size_t size, lk_graph **out)
{
    if (!bytes || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_model_load_memory: the bytes or out are NULL");
    return lk_model_import("the model in memory", &(lk_import){bytes, size}, out);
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
