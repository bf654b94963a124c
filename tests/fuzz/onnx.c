/* ONNX models, as they are and for a job's minibatches. */
#include "tests/fuzz/harness/fuzz.h"

#include <string.h>

void fuzz_seeds(void)
{
    fuzz_seed_files("tests/onnx/models/*.onnx");
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static lk_phrase folder;
    if (!*folder.text) {
        static const char weights[64] = {0};
        folder = lk_phrase_of("%s", fuzz_file("weights", weights, sizeof weights));
        *strrchr(folder.text, '/') = '\0';
    }
    fuzz_model(&(lk_import){(const char *)data, size, folder.text, .for_minibatches = size % 2});
}
