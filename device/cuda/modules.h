/* Our own kernels, as functions that are loaded and ready to launch. */
#ifndef LK_DEVICE_CUDA_MODULES_H
#define LK_DEVICE_CUDA_MODULES_H

#include "device/cuda/kernels/args.h"
#include "device/cuda/state.h"

/* One of kernels/fixed.cu. */
lk_status lk_cuda_fixed_function(lk_cuda *cuda, const char *name, lk_dtype dtype,
                                 cudaKernel_t *out);

/* It stays loaded until the GPU is closed, for the next map with the same source. */
lk_status lk_cuda_map_function(lk_cuda *cuda, const lk_map *map, lk_cuda_map_args *args,
                               cudaKernel_t *out);

void lk_cuda_free_modules(lk_cuda *cuda);

#endif
