/* The workers' sum against the tree's definition, bit for bit. CTest also runs it on several ranks.
 */
#include "distributed/rows.h"
#include "distributed/sum.h"
#include "tests/unit/support/check.h"

enum { COUNT = 11 * LK_SPAN, BYTES = COUNT * sizeof(float) };

/* The last has fewer spans than most runs have ranks. */
static const lk_range buckets[] = {{0, COUNT - 2 * LK_SPAN}, {COUNT - 2 * LK_SPAN, COUNT}};

static lk_comm *comm;
static lk_device *device;
static lk_transport *transport;

/* Sizes spread so far that any other order of the additions rounds differently. */
static float value_of(int64_t worker, int64_t index, int64_t step)
{
    uint64_t state = (uint64_t)((step * 1000 + worker) * COUNT + index);
    double value = next_real(&state, -1, 1);
    return (float)ldexp(value, (int)next_below(&state, 12));
}

typedef float value_fn(int64_t worker, int64_t index, int64_t step);

static float tree_sum(value_fn *value, int64_t first, int64_t count, int64_t index, int64_t step)
{
    if (count == 1)
        return value(first, index, step);
    int64_t left = 1;
    while (2 * left < count)
        left *= 2;
    return tree_sum(value, first, left, index, step) +
           tree_sum(value, first + left, count - left, index, step);
}

static void take_turns(lk_sum *sum, int64_t workers, int64_t step)
{
    int64_t rank = lk_comm_rank(comm);
    lk_range own = lk_hosted(workers, lk_comm_size(comm), (lk_range){rank, rank + 1});
    static float values[COUNT];
    for (int64_t turn = 0; turn < lk_max(1, lk_range_size(own)); turn++) {
        for (int64_t i = 0; i < COUNT; i++)
            values[i] = lk_range_size(own) ? value_of(own.first + turn, i, step) : 0;
        expect_ok(lk_device_write(device, lk_sum_slot(sum, turn), values, BYTES));
        for (size_t bucket = 0; bucket < LK_COUNT(buckets); bucket++)
            expect_ok(lk_sum_ready(sum, turn, bucket));
    }
    expect_ok(lk_sum_finish(sum));
}

static void check_sum(int64_t workers, int fan_in, bool striped)
{
    set_row("%d workers, fan_in %d, %s", (int)workers, fan_in, striped ? "striped" : "whole");
    float *replica;
    static float got[COUNT];
    lk_sum *sum;
    expect_ok(lk_device_alloc(device, LK_MEMORY_DEVICE, BYTES, &replica));
    lk_sum_desc desc = {transport,
                        "a test",
                        workers,
                        fan_in,
                        .dtype = LK_FLOAT32,
                        .buckets = buckets,
                        .bucket_count = LK_COUNT(buckets),
                        .replica = striped ? replica : NULL};
    expect_ok(lk_sum_create(&desc, &sum));
    for (int64_t step = 0; step < 2; step++) {
        take_turns(sum, workers, step);
        for (size_t bucket = 0; bucket < LK_COUNT(buckets); bucket++) {
            lk_stripe stripe = lk_sum_result(sum, bucket);
            if (lk_range_size(stripe.range))
                expect_ok(device->backend->copy(
                    device, LK_STREAM_COMPUTE, LK_ON_DEVICE, replica + stripe.range.first,
                    stripe.sums, lk_range_size(stripe.range) * (int64_t)sizeof(float)));
        }
        if (striped)
            expect_ok(lk_sum_share(sum));
        expect_ok(lk_device_read(device, got, replica, BYTES));
        for (int64_t i = 0; i < COUNT; i += 7)
            expect(got[i] == tree_sum(value_of, 0, workers, i, step), "value %d is %a", (int)i,
                   got[i]);
    }
    lk_sum_destroy(sum);
    lk_device_free(device, LK_MEMORY_DEVICE, replica);
}

static void every_rank_gets_the_sum_of_the_tree(void **state)
{
    (void)state;
    static const int64_t worker_counts[] = {1, 2, 3, 5, 6, 8, 11, 13, 32, 45};
    static const int fan_ins[] = {2, 3, 8};
    for (size_t w = 0; w < LK_COUNT(worker_counts); w++) {
        for (size_t f = 0; f < LK_COUNT(fan_ins); f++) {
            check_sum(worker_counts[w], fan_ins[f], true);
            check_sum(worker_counts[w], fan_ins[f], false);
        }
    }
}

enum { TABLE_ROWS = 40, WIDTH = 131 };

/* Each row has its own odds, from never to always. In even steps nobody has a row. */
static bool is_touched(int64_t worker, int64_t row, int64_t step)
{
    uint64_t state = (uint64_t)((step * 1000 + worker) * TABLE_ROWS + row);
    return step % 2 && next_below(&state, 4) < (row + step) % 5;
}

static float value_in_rows(int64_t worker, int64_t index, int64_t step)
{
    int64_t row = index / WIDTH;
    return row < TABLE_ROWS && is_touched(worker, row, step) ? value_of(worker, index, step) : 0;
}

static void send_rows(lk_rows *rows, const lk_crew *crew, int64_t step)
{
    static float values[COUNT];
    for (int64_t turn = 0; turn < lk_range_size(crew->own); turn++) {
        int64_t worker = crew->own.first + turn, numbers[TABLE_ROWS] = {0}, count = 0;
        for (int64_t row = TABLE_ROWS; row-- > 0;)
            if (is_touched(worker, row, step))
                numbers[count++] = row;
        if (!count)
            continue;
        for (int64_t i = 0; i < count * WIDTH; i++)
            values[i] = value_of(worker, numbers[i / WIDTH] * WIDTH + i % WIDTH, step);
        void *slot;
        expect_ok(lk_rows_take(rows, turn, numbers, count, &slot));
        expect_ok(lk_device_write(device, slot, values, count * WIDTH * (int64_t)sizeof(float)));
    }
    expect_ok(lk_rows_start(rows));
    expect_ok(lk_rows_finish(rows));
}

static void check_rows(int64_t workers)
{
    set_row("%d workers", (int)workers);
    lk_flat flat = {LK_FLOAT32};
    expect_ok(lk_flat_add(&flat, "table", &(lk_shape){2, {TABLE_ROWS, WIDTH}}));
    lk_crew crew = {transport,
                    device,
                    &flat,
                    NULL,
                    workers,
                    lk_own_workers(comm, workers),
                    lk_turns(comm, workers)};
    lk_rows_desc desc = {&crew, {.rows = TABLE_ROWS}, .lanes = 1};
    expect_ok(lk_crew_allocate(&crew, LK_FLOAT32, COUNT, &desc.sums));
    expect_ok(lk_crew_allocate(&crew, LK_FLOAT64, 1, &desc.non_finite));
    expect_ok(lk_crew_allocate(&crew, LK_FLOAT64, 1, &desc.accepted));
    lk_rows *rows;
    expect_ok(lk_rows_create(&desc, &rows));
    for (int64_t step = 0; step < 4; step++) {
        static float got[COUNT];
        send_rows(rows, &crew, step);
        expect_ok(lk_device_read(device, got, desc.sums, BYTES));
        for (int64_t i = 0; i < COUNT; i += 13)
            expect(got[i] == tree_sum(value_in_rows, 0, workers, i, step), "value %d is %a", (int)i,
                   got[i]);
        expect_ok(lk_rows_clear(rows));
    }
    lk_rows_destroy(rows);
    lk_crew_free(&crew);
    free(flat.tensors.items);
}

static void rows_add_up_as_if_they_were_dense(void **state)
{
    (void)state;
    static const int64_t worker_counts[] = {1, 2, 7, 13, 45};
    for (size_t w = 0; w < LK_COUNT(worker_counts); w++)
        check_rows(worker_counts[w]);
}

static void the_lowest_failure_reaches_every_rank(void **state)
{
    (void)state;
    int rank = lk_comm_rank(comm), first = lk_comm_size(comm) / 2;
    expect_ok(lk_comm_agree(comm, LK_OK));
    lk_status own =
        rank < first ? LK_OK : lk_fail(rank == first ? LK_ERR_DATA : LK_ERR_IO, "trouble %d", rank);
    expect_failure(lk_comm_agree(comm, own), LK_ERR_DATA, "trouble");
    expect_text(lk_last_error(),
                first ? lk_phrase_of("rank %d: trouble %d", first, first).text : "trouble 0");
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(every_rank_gets_the_sum_of_the_tree),
                                       UNIT_TEST(rows_add_up_as_if_they_were_dense),
                                       UNIT_TEST(the_lowest_failure_reaches_every_rank)};
    expect_ok(lk_comm_create("timeout: 60s", &comm));
    expect_ok(lk_device_open(&(lk_device_request){.kind = "strict", .threads = 1}, &device));
    expect_ok(lk_transport_open(comm, device, &transport));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lk_transport_close(transport);
    lk_device_close(device);
    lk_comm_destroy(comm);
    return failures;
}
