/* Finding and opening GPUs. They are listed by the driver alone, so a host without one loads no
 * plug-in, and none of the large libraries behind it. */
#ifndef LK_DEVICE_GPU_H
#define LK_DEVICE_GPU_H

#include "base/attr.h"
#include "device/device.h"

enum { LK_MAX_GPUS = 64 };

typedef struct lk_gpu {
    int number; /* among those that CUDA_VISIBLE_DEVICES leaves */
    char name[128], bus_address[32];
    int64_t memory;
    int architecture; /* 90 for sm_90 */
    int multiprocessors;
    int driver; /* the newest CUDA that it serves: 13000 for 13.0 */
} lk_gpu;

typedef struct lk_gpu_list {
    bool driver_fails; /* it is installed, and has another complaint than that there is no card */
    int count;
    lk_gpu gpus[LK_MAX_GPUS];
} lk_gpu_list;

/* The option `exclude_gpus`, as a request has it. */
uint64_t lk_gpu_set_of(const lk_attr *numbers);

/* Fails if there is none, and says whether the driver or the card is missing. */
lk_status lk_gpu_list_all(lk_gpu_list *list);

/* Fails if this build cannot use the GPU: the plug-in or a library is missing, or the card or its
 * driver is too old. */
lk_status lk_gpu_check_support(const lk_gpu *gpu);

/* The local ranks take, in turn, the GPUs that are supported and not excluded. No card is touched.
 * `present` says whether a failure is worth a mention: a card was not excluded, or the driver
 * fails. */
lk_status lk_gpu_choose(const lk_device_request *request, lk_gpu *gpu, bool *present);

/* Before a process first uses a GPU, that must pass a short comparison with the CPU. */
lk_status lk_gpu_open(const lk_gpu *gpu, bool allow_tf32, lk_device **out);

#endif
