/* Lockstep's own products and convolutions (kernels/tiles.cuh), for the shapes at which the
 * libraries are slow in true float32. */
#ifndef LK_DEVICE_CUDA_TILING_H
#define LK_DEVICE_CUDA_TILING_H

#include "device/cuda/builder.h"

bool lk_cuda_tiles_suit(const lk_cuda_builder *b);

/* With the epilogue, whose arguments must be set, as must a window's. */
lk_status lk_cuda_add_tiles(lk_cuda_builder *b);

#endif
