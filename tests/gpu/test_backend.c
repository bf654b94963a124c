/* Graphs, streams, the kernel cache, and a GPU that fails. */
#include "base/file.h"
#include "tests/gpu/support.h"

#include <glob.h>
#include <unistd.h>

enum { COUNT = 3000 };

/* y += 2 x, then z += y, from x = 0, 1, 2, ... and y = z = 0. */
typedef struct rig {
    lk_device *gpu;
    float *x, *y, *z;
    lk_program program;
    lk_event *event;
} rig;

static int set_up(void **state)
{
    static rig r;
    r.gpu = open_kind("gpu");
    r.x = ramp(r.gpu, COUNT, 0, 1);
    r.y = ramp(r.gpu, COUNT, 0, 0);
    r.z = ramp(r.gpu, COUNT, 0, 0);
    expect_ok(r.gpu->backend->event_create(r.gpu, &r.event));
    r.program = (lk_program){r.gpu};
    lk_kernel_desc twice = scaled_add(COUNT, 2), once = scaled_add(COUNT, 1);
    expect_ok(lk_program_add(&r.program, &twice, (void *[]){r.x, r.y}, 2));
    expect_ok(lk_program_add(&r.program, &once, (void *[]){r.y, r.z}, 2));
    *state = &r;
    return 0;
}

static int tear_down(void **state)
{
    rig *r = *state;
    lk_program_free(&r->program);
    lk_event_destroy(r->gpu, r->event);
    lk_device_free(r->gpu, LK_MEMORY_DEVICE, r->x);
    lk_device_free(r->gpu, LK_MEMORY_DEVICE, r->y);
    lk_device_free(r->gpu, LK_MEMORY_DEVICE, r->z);
    lk_device_close(r->gpu);
    unsetenv("LOCKSTEP_CUDA_GRAPHS");
    return reset_doubles(state);
}

static int set_up_without_graphs(void **state)
{
    setenv("LOCKSTEP_CUDA_GRAPHS", "off", 1);
    return set_up(state);
}

/* Anything else that is asked of the stream ends a list. */
static lk_status run_list(const rig *r, const lk_call calls[], size_t count)
{
    LK_TRY(r->gpu->backend->launch(r->gpu, calls, count));
    return r->gpu->backend->event_record(r->gpu, r->event, LK_STREAM_COMPUTE);
}

static void run(const rig *r, int times)
{
    for (int i = 0; i < times; i++)
        expect_ok(run_list(r, r->program.calls.items, r->program.calls.count));
}

static void a_list_that_comes_again_is_replayed_with_no_wait(void **state)
{
    rig *r = *state;
    double_counts before = *counted();
    run(r, 10);
    assert_int_equal(counted()->kernel_launches - before.kernel_launches, 2);
    assert_int_equal(counted()->captures - before.captures, 1);
    assert_int_equal(counted()->graph_launches - before.graph_launches, 9);
    assert_int_equal(counted()->allocations, before.allocations);
    assert_int_equal(counted()->stream_queries, before.stream_queries);
    expect_ramp(r->gpu, r->z, COUNT, 0, 110);
}

static void reads_and_writes_neither_pin_memory_nor_drain(void **state)
{
    rig *r = *state;
    double_counts before = *counted();
    expect_ok(lk_device_write(r->gpu, r->y, (float[]){5, 7}, 2 * sizeof(float)));
    expect_ramp(r->gpu, r->x, COUNT, 0, 1);
    expect_ramp(r->gpu, r->y, 2, 5, 2);
    assert_int_equal(counted()->allocations, before.allocations);
    assert_int_equal(counted()->stream_queries, before.stream_queries);
}

static void graphs_can_be_turned_off(void **state)
{
    rig *r = *state;
    long captures = counted()->captures;
    run(r, 10);
    assert_int_equal(counted()->captures, captures);
    expect_ramp(r->gpu, r->z, COUNT, 0, 110);
}

static void a_wrong_word_for_graphs_is_refused(void **state)
{
    (void)state;
    lk_device *gpu;
    setenv("LOCKSTEP_CUDA_GRAPHS", "0", 1);
    expect_failure(lk_device_open(&(lk_device_request){"gpu", 1}, &gpu), LK_ERR_ARGUMENT,
                   "choose from off, serial, on, early");
}

static void a_list_is_known_by_its_contents(void **state)
{
    rig *r = *state;
    lk_call call = r->program.calls.items[0];
    for (int i = 0; i < 9; i++) {
        call.buffers[1] = i % 3 ? r->y : r->z;
        expect_ok(run_list(r, (lk_call[]){call, call}, 2));
    }
    expect_ramp(r->gpu, r->y, COUNT, 0, 24);
    expect_ramp(r->gpu, r->z, COUNT, 0, 12);
}

static void lists_that_follow_each_other_become_one_graph(void **state)
{
    rig *r = *state;
    long launches = counted()->graph_launches;
    for (int i = 0; i < 5; i++) {
        expect_ok(lk_program_run(&r->program));
        run(r, 1);
    }
    assert_int_equal(counted()->graph_launches - launches, 4);
    expect_ramp(r->gpu, r->z, COUNT, 0, 110);
}

/* Each case is two calls of `to += 2 from`, within one buffer. */
static void calls_run_at_once_only_if_their_memory_is_apart(void **state)
{
    static const struct {
        const char *name;
        int from[2], to[2]; /* in halves of a call's length */
        bool apart;
    } cases[] = {
        {"both read one buffer", {0, 0}, {2, 4}, true},
        {"neighbours", {0, 6}, {4, 2}, true},
        {"a read of half of a write", {0, 3}, {2, 6}, false},
        {"a write over half of a read", {1, 6}, {4, 0}, false},
        {"two writes", {0, 0}, {3, 2}, false},
    };
    enum { HALF = 64 };
    rig *r = *state;
    lk_kernel *kernel;
    lk_kernel_desc desc = scaled_add(2 * (int64_t)HALF, 2);
    counted();
    expect_ok(r->gpu->backend->kernel_create(r->gpu, &desc, &kernel));
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        float(*halves)[HALF] = (float(*)[HALF])r->x;
        lk_call calls[] = {{kernel, {halves[cases[i].from[0]], halves[cases[i].to[0]]}},
                           {kernel, {halves[cases[i].from[1]], halves[cases[i].to[1]]}}};
        long before = counted()->overtaking_nodes;
        expect_ok(run_list(r, calls, 2));
        expect_ok(run_list(r, calls, 2));
        if (counted()->overtaking_nodes - before != cases[i].apart)
            fail_msg("%s", cases[i].name);
    }
    r->gpu->backend->kernel_destroy(r->gpu, kernel);
}

/* The allocator is likely to give each kernel the address of the one before. */
static void a_graph_does_not_outlive_its_kernel(void **state)
{
    rig *r = *state;
    for (int factor = 1; factor <= 4; factor++) {
        lk_program program = {r->gpu};
        lk_kernel_desc desc = scaled_add(COUNT, factor);
        expect_ok(lk_program_add(&program, &desc, (void *[]){r->x, r->y}, 2));
        for (int i = 0; i < 3; i++)
            expect_ok(run_list(r, (lk_call[]){*program.calls.items, *program.calls.items}, 2));
        lk_program_free(&program);
    }
    expect_ramp(r->gpu, r->y, COUNT, 0, 6 * (1 + 2 + 3 + 4));
}

static void a_graph_does_not_outlive_the_workspace(void **state)
{
    rig *r = *state;
    lk_kernel *hungry[2];
    for (int i = 0; i < 2; i++) {
        lk_kernel_desc desc = {LK_KERNEL_MATMUL, LK_FLOAT64, .matmul = {1, 1, i ? 1 << 19 : 1}};
        expect_ok(r->gpu->backend->kernel_create(r->gpu, &desc, &hungry[i]));
        run(r, 3);
    }
    expect_ramp(r->gpu, r->z, COUNT, 0, 42);
    for (int i = 0; i < 2; i++)
        r->gpu->backend->kernel_destroy(r->gpu, hungry[i]);
}

static void lists_beyond_those_that_are_kept_still_run(void **state)
{
    rig *r = *state;
    lk_call call = {0};
    lk_kernel_desc desc = scaled_add(1, 1);
    expect_ok(r->gpu->backend->kernel_create(r->gpu, &desc, &call.kernel));
    for (int i = 0; i < 2 * 1100; i++) {
        call.buffers[0] = r->x + i / 2;
        call.buffers[1] = r->y + i / 2;
        expect_ok(run_list(r, (lk_call[]){call, call}, 2));
    }
    expect_ramp(r->gpu, r->y, 1100, 0, 4);
    r->gpu->backend->kernel_destroy(r->gpu, call.kernel);
}

static void the_feed_stream_brings_a_replay_its_input(void **state)
{
    enum { STEPS = 4 };
    rig *r = *state;
    const lk_backend *backend = r->gpu->backend;
    float(*pinned)[COUNT];
    lk_event *event;
    expect_ok(lk_device_alloc(r->gpu, LK_MEMORY_PINNED, STEPS * sizeof *pinned, &pinned));
    expect_ok(backend->event_create(r->gpu, &event));
    for (int step = 0; step < STEPS; step++) {
        for (int i = 0; i < COUNT; i++)
            pinned[step][i] = (float)(1 << step);
        expect_ok(lk_stream_follow(r->gpu, LK_STREAM_FEED, LK_STREAM_COMPUTE, event));
        expect_ok(backend->copy(r->gpu, LK_STREAM_FEED, LK_TO_DEVICE, r->x, pinned[step],
                                sizeof *pinned));
        expect_ok(lk_stream_follow(r->gpu, LK_STREAM_COMPUTE, LK_STREAM_FEED, event));
        run(r, 1);
    }
    expect_ramp(r->gpu, r->z, COUNT, 2 + 6 + 14 + 30, 0);
    lk_event_destroy(r->gpu, event);
    lk_device_free(r->gpu, LK_MEMORY_PINNED, pinned);
}

static void running_out_of_memory_names_the_size_and_a_remedy(void **state)
{
    rig *r = *state;
    void *memory;
    expect_failure(lk_device_alloc(r->gpu, LK_MEMORY_DEVICE, INT64_C(900) << 30, &memory),
                   LK_ERR_NOMEM, "GPU 0 is out of memory: 900");
    expect_message("GiB more is needed");
    expect_message("is free");
    expect_message("training.minibatch");
    assert_null(memory);
    run(r, 2);
    expect_ramp(r->gpu, r->z, COUNT, 0, 6);
}

static void a_failed_capture_is_reported(void **state)
{
    rig *r = *state;
    counted();
    setenv("LK_DOUBLE_FAULT", "capture", 1);
    run(r, 1);
    expect_failure(run_list(r, r->program.calls.items, 2), LK_ERR_DEVICE,
                   "LOCKSTEP_CUDA_GRAPHS=off");
}

static void expect_fault(rig *r, const char *fault, lk_status status, const char *says)
{
    counted();
    setenv("LK_DOUBLE_FAULT", fault, 1);
    run(r, 2);
    float value;
    expect_failure(lk_device_read(r->gpu, &value, r->z, sizeof value), status, says);
}

static void a_kernels_crash_reaches_the_host(void **state)
{
    expect_fault(*state, "kernel-crash", LK_ERR_DEVICE, "illegal memory access");
}

/* The double ends the process if the teardown then makes a call that has no deadline. */
static void a_stalled_gpu_can_still_be_closed(void **state)
{
    rig *r = *state;
    r->gpu->timeout = 0.05;
    expect_fault(r, "kernel-stall", LK_ERR_TIMEOUT, "waited 0.05 s");
}

static void closing_frees_everything(void **state)
{
    set_up(state);
    run(*state, 3);
    tear_down(state);
    assert_int_equal(counted()->live_allocations, 0);
    assert_int_equal(counted()->live_plans, 0);
}

/* With the GPU opened anew, so that nothing is kept in memory. */
static long compilations_to_run(void **state)
{
    long before = counted()->compilations;
    set_up(state);
    rig *r = *state;
    run(r, 1);
    expect_ramp(r->gpu, r->z, COUNT, 0, 2);
    tear_down(state);
    return counted()->compilations - before;
}

/* The rig's two maps differ only in a constant, so they share one kernel. */
static void kernels_are_cached_on_disk(void **state)
{
    counted();
    char folder[] = "cache-XXXXXX";
    assert_non_null(mkdtemp(folder));
    setenv("LOCKSTEP_CACHE", folder, 1);
    assert_int_equal(compilations_to_run(state), 1);
    assert_int_equal(compilations_to_run(state), 0);

    glob_t entries;
    assert_int_equal(glob(lk_phrase_of("%s/kernels/*", folder).text, 0, NULL, &entries), 0);
    assert_int_equal(entries.gl_pathc, 1);
    assert_int_equal(truncate(entries.gl_pathv[0], 1000), 0);
    assert_int_equal(compilations_to_run(state), 1);
    assert_int_equal(compilations_to_run(state), 0);

    setenv("LOCKSTEP_CACHE", entries.gl_pathv[0], 1); /* a file, where no folder can be made */
    assert_int_equal(compilations_to_run(state), 1);
    assert_int_equal(unlink(entries.gl_pathv[0]) | rmdir(lk_phrase_of("%s/kernels", folder).text),
                     0);
    assert_int_equal(rmdir(folder), 0);
    globfree(&entries);
}

int main(void)
{
#define RIGGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closing_frees_everything),
        RIGGED(a_list_that_comes_again_is_replayed_with_no_wait),
        cmocka_unit_test_setup_teardown(graphs_can_be_turned_off, set_up_without_graphs, tear_down),
        RIGGED(reads_and_writes_neither_pin_memory_nor_drain),
        RIGGED(a_wrong_word_for_graphs_is_refused),
        RIGGED(a_list_is_known_by_its_contents),
        RIGGED(lists_that_follow_each_other_become_one_graph),
        RIGGED(calls_run_at_once_only_if_their_memory_is_apart),
        RIGGED(a_graph_does_not_outlive_its_kernel),
        RIGGED(a_graph_does_not_outlive_the_workspace),
        RIGGED(lists_beyond_those_that_are_kept_still_run),
        RIGGED(the_feed_stream_brings_a_replay_its_input),
        RIGGED(running_out_of_memory_names_the_size_and_a_remedy),
        RIGGED(a_failed_capture_is_reported),
        RIGGED(a_kernels_crash_reaches_the_host),
        RIGGED(a_stalled_gpu_can_still_be_closed),
        cmocka_unit_test(kernels_are_cached_on_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
