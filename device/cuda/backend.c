/* The CUDA back end's table: opening a GPU, memory, streams and events. */
#include "base/wait.h"
#include "device/cuda/embedded.h"
#include "device/cuda/kernel.h"
#include "device/cuda/modules.h"
#include "device/cuda/replay.h"
#include "device/plugin.h"

#include <nvrtc.h>

static int64_t memory_available(lk_device *device)
{
    size_t available = 0, total = 0;
    lk_cuda_enter(device);
    return cudaMemGetInfo(&available, &total) == cudaSuccess ? (int64_t)available : 0;
}

static void release(lk_device *device, lk_memory_kind kind, void *memory)
{
    if (!lk_cuda_drain(lk_cuda_enter(device)))
        return;
    if (kind == LK_MEMORY_PINNED)
        cudaFreeHost(memory);
    else
        cudaFree(memory);
}

/* What is asked of the compute stream next must follow the calls that have gathered for it. */
static lk_status catch_up(lk_cuda *cuda, lk_stream stream)
{
    if (stream != LK_STREAM_COMPUTE)
        return LK_OK;
    if (cuda->lost_calls)
        return lk_fail(LK_ERR_DEVICE, "GPU %d failed to launch earlier work", cuda->gpu.number);
    return lk_cuda_flush(cuda);
}

static lk_status copy(lk_device *device, lk_stream stream, lk_direction direction, void *to,
                      const void *from, int64_t bytes)
{
    static const enum cudaMemcpyKind kinds[] = {[LK_TO_DEVICE] = cudaMemcpyHostToDevice,
                                                [LK_TO_HOST] = cudaMemcpyDeviceToHost,
                                                [LK_ON_DEVICE] = cudaMemcpyDeviceToDevice};
    lk_cuda *cuda = lk_cuda_enter(device);
    LK_TRY(catch_up(cuda, stream));
    return lk_cuda_check(
        cuda, cudaMemcpyAsync(to, from, (size_t)bytes, kinds[direction], cuda->streams[stream]),
        "copying");
}

static lk_status zero(lk_device *device, lk_stream stream, void *memory, int64_t bytes)
{
    lk_cuda *cuda = lk_cuda_enter(device);
    LK_TRY(catch_up(cuda, stream));
    return lk_cuda_check(cuda, cudaMemsetAsync(memory, 0, (size_t)bytes, cuda->streams[stream]),
                         "clearing memory");
}

static lk_status create_event(lk_device *device, unsigned flags, lk_event **out)
{
    const lk_cuda *cuda = lk_cuda_enter(device);
    cudaEvent_t event = NULL;
    LK_TRY(lk_cuda_check(cuda, cudaEventCreateWithFlags(&event, flags), "creating an event"));
    *out = (lk_event *)event;
    return LK_OK;
}

static lk_status event_create(lk_device *device, lk_event **out)
{
    return create_event(device, cudaEventDisableTiming, out);
}

static lk_status timer_create(lk_device *device, lk_event **out)
{
    return create_event(device, cudaEventDefault, out);
}

static lk_status time_between(lk_device *device, lk_event *first, lk_event *second, double *seconds)
{
    const lk_cuda *cuda = lk_cuda_enter(device);
    float milliseconds = 0;
    cudaError_t result =
        cudaEventElapsedTime(&milliseconds, (cudaEvent_t)first, (cudaEvent_t)second);
    *seconds = 1e-3 * (double)milliseconds;
    return lk_cuda_check(cuda, result, "reading its timers");
}

/* The runtime keeps an event for as long as queued work refers to it. */
static void event_destroy(lk_device *device, lk_event *event)
{
    lk_cuda_enter(device);
    cudaEventDestroy((cudaEvent_t)event);
}

static lk_status event_record(lk_device *device, lk_event *event, lk_stream stream)
{
    lk_cuda *cuda = lk_cuda_enter(device);
    LK_TRY(catch_up(cuda, stream));
    return lk_cuda_check(cuda, cudaEventRecord((cudaEvent_t)event, cuda->streams[stream]),
                         "recording an event");
}

static lk_status event_query(lk_device *device, lk_event *event, bool *done)
{
    const lk_cuda *cuda = lk_cuda_enter(device);
    cudaError_t result = cudaEventQuery((cudaEvent_t)event);
    *done = result == cudaSuccess;
    return result == cudaErrorNotReady ? LK_OK : lk_cuda_check(cuda, result, "running its work");
}

static lk_status stream_wait(lk_device *device, lk_stream stream, lk_event *event)
{
    lk_cuda *cuda = lk_cuda_enter(device);
    LK_TRY(catch_up(cuda, stream));
    return lk_cuda_check(cuda, cudaStreamWaitEvent(cuda->streams[stream], (cudaEvent_t)event, 0),
                         "ordering its streams");
}

static void *native_stream(lk_device *device, lk_stream stream)
{
    lk_cuda *cuda = lk_cuda_enter(device);
    if (catch_up(cuda, stream) != LK_OK)
        cuda->lost_calls = true;
    return cuda->streams[stream];
}

static void close_gpu(lk_device *device)
{
    lk_cuda *cuda = lk_cuda_enter(device);
    bool idle = lk_cuda_drain(cuda);
    lk_cuda_forget_lists(cuda, NULL);
    lk_cuda_free_modules(cuda);
    if (idle) {
        if (cuda->cudnn)
            cudnnDestroy(cuda->cudnn);
        if (cuda->cublas)
            cublasLtDestroy(cuda->cublas);
        if (cuda->fixed_kernels)
            cudaLibraryUnload(cuda->fixed_kernels);
        cudaFree(cuda->workspace);
    }
    for (int i = 0; i < LK_STREAM_COUNT; i++)
        if (cuda->streams[i])
            cudaStreamDestroy(cuda->streams[i]);
    if (cuda->capture_stream)
        cudaStreamDestroy(cuda->capture_stream);
    free(cuda->pending.items);
    free(cuda->lists.items);
    free(cuda);
}

static const lk_backend backend = {
    .name = "gpu",
    .close = close_gpu,
    .memory_available = memory_available,
    .allocate = lk_cuda_allocate,
    .release = release,
    .copy = copy,
    .zero = zero,
    .kernel_create = lk_cuda_kernel_create,
    .kernel_destroy = lk_cuda_kernel_destroy,
    .launch = lk_cuda_launch,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .stream_wait = stream_wait,
    .timer_create = timer_create,
    .time_between = time_between,
    .native_stream = native_stream,
};

/* The network's kernels go first: a peer waits for them, while ours only wait for each other. */
static cudaError_t create_streams(lk_cuda *cuda)
{
    int usual = 0, urgent = 0;
    cudaError_t result = cudaDeviceGetStreamPriorityRange(&usual, &urgent);
    for (int i = 0; result == cudaSuccess && i < LK_STREAM_COUNT; i++)
        result = cudaStreamCreateWithPriority(&cuda->streams[i], cudaStreamNonBlocking,
                                              i == LK_STREAM_NETWORK ? urgent : usual);
    if (result != cudaSuccess)
        return result;
    return cudaStreamCreateWithPriority(&cuda->capture_stream, cudaStreamNonBlocking, usual);
}

static void describe(lk_cuda *cuda)
{
    const lk_gpu *gpu = &cuda->gpu;
    cuda->device.hardware =
        lk_phrase_of("%s, sm_%d, %d multiprocessors%s", gpu->name, gpu->architecture,
                     gpu->multiprocessors, cuda->allow_tf32 ? ", TF32" : "");
    int major = 0, minor = 0;
    nvrtcVersion(&major, &minor);
    size_t cublas = cublasLtGetVersion(), cudnn = cudnnGetVersion();
    cuda->device.libraries = lk_phrase_of(
        "NVRTC %d.%d, cuBLASLt %zu.%zu.%zu, cuDNN %zu.%zu.%zu", major, minor, cublas / 10000,
        cublas / 100 % 100, cublas % 100, cudnn / 10000, cudnn / 100 % 100, cudnn % 100);
    cuda->device.bus_address = lk_phrase_of("%s", gpu->bus_address);
}

static lk_status start(lk_cuda *cuda)
{
    LK_TRY(lk_cuda_check(cuda, cudaSetDevice(cuda->gpu.number), "starting"));
    LK_TRY(lk_cuda_check(cuda, create_streams(cuda), "creating its streams"));
    LK_TRY(lk_cuda_check(
        cuda,
        cudaLibraryLoadData(&cuda->fixed_kernels, lk_cuda_fatbin, NULL, NULL, 0, NULL, NULL, 0),
        "loading Lockstep's kernels"));
    cublasStatus_t result = cublasLtCreate(&cuda->cublas);
    if (result != CUBLAS_STATUS_SUCCESS)
        return lk_fail(LK_ERR_DEVICE, "cuBLASLt cannot start on GPU %d: %s", cuda->gpu.number,
                       cublasLtGetStatusString(result));
    describe(cuda);
    return LK_OK;
}

static lk_status choose_graphs(lk_cuda_graphs *out)
{
    static const char *const words[] = {"off", "serial", "on", "early"};
    const char *word = getenv("LOCKSTEP_CUDA_GRAPHS");
    for (*out = LK_GRAPHS_OFF; *out <= LK_GRAPHS_EARLY; ++*out)
        if (strcmp(word && *word ? word : "on", words[*out]) == 0)
            return LK_OK;
    return lk_fail(LK_ERR_ARGUMENT,
                   "LOCKSTEP_CUDA_GRAPHS is '%s'; choose from off, serial, on, early", word);
}

static lk_status open_gpu(const lk_gpu *gpu, bool allow_tf32, lk_device **out)
{
    lk_cuda_graphs graphs;
    LK_TRY(choose_graphs(&graphs));
    lk_cuda *cuda;
    LK_TRY(LK_NEW(cuda, 1));
    cuda->device = (lk_device){.backend = &backend, .timeout = LK_DEFAULT_TIMEOUT};
    cuda->gpu = *gpu;
    cuda->allow_tf32 = allow_tf32;
    cuda->graphs = graphs;
    lk_status status = start(cuda);
    if (status == LK_OK)
        *out = &cuda->device;
    else
        close_gpu(&cuda->device);
    return status;
}

static lk_status supports(const lk_gpu *gpu)
{
    if (gpu->driver / 1000 < CUDART_VERSION / 1000)
        return lk_fail(LK_ERR_DEVICE,
                       "the NVIDIA driver serves CUDA %d.%d, and this build needs %d; update it",
                       gpu->driver / 1000, gpu->driver % 1000 / 10, CUDART_VERSION / 1000);
    if (gpu->architecture < LK_OLDEST_ARCHITECTURE)
        return lk_fail(LK_ERR_DEVICE, "the card is sm_%d, and this build needs sm_%d or later",
                       gpu->architecture, LK_OLDEST_ARCHITECTURE);
    return LK_OK;
}

const void *lk_plugin_table(void)
{
    static const lk_cuda_table table = {supports, open_gpu};
    return &table;
}
