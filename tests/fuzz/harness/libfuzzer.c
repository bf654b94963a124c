/* Runs a target under libFuzzer. The seeds go into the corpus, which is the last argument. */
#include "base/file.h"
#include "tests/fuzz/harness/fuzz.h"

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *corpus;

void fuzz_seed(const void *data, size_t size)
{
    static int count;
    if (lk_is_folder(corpus))
        fuzz_require(
            lk_file_replace(lk_phrase_of("%s/seed-%d", corpus, count++).text, data, size) == LK_OK,
            "a seed is kept");
}

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    corpus = (*argv)[*argc - 1];
    fuzz_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one(data, size);
    return 0;
}
