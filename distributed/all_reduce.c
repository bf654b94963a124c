/* The exact sum. Each rank updates only the stripes whose sums it holds, and then shares them,
 * which divides the learner's time and memory by the ranks. After a native sum, it holds them all.
 * For a learner that needs whole tensors, the ranks share the sums instead, and all update all. */
#include "distributed/strategy.h"

#include "device/bound_map.h"
#include "distributed/pool.h"

typedef struct all_reduce {
    lk_sum *gradients, *pool;
    lk_learner *learner;
    lk_program check;
    lk_stripe *stripes;
    void *shared_sums; /* or NULL */
    lk_program post;   /* this rank's stripes into them */
} all_reduce;

static bool is_native(const lk_attr *distributed)
{
    return lk_text_is(distributed, "summation", "native");
}

static bool is_striped(const lk_comm *comm, const lk_attr *distributed)
{
    return lk_comm_size(comm) > 1 && !is_native(distributed);
}

static lk_strategy_need need(const lk_comm *comm, const lk_attr *distributed,
                             const lk_attr *learner)
{
    int64_t workers = lk_get_int(distributed, "workers");
    double states = lk_learner_state_count(learner);
    if (is_striped(comm, distributed))
        states = lk_learner_needs_whole(learner)
                     ? states + 1
                     : states / (double)lk_min(workers, lk_comm_size(comm));
    return (lk_strategy_need){lk_sum_copies(comm, workers) + states,
                              lk_learner_state_count(learner)};
}

static lk_status add_post(all_reduce *self, lk_dtype dtype, lk_stripe stripe)
{
    void *to = lk_element(self->shared_sums, dtype, stripe.range.first);
    return lk_program_add_copy(&self->post, dtype, lk_range_size(stripe.range), to, stripe.sums,
                               NULL);
}

static lk_status create_learner(all_reduce *self, const lk_strategy_desc *desc)
{
    lk_stripe whole = {{0, desc->flat->count}, self->shared_sums};
    lk_learner_desc learner = {
        .settings = desc->learner,
        .device = desc->transport->device,
        .flat = desc->flat,
        .parameters = desc->parameters,
        .stripes = whole.sums ? &whole : self->stripes,
        .stripe_count = whole.sums ? 1 : desc->bucket_count,
        .scalars = desc->scalars,
        .replicated = whole.sums || !is_striped(desc->transport->comm, desc->distributed),
    };
    for (size_t i = 0; whole.sums && i < desc->bucket_count; i++)
        if (lk_range_size(self->stripes[i].range))
            LK_TRY(add_post(self, desc->flat->dtype, self->stripes[i]));
    if (!learner.replicated)
        LK_TRY(lk_pool_create(desc->transport, (int)lk_get_int(desc->distributed, "fan_in"),
                              &learner, &self->pool));
    return lk_learner_create(&learner, desc->registry, &self->learner);
}

static lk_status create(const lk_strategy_desc *desc, lk_strategy **out)
{
    all_reduce *self;
    LK_TRY(LK_NEW(self, 1));
    *out = (lk_strategy *)self;
    lk_device *device = self->check.device = self->post.device = desc->transport->device;
    if (lk_learner_needs_whole(desc->learner) &&
        is_striped(desc->transport->comm, desc->distributed))
        LK_TRY(lk_device_alloc(device, LK_MEMORY_DEVICE,
                               desc->flat->count * lk_dtype_size(desc->flat->dtype),
                               &self->shared_sums));
    lk_sum_desc sum = {
        .transport = desc->transport,
        .what = "the gradients",
        .workers = lk_get_int(desc->distributed, "workers"),
        .fan_in = (int)lk_get_int(desc->distributed, "fan_in"),
        .native = is_native(desc->distributed),
        .dtype = desc->flat->dtype,
        .buckets = desc->buckets,
        .bucket_count = desc->bucket_count,
        .replica = self->shared_sums ? self->shared_sums : desc->parameters,
    };
    LK_TRY(lk_sum_create(&sum, &self->gradients));
    LK_TRY(LK_NEW(self->stripes, desc->bucket_count));
    for (size_t i = 0; i < desc->bucket_count; i++)
        self->stripes[i] = lk_sum_result(self->gradients, i);
    LK_TRY(lk_sum_plan_check(self->gradients, &self->check, desc->non_finite));
    return create_learner(self, desc);
}

static void destroy(lk_strategy *strategy)
{
    all_reduce *self = (all_reduce *)strategy;
    lk_learner_destroy(self->learner);
    lk_program_free(&self->check);
    lk_program_free(&self->post);
    lk_sum_destroy(self->pool);
    lk_sum_destroy(self->gradients);
    lk_device_free(self->post.device, LK_MEMORY_DEVICE, self->shared_sums);
    free(self->stripes);
    free(self);
}

static lk_turn turn_at(const lk_strategy *strategy, int64_t turn)
{
    return (lk_turn){lk_sum_slot(((const all_reduce *)strategy)->gradients, turn)};
}

static lk_status ready(lk_strategy *strategy, int64_t turn, size_t bucket)
{
    all_reduce *self = (all_reduce *)strategy;
    return lk_sum_ready(self->gradients, turn, bucket);
}

static lk_status combine(lk_strategy *strategy)
{
    all_reduce *self = (all_reduce *)strategy;
    LK_TRY(lk_sum_finish(self->gradients));
    return lk_program_run(&self->check);
}

static lk_status apply(lk_strategy *strategy)
{
    all_reduce *self = (all_reduce *)strategy;
    if (self->shared_sums) {
        LK_TRY(lk_program_run(&self->post));
        LK_TRY(lk_sum_share(self->gradients));
        return lk_learner_update(self->learner);
    }
    LK_TRY(lk_learner_update(self->learner));
    return lk_sum_share(self->gradients);
}

const lk_strategy_def lk_strategy_all_reduce = {
    .name = "all_reduce",
    .need = need,
    .create = create,
    .destroy = destroy,
    .turn_at = turn_at,
    .ready = ready,
    .combine = combine,
    .apply = apply,
};
