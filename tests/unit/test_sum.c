/* The workers' sum against the tree's definition, bit for bit. CTest also runs it on several ranks.
 */
#include "comm/world.h"
#include "distributed/rows.h"
#include "distributed/sum.h"
#include "tests/unit/support/check.h"
#include "train/ballot.h"

#include <float.h>

enum { COUNT = 11 * LK_SPAN, BYTES = COUNT * sizeof(float) };

/* The last has fewer spans than most runs have ranks. */
static const lk_range buckets[] = {{0, COUNT - 2 * LK_SPAN}, {COUNT - 2 * LK_SPAN, COUNT}};

static lk_comm *comm;
static lk_device *device;
static lk_transport *transport, *on_the_cpu;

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

/* Does for a tensor what a kernel that takes addends would. */
static void add_as_it_is_made(lk_sum *sum, int64_t turn, size_t tensor, lk_range range,
                              float values[])
{
    void *addends[LK_MAX_COVER];
    int count = lk_sum_addends(sum, turn, tensor, addends);
    for (int64_t i = range.first; count && i < range.end; i++) {
        for (int k = 0; k < count; k++)
            values[i] += ((float *)addends[k])[i - range.first];
        ((float *)addends[count - 1])[i - range.first] = values[i];
        values[i] = NAN;
    }
    if (count)
        lk_sum_spare(sum, tensor);
}

static void take_turns(lk_sum *sum, const lk_sum_desc *desc, int64_t step)
{
    lk_range own = lk_own_workers(comm, desc->workers);
    static float values[COUNT];
    for (int64_t turn = 0; turn < lk_turns(comm, desc->workers); turn++) {
        for (int64_t i = 0; i < COUNT; i++)
            values[i] = lk_range_size(own) ? value_of(own.first + turn, i, step) : 0;
        for (size_t i = (size_t)(turn + step) % 2; desc->flat && i < desc->flat->tensors.count;
             i += 2)
            add_as_it_is_made(sum, turn, i, desc->flat->tensors.items[i].range, values);
        expect_ok(lk_device_write(desc->transport->device, lk_sum_slot(sum, turn), values, BYTES));
        for (size_t bucket = 0; bucket < LK_COUNT(buckets); bucket++)
            expect_ok(lk_sum_ready(sum, turn, bucket));
    }
    expect_ok(lk_sum_finish(sum));
}

static lk_sum_desc describe(lk_transport *over, int64_t workers, int fan_in)
{
    return (lk_sum_desc){over,
                         "a test",
                         workers,
                         fan_in,
                         .dtype = LK_FLOAT32,
                         .buckets = buckets,
                         .bucket_count = LK_COUNT(buckets)};
}

/* Returns the bytes that this rank sent. */
static int64_t check_steps(const lk_sum_desc *desc, float *replica)
{
    static float got[COUNT];
    lk_device *on = desc->transport->device;
    int64_t sent_before = desc->transport->bytes_sent;
    lk_sum *sum;
    expect_ok(lk_sum_create(desc, &sum));
    for (int64_t step = 0; step < 2; step++) {
        take_turns(sum, desc, step);
        if (desc->replica_is_common) /* in place of the vote */
            expect_ok(lk_comm_agree(comm, LK_OK));
        for (size_t bucket = 0; bucket < LK_COUNT(buckets); bucket++) {
            lk_stripe stripe = lk_sum_result(sum, bucket);
            if (lk_range_size(stripe.range))
                expect_ok(on->backend->copy(on, LK_STREAM_COMPUTE, LK_ON_DEVICE,
                                            replica + stripe.range.first, stripe.sums,
                                            lk_range_size(stripe.range) * (int64_t)sizeof(float)));
        }
        if (desc->replica)
            expect_ok(lk_sum_share(sum));
        expect_ok(lk_device_read(on, got, replica, BYTES));
        for (int64_t i = 0; i < COUNT; i += 7)
            expect(got[i] == tree_sum(value_of, 0, desc->workers, i, step), "value %d is %a",
                   (int)i, got[i]);
    }
    lk_sum_destroy(sum);
    return desc->transport->bytes_sent - sent_before;
}

static int64_t check_sum(int64_t workers, int fan_in, bool striped)
{
    set_row("%d workers, fan_in %d, %s", (int)workers, fan_in, striped ? "striped" : "whole");
    float *replica;
    expect_ok(lk_device_alloc(device, LK_MEMORY_DEVICE, BYTES, &replica));
    lk_sum_desc desc = describe(transport, workers, fan_in);
    desc.replica = striped ? replica : NULL;
    int64_t sent = check_steps(&desc, replica);
    lk_device_free(device, LK_MEMORY_DEVICE, replica);
    return sent;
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

/* Ranks pose as hosts of `host_size` each. With one host, they have one replica too. */
static void check_common_sum(lk_transport *over, int64_t workers, int fan_in, int host_size)
{
    static float own_replica[COUNT];
    int64_t sent_by_mpi = check_sum(workers, fan_in, true);
    set_row("%d workers, fan_in %d, hosts of %d", (int)workers, fan_in, host_size);
    for (int rank = 0; rank < comm->size; rank++)
        comm->members[rank].host[0] = (char)('a' + rank / host_size);
    lk_flat flat = {LK_FLOAT32};
    static const int64_t spans[] = {1, 5, 3, 2};
    for (size_t i = 0; i < LK_COUNT(spans); i++)
        expect_ok(lk_flat_add(&flat, "tensor", &(lk_shape){1, {spans[i] * LK_SPAN}}));
    lk_commons *slots, *replica = NULL;
    expect_ok(lk_commons_open(over, lk_sum_common_bytes(comm, workers, BYTES), &slots));
    if (host_size >= comm->size)
        expect_ok(lk_commons_open(over, comm->rank ? 0 : BYTES, &replica));
    for (int rank = 0; comm->size > 1 && rank < comm->size; rank++)
        expect_true(!lk_commons_of(slots, rank) == (rank / host_size != comm->rank / host_size));
    lk_sum_desc desc = describe(over, workers, fan_in);
    desc.replica = replica ? (void *)lk_commons_of(replica, 0) : own_replica;
    desc.replica_is_common = replica;
    desc.commons = slots;
    desc.flat = &flat;
    expect_true(check_steps(&desc, desc.replica) == sent_by_mpi);
    lk_commons_close(slots);
    lk_commons_close(replica);
    free(flat.tensors.items);
}

static void shared_memory_gives_the_same_sum_and_counts_the_same_bytes(void **state)
{
    (void)state;
    static const struct {
        int workers, fan_in, host_size;
    } cases[] = {{1, 8, 16}, {2, 2, 16}, {7, 3, 16}, {45, 16, 16},
                 {2, 8, 2},  {13, 3, 2}, {45, 8, 4}};
    for (size_t i = 0; i < LK_COUNT(cases); i++)
        check_common_sum(on_the_cpu, cases[i].workers, cases[i].fan_in, cases[i].host_size);
}

/* Whether any rank flags a sum that is 1 everywhere, but for `odd` from each worker at one place.
 */
static bool is_flagged(lk_transport *over, int64_t workers, int64_t place, float odd)
{
    enum { LONG = 70 * LK_SPAN }; /* it takes several tasks */
    static float values[LONG];
    double *flag, found;
    lk_sum *sum;
    lk_sum_desc desc = {over,
                        "a test",
                        workers,
                        3,
                        .dtype = LK_FLOAT32,
                        .buckets = &(lk_range){0, LONG},
                        .bucket_count = 1};
    expect_ok(lk_device_alloc(over->device, LK_MEMORY_DEVICE, sizeof values, &desc.replica));
    expect_ok(lk_device_alloc(over->device, LK_MEMORY_DEVICE, sizeof *flag, &flag));
    desc.non_finite = flag;
    expect_ok(lk_sum_create(&desc, &sum));
    for (int64_t i = 0; i < LONG; i++)
        values[i] = i == (place + LONG) % LONG ? odd : 1;
    for (int64_t turn = 0; turn < lk_turns(comm, workers); turn++) {
        expect_ok(lk_device_write(over->device, lk_sum_slot(sum, turn), values, sizeof values));
        expect_ok(lk_sum_ready(sum, turn, 0));
    }
    expect_ok(lk_sum_finish(sum));
    expect_ok(lk_device_read(over->device, &found, flag, sizeof found));
    int64_t finders = found != 0;
    expect_ok(lk_comm_add_up(comm, &finders));
    lk_sum_destroy(sum);
    lk_device_free(over->device, LK_MEMORY_DEVICE, flag);
    lk_device_free(over->device, LK_MEMORY_DEVICE, desc.replica);
    return finders;
}

static void a_sum_that_is_not_finite_is_flagged(void **state)
{
    (void)state;
    static const struct {
        int workers, place;
        float odd;
        bool flagged;
    } cases[] = {{1, 0, FLT_MAX, false},       {1, -1, NAN, true},
                 {2, 0, FLT_MAX / 2, false},   {2, 0, FLT_MAX, true},
                 {13, 16384, -INFINITY, true}, {45, -1, FLT_MAX / 44, true},
                 {45, -1, FLT_MAX / 46, false}};
    for (size_t i = 0; i < 2 * LK_COUNT(cases); i++) {
        lk_transport *over = i % 2 ? transport : on_the_cpu;
        set_row("case %zu on %s", i / 2, over->device->backend->name);
        expect_true(is_flagged(over, cases[i / 2].workers, cases[i / 2].place, cases[i / 2].odd) ==
                    cases[i / 2].flagged);
    }
}

static void a_vote_outlasts_its_flags(void **state)
{
    (void)state;
    lk_ballot *ballot;
    double flag = comm->rank + 1 == comm->size, accepted;
    expect_ok(lk_ballot_create(transport, 8, 1, false, &ballot));
    expect_ok(lk_ballot_open(ballot, 0, (lk_votes){.checkpoint = comm->rank == 0}));
    expect_ok(lk_device_write(device, lk_ballot_flags(ballot), &flag, sizeof flag));
    expect_ok(lk_ballot_count(ballot));
    expect_ok(lk_device_write(device, lk_ballot_flags(ballot), &(double){0}, sizeof flag));
    expect_ok(lk_ballot_send(ballot, 0));
    expect_ok(lk_device_read(device, &accepted, lk_ballot_accepted(ballot), sizeof accepted));
    lk_votes votes = lk_ballot_outcome(ballot, 0);
    expect_true(accepted == 0 && votes.non_finite && votes.checkpoint && !votes.stop &&
                !votes.failed);
    lk_ballot_destroy(ballot);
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
    const struct CMUnitTest tests[] = {
        UNIT_TEST(every_rank_gets_the_sum_of_the_tree),
        UNIT_TEST(shared_memory_gives_the_same_sum_and_counts_the_same_bytes),
        UNIT_TEST(a_sum_that_is_not_finite_is_flagged),
        UNIT_TEST(a_vote_outlasts_its_flags),
        UNIT_TEST(rows_add_up_as_if_they_were_dense),
        UNIT_TEST(the_lowest_failure_reaches_every_rank)};
    expect_ok(lk_comm_create("timeout: 60s", &comm));
    expect_ok(lk_device_open(&(lk_device_request){.kind = "strict", .threads = 1}, &device));
    expect_ok(lk_transport_open(comm, device, &transport));
    lk_device *cpu;
    expect_ok(lk_device_open(&(lk_device_request){.kind = "cpu", .threads = 2}, &cpu));
    expect_ok(lk_transport_open(comm, cpu, &on_the_cpu));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lk_transport_close(on_the_cpu);
    lk_device_close(cpu);
    lk_transport_close(transport);
    lk_device_close(device);
    lk_comm_destroy(comm);
    return failures;
}
