#include "distributed/pool.h"

static lk_status add_up(void *sum)
{
    LK_TRY(lk_sum_ready(sum, 0, 0));
    return lk_sum_finish(sum);
}

lk_status lk_pool_create(lk_transport *transport, int fan_in, lk_learner_desc *learner,
                         lk_sum **sum)
{
    lk_range all = {0, lk_learner_pool_size(learner->settings, learner->flat)};
    if (!all.end || lk_comm_size(transport->comm) == 1)
        return LK_OK;
    lk_sum_desc desc = {
        .transport = transport,
        .what = "the learner's norms",
        .workers = lk_comm_size(transport->comm),
        .fan_in = fan_in,
        .dtype = LK_FLOAT64,
        .buckets = &all,
        .bucket_count = 1,
    };
    LK_TRY(lk_sum_create(&desc, sum));
    learner->pool = (lk_span_pool){lk_sum_slot(*sum, 0), lk_sum_result(*sum, 0).sums, add_up, *sum};
    return LK_OK;
}
