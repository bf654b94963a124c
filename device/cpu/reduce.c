/* Reductions other than sums. */
#include "device/cpu/cpu.h"

enum { VALUES_PER_TASK = 16384 };

typedef struct search_kernel {
    lk_kernel kernel;
    lk_reduce reduce;
    int64_t results, results_per_task;
} search_kernel;

static double product(const void *x, lk_dtype dtype, int64_t length, int64_t stride)
{
    double result = 1;
    for (int64_t i = 0; i < length; i++)
        result *= lk_value_get(x, dtype, i * stride);
    return result;
}

static lk_status search(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const search_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    int64_t length = k->reduce.length, inner = k->reduce.inner;
    int64_t end = lk_min(k->results, (task + 1) * k->results_per_task);
    for (int64_t i = task * k->results_per_task; i < end; i++) {
        const void *x =
            lk_element(launch->buffers[0], dtype, i / inner * length * inner + i % inner);
        void *y = launch->buffers[1];
        if (k->reduce.op == LK_REDUCE_NON_FINITE)
            ((double *)y)[i] = launch->loops->any_non_finite(length, x, inner);
        else if (k->reduce.op == LK_REDUCE_PRODUCT)
            lk_value_set(y, dtype, i, product(x, dtype, length, inner));
        else if (k->reduce.op == LK_REDUCE_ARGMAX)
            ((int64_t *)y)[i] = launch->loops->argmax(length, x, inner);
        else
            lk_value_set(y, dtype, i,
                         lk_value_get(x, dtype, launch->loops->argmax(length, x, inner) * inner));
    }
    return LK_OK;
}

static lk_status check_part(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const search_kernel *k = launch->kernel;
    int64_t first = task * VALUES_PER_TASK,
            count = lk_min(VALUES_PER_TASK, k->reduce.length - first);
    ((bool *)launch->shared)[task] = launch->loops->any_non_finite(
        count, lk_element(launch->buffers[0], k->kernel.dtype, first), 1);
    return LK_OK;
}

static lk_status join_checks(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)task, (void)scratch;
    const lk_kernel *kernel = launch->kernel;
    *(double *)launch->buffers[1] =
        memchr(launch->shared, true, (size_t)kernel->stages[0].tasks) != NULL;
    return LK_OK;
}

lk_status lk_cpu_reduce(const lk_kernel_desc *desc, lk_kernel **out)
{
    if (desc->reduce.op == LK_REDUCE_SUM)
        return lk_cpu_column_sums(desc, out);
    search_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->reduce = desc->reduce;
    k->results = k->reduce.outer * k->reduce.inner;
    if (k->reduce.op == LK_REDUCE_NON_FINITE &&
        k->results == 1) { /* a gradient: threads share it */
        int64_t parts = k->kernel.shared_bytes = lk_ceil_div(k->reduce.length, VALUES_PER_TASK);
        k->kernel.stages[0] = (lk_stage){check_part, parts, k->reduce.length};
        k->kernel.stages[1] = (lk_stage){join_checks, 1};
        return LK_OK;
    }
    k->results_per_task = lk_ceil_div(VALUES_PER_TASK, k->reduce.length);
    k->kernel.stages[0] = (lk_stage){search, lk_ceil_div(k->results, k->results_per_task),
                                     k->results * k->reduce.length};
    return LK_OK;
}
