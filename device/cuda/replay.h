/* Lists of calls as CUDA graphs. Calls gather until something else is asked of the compute stream,
 * so that a list is as long as can be. A list runs call by call the first time, which also lets the
 * libraries load what they need. If it comes again it is captured, and from then on replayed. */
#ifndef LK_DEVICE_CUDA_REPLAY_H
#define LK_DEVICE_CUDA_REPLAY_H

#include "device/cuda/state.h"

lk_status lk_cuda_launch(lk_device *device, const lk_call calls[], size_t count);

/* Gives the compute stream the calls that have gathered. */
lk_status lk_cuda_flush(lk_cuda *cuda);

/* Drops the lists that call `kernel`, or all of them if it is NULL. */
void lk_cuda_forget_lists(lk_cuda *cuda, const lk_kernel *kernel);

#endif
