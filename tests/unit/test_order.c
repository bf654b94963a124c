/* An epoch's order, its minibatches, and the table that holds an index. */
#include "readers/dealer.h"
#include "tests/unit/support/check.h"

#include <inttypes.h>

static void expect_each_once(const int64_t numbers[], int64_t count)
{
    bool *seen = new_array(count, sizeof(bool));
    for (int64_t i = 0; i < count; i++) {
        expect(numbers[i] >= 0 && numbers[i] < count && !seen[numbers[i]],
               "place %" PRId64 " has %" PRId64, i, numbers[i]);
        seen[numbers[i]] = true;
    }
    free(seen);
}

static int64_t *list_order(int64_t count, int64_t window, int64_t epoch)
{
    lk_order order = lk_order_of(count, true, 7, epoch);
    order.window = window;
    int64_t *numbers = new_array(count, sizeof *numbers);
    for (int64_t i = 0; i < count; i++)
        numbers[i] = lk_order_at(&order, i);
    return numbers;
}

static void any_window_gives_each_sample_once(void **state)
{
    static const int64_t counts[] = {1, 2, 3, 17, 1023, 1025, 4099},
                         windows[] = {1, 2, 5, 1000, 1025};
    (void)state;
    for (size_t c = 0; c < LK_COUNT(counts); c++) {
        for (size_t w = 0; w < LK_COUNT(windows); w++) {
            set_row("%" PRId64 " in windows of %" PRId64, counts[c], windows[w]);
            int64_t *numbers = list_order(counts[c], windows[w], (int64_t)w);
            expect_each_once(numbers, counts[c]);
            free(numbers);
        }
    }
}

static void a_window_is_long_runs_from_all_of_the_file(void **state)
{
    enum { WINDOW = 1024 * 20, WINDOWS = 4, COUNT = WINDOW * WINDOWS, TENTH = COUNT / 10 };
    (void)state;
    int64_t *numbers = list_order(COUNT, WINDOW, 0), *later = list_order(COUNT, WINDOW, 1);
    int64_t *window_of = new_array(COUNT, sizeof *window_of), tenths[WINDOWS][10] = {{0}};
    int64_t runs = 1, neighbours = 0, kept = 0;
    for (int64_t i = 0; i < COUNT; i++) {
        window_of[numbers[i]] = i / WINDOW;
        tenths[i / WINDOW][numbers[i] / TENTH]++;
        neighbours += i && numbers[i] == numbers[i - 1] + 1;
    }
    for (int64_t i = 1; i < COUNT; i++) {
        runs += window_of[i] != window_of[i - 1];
        kept += window_of[later[i]] == i / WINDOW;
    }
    expect(runs <= 1024 * WINDOWS + 1, "%" PRId64 " runs", runs);
    expect(neighbours < 20, "%" PRId64 " follow their neighbour", neighbours);
    expect(kept < COUNT / 3, "%" PRId64 " stay in their window", kept);
    for (int i = 0; i < WINDOWS * 10; i++)
        expect(llabs(tenths[i / 10][i % 10] - WINDOW / 10) <= 40, "window %d is unfair", i / 10);
    free(numbers);
    free(later);
    free(window_of);
}

enum { SEQUENCES = 500, LONGEST = 40 };

/* Returns the share of padding that the minibatches would need. */
static double check_epoch(lk_dealer *dealer, const int64_t lengths[], int64_t epoch)
{
    lk_order order = lk_order_of(SEQUENCES, true, 3, epoch);
    lk_batching batching = dealer->batching;
    int64_t numbers[SEQUENCES], padded = 0, all = 0, room = 0, falls = 0, earlier = 0;
    for (int64_t place = 0, end; place < SEQUENCES; place = end) {
        /* A resumed run starts from nothing but the place. */
        lk_dealer fresh = {dealer->data, batching};
        int64_t tokens = 0, longest = 0;
        expect_ok(lk_deal_end(&fresh, &order, place, &end));
        lk_dealer_free(&fresh);
        for (int64_t at = place; at < end; at++) {
            lk_dealt dealt;
            expect_ok(lk_deal(dealer, &order, at, &dealt));
            int64_t length = lengths[numbers[at] = dealt.steps.sequence];
            if (at == place && batching.in_tokens && !batching.pool)
                expect(length > room, "sequence %" PRId64 " would have fitted", at);
            tokens += length;
            longest = lk_max(longest, length);
        }
        expect_true(end > place);
        expect_true(batching.in_tokens ? tokens <= batching.size || end == place + 1
                                       : end == lk_min(SEQUENCES, place + batching.size));
        room = batching.size - tokens;
        padded += longest * (end - place);
        all += tokens;
        falls += longest < earlier;
        earlier = longest;
    }
    expect_each_once(numbers, SEQUENCES);
    expect(falls > 10, "the minibatches come sorted");
    return 1 - (double)all / (double)padded;
}

static void minibatches_keep_to_their_size(void **state)
{
    static const struct {
        lk_batching batching;
        double least_padding, most_padding;
    } cases[] = {
        {{9}, 0.3, 1},
        {{9, false, 20}, 0, 0.1},
        {{200, true}, 0.3, 1},
        {{200, true, 20}, 0, 0.1},
        {{30, true, 1000}, 0, 0.1},
        {{30, true}, 0, 1},
    };
    (void)state;
    static const float zeros[SEQUENCES * LONGEST];
    int64_t lengths[SEQUENCES], rows = 0;
    uint64_t random = 1;
    for (int i = 0; i < SEQUENCES; i++)
        rows += lengths[i] = 1 + next_below(&random, LONGEST);
    lk_value *value;
    lk_dataset *data;
    lk_field field = {"x", LK_FLOAT32, .axis = "time"};
    expect_ok(lk_value_view(LK_FLOAT32, &field.shape, zeros, (size_t)rows, &value));
    expect_ok(lk_value_set_sequences(value, lengths, NULL, SEQUENCES));
    expect_ok(lk_dataset_of_values(&field, (const lk_value *[]){value}, 1, &data));
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_dealer dealer = {data, cases[i].batching};
        set_row("case %zu", i);
        for (int64_t epoch = 0; epoch < 2; epoch++) {
            double padding = check_epoch(&dealer, lengths, epoch);
            expect(padding >= cases[i].least_padding && padding <= cases[i].most_padding,
                   "the padding is %g", padding);
        }
        lk_dealer_free(&dealer);
    }
    lk_dataset_close(data);
    lk_value_destroy(value);
}

enum { COLUMNS = 10 };

/* Column c spans c bytes, and the last one all of the type. */
static void make_row(int64_t number, int64_t row[])
{
    uint64_t random = (uint64_t)number;
    for (int c = 0; c < 8; c++)
        row[c] = -5 + (int64_t)(next_bits(&random) % (UINT64_C(1) << 8 * c));
    row[8] = number * 1000;
    row[9] = number % 2 ? INT64_MIN : INT64_MAX;
}

static void a_packed_table_gives_its_rows_back(void **state)
{
    static const int64_t counts[] = {1, 1024, 2500};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(counts); i++) {
        lk_packed made = {COLUMNS}, table = {COLUMNS};
        lk_cursor cursor = {0};
        int64_t want[COLUMNS], got[COLUMNS], end, count = counts[i];
        set_row("%" PRId64 " rows", count);
        for (int64_t number = 0; number < count; number++) {
            make_row(number, want);
            expect_ok(lk_packed_add(&made, want));
        }
        expect_ok(lk_packed_seal(&made));
        expect_ok(lk_packed_adopt(&table, made.store, &end));
        expect_true(table.rows == count && end == lk_blob_size(made.store));
        made.store = NULL;
        for (int64_t k = 0; k < 2 * count; k++) {
            int64_t number = k < count ? k : k * 7919 % count;
            make_row(number, want);
            expect_ok(lk_packed_get(&table, &cursor, number, got));
            expect(memcmp(got, want, sizeof got) == 0, "row %" PRId64 " differs", number);
        }
        free(cursor.scratch.items);
        lk_packed_free(&made);
        lk_packed_free(&table);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(any_window_gives_each_sample_once),
        UNIT_TEST(a_window_is_long_runs_from_all_of_the_file),
        UNIT_TEST(minibatches_keep_to_their_size),
        UNIT_TEST(a_packed_table_gives_its_rows_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
