/* What the CUDA plug-in offers the library. */
#ifndef LK_DEVICE_CUDA_TABLE_H
#define LK_DEVICE_CUDA_TABLE_H

#include "device/gpu.h"

typedef struct lk_cuda_table {
    /* Fails if the card or its driver is too old. It does not touch the card. */
    lk_status (*supports)(const lk_gpu *gpu);
    lk_status (*open)(const lk_gpu *gpu, bool allow_tf32, lk_device **out);
} lk_cuda_table;

#endif
