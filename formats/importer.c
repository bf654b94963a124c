#include "formats/importer.h"

static const lk_importer *const importers[] = {
    &lk_importer_native,
    &lk_importer_cntk,
    &lk_importer_onnx,
};

static const char *advice_on(const char *bytes, size_t size)
{
    static const char pickle[] =
        "; if it is PyTorch's pickle, which would run code, export that to "
        "ONNX, or save its state_dict with safetensors";
    static const struct {
        const char *start, *advice;
    } kinds[] = {
        {"PK\3\4", pickle},
        {"\x80\x02", pickle},
        {"\x1f\x8b", "; it is gzip, so unpack it"},
        {"version https://git-lfs", "; it is a pointer of Git LFS, so run git lfs pull"},
    };
    for (size_t i = 0; i < LK_COUNT(kinds); i++)
        if (size >= strlen(kinds[i].start) &&
            memcmp(bytes, kinds[i].start, strlen(kinds[i].start)) == 0)
            return kinds[i].advice;
    return "";
}

lk_status lk_importer_for(const char *bytes, size_t size, const lk_importer **out)
{
    for (size_t i = 0; i < LK_COUNT(importers); i++) {
        *out = importers[i];
        if (size && (*out)->recognises(bytes, size))
            return LK_OK;
    }
    if (!size)
        return lk_fail(LK_ERR_DATA, "it is empty, and so not a model");
    return lk_fail(LK_ERR_DATA,
                   "this is not a model: it is neither safetensors, ONNX nor CNTK v2%s",
                   advice_on(bytes, size));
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
