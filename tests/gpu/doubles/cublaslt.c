/* The descriptors are the real library's. A product reads them back, checks what the library leaves
 * unchecked until there is a GPU, and runs on BLAS, which is column-major too. */
#include "tests/gpu/doubles/runtime.h"

#include <cblas.h>
#include <cublasLt.h>

#define REAL(name) DOUBLE_REAL("libcublasLt.so.13", name)

typedef struct matrix {
    void *values;
    uint64_t rows, columns;
    int64_t leading, stride;
    int32_t count;
    uint32_t type, order, operation;
} matrix;

typedef struct product {
    matrix a, b, d;
    uint32_t compute, scale_type, epilogue;
    const void *bias;
    double alpha, beta;
    void *workspace;
    size_t workspace_bytes;
} product;

/* What the heuristics were told, and so what their algorithm relies on. */
typedef struct algorithm {
    uint32_t alignments[4], epilogue;
    uint64_t bias_alignment, workspace_bytes;
} algorithm;

#define READ(getter, descriptor, name, field)                                                \
    double_require(real_##getter(descriptor, name, &(field), sizeof(field), &(size_t){0}) == \
                       CUBLAS_STATUS_SUCCESS,                                                \
                   #name " can be read back")

static matrix read_matrix(cublasLtMatrixLayout_t layout, const void *values)
{
    REAL(cublasLtMatrixLayoutGetAttribute);
    matrix m = {(void *)values};
    READ(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_TYPE, m.type);
    READ(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_ORDER, m.order);
    READ(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_ROWS, m.rows);
    READ(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_COLS, m.columns);
    READ(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_LD, m.leading);
    READ(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, m.count);
    READ(cublasLtMatrixLayoutGetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
         m.stride);
    double_require(m.order == CUBLASLT_ORDER_COL && m.leading >= (int64_t)m.rows,
                   "a layout is column-major, and its columns do not overlap");
    return m;
}

static void read_operation(cublasLtMatmulDesc_t desc, product *p)
{
    REAL(cublasLtMatmulDescGetAttribute);
    READ(cublasLtMatmulDescGetAttribute, desc, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, p->compute);
    READ(cublasLtMatmulDescGetAttribute, desc, CUBLASLT_MATMUL_DESC_SCALE_TYPE, p->scale_type);
    READ(cublasLtMatmulDescGetAttribute, desc, CUBLASLT_MATMUL_DESC_TRANSA, p->a.operation);
    READ(cublasLtMatmulDescGetAttribute, desc, CUBLASLT_MATMUL_DESC_TRANSB, p->b.operation);
    READ(cublasLtMatmulDescGetAttribute, desc, CUBLASLT_MATMUL_DESC_EPILOGUE, p->epilogue);
    READ(cublasLtMatmulDescGetAttribute, desc, CUBLASLT_MATMUL_DESC_BIAS_POINTER, p->bias);
}

static size_t size_of(const matrix *m)
{
    return m->type == CUDA_R_64F ? 8 : m->type == CUDA_R_32F ? 4 : 2;
}

static size_t span_of(const matrix *m)
{
    return (m->columns - 1) * (size_t)m->leading + m->rows;
}

/* Axis 0 or 1, once the matrix's operation is applied. */
static int extent(const matrix *m, int axis)
{
    return (int)(axis == (m->operation == CUBLAS_OP_T) ? m->rows : m->columns);
}

static enum CBLAS_TRANSPOSE transposition(const matrix *m)
{
    return m->operation == CUBLAS_OP_T ? CblasTrans : CblasNoTrans;
}

static float *as_read(const matrix *m, bool tf32)
{
    float *copy = double_alloc(span_of(m) * sizeof *copy);
    for (size_t i = 0; i < span_of(m); i++) {
        float value = double_get(m->values, m->type == CUDA_R_16BF, i);
        copy[i] = tf32 ? double_tf32(value) : value;
    }
    return copy;
}

static void run_float32(const product *p)
{
    bool tf32 = p->compute == CUBLAS_COMPUTE_32F_FAST_TF32 || double_fault("forced-tf32");
    float *a = as_read(&p->a, tf32), *b = as_read(&p->b, tf32), *d = as_read(&p->d, false);
    cblas_sgemm(CblasColMajor, transposition(&p->a), transposition(&p->b), extent(&p->d, 0),
                extent(&p->d, 1), extent(&p->a, 1), (float)p->alpha, a, (int)p->a.leading, b,
                (int)p->b.leading, (float)p->beta, d, (int)p->d.leading);
    bool narrow = p->d.type == CUDA_R_16BF, biased = p->epilogue == CUBLASLT_EPILOGUE_BIAS;
    for (size_t column = 0; column < p->d.columns; column++)
        for (size_t row = 0, at = column * (size_t)p->d.leading; row < p->d.rows; row++, at++)
            double_set(p->d.values, narrow, at,
                       biased ? d[at] + double_get(p->bias, narrow, row) : d[at]);
    free(d);
    free(a);
    free(b);
}

static matrix in_batch(matrix m, int32_t index)
{
    m.values = (char *)m.values + (size_t)(index * m.stride) * size_of(&m);
    return m;
}

static void run_one(const product *p)
{
    if (p->d.type != CUDA_R_64F)
        run_float32(p);
    else
        cblas_dgemm(CblasColMajor, transposition(&p->a), transposition(&p->b), extent(&p->d, 0),
                    extent(&p->d, 1), extent(&p->a, 1), p->alpha, p->a.values, (int)p->a.leading,
                    p->b.values, (int)p->b.leading, p->beta, p->d.values, (int)p->d.leading);
}

static cudaError_t run_product(void *payload)
{
    const product *all = payload;
    double_scribble(all->workspace, all->workspace_bytes);
    for (int32_t i = 0; i < all->d.count; i++) {
        product one = *all;
        one.a = in_batch(all->a, i);
        one.b = in_batch(all->b, i);
        one.d = in_batch(all->d, i);
        run_one(&one);
    }
    return cudaSuccess;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle)
{
    *lightHandle = (cublasLtHandle_t)&double_counted; /* any address will do */
    double_counted.live_allocations++;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle)
{
    double_finish_all_work();
    double_counted.live_allocations -= lightHandle != NULL;
    return CUBLAS_STATUS_SUCCESS;
}

/* It has no epilogue for float64, so that the caller's other path runs too. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount)
{
    REAL(cublasLtMatmulPreferenceGetAttribute);
    double_require(lightHandle && Cdesc == Ddesc && requestedAlgoCount > 0, "a query is whole");
    product p = {read_matrix(Adesc, NULL), read_matrix(Bdesc, NULL), read_matrix(Ddesc, NULL)};
    read_operation(operationDesc, &p);
    if (p.epilogue == CUBLASLT_EPILOGUE_BIAS && double_fault("bias-heuristics"))
        return CUBLAS_STATUS_INTERNAL_ERROR;
    algorithm chosen = {.epilogue = p.epilogue,
                        .bias_alignment = (uintptr_t)p.bias & -(uintptr_t)p.bias};
    for (unsigned i = 0; i < 4; i++)
        READ(cublasLtMatmulPreferenceGetAttribute, preference,
             CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i, chosen.alignments[i]);
    uint64_t limit = 0, wanted = 64 * (uint64_t)extent(&p.a, 1);
    READ(cublasLtMatmulPreferenceGetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
         limit);
    chosen.workspace_bytes = wanted <= limit ? wanted : 0;

    *returnAlgoCount = p.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
                       (p.epilogue == CUBLASLT_EPILOGUE_BIAS && p.d.type != CUDA_R_64F);
    *heuristicResultsArray =
        (cublasLtMatmulHeuristicResult_t){.workspaceSize = chosen.workspace_bytes};
    memcpy(&heuristicResultsArray->algo, &chosen, sizeof chosen);
    return CUBLAS_STATUS_SUCCESS;
}

static void require_placed(const matrix *m, uint32_t alignment)
{
    for (int32_t i = 0; i < m->count; i++) {
        void *values = in_batch(*m, i).values;
        double_require(double_on_device(values, span_of(m) * size_of(m)),
                       "a matrix fits its buffer");
        double_require((uintptr_t)values % alignment == 0, "a matrix is aligned as was said");
    }
}

static void require_sound(const product *p, const algorithm *chosen)
{
    double_require(extent(&p->a, 0) == extent(&p->d, 0) && extent(&p->a, 1) == extent(&p->b, 0) &&
                       extent(&p->b, 1) == extent(&p->d, 1) && p->a.count == p->d.count &&
                       p->b.count == p->d.count,
                   "a product's shapes agree");
    uint32_t sums = p->a.type == CUDA_R_16BF ? CUDA_R_32F : p->a.type;
    double_require(p->a.type == p->b.type && (p->d.type == p->a.type || p->d.type == sums) &&
                       p->scale_type == sums &&
                       (p->compute == CUBLAS_COMPUTE_64F) == (p->d.type == CUDA_R_64F),
                   "a product's types agree");
    require_placed(&p->a, chosen->alignments[0]);
    require_placed(&p->b, chosen->alignments[1]);
    require_placed(&p->d, chosen->alignments[2]);
    require_placed(&p->d, chosen->alignments[3]);
    double_require(p->epilogue == chosen->epilogue && p->workspace_bytes >= chosen->workspace_bytes,
                   "an algorithm gets the epilogue and the workspace that it was chosen for");
    if (p->epilogue == CUBLASLT_EPILOGUE_BIAS)
        double_require(double_on_device(p->bias, p->d.rows * size_of(&p->d)) &&
                           chosen->bias_alignment &&
                           (uintptr_t)p->bias % chosen->bias_alignment == 0,
                       "a bias has a value for each row, and is aligned as the heuristics saw it");
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream)
{
    double_require(lightHandle && C == D && Cdesc == Ddesc, "a product is in place");
    product p = {read_matrix(Adesc, A), read_matrix(Bdesc, B), read_matrix(Ddesc, D),
                 .workspace = workspace, .workspace_bytes = workspaceSizeInBytes};
    read_operation(computeDesc, &p);
    p.alpha = p.scale_type == CUDA_R_64F ? *(const double *)alpha : *(const float *)alpha;
    p.beta = p.scale_type == CUDA_R_64F ? *(const double *)beta : *(const float *)beta;
    algorithm chosen;
    memcpy(&chosen, algo, sizeof chosen);
    require_sound(&p, &chosen);
    double_counted.fused_biases += p.epilogue == CUBLASLT_EPILOGUE_BIAS;
    return double_enqueue(stream, run_product, &p, sizeof p) == cudaSuccess
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_EXECUTION_FAILED;
}
