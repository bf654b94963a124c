/* Encodings and numbers. */
#include "tests/fuzz/harness/fuzz.h"

#include "base/encoding.h"
#include "base/number.h"

#include <math.h>
#include <string.h>

void fuzz_seeds(void)
{
    static const char wide[] = "\xff\xfex\0\r\0\x3d\xd8\x00\xde";
    static const char packed[] = "\x1f\x8b\x08\0\0\0\0\0\x02\x03\xab\0\0\x83\x16\xdc\x8c\x01\0\0\0";
    fuzz_seed(wide, sizeof wide - 1);
    fuzz_seed(packed, sizeof packed - 1);
    fuzz_seed_text("-1.00000005960464477539062500001e+00\r\n\xc3\xa9\n\xe9\x80");
    fuzz_seed_text("9007199254740993.0e-22");
    fuzz_seed_text("-12.375e3;");
}

static void check_number(const char *text)
{
    char *end;
    float single, want_single = strtof(text, &end);
    double full, want_full = strtod(text, &end);
    const char *stop = lk_scan_double(text, '.', &full);
    if (!*text || !strchr("+-.0123456789", *text) || strpbrk(text, "xXiInN"))
        return;
    fuzz_require(stop == (end > text && isfinite(want_full) ? end : NULL), "a number ends rightly");
    fuzz_require(!stop || full == want_full, "a float64 is rounded correctly");
    int64_t count = lk_scan_run(&(const char *){text}, '.', ';', false, &full, 1);
    fuzz_require(count == (stop && *stop && strchr(";\r\n", *stop)) &&
                     (!count || full == want_full),
                 "a run reads the same");
    if (stop)
        fuzz_require(lk_scan_float(text, '.', &single) ? single == want_single : isinf(want_single),
                     "a float32 is rounded correctly");
}

void fuzz_one(const uint8_t *data, size_t size)
{
    lk_bytes text = {0};
    fuzz_require(LK_RESERVE(text, size + LK_NUMBER_PADDING) == LK_OK &&
                     lk_bytes_append(&text, data, size) == LK_OK,
                 "there is memory");
    check_number(text.items);
    if (fuzz_outcome(lk_text_to_utf8(&text, 1 << 16)))
        fuzz_require(lk_is_utf8(text.items, text.count) && !text.items[text.count],
                     "the result is a string in UTF-8");
    free(text.items);
}
