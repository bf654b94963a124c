#include "device/cuda/kernel.h"

#include "device/cuda/convolution.h"
#include "device/cuda/modules.h"
#include "device/cuda/product.h"
#include "device/cuda/replay.h"

_Static_assert((int)LK_CUDA_BUFFERS == (int)LK_MAX_BUFFERS, "a launch takes a call's buffers");
_Static_assert((int)LK_CUDA_PARTS == (int)LK_MAX_PARTS, "a launch takes a join's parts");

enum {
    MAX_STAGES = 4,      /* the moments: two folds, of two launches each */
    WARP = 32,           /* threads that read memory together */
    ENOUGH_BLOCKS = 512, /* to fill a GPU; fixed, since the order of a sum follows from it */
    FOLD_STATE_BYTES = 16,
};

/* A launch of one of our own kernels. */
typedef struct stage {
    cudaKernel_t function;
    unsigned blocks;
    lk_cuda_args args;
} stage;

struct lk_kernel {
    lk_cuda_product *product;
    lk_cuda_convolution *convolution;
    int stage_count;
    stage stages[MAX_STAGES]; /* these follow the library's call */
};

typedef struct builder {
    lk_cuda *cuda;
    const lk_kernel_desc *desc;
    lk_kernel *kernel;
    lk_cuda_args args; /* of the next stage */
    int64_t workspace_bytes;
} builder;

static lk_status add_stage(builder *b, cudaKernel_t function, int64_t blocks)
{
    if (blocks > INT32_MAX)
        return lk_fail(LK_ERR_NOMEM, "a value is too large for any GPU; check the model's sizes");
    b->kernel->stages[b->kernel->stage_count++] = (stage){function, (unsigned)blocks, b->args};
    return LK_OK;
}

static lk_status add_fixed(builder *b, const char *name, int64_t threads)
{
    cudaKernel_t function;
    LK_TRY(lk_cuda_fixed_function(b->cuda, name, b->desc->dtype, &function));
    return add_stage(b, function, lk_ceil_div(threads, LK_CUDA_THREADS));
}

static lk_status add_map(builder *b)
{
    cudaKernel_t function;
    LK_TRY(lk_cuda_map_function(b->cuda, &b->desc->map, &b->args.map, &function));
    return add_stage(b, function,
                     lk_ceil_div(b->args.map.count, (int64_t)LK_CUDA_THREADS * LK_CUDA_UNROLL));
}

static int power_of_two_for(int64_t count, int limit)
{
    int power = 1;
    while (power < count && power < limit)
        power *= 2;
    return power;
}

/* Few outputs leave most of a GPU idle, so then a long fold is cut into parts. */
static lk_status add_fold_launch(builder *b, const char *name)
{
    lk_cuda_fold_args *fold = &b->args.fixed.fold;
    int most_lanes = LK_CUDA_THREADS / power_of_two_for(fold->inner, WARP);
    fold->lanes = power_of_two_for(lk_ceil_div(fold->length, 4), most_lanes);
    int64_t outputs = lk_size_mul(fold->outer, fold->inner);
    int64_t blocks = lk_ceil_div(outputs, LK_CUDA_THREADS / fold->lanes);
    int64_t parts = lk_min(fold->length / fold->lanes / 16, lk_ceil_div(ENOUGH_BLOCKS, blocks));
    fold->part_length = lk_ceil_div(fold->length, fold->merging ? 1 : lk_max(parts, 1));
    fold->parts = lk_ceil_div(fold->length, fold->part_length);
    if (fold->parts > 1)
        b->workspace_bytes = outputs * fold->parts * FOLD_STATE_BYTES;
    return add_fixed(b, name, lk_size_mul(blocks * fold->parts, LK_CUDA_THREADS));
}

static lk_status add_fold(builder *b, const char *name, int64_t outer, int64_t length,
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

static lk_cuda_epilogue_args *set_epilogue(builder *b, int64_t count, int64_t columns)
{
    lk_epilogue wanted = b->desc->epilogue;
    b->args.fixed.epilogue =
        (lk_cuda_epilogue_args){count, columns, wanted.bias ? 3 : 2, wanted.bias, wanted.relu};
    return &b->args.fixed.epilogue;
}

static lk_status add_epilogue(builder *b)
{
    const lk_cuda_epilogue_args *epilogue = &b->args.fixed.epilogue;
    return epilogue->bias || epilogue->relu ? add_fixed(b, "epilogue", epilogue->count) : LK_OK;
}

static lk_status add_product(builder *b)
{
    const lk_matmul *matmul = &b->desc->matmul;
    LK_TRY(lk_cuda_product_create(b->cuda, b->desc, &b->kernel->product, &b->workspace_bytes));
    lk_cuda_epilogue_args *epilogue = set_epilogue(b, lk_size_mul(matmul->m, matmul->n), matmul->n);
    if (lk_cuda_product_adds_bias(b->kernel->product))
        epilogue->bias = false;
    return add_epilogue(b);
}

static lk_sliding_counts set_sliding(builder *b)
{
    const lk_sliding *s = &b->desc->sliding;
    lk_cuda_sliding_args *args = &b->args.fixed.sliding;
    *args = (lk_cuda_sliding_args){s->batch, s->channels, s->filters, s->channels / s->groups,
                                   s->filters / s->groups};
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++) {
        args->in[axis] = s->in[axis];
        args->out[axis] = s->out[axis];
        args->size[axis] = s->window.size[axis];
        args->stride[axis] = s->window.stride[axis];
        args->dilation[axis] = s->window.dilation[axis];
        args->pad[axis] = s->window.pad_before[axis];
    }
    return lk_sliding_count(s);
}

static lk_status add_pooling(builder *b)
{
    static const char *const names[LK_KERNEL_KIND_COUNT] = {
        [LK_KERNEL_MAX_POOL] = "max_pool", [LK_KERNEL_MAX_POOL_GRAD] = "max_pool_grad",
        [LK_KERNEL_SUM_POOL] = "sum_pool", [LK_KERNEL_SUM_POOL_GRAD] = "sum_pool_grad",
        [LK_KERNEL_UNPOOL] = "unpool",     [LK_KERNEL_UNPOOL_GRAD] = "unpool_grad"};
    lk_sliding_counts count = set_sliding(b);
    lk_pool_buffers at = lk_pool_buffers_of(b->desc->kind);
    return add_fixed(b, names[b->desc->kind], at.x > at.y ? count.x : count.y);
}

static lk_status add_convolution(builder *b)
{
    const lk_sliding *s = &b->desc->sliding;
    lk_sliding_counts count = set_sliding(b);
    LK_TRY(
        lk_cuda_convolution_create(b->cuda, b->desc, &b->kernel->convolution, &b->workspace_bytes));
    bool planned = b->kernel->convolution != NULL;
    if (b->desc->kind == LK_KERNEL_CONV_INPUT_GRAD)
        return planned ? LK_OK : add_fixed(b, "conv_input_grad", count.x);
    if (b->desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD)
        return planned ? LK_OK
                       : add_fold(b, "conv_weight_grad", 1, count.y / s->filters, count.weight);
    set_epilogue(b, count.y, s->filters);
    if (!planned)
        LK_TRY(add_fixed(b, "conv", count.y));
    return add_epilogue(b);
}

static lk_status add_random(builder *b)
{
    const lk_random *random = &b->desc->random;
    b->args.fixed.random = (lk_cuda_random_args){random->key, random->samples, random->width,
                                                 random->batched, random->has_table};
    return add_fixed(b, "random", lk_size_mul(random->samples, lk_ceil_div(random->width, 4)));
}

static lk_status add_codec(builder *b, const char *name, int64_t threads_per_span)
{
    const lk_codec *codec = &b->desc->codec;
    b->args.fixed.codec = (lk_cuda_codec_args){codec->spans, codec->bytes, codec->sources};
    return add_fixed(b, name, lk_size_mul(codec->spans, threads_per_span));
}

static lk_status add_gather(builder *b)
{
    const lk_gather *gather = &b->desc->gather;
    b->args.fixed.rows = (lk_cuda_rows_args){gather->rows, gather->width, gather->greatest};
    return add_fixed(b, b->desc->kind == LK_KERNEL_GATHER ? "gather" : "expand",
                     lk_size_mul(gather->rows, gather->width));
}

static lk_status add_join(builder *b)
{
    const lk_join *join = &b->desc->join;
    lk_cuda_rows_args *args = &b->args.fixed.rows;
    *args = (lk_cuda_rows_args){join->rows, join->width, .count = join->count};
    for (int i = 0; i < join->count; i++) {
        args->firsts[i] = join->firsts[i];
        args->widths[i] = join->widths[i];
    }
    return add_fixed(b, "join", lk_size_mul(join->rows, join->width));
}

static lk_status add_along(builder *b)
{
    const lk_along *a = &b->desc->along;
    b->args.fixed.along = (lk_cuda_along_args){a->outer, a->length, a->inner, a->count, a->reverse};
    int64_t lines = lk_size_mul(a->outer, a->inner);
    if (b->desc->kind == LK_KERNEL_TAKE)
        return add_fixed(b, "take", lk_size_mul(lines, a->count));
    if (b->desc->kind == LK_KERNEL_TOP_K)
        return add_fixed(b, "top_k", lk_size_mul(lines, a->length));
    if (b->desc->kind == LK_KERNEL_SCAN)
        return add_fixed(b, "scan", lines);
    LK_TRY(add_fixed(b, "clear_for_put", lk_size_mul(lines, a->length)));
    return add_fixed(b, "put", lines);
}

static lk_status add_stages(builder *b)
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
        return add_fold(b, folds[reduce->op], reduce->outer, reduce->length, reduce->inner);
    case LK_KERNEL_MATMUL:
        return add_product(b);
    case LK_KERNEL_CONV:
    case LK_KERNEL_CONV_INPUT_GRAD:
    case LK_KERNEL_CONV_WEIGHT_GRAD:
        return add_convolution(b);
    case LK_KERNEL_MAX_POOL:
    case LK_KERNEL_MAX_POOL_GRAD:
    case LK_KERNEL_SUM_POOL:
    case LK_KERNEL_SUM_POOL_GRAD:
    case LK_KERNEL_UNPOOL:
    case LK_KERNEL_UNPOOL_GRAD:
        return add_pooling(b);
    case LK_KERNEL_MOMENTS:
        LK_TRY(add_fold(b, "mean", 1, columns->rows, columns->columns));
        return add_fold(b, "variance", 1, columns->rows, columns->columns);
    case LK_KERNEL_CENTERED_SUMS:
        return add_fold(b, "centered_sums", 1, columns->rows, columns->columns);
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
        return add_fixed(b, "add_rows",
                         lk_size_mul(b->desc->row_sums.most_terms, b->desc->row_sums.width));
    case LK_KERNEL_KIND_COUNT:
        break; /* there is no default, so that the compiler names a kind that is missing */
    }
    return lk_fail(LK_ERR_ARGUMENT, "there is no kernel of kind %d", (int)b->desc->kind);
}

/* The old one goes only once the new one is there: a failure leaves the other kernels working. */
static lk_status reserve_workspace(lk_cuda *cuda, int64_t bytes)
{
    if (bytes <= cuda->workspace_bytes)
        return LK_OK;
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
    builder b = {.cuda = lk_cuda_enter(device), .desc = desc};
    LK_TRY(LK_NEW(b.kernel, 1));
    lk_status status = add_stages(&b);
    if (status == LK_OK)
        status = reserve_workspace(b.cuda, b.workspace_bytes);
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

lk_status lk_cuda_enqueue(lk_cuda *cuda, const lk_call *call, cudaStream_t stream)
{
    const lk_kernel *kernel = call->kernel;
    if (kernel->product)
        LK_TRY(lk_cuda_product_enqueue(cuda, kernel->product, call->buffers, stream));
    if (kernel->convolution)
        LK_TRY(lk_cuda_convolution_enqueue(cuda, kernel->convolution, call->buffers, stream));
    for (int i = 0; i < kernel->stage_count; i++) {
        const stage *next = &kernel->stages[i];
        lk_cuda_args args = next->args;
        memcpy(args.buffers, call->buffers, sizeof args.buffers);
        args.workspace = cuda->workspace;
        dim3 grid = {next->blocks, 1, 1}, block = {LK_CUDA_THREADS, 1, 1};
        LK_TRY(lk_cuda_check(
            cuda, cudaLaunchKernel(next->function, grid, block, (void *[]){&args}, 0, stream),
            "launching a kernel"));
    }
    return LK_OK;
}
