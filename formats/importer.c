#include "formats/importer.h"

static const lk_importer *const importers[] = {
    &lk_importer_native,
    &lk_importer_cntk,
    &lk_importer_onnx,
};

lk_status lk_importer_for(const char *bytes, size_t size, const lk_importer **out)
{
    for (size_t i = 0; i < LK_COUNT(importers); i++) {
        *out = importers[i];
        if (size && (*out)->recognises(bytes, size))
            return LK_OK;
    }
    return lk_fail(LK_ERR_DATA, "%s",
                   size ? "this is not a model: it is neither safetensors, ONNX nor CNTK v2"
                        : "it is empty, and so not a model");
}

const lk_given_input *lk_import_given(const lk_import *import, const char *name, size_t position)
{
    const lk_given_input *by_position = NULL;
    for (size_t i = 0; i < import->given_count; i++) {
        if (strcmp(import->given[i].name, name) == 0)
            return &import->given[i];
        if (strcmp(import->given[i].name, lk_phrase_of("%zu", position).text) == 0)
            by_position = &import->given[i];
    }
    return by_position;
}
