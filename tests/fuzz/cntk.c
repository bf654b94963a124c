/* CNTK models. */
#include "tests/fuzz/harness/fuzz.h"

void fuzz_seeds(void)
{
    fuzz_seed_files("tests/graphs/cntk/models/*.model");
}

void fuzz_one(const uint8_t *data, size_t size)
{
    fuzz_model(&(lk_import){(const char *)data, size});
}
