/* Max pooling, a sample to a task. */
#include "device/cpu/cpu.h"

typedef struct pool_kernel {
    lk_kernel kernel;
    lk_sliding pool;
    int64_t in_values, out_values; /* of a sample */
} pool_kernel;

static lk_status pool_sample(const lk_launch *launch, int64_t sample, void *scratch)
{
    (void)scratch;
    const pool_kernel *k = launch->kernel;
    void *const *buffers = launch->buffers;
    launch->loops->max_pool(&k->pool,
                            lk_element(buffers[0], k->kernel.dtype, sample * k->in_values),
                            lk_element(buffers[1], k->kernel.dtype, sample * k->out_values),
                            lk_element(buffers[2], LK_INT32, sample * k->out_values));
    return LK_OK;
}

static lk_status unpool_sample(const lk_launch *launch, int64_t sample, void *scratch)
{
    (void)scratch;
    const pool_kernel *k = launch->kernel;
    void *const *buffers = launch->buffers;
    launch->loops->max_pool_grad(&k->pool,
                                 lk_element(buffers[0], k->kernel.dtype, sample * k->out_values),
                                 lk_element(buffers[1], LK_INT32, sample * k->out_values),
                                 lk_element(buffers[2], k->kernel.dtype, sample * k->in_values));
    return LK_OK;
}

lk_status lk_cpu_max_pool(const lk_kernel_desc *desc, lk_kernel **out)
{
    pool_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->pool = desc->sliding;
    k->in_values = k->pool.in[0] * k->pool.in[1] * k->pool.channels;
    k->out_values = k->pool.out[0] * k->pool.out[1] * k->pool.channels;
    k->kernel.stages[0] = (lk_stage){desc->kind == LK_KERNEL_MAX_POOL ? pool_sample : unpool_sample,
                                     k->pool.batch, k->pool.batch * k->in_values};
    return LK_OK;
}
