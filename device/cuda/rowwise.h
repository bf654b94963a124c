/* The launches of kernels/rowwise.cuh and kernels/attention.cuh. */
#ifndef LK_DEVICE_CUDA_ROWWISE_H
#define LK_DEVICE_CUDA_ROWWISE_H

#include "device/cuda/builder.h"

lk_status lk_cuda_add_rowwise(lk_cuda_builder *b);
lk_status lk_cuda_add_attention(lk_cuda_builder *b);

#endif
