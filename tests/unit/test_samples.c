/* The public values: each form in and out, and their misuse. */
#include "lockstep/lockstep.h"
#include "tests/unit/support/check.h"

#define expect_same(got, ...)                                             \
    do {                                                                  \
        const __typeof__(*(got)) want[] = {__VA_ARGS__};                  \
        for (size_t at = 0; at < LK_COUNT(want); at++)                    \
            expect((got)[at] == want[at], "%s differs at %zu", #got, at); \
    } while (0)

static const lk_shape PAIR = {1, {2}};
static const float PADDED[] = {1, 2, 3, 4, 9, 9, 9, 9, 9, 9, 9, 9, 0, 5, 6, 0, 7, 8};
static const uint8_t MASK[] = {2, 1, 0, 0, 0, 0, 1, 1, 1};

static void padding_goes_and_comes_back(void **state)
{
    (void)state;
    lk_value *value, *last;
    float rows[10], padded[18];
    uint8_t mask[9];
    expect_ok(lk_value_from_padded(LK_FLOAT32, &PAIR, PADDED, MASK, 3, 3, &value));
    expect_true(lk_value_count(value) == 3 && lk_value_samples(value) == 5);
    expect_true(lk_value_length(value, 1) == 0 && lk_value_longest(value) == 3);
    expect_ok(lk_value_to_array(value, rows, sizeof rows));
    expect_same(rows, 1, 2, 3, 4, 0, 5, 6, 0, 7, 8);
    expect_ok(lk_value_to_padded(value, padded, sizeof padded, mask));
    expect_same(padded, 1, 2, 3, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5, 6, 0, 7, 8);
    expect_true(memcmp(mask, MASK, sizeof mask) == 0);

    expect_ok(lk_value_slice(value, 2, 1, &last));
    expect_ok(lk_value_to_padded(last, padded, 6 * sizeof(float), mask));
    expect_same(padded, 0, 5, 6, 0, 7, 8);
    expect_same(mask, 1, 1, 1);
    lk_value_destroy(last);
    lk_value_destroy(value);
}

static void a_view_follows_its_array_and_a_copy_does_not(void **state)
{
    (void)state;
    int32_t array[] = {1, 2, 3, 4}, got[4];
    lk_value *view, *copy;
    expect_ok(lk_value_view(LK_INT32, &PAIR, array, 2, &view));
    expect_ok(lk_value_from_array(LK_INT32, &PAIR, array, 2, &copy));
    array[3] = 7;
    expect_ok(lk_value_to_array(view, got, sizeof got));
    expect_same(got, 1, 2, 3, 7);
    expect_ok(lk_value_to_array(copy, got, sizeof got));
    expect_same(got, 1, 2, 3, 4);
    lk_value_destroy(view);
    lk_value_destroy(copy);
}

static void sparse_and_dense_forms_convert(void **state)
{
    (void)state;
    lk_value *hot, *columns, *dense;
    float rows[9];
    double wide[9], entries[3];
    int64_t indices[3];
    int32_t starts[4], places[3];
    expect_ok(lk_value_from_indices(3, (const int64_t[]){2, -1, 0}, 3, &hot));
    expect_ok(lk_value_to_array(hot, rows, sizeof rows));
    expect_same(rows, 0, 0, 1, 0, 0, 0, 1, 0, 0);
    expect_ok(lk_value_view(LK_FLOAT32, &(lk_shape){1, {3}}, rows, 3, &dense));
    expect_ok(lk_value_to_indices(dense, indices, 3));
    expect_same(indices, 2, -1, 0);
    lk_value_destroy(dense);

    expect_ok(lk_value_from_csc(LK_FLOAT64, 3, (const int32_t[]){0, 3, 3, 4},
                                (const int32_t[]){2, 0, 2, 1}, (const double[]){1, 2, 4, 8}, 3,
                                &columns));
    expect_ok(lk_value_to_array(columns, wide, sizeof wide));
    expect_same(wide, 2, 0, 5, 0, 0, 0, 0, 8, 0);
    expect_ok(lk_value_view(LK_FLOAT64, &(lk_shape){1, {3}}, wide, 3, &dense));
    expect_ok(lk_value_to_csc(dense, starts, places, entries, 3));
    expect_same(starts, 0, 2, 2, 3);
    expect_same(places, 0, 2, 1);
    expect_same(entries, 2, 5, 8);
    expect_failure(lk_value_to_indices(columns, indices, 3), LK_ERR_SHAPE,
                   "sample 0 is not one-hot");
    lk_value_destroy(dense);
    lk_value_destroy(columns);
    lk_value_destroy(hot);
}

static void misuse_is_named(void **state)
{
    (void)state;
    lk_value *value, *none;
    float room[4];
    expect_failure(lk_value_from_indices(3, (const int64_t[]){0, -2}, 2, &none), LK_ERR_SHAPE,
                   "sample 1 has the index -2");
    expect_failure(lk_value_from_csc(LK_FLOAT32, 3, (const int32_t[]){0, 900, 1},
                                     (const int32_t[]){0}, room, 2, &none),
                   LK_ERR_SHAPE, "from 900 to 1");
    expect_failure(
        lk_value_from_padded(LK_FLOAT32, &PAIR, PADDED, (const uint8_t[]){2, 0, 1}, 1, 3, &none),
        LK_ERR_SHAPE, "padding comes last");
    expect_failure(lk_value_from_array(LK_FLOAT32, &(lk_shape){1, {0}}, room, 1, &none),
                   LK_ERR_SHAPE, "positive");
    expect_failure(lk_value_from_array(LK_FLOAT32, &PAIR, room, SIZE_MAX, &none), LK_ERR_NOMEM,
                   "no memory");
    expect_failure(lk_value_view(LK_FLOAT32, &PAIR, NULL, 1, &none), LK_ERR_ARGUMENT, "NULL");
    expect_true(!none);

    expect_ok(lk_value_view(LK_FLOAT32, &PAIR, PADDED, 3, &value));
    expect_failure(lk_value_set_sequences(value, (const int64_t[]){1, 1}, NULL, 2), LK_ERR_SHAPE,
                   "add up to 2, but there are 3");
    expect_failure(lk_value_set_sequences(value, (const int64_t[]){4, -1}, NULL, 2), LK_ERR_SHAPE,
                   "length -1");
    expect_failure(lk_value_slice(value, 2, 2, &none), LK_ERR_SHAPE, "2 from place 2 of 3");
    expect_failure(lk_value_to_array(value, room, sizeof room), LK_ERR_SHAPE, "24 bytes, not 16");
    lk_value_destroy(value);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(padding_goes_and_comes_back),
        UNIT_TEST(a_view_follows_its_array_and_a_copy_does_not),
        UNIT_TEST(sparse_and_dense_forms_convert),
        UNIT_TEST(misuse_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
