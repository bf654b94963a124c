/* Matrix products on cuBLASLt. */
#ifndef LK_DEVICE_CUDA_PRODUCT_H
#define LK_DEVICE_CUDA_PRODUCT_H

#include "device/cuda/state.h"

typedef struct lk_cuda_product lk_cuda_product;

/* `*out` is to be destroyed even after a failure. */
lk_status lk_cuda_product_create(lk_cuda *cuda, const lk_kernel_desc *desc, lk_cuda_product **out,
                                 int64_t *workspace_bytes);
void lk_cuda_product_destroy(lk_cuda_product *product);

/* The rest of the epilogue is the caller's. That always includes ReLU: cuBLASLt's is max(x, 0),
 * with no promise to keep a NaN, and a step must see one to refuse it. */
bool lk_cuda_product_adds_bias(const lk_cuda_product *product);

lk_status lk_cuda_product_enqueue(lk_cuda *cuda, const lk_cuda_product *product,
                                  void *const buffers[], void *workspace, cudaStream_t stream);

#endif
