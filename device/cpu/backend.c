/* The CPU as a device: all work is done by the time its call returns. */
#include "base/pulse.h"
#include "device/cpu/bfloat16.h"
#include "device/cpu/isa.h"
#include "device/cpu/libraries.h"
#include "device/cpu/open.h"

#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static int64_t memory_available(lk_device *device)
{
    (void)device;
    return lk_memory_available();
}

static lk_status allocate(lk_device *device, lk_memory_kind kind, int64_t bytes, void **out)
{
    (void)device, (void)kind;
    bool huge = bytes >= HUGE_PAGE;
    if (posix_memalign(out, huge ? HUGE_PAGE : LK_ALIGNMENT, (size_t)bytes) != 0)
        return lk_fail(LK_ERR_NOMEM, "out of memory: cannot allocate %s",
                       lk_bytes_text(bytes).text);
    if (huge) /* fewer TLB misses in the products; only advice, so a refusal is harmless */
        madvise(*out, (size_t)bytes, MADV_HUGEPAGE);
    return LK_OK;
}

static void release(lk_device *device, lk_memory_kind kind, void *memory)
{
    (void)device, (void)kind;
    free(memory);
}

static lk_status copy(lk_device *device, lk_stream stream, lk_direction direction, void *to,
                      const void *from, int64_t bytes)
{
    (void)device, (void)stream, (void)direction;
    memcpy(to, from, (size_t)bytes);
    return LK_OK;
}

static lk_status zero(lk_device *device, lk_stream stream, void *memory, int64_t bytes)
{
    (void)device, (void)stream;
    memset(memory, 0, (size_t)bytes);
    return LK_OK;
}

static void kernel_destroy(lk_device *device, lk_kernel *kernel)
{
    (void)device;
    if (kernel && kernel->release)
        kernel->release(kernel);
    free(kernel);
}

lk_status lk_cpu_reserve_workspace(lk_cpu *cpu, lk_kernel *kernel)
{
    kernel->shared_bytes = lk_round_up(kernel->shared_bytes, LK_ALIGNMENT);
    kernel->scratch_bytes = lk_round_up(kernel->scratch_bytes, LK_ALIGNMENT);
    int64_t bytes = lk_size_add(lk_size_mul(kernel->scratch_bytes, cpu->thread_count),
                                kernel->shared_bytes + LK_ALIGNMENT);
    if (bytes <= cpu->workspace_bytes)
        return LK_OK;
    void *grown;
    LK_TRY(allocate(&cpu->device, LK_MEMORY_DEVICE, bytes, &grown));
    free(cpu->workspace);
    cpu->workspace = grown;
    cpu->workspace_bytes = bytes;
    return LK_OK;
}

static lk_status kernel_create(lk_device *device, const lk_kernel_desc *desc, lk_kernel **out)
{
    static lk_cpu_kernel_fn *const makers[LK_KERNEL_KIND_COUNT] = {
        [LK_KERNEL_MAP] = lk_cpu_map,
        [LK_KERNEL_REDUCE] = lk_cpu_reduce,
        [LK_KERNEL_MATMUL] = lk_cpu_matmul,
        [LK_KERNEL_CONV] = lk_cpu_conv,
        [LK_KERNEL_CONV_INPUT_GRAD] = lk_cpu_conv,
        [LK_KERNEL_CONV_WEIGHT_GRAD] = lk_cpu_conv,
        [LK_KERNEL_MAX_POOL] = lk_cpu_pool,
        [LK_KERNEL_MAX_POOL_GRAD] = lk_cpu_pool,
        [LK_KERNEL_SUM_POOL] = lk_cpu_pool,
        [LK_KERNEL_SUM_POOL_GRAD] = lk_cpu_pool,
        [LK_KERNEL_UNPOOL] = lk_cpu_pool,
        [LK_KERNEL_UNPOOL_GRAD] = lk_cpu_pool,
        [LK_KERNEL_MOMENTS] = lk_cpu_column_sums,
        [LK_KERNEL_CENTERED_SUMS] = lk_cpu_column_sums,
        [LK_KERNEL_RANDOM] = lk_cpu_random,
        [LK_KERNEL_GATHER] = lk_cpu_gather,
        [LK_KERNEL_EXPAND] = lk_cpu_gather,
        [LK_KERNEL_JOIN] = lk_cpu_join,
        [LK_KERNEL_TAKE] = lk_cpu_along,
        [LK_KERNEL_PUT] = lk_cpu_along,
        [LK_KERNEL_SCAN] = lk_cpu_along,
        [LK_KERNEL_TOP_K] = lk_cpu_along,
        [LK_KERNEL_ENCODE] = lk_cpu_codec,
        [LK_KERNEL_DECODE] = lk_cpu_codec,
        [LK_KERNEL_ADD_ROWS] = lk_cpu_add_rows,
        [LK_KERNEL_ROWWISE] = lk_cpu_rowwise,
        [LK_KERNEL_ATTENTION] = lk_cpu_attention,
        [LK_KERNEL_ATTENTION_GRAD] = lk_cpu_attention,
    };
    lk_kernel *kernel = NULL;
    lk_thread_mode callers = lk_thread_mode_enter();
    bool by_span = desc->kind == LK_KERNEL_MAP && desc->map.guarded && desc->map.guard_by_span;
    bool narrow = desc->kind != LK_KERNEL_MAP && desc->dtype == LK_BFLOAT16;
    lk_status status = narrow ? lk_cpu_bfloat16((lk_cpu *)device, desc, &kernel)
                              : (by_span ? lk_cpu_span_map : makers[desc->kind])(desc, &kernel);
    lk_thread_mode_restore(callers);
    if (status == LK_OK) {
        kernel->dtype = desc->kind == LK_KERNEL_MAP ? desc->map.compute : desc->dtype;
        status = lk_cpu_reserve_workspace((lk_cpu *)device, kernel);
    }
    if (status != LK_OK)
        kernel_destroy(device, kernel);
    *out = status == LK_OK ? kernel : NULL;
    return status;
}

typedef struct running_stage {
    lk_launch launch;
    lk_cpu_task *run;
    char *scratch;
    int64_t scratch_bytes;
} running_stage;

static lk_status run_task(void *context, int64_t task, int thread)
{
    lk_pulse();
    const running_stage *stage = context;
    return stage->run(&stage->launch, task, stage->scratch + thread * stage->scratch_bytes);
}

static lk_status run_call(lk_cpu *cpu, const lk_call *call)
{
    const lk_kernel *kernel = call->kernel;
    if (kernel->guard && *(const double *)call->buffers[kernel->guard - 1] == 0)
        return LK_OK;
    running_stage running = {
        .launch = {cpu, kernel, call->buffers, cpu->loops->of[kernel->dtype], cpu->workspace},
        .scratch = cpu->workspace + kernel->shared_bytes,
        .scratch_bytes = kernel->scratch_bytes,
    };
    for (const lk_stage *stage = kernel->stages; stage < kernel->stages + LK_MAX_STAGES; stage++) {
        if (!(running.run = stage->run))
            continue;
        if (cpu->thread_count > 1 && stage->tasks > 1 && stage->work >= LK_WORTH_SHARING) {
            LK_TRY(lk_threads_run(cpu->threads, stage->tasks, run_task, &running));
            continue;
        }
        for (int64_t task = 0; task < stage->tasks; task++)
            LK_TRY(run_task(&running, task, 0));
    }
    return LK_OK;
}

static lk_status launch(lk_device *device, const lk_call calls[], size_t count)
{
    lk_status status = LK_OK;
    lk_thread_mode callers = lk_thread_mode_enter();
    for (size_t i = 0; status == LK_OK && i < count; i++)
        status = run_call((lk_cpu *)device, &calls[i]);
    lk_thread_mode_restore(callers);
    return status;
}

static bool takes_addends(const lk_kernel *kernel)
{
    return kernel->takes_addends;
}

/* With nothing ever pending, one event that is always done serves for all. */
static lk_status event_create(lk_device *device, lk_event **out)
{
    *out = (lk_event *)device;
    return LK_OK;
}

static void event_destroy(lk_device *device, lk_event *event)
{
    (void)device, (void)event;
}

static lk_status event_record(lk_device *device, lk_event *event, lk_stream stream)
{
    (void)device, (void)event, (void)stream;
    return LK_OK;
}

static lk_status event_query(lk_device *device, lk_event *event, bool *done)
{
    (void)device, (void)event;
    *done = true;
    return LK_OK;
}

static lk_status stream_wait(lk_device *device, lk_stream stream, lk_event *event)
{
    return event_record(device, event, stream);
}

static void close_device(lk_device *device)
{
    lk_cpu *cpu = (lk_cpu *)device;
    lk_threads_destroy(cpu->threads);
    free(cpu->workspace);
    free(cpu->widened);
    free(cpu);
}

static const lk_backend backend = {
    .name = "cpu",
    .is_host = true,
    .close = close_device,
    .memory_available = memory_available,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .zero = zero,
    .kernel_create = kernel_create,
    .kernel_destroy = kernel_destroy,
    .launch = launch,
    .takes_addends = takes_addends,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .stream_wait = stream_wait,
};

static void prepare_thread(void)
{
    lk_thread_mode_enter();
}

lk_status lk_cpu_open(int threads, lk_device **out)
{
    lk_cpu *cpu;
    LK_TRY(LK_NEW(cpu, 1));
    cpu->device.backend = &backend;
    cpu->device.libraries = lk_libraries_start();
    cpu->device.emulates_bfloat16 = !lk_cpu_has_bfloat16();
    cpu->device.own_convolutions = true;
    cpu->thread_count = threads;
    cpu->device.own_products = lk_cpu_prefers_own_products();
    lk_status status = lk_isa_choose(&cpu->loops, &cpu->device.hardware);
    if (status == LK_OK)
        status = lk_threads_create(threads, prepare_thread, &cpu->threads);
    if (status == LK_OK)
        *out = &cpu->device;
    else
        close_device(&cpu->device);
    return status;
}
