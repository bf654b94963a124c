#include "device/cuda/state.h"

#include "base/wait.h"
#include "device/cuda/replay.h"

lk_cuda *lk_cuda_enter(lk_device *device)
{
    lk_cuda *cuda = (lk_cuda *)device;
    cudaSetDevice(cuda->gpu.number); /* if the GPU has failed, the next call says so */
    return cuda;
}

lk_status lk_cuda_check(const lk_cuda *cuda, cudaError_t result, const char *doing)
{
    if (result == cudaSuccess)
        return LK_OK;
    cudaGetLastError(); /* or a library would later take this failure for its own */
    return lk_fail(result == cudaErrorMemoryAllocation ? LK_ERR_NOMEM : LK_ERR_DEVICE,
                   "GPU %d failed while %s: %s", cuda->gpu.number, doing,
                   cudaGetErrorString(result));
}

/* A stream that has failed runs nothing more, so it counts as idle. */
static lk_status poll_streams(void *context, bool *done)
{
    const lk_cuda *cuda = context;
    *done = true;
    for (int i = 0; i < LK_STREAM_COUNT; i++)
        if (cuda->streams[i] && cudaStreamQuery(cuda->streams[i]) == cudaErrorNotReady)
            *done = false;
    return LK_OK;
}

bool lk_cuda_drain(lk_cuda *cuda)
{
    cuda->stuck |= cuda->device.abandoned;
    if (!cuda->stuck && lk_cuda_flush(cuda) != LK_OK)
        cuda->lost_calls = true;
    cuda->pending.count = 0;
    if (!cuda->stuck)
        cuda->stuck = lk_wait(cuda->device.timeout, "the GPU to finish its work", poll_streams,
                              cuda) != LK_OK;
    return !cuda->stuck;
}

static lk_status out_of_memory(const lk_cuda *cuda, lk_memory_kind kind, int64_t bytes)
{
    cudaGetLastError();
    if (kind == LK_MEMORY_PINNED)
        return lk_fail(LK_ERR_NOMEM,
                       "cannot pin %s of host memory for GPU %d; lower training.minibatch, or run "
                       "fewer ranks on this host",
                       lk_bytes_text(bytes).text, cuda->gpu.number);
    size_t available = 0, total = 0;
    cudaMemGetInfo(&available, &total);
    return lk_fail(LK_ERR_NOMEM,
                   "GPU %d is out of memory: %s more is needed, and %s of %s is free; raise "
                   "distributed.workers, lower training.minibatch, or end other programs on it",
                   cuda->gpu.number, lk_bytes_text(bytes).text,
                   lk_bytes_text((int64_t)available).text, lk_bytes_text((int64_t)total).text);
}

lk_status lk_cuda_allocate(lk_device *device, lk_memory_kind kind, int64_t bytes, void **out)
{
    const lk_cuda *cuda = lk_cuda_enter(device);
    cudaError_t result = kind == LK_MEMORY_PINNED ? cudaMallocHost(out, (size_t)bytes)
                                                  : cudaMalloc(out, (size_t)bytes);
    if (result != cudaSuccess)
        *out = NULL;
    if (result == cudaErrorMemoryAllocation)
        return out_of_memory(cuda, kind, bytes);
    return lk_cuda_check(cuda, result, "allocating memory");
}
