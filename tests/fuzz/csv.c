/* The first byte chooses the options. */
#include "tests/fuzz/harness/fuzz.h"

#include "base/text.h"

void fuzz_seeds(void)
{
    fuzz_seed_text("0A title\na,b,y\n1,2.5,\"ant \"\"red\"\"\"\r\n\n-.5, 1e3 "
                   ",\"b\ne\"\n,,\n2,\"1,000.5\",\xe9");
    fuzz_seed_text("1sep=;\n1,5;u;0\n;v;2\n1 000,25;;1\n");
    fuzz_seed_text("2k\tA\tb\ty\nu\t1\t2\t0\nu\t3\t4\t0\n\nv\t5\t6\t1\n");
    fuzz_seed_text("3# a b y\n1 2 1\n 3  NA 2\n");
    fuzz_seed_text("4x\n1|\"|7\n2|3|8\n");
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static const struct {
        const char *options;
        lk_field x;
    } choices[] = {
        {"columns: {x: [a, b], y: y}", {"x", LK_FLOAT32, {1, {2}}}},
        {"columns: {x: [0, 1], y: 2}, standardize: true, fill: {0: mean, 1: u}",
         {"x", LK_FLOAT32, {1, {3}}, .sparse = true}},
        {"columns: {x: a..b, y: y}, key: k", {"x", LK_FLOAT64, {1, {2}}, 0, "time"}},
        {"columns: {x: [b, b], y: 2..}, fill: 0, standardize: [b], decimal: comma",
         {"x", LK_FLOAT64, {1, {2}}}},
        {"columns: {x: 0, y: 2}, categorical: y, skip: 1, header: false, quotes: false",
         {"x", LK_FLOAT32, {0}}},
    };
    if (!size)
        return;
    size_t choice = (size_t)(*data & 0xf) % LK_COUNT(choices);
    const lk_field fields[] = {choices[choice].x, {"y", LK_FLOAT32, {1, {3}}, 3}};
    fuzz_file("a", data + 1, size - 1);
    fuzz_source(lk_phrase_of("{format: csv, path: a, %s}", choices[choice].options).text, fields,
                2);
}
