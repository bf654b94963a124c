/* The memory that a call reads and writes, which says whether two may run at once. */
#ifndef LK_DEVICE_CUDA_FOOTPRINT_H
#define LK_DEVICE_CUDA_FOOTPRINT_H

#include "device/device.h"

typedef struct lk_cuda_footprint {
    bool known; /* if not, the call runs alone */
    int count;
    uint32_t written; /* a bit for each buffer */
    int64_t bytes[LK_MAX_BUFFERS];
} lk_cuda_footprint;

lk_cuda_footprint lk_cuda_footprint_of(const lk_kernel_desc *desc);

/* Whether one call writes what the other reads or writes. */
bool lk_cuda_footprints_clash(const lk_cuda_footprint *a, void *const a_buffers[],
                              const lk_cuda_footprint *b, void *const b_buffers[]);

#endif
