/* The files of speech. The first byte says which of them the rest is; the others are sound. */
#include "tests/fuzz/harness/fuzz.h"

#include <string.h>

#define FILE_OF(name, content)                 \
    {                                          \
        (name), (content), sizeof(content) - 1 \
    }

/* Each has three frames of two values. */
#define PLAIN "\0\0\0\3\0\1\x86\xa0\0\x08\0\x09?\0\0\0@\0\0\0A\0\0\0B\0\0\0C\0\0\0D\0\0\0"
#define COMPRESSED "\7\0\0\0\xa0\x86\1\0\4\0\x09\x14\0\0\0@\0\0\0?\0\0\0?\0\0\0@aabbccddeeff##"

static const struct {
    const char *name, *content;
    size_t size;
} files[] = {
    FILE_OF("a.fea", PLAIN),
    FILE_OF("b.fea", COMPRESSED),
    FILE_OF("list", "u/v.mfc=a.fea[1,2]\r\n\n\"w\" = ...\\b.fea\na.fea"),
    FILE_OF("labels",
            "#!MLF!#\n\"*/w.lab\"\n0 100000 x -1.5 y\n100000 100000 y\n100000 300000 y\n.\n"
            "#!MLF!#\n\"u/v.rec\"\n0 2 y\n.\n\"a\"\n0 3 x\n."),
    FILE_OF("states", "x\n\ny\n"),
    FILE_OF("numbers", "#!MLF!#\n\"a\"\n0 2 x 1\n2 3 0\n.\n\"b\"\n2\n1\n.\n"),
};

void fuzz_seeds(void)
{
    for (size_t i = 0; i < LK_COUNT(files); i++) {
        char seed[200] = {(char)i};
        memcpy(seed + 1, files[i].content, files[i].size);
        fuzz_seed(seed, 1 + files[i].size);
        fuzz_file(files[i].name, files[i].content, files[i].size);
    }
}

/* A path in a list could lead anywhere, so only those that stay in its folder are tried. */
static bool leaves_the_folder(const uint8_t *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        bool is_separator = text[i] == '/' || text[i] == '\\';
        bool follows_name = i && text[i - 1] >= 'a' && text[i - 1] <= 'z';
        bool follows_dots = i > 2 && memcmp(text + i - 3, "...", 3) == 0;
        if (is_separator && !follows_name && !follows_dots)
            return true;
    }
    return size && *text == 0x1f; /* gzip could hide one */
}

void fuzz_one(const uint8_t *data, size_t size)
{
    static const lk_field sequences[] = {{"x", LK_FLOAT32, {1, {8}}, 0, "time"},
                                         {"y", LK_FLOAT32, {1, {3}}, 3, "time"}};
    static const lk_field frames[] = {{"x", LK_FLOAT64, {2, {4, 2}}},
                                      {"y", LK_FLOAT32, {1, {3}}, 3}};
    static const char joined[] = "[{format: htk, path: list, input: x, context: [1, 2]}, "
                                 "{format: mlf, path: labels, states: states, input: y}]";
    size_t which = size ? *data % LK_COUNT(files) : 0;
    const char *name = files[which].name;
    if (!size || (strcmp(name, "list") == 0 && leaves_the_folder(data + 1, size - 1)))
        return;
    fuzz_file(name, data + 1, size - 1);
    if (strcmp(name, "numbers") == 0) {
        fuzz_source("{format: mlf, path: numbers, labels: segments}", &sequences[1], 1);
        fuzz_source("{format: mlf, path: numbers, labels: boundaries, period: 50}", &sequences[1],
                    1);
    } else {
        fuzz_source(joined, size % 2 ? sequences : frames, 2);
    }
    fuzz_file(name, files[which].content, files[which].size);
}
