#include "job/fingerprints.h"

#include "base/hash.h"

#include <inttypes.h>
#include <string.h>

/* It covers the name, so that the order of the tensors does not matter. */
static lk_phrase fingerprint_of(const lk_tensor *tensor)
{
    uint64_t hash = lk_hash(0, tensor->name, strlen(tensor->name));
    return lk_phrase_of("%08" PRIx32, (uint32_t)lk_hash(hash, tensor->data, (size_t)tensor->bytes));
}

lk_status lk_fingerprints_write(const lk_tensor_file *state, lk_bytes *text)
{
    for (size_t i = 0; i < state->tensors.count; i++) {
        lk_phrase one =
            lk_phrase_of("%s%s", i ? " " : "", fingerprint_of(&state->tensors.items[i]).text);
        LK_TRY(lk_bytes_append(text, one.text, strlen(one.text)));
    }
    return LK_OK;
}

bool lk_fingerprints_have(const char *text, const lk_tensor *tensor)
{
    return strstr(text, fingerprint_of(tensor).text);
}
