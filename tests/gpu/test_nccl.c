/* The NCCL transport and the choice of devices, on several ranks. The test starts MPI itself, so
 * that each case can have a communicator of its own to break. */
#include "base/clock.h"
#include "comm/devices.h"
#include "comm/transport.h"
#include "tests/gpu/support.h"

#include <mpi.h>

enum { MAX_RANKS = 4, SMALL = 50, LARGE = 20000 };

static int rank, ranks;

typedef struct rig {
    lk_comm *comm;
    lk_device *gpu;
    lk_transport *transport;
    /* A step adds one to `own`, sends it to all, and adds what comes into `total`. */
    int64_t count;
    float *ones, *own, *total, *arrived[MAX_RANKS];
    lk_program before, after;
    lk_exchange *exchange;
    lk_event *stepped;
} rig;

static int set_up(void **state)
{
    static rig r;
    r = (rig){0};
    setenv("LK_DOUBLE_GPUS", "90,90,90,90", 1);
    expect_ok(lk_comm_create("{timeout: 60s}", &r.comm));
    *state = &r;
    return 0;
}

static void release(rig *r)
{
    lk_exchange_destroy(r->exchange);
    lk_transport_close(r->transport);
    lk_program_free(&r->before);
    lk_program_free(&r->after);
    lk_event_destroy(r->gpu, r->stepped);
    for (int peer = 0; peer < MAX_RANKS; peer++)
        lk_device_free(r->gpu, LK_MEMORY_DEVICE, r->arrived[peer]);
    lk_device_free(r->gpu, LK_MEMORY_DEVICE, r->ones);
    lk_device_free(r->gpu, LK_MEMORY_DEVICE, r->own);
    lk_device_free(r->gpu, LK_MEMORY_DEVICE, r->total);
    lk_device_close(r->gpu);
    *r = (rig){r->comm};
}

static int tear_down_with_leaks(void **state)
{
    rig *r = *state;
    release(r);
    lk_comm_destroy(r->comm);
    MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}

static int tear_down(void **state)
{
    tear_down_with_leaks(state);
    if (on_doubles()) {
        assert_int_equal(counted()->live_communicators, 0);
        assert_int_equal(counted()->live_allocations, 0);
        unsetenv("NCCL_HOSTID");
    }
    return reset_doubles(state);
}

static lk_status open_transport(rig *r, const char *kind, const char *transport)
{
    expect_ok(lk_comm_open_device(r->comm, (lk_device_request){kind, 1}, &r->gpu));
    lk_comm_set_transport(r->comm, transport);
    return lk_transport_open(r->comm, r->gpu, &r->transport);
}

/* Each peer gets the two halves in the opposite order, and between them an empty transfer. */
static void prepare_steps(rig *r, int64_t count)
{
    r->count = count;
    r->ones = ramp(r->gpu, count, 1, 0);
    r->own = ramp(r->gpu, count, (float)(100 * rank), 1);
    r->total = ramp(r->gpu, count, 0, 0);
    r->before = r->after = (lk_program){r->gpu};
    lk_kernel_desc add = scaled_add(count, 1);
    expect_ok(lk_program_add(&r->before, &add, (void *[]){r->ones, r->own}, 2));
    lk_transfer transfers[6 * MAX_RANKS];
    size_t n = 0;
    for (int peer = 0; peer < ranks; peer++) {
        if (peer == rank)
            continue;
        r->arrived[peer] = ramp(r->gpu, count, NAN, 0);
        expect_ok(lk_program_add(&r->after, &add, (void *[]){r->arrived[peer], r->total}, 2));
        for (int incoming = 0; incoming < 2; incoming++) {
            float *data = incoming ? r->arrived[peer] : r->own;
            transfers[n++] = (lk_transfer){peer, incoming, data + count / 2, count * 2};
            transfers[n++] = (lk_transfer){peer, incoming, data, 0};
            transfers[n++] = (lk_transfer){peer, incoming, data, count * 2};
        }
    }
    expect_ok(lk_exchange_create(r->transport, &(lk_exchange_desc){"the test's data", transfers, n},
                                 &r->exchange));
    expect_ok(r->gpu->backend->event_create(r->gpu, &r->stepped));
}

static lk_status queue_step(rig *r)
{
    LK_TRY(lk_program_run(&r->before));
    LK_TRY(lk_exchange_start(r->exchange));
    LK_TRY(lk_exchange_finish(r->exchange));
    LK_TRY(lk_program_run(&r->after));
    return r->gpu->backend->event_record(r->gpu, r->stepped, LK_STREAM_COMPUTE);
}

static void expect_steps_to_add_up(rig *r, const char *transport)
{
    enum { STEPS = 5 };
    assert_string_equal(r->transport->ops->name, transport);
    prepare_steps(r, LARGE);
    for (int step = 0; step < STEPS; step++)
        expect_ok(queue_step(r));
    expect_ok(lk_transport_await(r->transport, r->stepped, "the steps"));
    int others = ranks - 1, their_ranks = ranks * others / 2 - rank;
    int first = STEPS * 100 * their_ranks + others * STEPS * (STEPS + 1) / 2;
    expect_ramp(r->gpu, r->total, LARGE, (float)first, (float)(STEPS * others));
    assert_int_equal(r->transport->bytes_sent, STEPS * others * LARGE * 4);
}

static void transfers_keep_the_order_of_the_compute_stream(void **state)
{
    expect_ok(open_transport(*state, "gpu", "nccl"));
    expect_steps_to_add_up(*state, "nccl");
}

static void mpi_carries_the_same_through_pinned_memory(void **state)
{
    expect_ok(open_transport(*state, "gpu", "mpi"));
    expect_steps_to_add_up(*state, "mpi");
}

static void native_sums_use_the_all_reduce(void **state)
{
    rig *r = *state;
    expect_ok(open_transport(r, "gpu", "nccl"));
    expect_ok(lk_device_alloc(r->gpu, LK_MEMORY_DEVICE, 3 * sizeof(double), &r->own));
    for (lk_dtype dtype = LK_FLOAT32; dtype <= LK_FLOAT64; dtype++) {
        double values[3];
        for (int i = 0; i < 3; i++)
            lk_value_set(values, dtype, i, (i + 0.5) * (rank + 1));
        expect_ok(lk_device_write(r->gpu, r->own, values, sizeof values));
        lk_exchange *sum;
        expect_ok(lk_exchange_create(
            r->transport, &(lk_exchange_desc){"a sum", NULL, 0, r->own, 2, dtype}, &sum));
        expect_ok(lk_exchange_start(sum));
        expect_ok(lk_exchange_finish(sum));
        expect_ok(lk_device_read(r->gpu, values, r->own, sizeof values));
        lk_exchange_destroy(sum);
        assert_true(lk_value_get(values, dtype, 0) == 0.25 * ranks * (ranks + 1));
        assert_true(lk_value_get(values, dtype, 1) == 0.75 * ranks * (ranks + 1));
        assert_true(lk_value_get(values, dtype, 2) == 2.5 * (rank + 1));
    }
}

/* The last rank starts only once the others have computed past their start. */
static void compute_goes_on_while_an_exchange_waits(void **state)
{
    rig *r = *state;
    expect_ok(open_transport(r, "gpu", "nccl"));
    prepare_steps(r, SMALL);
    for (int step = 0; step < 2; step++) /* the first also connects the ranks */
        expect_ok(queue_step(r));
    expect_ok(lk_transport_await(r->transport, r->stepped, "the first steps"));
    if (rank < ranks - 1) {
        expect_ok(lk_exchange_start(r->exchange));
        expect_ok(r->gpu->backend->zero(r->gpu, LK_STREAM_COMPUTE, r->total, r->count * 4));
        expect_ok(r->gpu->backend->event_record(r->gpu, r->stepped, LK_STREAM_COMPUTE));
        expect_ok(lk_transport_await(r->transport, r->stepped, "work beside an exchange"));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ranks - 1)
        expect_ok(lk_exchange_start(r->exchange));
    expect_ok(lk_exchange_finish(r->exchange));
    int peer = (rank + 1) % ranks;
    expect_ramp(r->gpu, r->arrived[peer], SMALL, (float)(100 * peer + 2), 1);
}

static void a_rank_may_have_no_part_in_an_exchange(void **state)
{
    rig *r = *state;
    expect_ok(open_transport(r, "gpu", "nccl"));
    r->own = ramp(r->gpu, SMALL, (float)rank, 1);
    lk_transfer transfer = {1 - rank, rank == 1, r->own, SMALL * sizeof(float)};
    expect_ok(lk_exchange_create(r->transport, &(lk_exchange_desc){"0 to 1", &transfer, rank < 2},
                                 &r->exchange));
    expect_ok(lk_exchange_start(r->exchange));
    expect_ok(lk_exchange_finish(r->exchange));
    expect_ramp(r->gpu, r->own, SMALL, rank == 1 ? 0 : (float)rank, 1);
}

static void ranks_with_a_gpu_each_take_nccl(void **state)
{
    rig *r = *state;
    counted();
    expect_ok(open_transport(r, "auto", "auto"));
    assert_string_equal(r->transport->ops->name, "nccl");
    assert_string_equal(r->gpu->bus_address.text, lk_phrase_of("0000:%02x:00.0", rank).text);
    assert_null(getenv("NCCL_HOSTID"));
}

/* Only the first and the last rank share. */
static void ranks_that_share_a_gpu_take_mpi_unless_nccl_is_forced(void **state)
{
    rig *r = *state;
    counted();
    setenv("LK_DOUBLE_GPUS", &"90,90,90"[9 - 3 * (ranks - 1)], 1);
    expect_ok(open_transport(r, "gpu", "auto"));
    expect_steps_to_add_up(r, "mpi");
    release(r);
    expect_ok(open_transport(r, "gpu", "nccl"));
    expect_steps_to_add_up(r, "nccl");
}

static void auto_takes_one_kind_for_all_ranks(void **state)
{
    rig *r = *state;
    counted();
    setenv("LK_DOUBLE_GPUS", rank == 1 ? "" : "90", 1);
    expect_ok(open_transport(r, "auto", "auto"));
    assert_string_equal(r->gpu->backend->name, "cpu");
    assert_non_null(strstr(r->gpu->why_no_gpu.text, "rank 1 has none"));
    assert_string_equal(r->transport->ops->name, "mpi");
    release(r);
    expect_failure(lk_comm_open_device(r->comm, (lk_device_request){"gpu", 1}, &r->gpu),
                   LK_ERR_DEVICE, "rank 1");
    expect_message("finds no card");
    expect_failure(open_transport(r, "cpu", "nccl"), LK_ERR_ARGUMENT, "it needs a GPU");
}

/* The fault is rank 1's, in the third step. */
static lk_status step_into(rig *r, const char *fault)
{
    long aborts = counted()->nccl_aborts;
    expect_ok(open_transport(r, "gpu", "nccl"));
    prepare_steps(r, SMALL);
    setenv("LK_DOUBLE_FAULT", rank == 1 ? fault : "", 1);
    lk_status status = LK_OK;
    for (int step = 1; step <= 3; step++) {
        expect_ok(status);
        expect_ok(lk_comm_agree(r->comm, LK_OK));
        lk_comm_set_timeout(r->comm, step < 3 ? 60 : 0.3);
        status = queue_step(r); /* a late rank finds that the others have given up */
        if (status == LK_OK)
            status = lk_transport_await(r->transport, r->stepped, "a step");
    }
    assert_int_equal(counted()->nccl_aborts, aborts + 1);
    assert_true(lk_comm_is_broken(r->comm));
    assert_int_equal(queue_step(r), status);
    return status;
}

static void a_stall_ends_at_the_deadline_on_every_rank(void **state)
{
    rig *r = *state;
    expect_failure(step_into(r, "nccl-stall"), LK_ERR_TIMEOUT, "over NCCL");
    expect_message("distributed.timeout");
}

static void an_error_ends_its_rank_at_once_and_the_others_at_the_deadline(void **state)
{
    lk_status status = step_into(*state, "nccl-error");
    expect_failure(status, rank == 1 ? LK_ERR_COMM : LK_ERR_TIMEOUT,
                   rank == 1 ? "rank 1: NCCL failed: remote process exited" : "over NCCL");
}

static void joining_has_a_deadline(void **state)
{
    rig *r = *state;
    counted();
    setenv("LK_DOUBLE_FAULT", "nccl-join-stall", 1);
    expect_ok(lk_comm_open_device(r->comm, (lk_device_request){"gpu", 1}, &r->gpu));
    lk_comm_set_timeout(r->comm, 2);
    expect_failure(lk_transport_open(r->comm, r->gpu, &r->transport), LK_ERR_TIMEOUT,
                   "all ranks to join");
    expect_message("distributed.transport: mpi");
}

/* This comes last: rank 1 leaves a thread, a communicator and its GPU behind. */
static void an_abort_that_never_returns_is_left_behind(void **state)
{
    rig *r = *state;
    expect_failure(step_into(r, "nccl-abort-stall"), LK_ERR_TIMEOUT, "over NCCL");
    r->gpu->timeout = 30;
    double start = lk_now();
    release(r);
    assert_true(lk_now() - start < 15);
    expect_message("over NCCL");
    assert_int_equal(counted()->live_communicators, rank == 1);
    assert_int_equal(counted()->live_allocations > 0, rank == 1);
}

int main(void)
{
#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        RIGGED(transfers_keep_the_order_of_the_compute_stream),
        RIGGED(mpi_carries_the_same_through_pinned_memory),
        RIGGED(native_sums_use_the_all_reduce),
        RIGGED(compute_goes_on_while_an_exchange_waits),
        RIGGED(a_rank_may_have_no_part_in_an_exchange),
        RIGGED(ranks_with_a_gpu_each_take_nccl),
        RIGGED(ranks_that_share_a_gpu_take_mpi_unless_nccl_is_forced),
        RIGGED(auto_takes_one_kind_for_all_ranks),
        RIGGED(a_stall_ends_at_the_deadline_on_every_rank),
        RIGGED(an_error_ends_its_rank_at_once_and_the_others_at_the_deadline),
        RIGGED(joining_has_a_deadline),
        cmocka_unit_test_setup_teardown(an_abort_that_never_returns_is_left_behind, set_up,
                                        tear_down_with_leaks),
    };
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int failures = ranks < 2 || ranks > MAX_RANKS || cmocka_run_group_tests(tests, NULL, NULL);
    MPI_Finalize();
    return failures;
}
