/* cuBLASLt is column-major, and a row-major matrix read that way is its transpose. So c = a b is
 * asked for as c' = b' a': its A is our b, its B is our a, and its bias runs along our columns. */
#include "device/cuda/product.h"

#include <inttypes.h>

/* Fixed, since the choice of algorithm follows it. It is what cuBLAS asks for on Hopper. */
enum { WORKSPACE_LIMIT = 32 << 20 };

struct lk_cuda_product {
    lk_dtype dtype, result;
    lk_matmul shape;
    int64_t alignment;
    int output; /* among the buffers */
    bool adds_bias;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t choice;
};

static lk_status check(const lk_cuda_product *product, cublasStatus_t result)
{
    if (result == CUBLAS_STATUS_SUCCESS)
        return LK_OK;
    const lk_matmul *shape = &product->shape;
    return lk_fail(LK_ERR_DEVICE,
                   "cuBLASLt failed on the %s product of [%" PRId64 ", %" PRId64 "] by [%" PRId64
                   ", %" PRId64 "]: %s",
                   lk_dtype_name(product->dtype), shape->m, shape->k, shape->k, shape->n,
                   cublasLtGetStatusString(result));
}

static lk_status set(const lk_cuda_product *product, cublasLtMatmulDescAttributes_t name,
                     uint32_t value)
{
    return check(product,
                 cublasLtMatmulDescSetAttribute(product->operation, name, &value, sizeof value));
}

static lk_status set_bias(const lk_cuda_product *product, uintptr_t address)
{
    return check(product, cublasLtMatmulDescSetAttribute(product->operation,
                                                         CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                         &address, sizeof address));
}

static lk_status prefer(const lk_cuda_product *product, cublasLtMatmulPreferenceAttributes_t name,
                        const void *value, size_t size)
{
    return check(product,
                 cublasLtMatmulPreferenceSetAttribute(product->preference, name, value, size));
}

static cudaDataType_t data_type(lk_dtype dtype)
{
    return dtype == LK_FLOAT64 ? CUDA_R_64F : dtype == LK_BFLOAT16 ? CUDA_R_16BF : CUDA_R_32F;
}

/* Each matrix starts where the one before it ends, which limits their `alignment`. */
static lk_status lay_out_batch(const lk_cuda_product *product, cublasLtMatrixLayout_t layout,
                               lk_dtype dtype, int64_t stride, uint32_t *alignment)
{
    if (product->shape.batch > INT32_MAX)
        return check(product, CUBLAS_STATUS_NOT_SUPPORTED);
    int32_t count = (int32_t)product->shape.batch;
    int64_t bytes = lk_size_mul(stride, lk_dtype_size(dtype));
    *alignment = (uint32_t)lk_min(*alignment, bytes & -bytes);
    LK_TRY(check(product, cublasLtMatrixLayoutSetAttribute(
                              layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count)));
    return check(product,
                 cublasLtMatrixLayoutSetAttribute(
                     layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof stride));
}

/* Of a row-major matrix that is [rows, columns], or its transpose. */
static lk_status lay_out(const lk_cuda_product *product, cublasLtMatrixLayout_t *layout,
                         int64_t rows, int64_t columns, bool transposed,
                         cublasLtMatmulPreferenceAttributes_t alignment_name)
{
    int64_t line = transposed ? rows : columns, lines = transposed ? columns : rows;
    lk_dtype dtype = layout == &product->c ? product->result : product->dtype;
    LK_TRY(check(product, cublasLtMatrixLayoutCreate(layout, data_type(dtype), (uint64_t)line,
                                                     (uint64_t)lines, line)));
    uint32_t alignment =
        (uint32_t)lk_buffer_alignment(dtype, lk_size_mul(rows, columns), product->alignment);
    if (product->shape.batch > 1)
        LK_TRY(lay_out_batch(product, *layout, dtype, lk_size_mul(rows, columns), &alignment));
    LK_TRY(prefer(product, alignment_name, &alignment, sizeof alignment));
    if (layout != &product->c)
        return LK_OK;
    return prefer(product, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, &alignment,
                  sizeof alignment);
}

static lk_status describe(lk_cuda_product *product, bool allow_tf32)
{
    const lk_matmul *shape = &product->shape;
    cublasComputeType_t compute = product->dtype == LK_FLOAT64 ? CUBLAS_COMPUTE_64F
                                  : allow_tf32 && product->dtype == LK_FLOAT32
                                      ? CUBLAS_COMPUTE_32F_FAST_TF32
                                      : CUBLAS_COMPUTE_32F;
    LK_TRY(check(product, cublasLtMatmulDescCreate(&product->operation, compute,
                                                   data_type(lk_cuda_sum_type(product->dtype)))));
    LK_TRY(
        set(product, CUBLASLT_MATMUL_DESC_TRANSA, shape->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N));
    LK_TRY(
        set(product, CUBLASLT_MATMUL_DESC_TRANSB, shape->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N));

    /* A split sum goes through the workspace, and is added there in a fixed order. */
    uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    uint64_t limit = WORKSPACE_LIMIT;
    LK_TRY(check(product, cublasLtMatmulPreferenceCreate(&product->preference)));
    LK_TRY(prefer(product, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes));
    LK_TRY(prefer(product, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &limit, sizeof limit));

    LK_TRY(lay_out(product, &product->b, shape->k, shape->n, shape->transpose_b,
                   CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES));
    LK_TRY(lay_out(product, &product->a, shape->m, shape->k, shape->transpose_a,
                   CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES));
    return lay_out(product, &product->c, shape->m, shape->n, false,
                   CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES);
}

/* The heuristics' first answer: nothing is timed. */
static cublasStatus_t choose(const lk_cuda *cuda, lk_cuda_product *product)
{
    int found = 0;
    cublasStatus_t result = cublasLtMatmulAlgoGetHeuristic(
        cuda->cublas, product->operation, product->b, product->a, product->c, product->c,
        product->preference, 1, &product->choice, &found);
    return result == CUBLAS_STATUS_SUCCESS && !found ? CUBLAS_STATUS_NOT_SUPPORTED : result;
}

/* The heuristics read the bias's alignment off its address, so they get one that has no more of it
 * than is promised. */
static lk_status choose_with_bias(const lk_cuda *cuda, lk_cuda_product *product)
{
    LK_TRY(set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS));
    LK_TRY(set_bias(product, (uintptr_t)lk_buffer_alignment(product->result, product->shape.n,
                                                            product->alignment)));
    cublasStatus_t result = choose(cuda, product);
    product->adds_bias = result == CUBLAS_STATUS_SUCCESS;
    /* Any other failure may be this rank's alone, and falling back would change its bits. */
    if (result != CUBLAS_STATUS_NOT_SUPPORTED)
        return check(product, result);
    LK_TRY(set_bias(product, 0));
    return set(product, CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT);
}

lk_status lk_cuda_product_create(lk_cuda *cuda, const lk_kernel_desc *desc, lk_cuda_product **out,
                                 int64_t *workspace_bytes)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_cuda_product *product = *out;
    *product = (lk_cuda_product){desc->dtype, desc->wide_result ? LK_FLOAT32 : desc->dtype,
                                 desc->matmul, desc->alignment, desc->epilogue.bias ? 3 : 2};
    LK_TRY(describe(product, cuda->allow_tf32));
    if (desc->epilogue.bias)
        LK_TRY(choose_with_bias(cuda, product));
    if (!product->adds_bias)
        LK_TRY(check(product, choose(cuda, product)));
    *workspace_bytes = (int64_t)product->choice.workspaceSize;
    return LK_OK;
}

void lk_cuda_product_destroy(lk_cuda_product *product)
{
    if (!product)
        return;
    cublasLtMatrixLayout_t layouts[] = {product->a, product->b, product->c};
    for (size_t i = 0; i < LK_COUNT(layouts); i++)
        if (layouts[i])
            cublasLtMatrixLayoutDestroy(layouts[i]);
    if (product->preference)
        cublasLtMatmulPreferenceDestroy(product->preference);
    if (product->operation)
        cublasLtMatmulDescDestroy(product->operation);
    free(product);
}

bool lk_cuda_product_adds_bias(const lk_cuda_product *product)
{
    return product->adds_bias;
}

lk_status lk_cuda_product_enqueue(lk_cuda *cuda, const lk_cuda_product *product,
                                  void *const buffers[], void *workspace, cudaStream_t stream)
{
    const void *one = lk_cuda_scalar(product->dtype, true);
    const void *zero = lk_cuda_scalar(product->dtype, false);
    if (product->adds_bias)
        LK_TRY(set_bias(product, (uintptr_t)buffers[2]));
    void *c = buffers[product->output];
    return check(product, cublasLtMatmul(cuda->cublas, product->operation, one, buffers[1],
                                         product->b, buffers[0], product->a, zero, c, product->c, c,
                                         product->c, &product->choice.algo, workspace,
                                         product->choice.workspaceSize, stream));
}
