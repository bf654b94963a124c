/* npy, idx and tokens, packed or not. */
#include "tests/fuzz/harness/fuzz.h"

#include <string.h>
#include <zlib.h>

static void seed_npy(const char *type, const char *column_major, const char *shape, size_t bytes)
{
    lk_phrase file =
        lk_phrase_of("\x93NUMPY\x01???{'descr': '%s', 'fortran_order': %s, 'shape': %s}", type,
                     column_major, shape);
    size_t size = strlen(file.text);
    memcpy(file.text + 7, (char[]){0, (char)(size - 10), 0}, 3);
    memset(file.text + size, 0, bytes);
    fuzz_seed(file.text, size + bytes);
}

void fuzz_seeds(void)
{
    static const unsigned char idx[] = {0, 0, 8, 2, 0, 0, 0, 1, 0, 0, 0, 6, 1, 2, 0, 1, 2, 0};
    seed_npy("<f4", "False", "(2, 2, 3)", 48);
    seed_npy(">i2", "True", "(3, 2, 3)", 36);
    seed_npy("<f2", "False", "(2, 4)", 16);
    fuzz_seed(idx, sizeof idx);

    unsigned char packed[100];
    z_stream z = {(Bytef *)idx, sizeof idx, .next_out = packed, sizeof packed};
    fuzz_require(deflateInit2(&z, 9, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY) == Z_OK &&
                     deflate(&z, Z_FINISH) == Z_STREAM_END && deflateEnd(&z) == Z_OK,
                 "zlib packs a seed");
    fuzz_seed(packed, z.total_out);
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static const lk_field dense = {"x", LK_FLOAT32, {2, {2, 3}}};
    static const lk_field ids[] = {{"x", LK_FLOAT32, {1, {3}}, 3, "time"},
                                   {"y", LK_FLOAT32, {1, {1}}, 0, "time"}};
    const char *source = size && *data == 0x93 ? "{format: npy, path: a, input: x}"
                                               : "{format: idx, path: a, input: x}";
    fuzz_file("a", data, size);
    fuzz_source(source, &dense, 1);
    fuzz_source(source, ids, 1);
    fuzz_source(
        lk_phrase_of("{format: tokens, path: a, type: uint%d, length: 3, stride: %zu, skip: "
                     "%zu, input: x, label: y}",
                     8 << size % 3, 1 + size % 5, size % 4)
            .text,
        ids, 2);
}
