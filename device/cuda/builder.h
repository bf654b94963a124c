/* Making a kernel: a library's call, some launches of our own, or both. */
#ifndef LK_DEVICE_CUDA_BUILDER_H
#define LK_DEVICE_CUDA_BUILDER_H

#include "device/cuda/convolution.h"
#include "device/cuda/footprint.h"
#include "device/cuda/kernels/args.h"
#include "device/cuda/product.h"

enum { LK_CUDA_MAX_STAGES = 4 };

/* A launch of one of our own kernels. */
typedef struct lk_cuda_stage {
    cudaKernel_t function;
    unsigned blocks;
    lk_cuda_args args;
} lk_cuda_stage;

struct lk_kernel {
    lk_cuda_product *product;
    lk_cuda_convolution *convolution;
    int stage_count;
    lk_cuda_stage stages[LK_CUDA_MAX_STAGES]; /* these follow the library's call */
    int64_t workspace_bytes;
    lk_cuda_footprint footprint;
};

typedef struct lk_cuda_builder {
    lk_cuda *cuda;
    const lk_kernel_desc *desc;
    lk_kernel *kernel;
    lk_cuda_args args; /* of the next stage */
    lk_dtype dtype;    /* of its fixed kernel; at first the description's */
} lk_cuda_builder;

/* One of kernels/fixed.cu, on at least so many threads. */
lk_status lk_cuda_add_fixed(lk_cuda_builder *b, const char *name, int64_t threads);

/* A source that defines LK_CUDA_GENERATED. */
lk_status lk_cuda_add_generated(lk_cuda_builder *b, const char *source, int64_t blocks);

/* Whether a buffer of such rows can be moved in aligned runs of LK_CUDA_RUN values. */
bool lk_cuda_has_runs(const lk_cuda_builder *b, int64_t rows, int64_t width);

/* [outer, length, inner] -> [outer, inner], in one launch or two. */
lk_status lk_cuda_add_fold(lk_cuda_builder *b, const char *name, int64_t outer, int64_t length,
                           int64_t inner);

/* Likewise, for a fold that has a variant for runs. */
lk_status lk_cuda_add_column_fold(lk_cuda_builder *b, const char *name, int64_t outer,
                                  int64_t length, int64_t inner);

/* Folds [parts, outputs] of the workspace. */
lk_status lk_cuda_add_merge(lk_cuda_builder *b, const char *name, int64_t parts, int64_t outputs);

#endif
