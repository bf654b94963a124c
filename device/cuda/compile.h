/* NVRTC, behind a cache on disk. It needs no GPU. */
#ifndef LK_DEVICE_CUDA_COMPILE_H
#define LK_DEVICE_CUDA_COMPILE_H

#include "base/memory.h"

/* Fills `image` with what cudaLibraryLoadData() takes: a cubin for sm_ARCHITECTURE, or PTX if that
 * is newer than NVRTC. A cache that is damaged or cannot be written only costs time. */
lk_status lk_cuda_compile(const char *source, int architecture, lk_bytes *image);

#endif
