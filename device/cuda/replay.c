#include "device/cuda/replay.h"

#include "base/hash.h"
#include "device/cuda/kernel.h"

/* Beyond so many, the one that has gone unused the longest makes room. */
enum { MAX_LISTS = 1024 };

/* A list is known by its contents: the caller's array may move, or be reused for another. */
typedef struct lk_cuda_replay {
    uint64_t hash, last_launch;
    lk_call *calls;
    size_t count;
    cudaGraphExec_t graph; /* NULL until the second launch */
} replay;

static void forget(lk_cuda *cuda, replay *list)
{
    if (list->graph)
        cudaGraphExecDestroy(list->graph); /* launches in flight still finish */
    free(list->calls);
    *list = cuda->lists.items[--cuda->lists.count];
}

static bool calls_kernel(const replay *list, const lk_kernel *kernel)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->calls[i].kernel == kernel)
            return true;
    return false;
}

void lk_cuda_forget_lists(lk_cuda *cuda, const lk_kernel *kernel)
{
    for (size_t i = cuda->lists.count; i-- > 0;)
        if (!kernel || calls_kernel(&cuda->lists.items[i], kernel))
            forget(cuda, &cuda->lists.items[i]);
}

static replay *find(const lk_cuda *cuda, uint64_t hash, const lk_call calls[], size_t count)
{
    for (size_t i = 0; i < cuda->lists.count; i++) {
        replay *list = &cuda->lists.items[i];
        if (list->hash == hash && list->count == count &&
            memcmp(list->calls, calls, count * sizeof *calls) == 0)
            return list;
    }
    return NULL;
}

static lk_status remember(lk_cuda *cuda, uint64_t hash, const lk_call calls[], size_t count)
{
    if (cuda->lists.count == MAX_LISTS) {
        replay *oldest = cuda->lists.items;
        for (size_t i = 1; i < cuda->lists.count; i++)
            if (cuda->lists.items[i].last_launch < oldest->last_launch)
                oldest = &cuda->lists.items[i];
        forget(cuda, oldest);
    }
    replay list = {.hash = hash, .last_launch = cuda->launches, .count = count};
    LK_TRY(LK_RESERVE(cuda->lists, cuda->lists.count + 1));
    LK_TRY(LK_NEW(list.calls, count));
    memcpy(list.calls, calls, count * sizeof *calls);
    cuda->lists.items[cuda->lists.count++] = list;
    return LK_OK;
}

static lk_status enqueue_all(lk_cuda *cuda, const lk_call calls[], size_t count,
                             cudaStream_t stream)
{
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_cuda_enqueue(cuda, &calls[i], stream));
    return LK_OK;
}

/* Thread-local mode leaves the communication thread free to copy and to query meanwhile. */
static lk_status capture(lk_cuda *cuda, replay *list)
{
    cudaStream_t stream = cuda->capture_stream;
    LK_TRY(lk_cuda_check(cuda, cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal),
                         "starting a capture"));
    lk_status status = enqueue_all(cuda, list->calls, list->count, stream);
    cudaGraph_t graph = NULL;
    cudaError_t ended = cudaStreamEndCapture(stream, &graph);
    if (status == LK_OK)
        status = lk_cuda_check(cuda, ended, "ending a capture");
    if (status == LK_OK)
        status =
            lk_cuda_check(cuda, cudaGraphInstantiate(&list->graph, graph, 0), "building a graph");
    if (graph)
        cudaGraphDestroy(graph);
    return status;
}

lk_status lk_cuda_launch(lk_device *device, const lk_call calls[], size_t count)
{
    lk_cuda *cuda = lk_cuda_enter(device);
    cudaStream_t compute = cuda->streams[LK_STREAM_COMPUTE];
    if (!count || !cuda->replays)
        return enqueue_all(cuda, calls, count, compute);

    cuda->launches++;
    uint64_t hash = lk_hash(0, calls, count * sizeof *calls);
    replay *list = find(cuda, hash, calls, count);
    if (!list) {
        LK_TRY(remember(cuda, hash, calls, count));
        return enqueue_all(cuda, calls, count, compute);
    }
    list->last_launch = cuda->launches;
    lk_status status = list->graph ? LK_OK : capture(cuda, list);
    if (status != LK_OK)
        return lk_fail_context(status,
                               "capturing a CUDA graph (LOCKSTEP_CUDA_GRAPHS=off avoids it)");
    return lk_cuda_check(cuda, cudaGraphLaunch(list->graph, compute), "replaying a graph");
}
