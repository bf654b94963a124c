/* The public collectives. CTest also runs it on several ranks. */
#include "lockstep/lockstep.h"

#include "device/value.h"
#include "tests/unit/support/check.h"

static lk_comm *comm;
static int rank, ranks;

/* Sizes spread so far that any other order of the additions rounds differently. */
static float value_of(int of_rank, size_t index)
{
    uint64_t state = index * 100 + (uint64_t)of_rank;
    double value = next_real(&state, -1, 1);
    return (float)ldexp(value, (int)next_below(&state, 12));
}

static float tree_sum(int first, int count, size_t index)
{
    int left = 1;
    while (2 * left < count)
        left *= 2;
    return count == 1 ? value_of(first, index)
                      : tree_sum(first, left, index) + tree_sum(first + left, count - left, index);
}

static void a_sum_follows_the_tree(void **state)
{
    (void)state;
    static const size_t counts[] = {0, 1, 7, 300001}; /* the last takes two pieces */
    for (size_t c = 0; c < LK_COUNT(counts); c++) {
        set_row("%zu values", counts[c]);
        float *values = new_array((int64_t)counts[c] + 1, sizeof *values);
        for (size_t i = 0; i <= counts[c]; i++)
            values[i] = value_of(rank, i);
        expect_ok(lk_collective_all_reduce(comm, LK_SUM, LK_FLOAT32, values, counts[c]));
        for (size_t i = 0; i < counts[c]; i++)
            expect(values[i] == tree_sum(0, ranks, i), "value %zu", i);
        expect_true(values[counts[c]] == value_of(rank, counts[c]));
        free(values);
    }
}

static void every_type_and_reduction(void **state)
{
    (void)state;
    static const lk_dtype types[] = {LK_FLOAT32, LK_FLOAT64, LK_INT32, LK_INT64};
    const double total = ranks * (ranks + 1) / 2.0;
    const double expected[][2] = {[LK_SUM] = {total, -total}, {1, -ranks}, {ranks, -1}};
    for (size_t t = 0; t < LK_COUNT(types); t++) {
        for (lk_reduction reduction = LK_SUM; reduction <= LK_MAX; reduction++) {
            set_row("%s, reduction %d", lk_dtype_name(types[t]), reduction);
            bool is_real = lk_dtype_is_real(types[t]);
            void *values = new_array(3, sizeof(double));
            lk_value_set(values, types[t], 0, rank + 1);
            lk_value_set(values, types[t], 1, -rank - 1);
            lk_value_set(values, types[t], 2, is_real && rank == ranks / 2 ? NAN : 0);
            expect_ok(lk_collective_all_reduce(comm, reduction, types[t], values, 3));
            for (int i = 0; i < 2; i++)
                expect_true(lk_value_get(values, types[t], i) == expected[reduction][i]);
            expect_true((bool)isnan(lk_value_get(values, types[t], 2)) == is_real);
            free(values);
        }
    }
}

static void gathers_and_broadcasts(void **state)
{
    (void)state;
    int own = 10 + rank, *all = new_array(ranks, sizeof *all);
    expect_ok(lk_collective_gather(comm, &own, sizeof own, rank ? NULL : all));
    for (int i = 0; rank == 0 && i < ranks; i++)
        expect_true(all[i] == 10 + i);
    all[rank] = 20 + rank;
    expect_ok(lk_collective_all_gather(comm, &all[rank], sizeof *all, all));
    for (int i = 0; i < ranks; i++)
        expect_true(all[i] == 20 + i);
    expect_ok(lk_collective_broadcast(comm, ranks - 1, &own, sizeof own));
    expect_true(own == 10 + ranks - 1);
    expect_ok(lk_collective_barrier(comm));
    free(all);
}

static void one_rank_s_mistake_fails_on_all(void **state)
{
    (void)state;
    bool errs = rank == ranks - 1;
    double x[2] = {0};
    expect_failure(lk_collective_barrier(NULL), LK_ERR_ARGUMENT, "comm is NULL");
    expect_failure(lk_collective_broadcast(comm, errs ? ranks : 0, x, 1), LK_ERR_ARGUMENT, "root");
    expect_failure(lk_collective_all_reduce(comm, LK_SUM, errs ? LK_BOOL : LK_FLOAT64, x, 1),
                   LK_ERR_ARGUMENT, "the type must be");
    expect_failure(lk_collective_all_gather(comm, errs ? NULL : x, 1, x), LK_ERR_ARGUMENT, "NULL");
    if (ranks == 1)
        return;
    expect_failure(lk_collective_all_reduce(comm, LK_SUM, LK_FLOAT64, x, errs ? 2 : 1),
                   LK_ERR_MISMATCH, "differ in the size");
    expect_failure(errs ? lk_collective_barrier(comm) : lk_collective_broadcast(comm, 0, x, 1),
                   LK_ERR_MISMATCH, "differ in the call");
    expect_ok(lk_collective_barrier(comm));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_sum_follows_the_tree), UNIT_TEST(every_type_and_reduction),
        UNIT_TEST(gathers_and_broadcasts), UNIT_TEST(one_rank_s_mistake_fails_on_all)};
    expect_ok(lk_comm_create("timeout: 60s", &comm));
    rank = lk_comm_rank(comm);
    ranks = lk_comm_size(comm);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lk_comm_destroy(comm);
    return failures;
}
