/* Our own kernels, as functions that are loaded and ready to launch. */
#ifndef LK_DEVICE_CUDA_MODULES_H
#define LK_DEVICE_CUDA_MODULES_H

#include "device/cuda/state.h"

/* One of kernels/fixed.cu. */
lk_status lk_cuda_fixed_function(lk_cuda *cuda, const char *name, lk_dtype dtype,
                                 cudaKernel_t *out);

#define LK_CUDA_GENERATED "lk_generated"

/* The source's kernel of that name. It stays loaded until the GPU is closed, for the next with the
 * same source. */
lk_status lk_cuda_generated_function(lk_cuda *cuda, const char *source, cudaKernel_t *out);

void lk_cuda_free_modules(lk_cuda *cuda);

#endif
