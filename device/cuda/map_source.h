/* A fused map as CUDA source. */
#ifndef LK_DEVICE_CUDA_MAP_SOURCE_H
#define LK_DEVICE_CUDA_MAP_SOURCE_H

#include "device/cuda/kernels/args.h"
#include "device/kernel.h"

/* Appends the source of a map's kernel, and fills in its arguments. The source holds neither the
 * map's constants nor the size of its outermost axis, so maps that differ only there share a few
 * kernels. */
lk_status lk_cuda_map_source(const lk_kernel_desc *desc, lk_bytes *source, lk_cuda_map_args *args,
                             int64_t *blocks);

#endif
