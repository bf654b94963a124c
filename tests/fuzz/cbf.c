#include "tests/fuzz/harness/fuzz.h"

#include "base/file.h"
#include "readers/cbf.h"

static const lk_field stored[] = {
    {"x", LK_FLOAT64, {1, {2}}, 0, "time"},
    {"y", LK_FLOAT32, {1, {3}}, 3},
};

void fuzz_seeds(void)
{
    lk_value *values[2];
    lk_dataset *data = NULL;
    lk_bytes file = {0};
    const char *path = fuzz_file("a", "", 0);
    fuzz_require(
        lk_value_from_array(LK_FLOAT64, &stored[0].shape, (double[]){1, 2, 3, 4, 5, 6}, 3,
                            &values[0]) == LK_OK &&
            lk_value_set_sequences(values[0], (int64_t[]){2, 1}, NULL, 2) == LK_OK &&
            lk_value_from_indices(3, (int64_t[]){2, 0}, 2, &values[1]) == LK_OK &&
            lk_dataset_of_values(stored, (const lk_value *const *)values, 2, &data) == LK_OK &&
            lk_cbf_write(data, path) == LK_OK && lk_file_read(path, SIZE_MAX, &file) == LK_OK,
        "a seed is written");
    fuzz_seed(file.items, file.count);
    free(file.items);
    lk_dataset_close(data);
    lk_value_destroy(values[0]);
    lk_value_destroy(values[1]);
}

/* Six inputs are more than the index has room for. */
void fuzz_one(const uint8_t *data, size_t size)
{
    static const lk_field many[] = {
        {"a", LK_FLOAT32, {1, {2}}, 0, "time"},
        {"b", LK_FLOAT32, {1, {2}}, 0, "time", true},
        {"c", LK_FLOAT64, {1, {3}}},
        {"d", LK_FLOAT32, {1, {3}}, 0, "other"},
        {"e", LK_FLOAT64, {1, {3}}, 3},
        {"f", LK_FLOAT32, {1, {3}}, .sparse = true},
    };
    fuzz_file("a", data, size);
    fuzz_source("{format: cbf, path: a}", stored, LK_COUNT(stored));
    fuzz_source("{format: cbf, path: a, fields: {a: x, b: x, c: y, d: y, e: y, f: y}}", many,
                LK_COUNT(many));
}
