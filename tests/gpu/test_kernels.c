/* The fixed kernels against the CPU back end. */
#include "device/sizes.h"
#include "tests/gpu/agreement.h"

/* Sums differ by their order. This is some 80 roundings of the largest result. */
static const double SUMS = 1e-5;

static const struct {
    const char *name;
    int64_t outer, length, inner;
} folds[] = {
    {"one value", 1, 1, 1},
    {"short rows", 300, 10, 1},
    {"long rows", 3, 1500, 1},
    {"one row in parts", 1, 70001, 1},
    {"narrow columns in parts", 1, 9000, 3},
    {"wide columns", 1, 37, 530},
    {"a middle axis in parts", 3, 700, 45},
    {"runs of columns", 2, 300, 44},
    {"runs of columns in parts", 1, 9001, 8},
    {"a middle axis of one", 7, 1, 5},
};

static void compare_folds(lk_reduce_op op, double tolerance,
                          void (*prepare)(const lk_kernel_desc *, lk_array[]))
{
    for (size_t i = 0; i < LK_COUNT(folds); i++) {
        lk_reduce reduce = {op, folds[i].outer, folds[i].length, folds[i].inner};
        (op == LK_REDUCE_SUM ? compare_all_types : compare_both_types)((lk_comparison){
            folds[i].name, {LK_KERNEL_REDUCE, .reduce = reduce}, tolerance, prepare});
    }
}

/* A few small integers, so that sums are exact in any order, and maxima are tied. */
static void make_coarse(const lk_kernel_desc *desc, lk_array buffers[])
{
    for (int64_t i = 0; i < buffers->count; i++)
        lk_value_set(buffers->values, desc->dtype, i,
                     floor(4 * lk_value_get(buffers->values, desc->dtype, i)));
}

static void sprinkle(const lk_kernel_desc *desc, lk_array buffers[], double value)
{
    for (int64_t i = buffers->count - 1; i >= 0; i -= buffers->count / 5 + 1)
        lk_value_set(buffers->values, desc->dtype, i, value);
}

static void sprinkle_nans(const lk_kernel_desc *desc, lk_array buffers[])
{
    sprinkle(desc, buffers, NAN);
}

static void end_with_infinity(const lk_kernel_desc *desc, lk_array buffers[])
{
    lk_value_set(buffers->values, desc->dtype, buffers->count - 1, -INFINITY);
}

static void make_all_lowest(const lk_kernel_desc *desc, lk_array buffers[])
{
    for (int64_t i = 0; i < buffers->count; i++)
        lk_value_set(buffers->values, desc->dtype, i, -INFINITY);
}

/* Their sum overflows, and yet each is finite. */
static void make_all_huge(const lk_kernel_desc *desc, lk_array buffers[])
{
    for (int64_t i = 0; i < buffers->count; i++)
        lk_value_set(buffers->values, desc->dtype, i, desc->dtype == LK_FLOAT32 ? 3e38 : 1e308);
}

static void sums_agree(void **state)
{
    (void)state;
    compare_folds(LK_REDUCE_SUM, SUMS, NULL);
    compare_folds(LK_REDUCE_SUM, 0, make_coarse);
    expect_all_agreed();
}

static void the_first_maximum_or_nan_wins(void **state)
{
    (void)state;
    compare_folds(LK_REDUCE_MAX, 0, sprinkle_nans);
    compare_folds(LK_REDUCE_ARGMAX, 0, sprinkle_nans);
    compare_folds(LK_REDUCE_ARGMAX, 0, make_coarse);
    compare_folds(LK_REDUCE_ARGMAX, 0, make_all_lowest);
    expect_all_agreed();
}

static void non_finite_values_are_found(void **state)
{
    (void)state;
    compare_folds(LK_REDUCE_NON_FINITE, 0, sprinkle_nans);
    compare_folds(LK_REDUCE_NON_FINITE, 0, end_with_infinity);
    compare_folds(LK_REDUCE_NON_FINITE, 0, make_all_huge);
    expect_all_agreed();
}

/* The mean of the squares, less the square of the mean, would be wrong by a thousandth. */
static void move_far_from_zero(const lk_kernel_desc *desc, lk_array buffers[])
{
    for (int64_t i = 0; i < buffers->count; i++)
        lk_value_set(buffers->values, desc->dtype, i,
                     100 + lk_value_get(buffers->values, desc->dtype, i));
}

static void column_statistics_agree(void **state)
{
    static const lk_columns cases[] = {{1, 1},     {2, 300},  {5000, 16}, {777, 1},
                                       {1300, 35}, {4500, 3}, {4200, 132}};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_phrase name = lk_phrase_of("case %zu", i);
        compare_all_types((lk_comparison){
            name.text, {LK_KERNEL_MOMENTS, .columns = cases[i]}, SUMS, move_far_from_zero});
        compare_all_types(
            (lk_comparison){name.text, {LK_KERNEL_CENTERED_SUMS, .columns = cases[i]}, SUMS});
        compare_all_types((lk_comparison){
            name.text, {LK_KERNEL_CENTERED_SUMS, .rectified = true, .columns = cases[i]}, SUMS});
    }
    expect_all_agreed();
}

/* Any real cell of each window may have won. */
static void choose_winners(const lk_kernel_desc *desc, lk_array buffers[])
{
    const lk_sliding *s = &desc->sliding;
    int32_t *winners = buffers[1].values;
    make_coarse(desc, buffers);
    for (int64_t i = 0; i < buffers[1].count; i++) {
        int64_t cell = i / s->channels, seed = winners[i] + 100, tap = 0, taps = 1;
        for (int axis = LK_WINDOW_AXES; axis-- > 0; cell /= s->out[axis], seed /= 7) {
            int64_t origin =
                cell % s->out[axis] * s->window.stride[axis] - s->window.pad_before[axis];
            tap += taps *
                   lk_min(lk_max(seed % s->window.size[axis], -origin), s->in[axis] - 1 - origin);
            taps *= s->window.size[axis];
        }
        winners[i] = (int32_t)tap;
    }
}

static void pooling_gives_the_same_bits(void **state)
{
    static const struct {
        const char *name;
        lk_sliding sliding;
    } cases[] = {
        {"2x2, with a row left over",
         {{{1, 2, 2}, {1, 2, 2}, {1, 1, 1}}, 3, 5, 5, 1, {1, 7, 8}, {1, 3, 4}}},
        {"overlapping, padded",
         {{{1, 3, 3}, {1, 2, 2}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}},
          2,
          33,
          33,
          1,
          {1, 9, 6},
          {1, 5, 3}}},
        {"uneven",
         {{{1, 2, 3}, {1, 1, 2}, {1, 1, 1}, {0, 0, 2}, {0, 1, 0}},
          2,
          1,
          1,
          1,
          {1, 4, 7},
          {1, 4, 4}}},
        {"3-D",
         {{{2, 3, 2}, {1, 2, 1}, {1, 1, 1}, {1, 0, 1}, {0, 1, 0}},
          2,
          3,
          3,
          1,
          {3, 4, 5},
          {3, 2, 5}}},
        {"skipping cells",
         {{{1, 1, 2}, {1, 4, 4}, {1, 1, 1}, {0, -1, -1}}, 2, 3, 3, 1, {1, 7, 8}, {1, 2, 2}}},
        {"with gaps", {{{1, 2, 1}, {1, 3, 4}, {1, 1, 1}}, 1, 4, 4, 1, {1, 8, 9}, {1, 3, 3}}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_kernel_desc desc = {LK_KERNEL_MAX_POOL, .sliding = cases[i].sliding};
        compare_all_types((lk_comparison){cases[i].name, desc, 0, make_coarse});
        compare_all_types((lk_comparison){cases[i].name, desc, 0, sprinkle_nans});
        compare_all_types((lk_comparison){cases[i].name, desc, 0, make_all_lowest});
        for (desc.kind = LK_KERNEL_MAX_POOL_GRAD; desc.kind <= LK_KERNEL_UNPOOL_GRAD; desc.kind++)
            (desc.kind == LK_KERNEL_MAX_POOL_GRAD ? compare_all_types : compare_both_types)(
                (lk_comparison){cases[i].name, desc, 0,
                                lk_pool_has_winners(desc.kind) ? choose_winners : make_coarse});
    }
    expect_all_agreed();
}

/* Each of these is compiled for its window. */
static void large_pooling_gives_the_same_bits(void **state)
{
    (void)state;
    const lk_window window = {{1, 3, 3}, {1, 2, 2}, {1, 1, 1}, {0, 1, 1}, {0, 1, 1}};
    lk_kernel_desc desc = {.sliding = {window, 9, 20, 20, 1, {1, 21, 18}, {1, 11, 9}}};
    for (desc.kind = LK_KERNEL_MAX_POOL; desc.kind <= LK_KERNEL_UNPOOL_GRAD; desc.kind++) {
        bool given_winners = desc.kind != LK_KERNEL_MAX_POOL && lk_pool_has_winners(desc.kind);
        desc.dtype = desc.kind == LK_KERNEL_MAX_POOL_GRAD ? LK_BFLOAT16 : LK_FLOAT32;
        compare(&(lk_comparison){"in runs", desc, 0, given_winners ? choose_winners : make_coarse});
    }
    desc = (lk_kernel_desc){LK_KERNEL_MAX_POOL, LK_BFLOAT16,
                            .sliding = {window, 9, 21, 21, 1, {1, 21, 18}, {1, 11, 9}}};
    compare(&(lk_comparison){"odd channels", desc, 0, sprinkle_nans});
    expect_all_agreed();
}

static void set_late_clock(const lk_kernel_desc *desc, lk_array buffers[])
{
    (void)desc;
    *(lk_clock *)buffers->values = (lk_clock){.step = INT64_C(5000000000), .first_sample = 96};
}

static void random_numbers_are_the_same(void **state)
{
    static const lk_random cases[] = {{1, 1, 1, true},
                                      {9, 50, 13, true, true},
                                      {UINT64_MAX - 5, 7, 301, true},
                                      {42, 600, 2, true},
                                      {42, 1, 1024, false}};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++)
        compare_both_types((lk_comparison){lk_phrase_of("case %zu", i).text,
                                           {LK_KERNEL_RANDOM, .random = cases[i]},
                                           0,
                                           set_late_clock});
    expect_all_agreed();
}

static void rows_move_with_the_same_bits(void **state)
{
    static const lk_gather gathers[] = {{1, 1}, {300, 1}, {11, 530}, {40, 7, true}};
    static const lk_join joins[] = {
        {1, 1, 1, {0}, {1}}, {5, 700, 2, {0, 301}, {301, 399}}, {70, 20, 3, {2, 3, 11}, {1, 5, 4}}};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(gathers); i++) {
        lk_phrase name = lk_phrase_of("table %zu", i);
        lk_kernel_desc desc = {LK_KERNEL_GATHER, .gather = gathers[i]};
        compare_both_types((lk_comparison){name.text, desc, 0, sprinkle_nans});
        desc.kind = LK_KERNEL_EXPAND;
        compare_both_types((lk_comparison){name.text, desc});
    }
    for (size_t i = 0; i < LK_COUNT(joins); i++)
        compare_both_types(
            (lk_comparison){lk_phrase_of("join %zu", i).text, {LK_KERNEL_JOIN, .join = joins[i]}});
    expect_all_agreed();
}

/* Powers of two, so that any order is exact; and few other than 1, so that it stays in range. */
static void make_factors(const lk_kernel_desc *desc, lk_array buffers[])
{
    for (int64_t i = 0; i < buffers->count; i++) {
        double x = lk_value_get(buffers->values, desc->dtype, i);
        double size = fabs(x) * (double)desc->reduce.length > 100 ? 1 : x < 0 ? 0.5 : 2;
        lk_value_set(buffers->values, desc->dtype, i, copysign(size, x));
    }
}

static void products_of_values_agree(void **state)
{
    (void)state;
    compare_folds(LK_REDUCE_PRODUCT, 0, make_factors);
    expect_all_agreed();
}

/* The indices are from -100 to 100, so some repeat, and some are outside. */
static void indexing_and_scans_give_the_same_bits(void **state)
{
    static const lk_along cases[] = {
        {1, 1, 1, 1}, {1, 60, 270, 50}, {7, 90, 3, 90, true}, {300, 9, 1, 4}};
    static const lk_kernel_kind kinds[] = {LK_KERNEL_TAKE, LK_KERNEL_PUT, LK_KERNEL_SCAN};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_phrase name = lk_phrase_of("case %zu", i);
        for (size_t k = 0; k < LK_COUNT(kinds); k++)
            compare_both_types((lk_comparison){name.text, {kinds[k], .along = cases[i]}});
        lk_kernel_desc top = {LK_KERNEL_TOP_K, .along = cases[i]};
        top.along.inner = 1;
        compare_both_types((lk_comparison){name.text, top, 0, make_coarse});
        compare_both_types((lk_comparison){name.text, top, 0, sprinkle_nans});
    }
    expect_all_agreed();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_agree),
        cmocka_unit_test(the_first_maximum_or_nan_wins),
        cmocka_unit_test(non_finite_values_are_found),
        cmocka_unit_test(column_statistics_agree),
        cmocka_unit_test(pooling_gives_the_same_bits),
        cmocka_unit_test(large_pooling_gives_the_same_bits),
        cmocka_unit_test(random_numbers_are_the_same),
        cmocka_unit_test(rows_move_with_the_same_bits),
        cmocka_unit_test(products_of_values_agree),
        cmocka_unit_test(indexing_and_scans_give_the_same_bits),
    };
    return cmocka_run_group_tests(tests, open_both, close_both);
}
