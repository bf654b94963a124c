/* Pooling and unpooling, a sample to a task. */
#include "device/cpu/cpu.h"
#include "device/sizes.h"

typedef struct pool_kernel {
    lk_kernel kernel;
    lk_kernel_kind kind;
    lk_sliding pool;
    lk_pool_buffers buffers;
    int64_t in_values, out_values; /* of a sample */
} pool_kernel;

static lk_status pool_sample(const lk_launch *launch, int64_t sample, void *scratch)
{
    const pool_kernel *k = launch->kernel;
    void *const *buffers = launch->buffers;
    lk_dtype dtype = k->kernel.dtype;
    size_t size = (size_t)lk_dtype_size(dtype);
    void *image = lk_element(buffers[k->buffers.x], dtype, sample * k->in_values);
    void *pooled = lk_element(buffers[k->buffers.y], dtype, sample * k->out_values);
    int32_t *winners = NULL;
    if (lk_pool_has_winners(k->kind))
        winners = lk_element(buffers[k->buffers.winners], LK_INT32, sample * k->out_values);
    if (k->buffers.y < k->buffers.x)
        memset(image, 0, (size_t)k->in_values * size);
    else if (k->kind == LK_KERNEL_SUM_POOL)
        memset(pooled, 0, (size_t)k->out_values * size);
    else if (k->kind == LK_KERNEL_UNPOOL_GRAD) /* its loop uses the image up */
        image = memcpy(scratch, image, (size_t)k->in_values * size);
    launch->loops->pool(k->kind, &k->pool, image, pooled, winners);
    return LK_OK;
}

lk_status lk_cpu_pool(const lk_kernel_desc *desc, lk_kernel **out)
{
    pool_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->kind = desc->kind;
    k->pool = desc->sliding;
    k->buffers = lk_pool_buffers_of(desc->kind);
    k->in_values = lk_images_count(1, k->pool.in, k->pool.channels);
    k->out_values = lk_images_count(1, k->pool.out, k->pool.channels);
    if (desc->kind == LK_KERNEL_UNPOOL_GRAD)
        k->kernel.scratch_bytes = k->in_values * lk_dtype_size(desc->dtype);
    k->kernel.stages[0] = (lk_stage){pool_sample, k->pool.batch, k->pool.batch * k->in_values};
    return LK_OK;
}
