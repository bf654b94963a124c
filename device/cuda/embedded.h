/* Files that the plug-in carries within it. */
#ifndef LK_DEVICE_CUDA_EMBEDDED_H
#define LK_DEVICE_CUDA_EMBEDDED_H

/* kernels/fixed.cu, as nvcc built it. */
extern const char lk_cuda_fatbin[];

/* All that a generated kernel includes. */
enum { LK_CUDA_HEADER_COUNT = 11 };
extern const char *const lk_cuda_header_names[LK_CUDA_HEADER_COUNT];
extern const char *const lk_cuda_headers[LK_CUDA_HEADER_COUNT];

#endif
