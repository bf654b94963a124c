#include "device/cuda/builder.h"

#include "device/cuda/modules.h"

enum {
    WARP = 32,           /* threads that read memory together */
    ENOUGH_BLOCKS = 384, /* to fill a GPU; fixed, since the order of a sum follows from it */
    FOLD_STATE_BYTES = 48,
};

static lk_status add_stage(lk_cuda_builder *b, cudaKernel_t function, int64_t blocks)
{
    if (blocks > INT32_MAX)
        return lk_fail(LK_ERR_NOMEM, "a value is too large for any GPU; check the model's sizes");
    b->kernel->stages[b->kernel->stage_count++] =
        (lk_cuda_stage){function, (unsigned)blocks, b->args};
    return LK_OK;
}

lk_status lk_cuda_add_fixed(lk_cuda_builder *b, const char *name, int64_t threads)
{
    cudaKernel_t function;
    LK_TRY(lk_cuda_fixed_function(b->cuda, name, b->dtype, &function));
    return add_stage(b, function, lk_ceil_div(threads, LK_CUDA_THREADS));
}

lk_status lk_cuda_add_generated(lk_cuda_builder *b, const char *source, int64_t blocks)
{
    cudaKernel_t function;
    LK_TRY(lk_cuda_generated_function(b->cuda, source, &function));
    return add_stage(b, function, blocks);
}

bool lk_cuda_has_runs(const lk_cuda_builder *b, int64_t rows, int64_t width)
{
    return b->dtype != LK_FLOAT64 && width % LK_CUDA_RUN == 0 &&
           lk_buffer_alignment(b->dtype, lk_size_mul(rows, width), b->desc->alignment) >=
               LK_CUDA_RUN * lk_dtype_size(b->dtype);
}

static int power_of_two_for(int64_t count, int limit)
{
    int power = 1;
    while (power < count && power < limit)
        power *= 2;
    return power;
}

/* Few outputs leave most of a GPU idle. A short fold then gets narrower blocks, and a long one is
 * cut into parts. */
static lk_status add_fold_launch(lk_cuda_builder *b, const char *name)
{
    lk_cuda_fold_args *fold = &b->args.fixed.fold;
    int64_t outputs = lk_size_mul(fold->outer, fold->inner);
    int across = power_of_two_for(fold->inner, WARP);
    if (fold->merging || fold->length <= 4096)
        across = (int)lk_min(across, power_of_two_for(lk_max(2, outputs / 128), WARP));
    fold->lanes = power_of_two_for(lk_ceil_div(fold->length, 4), LK_CUDA_THREADS / across);
    int64_t blocks = lk_ceil_div(outputs, LK_CUDA_THREADS / fold->lanes);
    int64_t each = fold->length / fold->lanes, parts = 1;
    if (!fold->merging && each > 32)
        parts = lk_min(each / 8, lk_max(1, ENOUGH_BLOCKS / blocks));
    fold->part_length = lk_ceil_div(fold->length, parts);
    fold->parts = lk_ceil_div(fold->length, fold->part_length);
    if (fold->parts > 1)
        b->kernel->workspace_bytes = outputs * fold->parts * FOLD_STATE_BYTES;
    return lk_cuda_add_fixed(b, name, lk_size_mul(blocks * fold->parts, LK_CUDA_THREADS));
}

lk_status lk_cuda_add_fold(lk_cuda_builder *b, const char *name, int64_t outer, int64_t length,
                           int64_t inner)
{
    lk_cuda_fold_args *fold = &b->args.fixed.fold;
    *fold = (lk_cuda_fold_args){outer, length, inner, .divisor = length};
    LK_TRY(add_fold_launch(b, name));
    if (fold->parts == 1)
        return LK_OK;
    fold->length = fold->parts;
    fold->merging = true;
    return add_fold_launch(b, name);
}

lk_status lk_cuda_add_column_fold(lk_cuda_builder *b, const char *name, int64_t outer,
                                  int64_t length, int64_t inner)
{
    if (!lk_cuda_has_runs(b, lk_size_mul(outer, length), inner))
        return lk_cuda_add_fold(b, name, outer, length, inner);
    return lk_cuda_add_fold(b, lk_phrase_of("%s_in_runs", name).text, outer, length,
                            inner / LK_CUDA_RUN);
}

lk_status lk_cuda_add_merge(lk_cuda_builder *b, const char *name, int64_t parts, int64_t outputs)
{
    b->args.fixed.fold = (lk_cuda_fold_args){1, parts, outputs, .merging = true};
    return add_fold_launch(b, name);
}
