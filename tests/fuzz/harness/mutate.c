/* Runs a target on its seeds, and on a fixed series of changes to them. Given files, it runs those
 * instead, such as one that libFuzzer has found. */
#include "base/file.h"
#include "base/hash.h"
#include "tests/fuzz/harness/fuzz.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 2000, MOST_CHANGES = 3, LONGEST_SPAN = 16 };

static LK_LIST(lk_bytes) seeds;

void fuzz_seed(const void *data, size_t size)
{
    lk_bytes seed = {0};
    fuzz_require(size && lk_bytes_append(&seed, data, size) == LK_OK &&
                     LK_PUSH(seeds, seed) == LK_OK,
                 "a seed is kept");
}

static size_t draw(size_t limit)
{
    static uint64_t draws;
    draws++;
    return lk_hash(0, &draws, sizeof draws) % limit;
}

/* There is room for a span more. */
static void change(lk_bytes *b)
{
    static const char telling[] = "\x00\x01\x7f\x80\xff\n\r\t ,.:|\"-e9";
    size_t at = draw(b->count),
           span = 1 + draw((size_t)lk_min(LONGEST_SPAN, (int64_t)(b->count - at)));
    switch (draw(6)) {
    case 0:
        b->items[at] = (char)(b->items[at] ^ 1 << draw(8));
        break;
    case 1:
        b->items[at] = telling[draw(sizeof telling - 1)];
        break;
    case 2:
        memset(b->items + at, draw(2) ? 0xff : 0, span);
        break;
    case 3:
        memmove(b->items + at + span, b->items + at, b->count - at);
        b->count += span;
        break;
    case 4:
        memmove(b->items + at, b->items + at + span, b->count - at - span);
        b->count -= span;
        break;
    default:
        b->count = at;
    }
}

/* The copy has no room after it, so that a sanitizer sees any read beyond. */
static void run(const lk_bytes *input)
{
    uint8_t *copy = lk_alloc(input->count, 1);
    fuzz_require(copy, "there is memory");
    fuzz_one(memcpy(copy, input->items, input->count), input->count);
    free(copy);
}

static void run_changed(const lk_bytes *seed)
{
    lk_bytes changed = {0};
    fuzz_require(LK_RESERVE(changed, seed->count + (size_t)MOST_CHANGES * LONGEST_SPAN) == LK_OK &&
                     lk_bytes_append(&changed, seed->items, seed->count) == LK_OK,
                 "there is memory");
    for (size_t changes = 1 + draw(MOST_CHANGES); changes && changed.count; changes--)
        change(&changed);
    run(&changed);
    free(changed.items);
}

int main(int argc, char *argv[])
{
    fuzz_seeds();
    for (int i = 1; i < argc; i++) {
        lk_bytes file = {0};
        fuzz_require(lk_file_read(argv[i], SIZE_MAX, &file) == LK_OK, "the file reads");
        run(&file);
        free(file.items);
    }
    for (size_t i = 0; argc == 1 && i < seeds.count; i++) {
        int64_t accepted = fuzz_accepted;
        run(&seeds.items[i]);
        fuzz_require(fuzz_accepted > accepted, lk_phrase_of("seed %zu is accepted", i).text);
    }
    int64_t refused = fuzz_refused;
    for (size_t round = 0; argc == 1 && seeds.count && round < ROUNDS; round++)
        run_changed(&seeds.items[round % seeds.count]);
    fuzz_require(argc > 1 || fuzz_refused > refused, "some changes are refused");
    printf("%" PRId64 " accepted, %" PRId64 " refused\n", fuzz_accepted, fuzz_refused);
    return 0;
}
