#include "device/cuda/replay.h"

#include "base/hash.h"
#include "device/cuda/capture.h"
#include "device/cuda/kernel.h"

enum {
    MAX_LISTS = 1024, /* beyond so many, the one that has gone unused the longest makes room */
    MAX_CALLS = 2048, /* of a list */
};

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

static lk_status enqueue_all(lk_cuda *cuda, const lk_call calls[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_cuda_enqueue(cuda, &calls[i], 0, cuda->streams[LK_STREAM_COMPUTE]));
    return LK_OK;
}

lk_status lk_cuda_flush(lk_cuda *cuda)
{
    const lk_call *calls = cuda->pending.items;
    size_t count = cuda->pending.count;
    cuda->pending.count = 0;
    if (!count)
        return LK_OK;

    cuda->launches++;
    uint64_t hash = lk_hash(0, calls, count * sizeof *calls);
    replay *list = find(cuda, hash, calls, count);
    if (!list) {
        LK_TRY(remember(cuda, hash, calls, count));
        return enqueue_all(cuda, calls, count);
    }
    list->last_launch = cuda->launches;
    lk_status status = list->graph ? LK_OK : lk_cuda_capture(cuda, calls, count, &list->graph);
    if (status != LK_OK)
        return lk_fail_context(status,
                               "capturing a CUDA graph (LOCKSTEP_CUDA_GRAPHS=off avoids it)");
    return lk_cuda_check(cuda, cudaGraphLaunch(list->graph, cuda->streams[LK_STREAM_COMPUTE]),
                         "replaying a graph");
}

lk_status lk_cuda_launch(lk_device *device, const lk_call calls[], size_t count)
{
    lk_cuda *cuda = lk_cuda_enter(device);
    if (cuda->graphs == LK_GRAPHS_OFF)
        return enqueue_all(cuda, calls, count);
    for (size_t i = 0; i < count; i++) {
        LK_TRY(LK_PUSH(cuda->pending, calls[i]));
        if (cuda->pending.count == MAX_CALLS)
            LK_TRY(lk_cuda_flush(cuda));
    }
    return LK_OK;
}
