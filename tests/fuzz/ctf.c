#include "tests/fuzz/harness/fuzz.h"

#include "base/text.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("|x 1 -2.5 3e2 |y 1\n|y 0:1|x 2:.5 0:1.\r\n\n|x |y 0 0 1 |# a |# b\r|x 1 |y 2");
    fuzz_seed_text(
        "\xef\xbb\xbf|# title\na |x 1 2 3 |y 2:1\n|x 1:4 |z ?\n\xe9\t|y 1\n\xe9|x 1 2\n");
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static const char *const options[] = {"", "ignore_ids: true", "only_with: y"};
    const lk_field fields[] = {
        {"x", size % 2 ? LK_FLOAT32 : LK_FLOAT64, {1, {3}}, 0, "time", size % 5 == 0},
        {"y", LK_FLOAT32, {1, {3}}, 3},
    };
    fuzz_file("a", data, size);
    fuzz_source(lk_phrase_of("{format: ctf, path: a, %s}", options[size % 7 % 3]).text, fields, 2);
}
