/* A list of calls as a CUDA graph, in which a call waits only for those whose memory it shares. */
#ifndef LK_DEVICE_CUDA_CAPTURE_H
#define LK_DEVICE_CUDA_CAPTURE_H

#include "device/cuda/state.h"

lk_status lk_cuda_capture(lk_cuda *cuda, const lk_call calls[], size_t count, cudaGraphExec_t *out);

#endif
