/* The strict device exposes each mistake that a GPU would punish only now and then. */
#include "device/device.h"
#include "tests/unit/support/check.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* One number's way in, through a kernel that negates it, and out. */
typedef struct rig {
    lk_device *device;
    float *staged, *x, *y, *fetched;
    lk_event *event;
    lk_program negate;
} rig;

static rig open_rig(void)
{
    rig r = {0};
    expect_ok(lk_device_open(&(lk_device_request){"strict", 1}, &r.device));
    const lk_backend *backend = r.device->backend;
    expect_ok(lk_device_alloc(r.device, LK_MEMORY_PINNED, sizeof(float), &r.staged));
    expect_ok(lk_device_alloc(r.device, LK_MEMORY_PINNED, sizeof(float), &r.fetched));
    expect_ok(backend->allocate(r.device, LK_MEMORY_DEVICE, sizeof(float), (void **)&r.x));
    expect_ok(backend->allocate(r.device, LK_MEMORY_DEVICE, sizeof(float), (void **)&r.y));
    expect_ok(backend->event_create(r.device, &r.event));
    lk_map map;
    lk_map_init(&map, LK_FLOAT32, 0, NULL);
    int negated = LK_MAP(&map, NEGATE, lk_map_load(&map, lk_map_dense(&map, LK_FLOAT32)));
    lk_map_store(&map, lk_map_dense(&map, LK_FLOAT32), negated);
    r.negate.device = r.device;
    expect_ok(lk_program_add_map(&r.negate, &map, (void *[]){r.x, r.y}));
    return r;
}

static void close_rig(rig *r)
{
    lk_program_free(&r->negate);
    lk_event_destroy(r->device, r->event);
    lk_device_free(r->device, LK_MEMORY_PINNED, r->staged);
    lk_device_free(r->device, LK_MEMORY_PINNED, r->fetched);
    lk_device_free(r->device, LK_MEMORY_DEVICE, r->x);
    lk_device_free(r->device, LK_MEMORY_DEVICE, r->y);
    lk_device_close(r->device);
}

typedef enum mistake {
    NONE,
    STAGE_REUSED,
    FEED_UNORDERED,
    FETCH_UNORDERED,
    NO_WAIT,
    ONE_LOOK,
} mistake;

static float negate_three(const rig *r, mistake made)
{
    lk_device *device = r->device;
    const lk_backend *backend = device->backend;
    *r->staged = 3;
    expect_ok(backend->copy(device, LK_STREAM_FEED, LK_TO_DEVICE, r->x, r->staged, sizeof(float)));
    if (made == STAGE_REUSED)
        *r->staged = NAN;
    if (made != FEED_UNORDERED)
        expect_ok(lk_stream_follow(device, LK_STREAM_COMPUTE, LK_STREAM_FEED, r->event));
    expect_ok(lk_program_run(&r->negate));
    if (made != FETCH_UNORDERED)
        expect_ok(lk_stream_follow(device, LK_STREAM_NETWORK, LK_STREAM_COMPUTE, r->event));
    expect_ok(
        backend->copy(device, LK_STREAM_NETWORK, LK_TO_HOST, r->fetched, r->y, sizeof(float)));
    expect_ok(backend->event_record(device, r->event, LK_STREAM_NETWORK));
    bool done = false;
    if (made == ONE_LOOK)
        expect_ok(backend->event_query(device, r->event, &done));
    else if (made != NO_WAIT)
        expect_ok(lk_device_wait(device, r->event, "the result"));
    expect_true(!done);
    return *r->fetched;
}

static void a_missing_wait_or_order_gives_nan(void **state)
{
    static const char *const names[] = {
        [NONE] = "no mistake",
        [STAGE_REUSED] = "pinned memory is reused before its copy is done",
        [FEED_UNORDERED] = "the kernel does not follow the copy in",
        [FETCH_UNORDERED] = "the copy out does not follow the kernel",
        [NO_WAIT] = "the host does not wait",
        [ONE_LOOK] = "the host asks once, and ignores the answer",
    };
    (void)state;
    for (size_t made = 0; made < LK_COUNT(names); made++) {
        rig r = open_rig();
        float got = negate_three(&r, (mistake)made);
        expect(made == NONE ? got == -3 : isnan(got), "%s: got %g", names[made], got);
        close_rig(&r);
    }
}

static void memory_of_the_wrong_kind_is_refused(void **state)
{
    (void)state;
    rig r = open_rig();
    float unpinned = 0;
    const struct {
        const char *name;
        lk_direction direction;
        void *to;
        const void *from;
        int64_t bytes;
        const char *says;
    } cases[] = {
        {"from unpinned memory", LK_TO_DEVICE, r.x, &unpinned, 4, "not within pinned"},
        {"to unpinned memory", LK_TO_HOST, &unpinned, r.x, 4, "not within pinned"},
        {"the wrong way", LK_TO_HOST, r.x, r.staged, 4, "not within pinned"},
        {"pinned as device memory", LK_ON_DEVICE, r.x, r.staged, 4, "not within device"},
        {"past the end", LK_ON_DEVICE, r.x, r.y, 5, "not within device"},
    };
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].name);
        expect_failure(r.device->backend->copy(r.device, LK_STREAM_FEED, cases[i].direction,
                                               cases[i].to, cases[i].from, cases[i].bytes),
                       LK_ERR_DEVICE, cases[i].says);
    }
    set_row("a kernel on pinned memory");
    r.negate.calls.items[0].buffers[1] = r.fetched;
    expect_failure(lk_program_run(&r.negate), LK_ERR_DEVICE, "not within device");
    close_rig(&r);
}

static bool reading_faults(const volatile float *address)
{
    pid_t child = fork();
    expect_true(child >= 0);
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(SIGSEGV, SIG_DFL);
        _exit(*address == 1);
    }
    int status;
    expect_true(waitpid(child, &status, 0) == child);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

static void the_host_cannot_touch_device_memory(void **state)
{
    (void)state;
    rig r = open_rig();
    expect_true(reading_faults(r.x));
    expect_true(!reading_faults(r.staged));
    close_rig(&r);
}

static void a_large_array_starts_as_zeros_and_travels_in_stages(void **state)
{
    enum { COUNT = 2300000 }; /* over 8 MiB */
    (void)state;
    rig r = open_rig();
    int32_t *sent = new_array(COUNT, sizeof *sent), *back = new_array(COUNT, sizeof *back), *memory;
    const size_t bytes = COUNT * sizeof *sent;
    expect_ok(lk_device_alloc(r.device, LK_MEMORY_DEVICE, (int64_t)bytes, &memory));
    expect_ok(lk_device_read(r.device, back, memory, (int64_t)bytes));
    expect_true(memcmp(sent, back, bytes) == 0);
    for (int32_t i = 0; i < COUNT; i++)
        sent[i] = i + 1;
    expect_ok(lk_device_write(r.device, memory, sent, (int64_t)bytes));
    expect_ok(lk_device_read(r.device, back, memory, (int64_t)bytes));
    expect_true(memcmp(sent, back, bytes) == 0);
    lk_device_free(r.device, LK_MEMORY_DEVICE, memory);
    free(sent);
    free(back);
    close_rig(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_missing_wait_or_order_gives_nan),
        UNIT_TEST(memory_of_the_wrong_kind_is_refused),
        UNIT_TEST(the_host_cannot_touch_device_memory),
        UNIT_TEST(a_large_array_starts_as_zeros_and_travels_in_stages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
