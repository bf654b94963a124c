/* Gradients travel in a few bits. Every rank gets the whole decoded sum, and updates all
 * parameters: sharing new parameters would cost the bytes that were saved. */
#include "distributed/merger.h"
#include "distributed/strategy.h"

typedef struct quantized {
    lk_crew crew;
    void **gradients;
    int64_t warm_start;
    lk_merger *exact, *coded, *merger; /* the last is this step's */
    lk_learner *learner;
} quantized;

static const lk_option options[] = {
    {"bits", LK_OPTION_COUNT, "1", "of each value of a gradient: 1, 2, 4 or 8"},
    {"warm_start", LK_OPTION_WHOLE, "0", "how many steps first take the exact sum"},
    {0},
};

static lk_strategy_need need(const lk_strategy_desc *desc)
{
    const lk_comm *comm = desc->transport->comm;
    const lk_attr *distributed = desc->distributed;
    double learner_states = lk_learner_state_count(desc->learner);
    int64_t workers = lk_get_int(distributed, "workers");
    double turns = (double)lk_turns(comm, workers);
    double exact = lk_get_int(distributed, "warm_start") ? lk_sum_copies(comm, workers) : 0;
    return (lk_strategy_need){turns + exact + lk_coded_merger_copies(comm, distributed) +
                                  learner_states,
                              (double)workers + 1 + learner_states};
}

static lk_status create(const lk_strategy_desc *desc, lk_strategy **out)
{
    quantized *self;
    LK_TRY(LK_NEW(self, 1));
    *out = (lk_strategy *)self;
    const lk_flat *flat = desc->flat;
    self->crew = lk_crew_for(desc);
    self->warm_start = lk_get_int(desc->distributed, "warm_start");
    LK_TRY(lk_crew_allocate_each(&self->crew, flat->dtype, flat->count, &self->gradients));
    lk_merger_desc merger = {
        .crew = &self->crew,
        .distributed = desc->distributed,
        .what = "the gradients",
        .buckets = desc->buckets,
        .bucket_count = desc->bucket_count,
        .vectors = self->gradients,
        .non_finite = desc->non_finite,
        .weight = desc->sequences,
        .accepted = desc->scalars.accepted,
    };
    if (self->warm_start)
        LK_TRY(lk_exact_merger_create(&merger, &self->exact));
    LK_TRY(lk_coded_merger_create(&merger, &self->coded));
    lk_stripe whole = {{0, flat->count}, self->gradients[0]};
    return lk_learner_create(&(lk_learner_desc){desc->learner, self->crew.device, flat,
                                                desc->parameters, &whole, 1, desc->scalars,
                                                .replicated = true},
                             desc->registry, &self->learner);
}

static void destroy(lk_strategy *strategy)
{
    quantized *self = (quantized *)strategy;
    lk_learner_destroy(self->learner);
    lk_merger_destroy(self->coded);
    lk_merger_destroy(self->exact);
    lk_crew_free(&self->crew);
    free(self);
}

static void begin(lk_strategy *strategy, int64_t step, bool ends_epoch)
{
    (void)ends_epoch;
    quantized *self = (quantized *)strategy;
    self->merger = step < self->warm_start ? self->exact : self->coded;
}

static lk_turn turn_at(const lk_strategy *strategy, int64_t turn)
{
    const quantized *self = (const quantized *)strategy;
    return (lk_turn){self->gradients[turn], self->crew.flat->count};
}

static lk_status ready(lk_strategy *strategy, int64_t turn, size_t bucket)
{
    lk_merger *merger = ((quantized *)strategy)->merger;
    return merger->ops->ready(merger, turn, bucket);
}

static lk_status combine(lk_strategy *strategy)
{
    lk_merger *merger = ((quantized *)strategy)->merger;
    return merger->ops->finish(merger);
}

static lk_status apply(lk_strategy *strategy)
{
    quantized *self = (quantized *)strategy;
    LK_TRY(self->merger->ops->deliver(self->merger, true));
    return lk_learner_update(self->learner);
}

const lk_strategy_def lk_strategy_quantized = {
    .name = "quantized",
    .options = options,
    .need = need,
    .create = create,
    .destroy = destroy,
    .begin = begin,
    .turn_at = turn_at,
    .ready = ready,
    .combine = combine,
    .apply = apply,
};
