#include "device/cuda/weighted.h"

#include "device/cuda/sliding.h"
#include "device/cuda/tiling.h"

static lk_cuda_epilogue_args *set_epilogue(lk_cuda_builder *b, int64_t count, int64_t columns)
{
    lk_epilogue wanted = b->desc->epilogue;
    b->args.fixed.epilogue =
        (lk_cuda_epilogue_args){count, columns, wanted.bias ? 3 : 2, wanted.bias, wanted.relu};
    return &b->args.fixed.epilogue;
}

static lk_status add_epilogue(lk_cuda_builder *b)
{
    const lk_cuda_epilogue_args *epilogue = &b->args.fixed.epilogue;
    if (!epilogue->bias && !epilogue->relu)
        return LK_OK;
    if (lk_cuda_has_runs(b, epilogue->count / epilogue->columns, epilogue->columns))
        return lk_cuda_add_fixed(b, "epilogue_in_runs", epilogue->count / LK_CUDA_RUN);
    return lk_cuda_add_fixed(b, "epilogue", epilogue->count);
}

lk_status lk_cuda_add_product(lk_cuda_builder *b)
{
    const lk_matmul *matmul = &b->desc->matmul;
    lk_kernel *kernel = b->kernel;
    lk_cuda_epilogue_args *epilogue = set_epilogue(b, lk_size_mul(matmul->m, matmul->n), matmul->n);
    if (lk_cuda_tiles_suit(b))
        return lk_cuda_add_tiles(b);
    LK_TRY(lk_cuda_product_create(b->cuda, b->desc, &kernel->product, &kernel->workspace_bytes));
    if (lk_cuda_product_adds_bias(kernel->product))
        epilogue->bias = false;
    if (b->desc->wide_result)
        b->dtype = LK_FLOAT32;
    return add_epilogue(b);
}

static lk_status add_plain_convolution(lk_cuda_builder *b, lk_sliding_counts count)
{
    if (b->desc->kind == LK_KERNEL_CONV)
        return lk_cuda_add_fixed(b, "conv", count.y);
    if (b->desc->kind == LK_KERNEL_CONV_INPUT_GRAD)
        return lk_cuda_add_fixed(b, "conv_input_grad", count.x);
    return lk_cuda_add_fold(b, "conv_weight_grad", 1, count.y / b->desc->sliding.filters,
                            count.weight);
}

lk_status lk_cuda_add_convolution(lk_cuda_builder *b)
{
    lk_kernel *kernel = b->kernel;
    lk_sliding_counts count = lk_cuda_set_sliding(b);
    set_epilogue(b, count.y, b->desc->sliding.filters);
    if (lk_cuda_tiles_suit(b))
        return lk_cuda_add_tiles(b);
    LK_TRY(lk_cuda_convolution_create(b->cuda, b->desc, &kernel->convolution,
                                      &kernel->workspace_bytes));
    if (!kernel->convolution)
        LK_TRY(add_plain_convolution(b, count));
    return add_epilogue(b);
}
