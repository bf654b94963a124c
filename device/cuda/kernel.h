/* The kernel set on a GPU. */
#ifndef LK_DEVICE_CUDA_KERNEL_H
#define LK_DEVICE_CUDA_KERNEL_H

#include "device/cuda/state.h"

lk_status lk_cuda_kernel_create(lk_device *device, const lk_kernel_desc *desc, lk_kernel **out);
void lk_cuda_kernel_destroy(lk_device *device, lk_kernel *kernel);

/* It neither allocates nor waits, so the stream may be capturing. */
lk_status lk_cuda_enqueue(lk_cuda *cuda, const lk_call *call, int64_t workspace_offset,
                          cudaStream_t stream);

#endif
