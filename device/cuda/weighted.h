/* Products and convolutions: who computes them, and what follows. */
#ifndef LK_DEVICE_CUDA_WEIGHTED_H
#define LK_DEVICE_CUDA_WEIGHTED_H

#include "device/cuda/builder.h"

lk_status lk_cuda_add_product(lk_cuda_builder *b);
lk_status lk_cuda_add_convolution(lk_cuda_builder *b);

#endif
