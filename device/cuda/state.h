/* The CUDA back end's state, and what all its parts share. */
#ifndef LK_DEVICE_CUDA_STATE_H
#define LK_DEVICE_CUDA_STATE_H

#include "device/cuda/table.h"
#include "device/sizes.h"

#include <cublasLt.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

/* How calls are launched. Each way adds to the one before it. */
typedef enum lk_cuda_graphs {
    LK_GRAPHS_OFF,    /* one by one */
    LK_GRAPHS_SERIAL, /* as graphs */
    LK_GRAPHS_ON,     /* at once, where their memory is apart */
    LK_GRAPHS_EARLY,  /* see lk_take_turn() */
} lk_cuda_graphs;

typedef struct lk_cuda {
    lk_device device;
    lk_gpu gpu;
    bool allow_tf32;
    lk_cuda_graphs graphs;
    bool stuck; /* work missed its deadline, so whatever would wait for it is skipped */

    cudaStream_t streams[LK_STREAM_COUNT];
    cudaStream_t capture_stream; /* apart from those, whose events other threads may query */
    cublasLtHandle_t cublas;
    cudnnHandle_t cudnn; /* made for the first convolution */
    cudaLibrary_t fixed_kernels;

    char *workspace; /* all kernels share it */
    int64_t workspace_bytes;

    LK_LIST(struct lk_cuda_module) modules;
    LK_LIST(lk_call) pending; /* see replay.h */
    bool lost_calls;          /* some failed to launch where nothing could be reported */
    LK_LIST(struct lk_cuda_replay) lists;
    uint64_t launches;
} lk_cuda;

/* Makes the GPU this thread's current one. Every call into the back end starts with it. */
lk_cuda *lk_cuda_enter(lk_device *device);

/* Turns the runtime's result into a status. `doing` is "copying", or the like. */
lk_status lk_cuda_check(const lk_cuda *cuda, cudaError_t result, const char *doing);

/* Waits for all streams, until the deadline. Only if it returns true may anything be freed: the
 * runtime's own waits have no deadline. */
bool lk_cuda_drain(lk_cuda *cuda);

lk_status lk_cuda_allocate(lk_device *device, lk_memory_kind kind, int64_t bytes, void **out);

static inline lk_dtype lk_cuda_sum_type(lk_dtype dtype)
{
    return dtype == LK_BFLOAT16 ? LK_FLOAT32 : dtype;
}

/* A one or a zero in host memory, to scale a library's result by. */
static inline const void *lk_cuda_scalar(lk_dtype dtype, bool one)
{
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    return dtype == LK_FLOAT64 ? (const void *)&doubles[one] : &singles[one];
}

#endif
