/* The sum along the workers' tree, with the bits that all_reduce gives. */
#include "distributed/merger.h"
#include "distributed/sum.h"

typedef struct exact_merger {
    lk_merger merger;
    lk_merger_desc desc;
    lk_sum *sum;
} exact_merger;

static lk_status ready(lk_merger *merger, int64_t turn, size_t bucket)
{
    exact_merger *self = (exact_merger *)merger;
    const lk_crew *crew = self->desc.crew;
    lk_dtype dtype = crew->flat->dtype;
    lk_range range = self->desc.buckets[bucket];
    LK_TRY(lk_crew_copy(crew, lk_element(lk_sum_slot(self->sum, turn), dtype, range.first),
                        lk_element(self->desc.vectors[turn], dtype, range.first),
                        lk_range_size(range)));
    return lk_sum_ready(self->sum, turn, bucket);
}

static lk_status finish(lk_merger *merger)
{
    return lk_sum_finish(((exact_merger *)merger)->sum);
}

static lk_status deliver(lk_merger *merger, bool counts)
{
    (void)counts;
    exact_merger *self = (exact_merger *)merger;
    const lk_crew *crew = self->desc.crew;
    for (size_t i = 0; i < self->desc.bucket_count; i++) {
        lk_stripe stripe = lk_sum_result(self->sum, i);
        LK_TRY(lk_crew_copy(
            crew, lk_element(self->desc.vectors[0], crew->flat->dtype, stripe.range.first),
            stripe.sums, lk_range_size(stripe.range)));
    }
    return lk_sum_share(self->sum);
}

static void destroy(lk_merger *merger)
{
    exact_merger *self = (exact_merger *)merger;
    lk_sum_destroy(self->sum);
    free(self);
}

lk_status lk_exact_merger_create(const lk_merger_desc *desc, lk_merger **out)
{
    static const lk_merger_ops ops = {destroy, ready, finish, deliver};
    const lk_crew *crew = desc->crew;
    exact_merger *self;
    LK_TRY(LK_NEW(self, 1));
    *self = (exact_merger){{&ops}, *desc};
    *out = &self->merger;
    lk_sum_desc sum = {
        .transport = crew->transport,
        .what = desc->what,
        .workers = crew->workers,
        .fan_in = (int)lk_get_int(desc->distributed, "fan_in"),
        .native = lk_text_is(desc->distributed, "summation", "native"),
        .dtype = crew->flat->dtype,
        .buckets = desc->buckets,
        .bucket_count = desc->bucket_count,
        .replica = desc->vectors[0],
        .non_finite = desc->non_finite,
    };
    return lk_sum_create(&sum, &self->sum);
}
