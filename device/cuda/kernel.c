#include "device/cuda/kernel.h"

#include "device/cuda/map_source.h"
#include "device/cuda/replay.h"
#include "device/cuda/rowwise.h"
#include "device/cuda/sliding.h"
#include "device/cuda/weighted.h"

_Static_assert((int)LK_CUDA_BUFFERS == (int)LK_MAX_BUFFERS, "a launch takes a call's buffers");
_Static_assert((int)LK_CUDA_PARTS == (int)LK_MAX_PARTS, "a launch takes a join's parts");

static lk_status add_map(lk_cuda_builder *b)
{
    lk_bytes source = {0};
    int64_t blocks;
    lk_status status = lk_cuda_map_source(b->desc, &source, &b->args.map, &blocks);
    if (status == LK_OK)
        status = lk_cuda_add_generated(b, source.items, blocks);
    free(source.items);
    return status;
}

static lk_status add_random(lk_cuda_builder *b)
{
    const lk_random *random = &b->desc->random;
    b->args.fixed.random = (lk_cuda_random_args){random->key, random->samples, random->width,
                                                 random->batched, random->has_table};
    return lk_cuda_add_fixed(b, "random",
                             lk_size_mul(random->samples, lk_ceil_div(random->width, 4)));
}

static lk_status add_codec(lk_cuda_builder *b, const char *name, int64_t threads_per_span)
{
    const lk_codec *codec = &b->desc->codec;
    b->args.fixed.codec = (lk_cuda_codec_args){codec->spans, codec->bytes, codec->sources};
    return lk_cuda_add_fixed(b, name, lk_size_mul(codec->spans, threads_per_span));
}

static lk_status add_gather(lk_cuda_builder *b)
{
    const lk_gather *gather = &b->desc->gather;
    b->args.fixed.rows = (lk_cuda_rows_args){gather->rows, gather->width, gather->greatest};
    return lk_cuda_add_fixed(b, b->desc->kind == LK_KERNEL_GATHER ? "gather" : "expand",
                             lk_size_mul(gather->rows, gather->width));
}

static lk_status add_join(lk_cuda_builder *b)
{
    const lk_join *join = &b->desc->join;
    lk_cuda_rows_args *args = &b->args.fixed.rows;
    *args = (lk_cuda_rows_args){join->rows, join->width, .count = join->count};
    for (int i = 0; i < join->count; i++) {
        args->firsts[i] = join->firsts[i];
        args->widths[i] = join->widths[i];
    }
    return lk_cuda_add_fixed(b, "join", lk_size_mul(join->rows, join->width));
}

static lk_status add_along(lk_cuda_builder *b)
{
    const lk_along *a = &b->desc->along;
    b->args.fixed.along = (lk_cuda_along_args){a->outer, a->length, a->inner, a->count, a->reverse};
    int64_t lines = lk_size_mul(a->outer, a->inner);
    if (b->desc->kind == LK_KERNEL_TAKE)
        return lk_cuda_add_fixed(b, "take", lk_size_mul(lines, a->count));
    if (b->desc->kind == LK_KERNEL_TOP_K)
        return lk_cuda_add_fixed(b, "top_k", lk_size_mul(lines, a->length));
    if (b->desc->kind == LK_KERNEL_SCAN)
        return lk_cuda_add_fixed(b, "scan", lines);
    LK_TRY(lk_cuda_add_fixed(b, "clear_for_put", lk_size_mul(lines, a->length)));
    return lk_cuda_add_fixed(b, "put", lines);
}

static lk_status add_stages(lk_cuda_builder *b)
{
    static const char *const folds[] = {[LK_REDUCE_SUM] = "sum",
                                        [LK_REDUCE_MAX] = "max",
                                        [LK_REDUCE_ARGMAX] = "argmax",
                                        [LK_REDUCE_NON_FINITE] = "non_finite",
                                        [LK_REDUCE_PRODUCT] = "product"};
    const lk_reduce *reduce = &b->desc->reduce;
    const lk_columns *columns = &b->desc->columns;
    switch (b->desc->kind) {
    case LK_KERNEL_MAP:
        return add_map(b);
    case LK_KERNEL_REDUCE:
        return (reduce->op == LK_REDUCE_SUM ? lk_cuda_add_column_fold : lk_cuda_add_fold)(
            b, folds[reduce->op], reduce->outer, reduce->length, reduce->inner);
    case LK_KERNEL_MATMUL:
        return lk_cuda_add_product(b);
    case LK_KERNEL_CONV:
    case LK_KERNEL_CONV_INPUT_GRAD:
    case LK_KERNEL_CONV_WEIGHT_GRAD:
        return lk_cuda_add_convolution(b);
    case LK_KERNEL_MAX_POOL:
    case LK_KERNEL_MAX_POOL_GRAD:
    case LK_KERNEL_SUM_POOL:
    case LK_KERNEL_SUM_POOL_GRAD:
    case LK_KERNEL_UNPOOL:
    case LK_KERNEL_UNPOOL_GRAD:
        return lk_cuda_add_pooling(b);
    case LK_KERNEL_MOMENTS:
        return lk_cuda_add_column_fold(b, "moments", 1, columns->rows, columns->columns);
    case LK_KERNEL_CENTERED_SUMS:
        return lk_cuda_add_column_fold(b, b->desc->rectified ? "rectified_sums" : "centered_sums",
                                       1, columns->rows, columns->columns);
    case LK_KERNEL_RANDOM:
        return add_random(b);
    case LK_KERNEL_GATHER:
    case LK_KERNEL_EXPAND:
        return add_gather(b);
    case LK_KERNEL_JOIN:
        return add_join(b);
    case LK_KERNEL_TAKE:
    case LK_KERNEL_PUT:
    case LK_KERNEL_SCAN:
    case LK_KERNEL_TOP_K:
        return add_along(b);
    case LK_KERNEL_ENCODE:
        return add_codec(b, "encode", LK_CODEC_LANES);
    case LK_KERNEL_DECODE:
        return add_codec(b, "decode", LK_CODEC_SPAN);
    case LK_KERNEL_ADD_ROWS:
        b->args.fixed.row_width = b->desc->row_sums.width;
        return lk_cuda_add_fixed(
            b, "add_rows", lk_size_mul(b->desc->row_sums.most_terms, b->desc->row_sums.width));
    case LK_KERNEL_ROWWISE:
        return lk_cuda_add_rowwise(b);
    case LK_KERNEL_ATTENTION:
    case LK_KERNEL_ATTENTION_GRAD:
        return lk_cuda_add_attention(b);
    case LK_KERNEL_KIND_COUNT:
        break; /* there is no default, so that the compiler names a kind that is missing */
    }
    return lk_fail(LK_ERR_ARGUMENT, "there is no kernel of kind %d", (int)b->desc->kind);
}

/* It has room to spare, so that calls which run at once can each have their own. The old one goes
 * only once the new one is there: a failure leaves the other kernels working. */
static lk_status reserve_workspace(lk_cuda *cuda, int64_t bytes)
{
    enum { LEAST = 32 << 20, MOST_SPARE = 256 << 20 };
    bytes += lk_min(bytes, MOST_SPARE);
    if (bytes <= cuda->workspace_bytes)
        return LK_OK;
    bytes = lk_max(bytes, LEAST);
    if (!lk_cuda_drain(cuda))
        return lk_fail(LK_ERR_TIMEOUT, "GPU %d does not finish its work", cuda->gpu.number);
    void *larger;
    LK_TRY(lk_cuda_allocate(&cuda->device, LK_MEMORY_DEVICE, bytes, &larger));
    lk_cuda_forget_lists(cuda, NULL);
    cudaFree(cuda->workspace);
    cuda->workspace = larger;
    cuda->workspace_bytes = bytes;
    return LK_OK;
}

static void free_kernel(lk_kernel *kernel)
{
    lk_cuda_product_destroy(kernel->product);
    lk_cuda_convolution_destroy(kernel->convolution);
    free(kernel);
}

lk_status lk_cuda_kernel_create(lk_device *device, const lk_kernel_desc *desc, lk_kernel **out)
{
    lk_cuda_builder b = {.cuda = lk_cuda_enter(device), .desc = desc, .dtype = desc->dtype};
    LK_TRY(LK_NEW(b.kernel, 1));
    b.kernel->footprint = lk_cuda_footprint_of(desc);
    lk_status status = add_stages(&b);
    if (status == LK_OK)
        status = reserve_workspace(b.cuda, b.kernel->workspace_bytes);
    if (status == LK_OK)
        *out = b.kernel;
    else
        free_kernel(b.kernel);
    return status;
}

void lk_cuda_kernel_destroy(lk_device *device, lk_kernel *kernel)
{
    if (!kernel)
        return;
    lk_cuda *cuda = lk_cuda_enter(device);
    if (!lk_cuda_drain(cuda))
        kernel->convolution = NULL; /* a plan may own code, and unloading that would wait */
    lk_cuda_forget_lists(cuda, kernel);
    free_kernel(kernel);
}

static lk_status launch_stage(const lk_cuda *cuda, const lk_cuda_stage *stage, const lk_call *call,
                              void *workspace, cudaStream_t stream)
{
    lk_cuda_args args = stage->args;
    memcpy(args.buffers, call->buffers, sizeof args.buffers);
    args.workspace = workspace;
    /* See lk_take_turn(). */
    cudaLaunchAttribute early = {.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                                 .val.programmaticStreamSerializationAllowed = 1};
    cudaLaunchConfig_t launch = {.gridDim = {stage->blocks, 1, 1},
                                 .blockDim = {LK_CUDA_THREADS, 1, 1},
                                 .stream = stream,
                                 .attrs = &early,
                                 .numAttrs = cuda->graphs == LK_GRAPHS_EARLY &&
                                             cuda->gpu.architecture >= 90};
    return lk_cuda_check(cuda, cudaLaunchKernelExC(&launch, stage->function, (void *[]){&args}),
                         "launching a kernel");
}

lk_status lk_cuda_enqueue(lk_cuda *cuda, const lk_call *call, int64_t workspace_offset,
                          cudaStream_t stream)
{
    const lk_kernel *kernel = call->kernel;
    void *workspace = kernel->workspace_bytes ? cuda->workspace + workspace_offset : NULL;
    if (kernel->product)
        LK_TRY(lk_cuda_product_enqueue(cuda, kernel->product, call->buffers, workspace, stream));
    if (kernel->convolution)
        LK_TRY(lk_cuda_convolution_enqueue(cuda, kernel->convolution, call->buffers, workspace,
                                           stream));
    for (int i = 0; i < kernel->stage_count; i++)
        LK_TRY(launch_stage(cuda, &kernel->stages[i], call, workspace, stream));
    return LK_OK;
}
