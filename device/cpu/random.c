/* Uniform random numbers, a sample to a task. */
#include "device/cpu/cpu.h"

typedef struct random_kernel {
    lk_kernel kernel;
    lk_random random;
} random_kernel;

static lk_status draw_sample(const lk_launch *launch, int64_t sample, void *scratch)
{
    (void)scratch;
    const random_kernel *k = launch->kernel;
    const lk_clock *clock = launch->buffers[0];
    const lk_random *random = &k->random;
    lk_link place = {sample};
    if (random->has_table)
        place =
            ((const lk_link *)launch->buffers[2])[((const int64_t *)launch->buffers[1])[sample]];
    void *y = launch->buffers[random->has_table ? 3 : 1];
    launch->loops->uniform(random->width, lk_element(y, k->kernel.dtype, sample * random->width),
                           random->key, (uint64_t)clock->step,
                           random->batched ? (uint64_t)(clock->first_sample + place.index) : 0,
                           (uint64_t)place.weight * (uint64_t)lk_ceil_div(random->width, 4));
    return LK_OK;
}

lk_status lk_cpu_random(const lk_kernel_desc *desc, lk_kernel **out)
{
    random_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->random = desc->random;
    k->kernel.stages[0] =
        (lk_stage){draw_sample, k->random.samples, 4 * k->random.samples * k->random.width};
    return LK_OK;
}
