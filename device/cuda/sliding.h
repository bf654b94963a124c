/* A sliding window as the kernels take it, and pooling. */
#ifndef LK_DEVICE_CUDA_SLIDING_H
#define LK_DEVICE_CUDA_SLIDING_H

#include "device/cuda/builder.h"

lk_sliding_counts lk_cuda_set_sliding(lk_cuda_builder *b);

/* Whether the window can be a Geometry of kernels/window.cuh, whose indices have 32 bits. */
bool lk_cuda_has_geometry(const lk_sliding *sliding);

/* Its initialiser, once the window is set. */
lk_phrase lk_cuda_geometry_text(const lk_cuda_builder *b);

lk_status lk_cuda_add_pooling(lk_cuda_builder *b);

#endif
