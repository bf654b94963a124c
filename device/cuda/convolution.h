/* Convolutions and their gradients on cuDNN's graph API. The epilogue is the caller's. */
#ifndef LK_DEVICE_CUDA_CONVOLUTION_H
#define LK_DEVICE_CUDA_CONVOLUTION_H

#include "device/cuda/state.h"

typedef struct lk_cuda_convolution lk_cuda_convolution;

/* Takes the first engine, in the order of cuDNN's heuristics, that is deterministic, keeps the
 * precision, and fits a fixed workspace limit. `*out` is NULL if there is none. */
lk_status lk_cuda_convolution_create(lk_cuda *cuda, const lk_kernel_desc *desc,
                                     lk_cuda_convolution **out, int64_t *workspace_bytes);
void lk_cuda_convolution_destroy(lk_cuda_convolution *convolution);

lk_status lk_cuda_convolution_enqueue(lk_cuda *cuda, const lk_cuda_convolution *convolution,
                                      void *const buffers[], void *workspace, cudaStream_t stream);

#endif
