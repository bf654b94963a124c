/* The exact sum. Each rank updates only the stripes whose sums it holds, and then shares them,
 * which divides the learner's time and memory by the ranks. After a native sum, it holds them all.
 */
#include "distributed/strategy.h"

#include "device/bound_map.h"

struct lk_strategy {
    lk_sum *gradients;
    lk_learner *learner;
    lk_program check;
    lk_stripe *stripes;
};

static bool is_native(const lk_attr *distributed)
{
    return lk_text_is(distributed, "summation", "native");
}

static double copies(const lk_comm *comm, const lk_attr *distributed, const lk_attr *learner)
{
    int64_t workers = lk_get_int(distributed, "workers");
    int64_t owners = is_native(distributed) ? 1 : lk_min(workers, lk_comm_size(comm));
    return lk_sum_copies(comm, workers) + lk_learner_state_count(learner) / (double)owners;
}

static lk_status create(const lk_strategy_desc *desc, lk_strategy **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_strategy *self = *out;
    lk_device *device = self->check.device = desc->transport->device;
    lk_sum_desc sum = {
        .transport = desc->transport,
        .what = "the gradients",
        .workers = lk_get_int(desc->distributed, "workers"),
        .fan_in = (int)lk_get_int(desc->distributed, "fan_in"),
        .native = is_native(desc->distributed),
        .dtype = desc->flat->dtype,
        .buckets = desc->buckets,
        .bucket_count = desc->bucket_count,
        .replica = desc->parameters,
    };
    LK_TRY(lk_sum_create(&sum, &self->gradients));
    LK_TRY(LK_NEW(self->stripes, desc->bucket_count));
    for (size_t i = 0; i < desc->bucket_count; i++) {
        lk_stripe stripe = self->stripes[i] = lk_sum_result(self->gradients, i);
        if (lk_range_size(stripe.range))
            LK_TRY(lk_program_add_reduce(&self->check, LK_REDUCE_NON_FINITE, sum.dtype,
                                         lk_range_size(stripe.range), stripe.sums,
                                         desc->non_finite + i));
    }
    return lk_learner_create(&(lk_learner_desc){desc->learner, device, desc->flat, desc->parameters,
                                                self->stripes, desc->bucket_count, desc->scalars},
                             desc->registry, &self->learner);
}

static void destroy(lk_strategy *self)
{
    if (!self)
        return;
    lk_learner_destroy(self->learner);
    lk_program_free(&self->check);
    lk_sum_destroy(self->gradients);
    free(self->stripes);
    free(self);
}

static void *gradient(const lk_strategy *self, int64_t turn)
{
    return lk_sum_slot(self->gradients, turn);
}

static lk_status ready(lk_strategy *self, int64_t turn, size_t bucket)
{
    return lk_sum_ready(self->gradients, turn, bucket);
}

static lk_status combine(lk_strategy *self)
{
    LK_TRY(lk_sum_finish(self->gradients));
    return lk_program_run(&self->check);
}

static lk_status apply(lk_strategy *self)
{
    LK_TRY(lk_learner_update(self->learner));
    return lk_sum_share(self->gradients);
}

const lk_strategy_def lk_strategy_all_reduce = {
    .name = "all_reduce",
    .copies = copies,
    .create = create,
    .destroy = destroy,
    .gradient = gradient,
    .ready = ready,
    .combine = combine,
    .apply = apply,
};
