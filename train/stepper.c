/* Making a stepper: its plan, what it needs, and its memory. */
#include "graph/ops/totals.h"
#include "train/stepper_state.h"

static lk_status list_outputs(const lk_stepper *s, lk_vars *outputs)
{
    const lk_objective *objective = s->desc.objective;
    LK_TRY(LK_RESERVE(*outputs, s->gradient_count));
    outputs->count = s->gradient_count;
    LK_TRY(lk_gradients(objective->loss, s->desc.replica->trained.items, s->gradient_count,
                        outputs->items));
    for (size_t i = 0; i <= objective->metric_count; i++) {
        lk_var scored = i ? objective->metrics[i - 1] : objective->loss;
        LK_TRY(LK_PUSH(*outputs, lk_minibatch_sum(scored)));
        LK_TRY(LK_PUSH(*outputs, lk_minibatch_count(scored)));
    }
    return LK_OK;
}

lk_compile_options lk_stepper_options(const lk_stepper *s, bool touched_rows)
{
    bool training = s->desc.learner;
    return (lk_compile_options){.training = training,
                                .averages = training || s->desc.sums,
                                .carries = s->feed.slots,
                                .touched_rows = touched_rows,
                                .own_products = s->device->own_products,
                                .own_convolutions = s->device->own_convolutions,
                                .shares_weights = s->turns > 1,
                                .recompute = s->desc.recompute};
}

static lk_status compile(lk_stepper *s, bool touched_rows)
{
    lk_plan_destroy(s->plan);
    s->plan = NULL;
    LK_TRY(list_outputs(s, &s->outputs));
    return lk_plan_compile(s->outputs.items, s->outputs.count, lk_stepper_options(s, touched_rows),
                           &s->plan);
}

/* Only the plan shows which gradients can come as rows, so a second one may have to do without. */
static lk_status compile_learning(lk_stepper *s)
{
    const lk_attr *distributed = s->desc.distributed;
    const lk_flat *flat = &s->desc.replica->flat;
    s->strategy_def = lk_strategy_of(distributed);
    s->gradient_count = s->desc.replica->trained.count;
    LK_TRY(compile(s, s->strategy_def->rows_of && !lk_text_is(distributed, "sparse", "dense")));
    if (lk_buckets_refuse_rows(distributed, flat, s->plan))
        LK_TRY(compile(s, false));
    /* Alone, a GPU has nothing to overlap, and pays for every launch. */
    bool joined = lk_comm_size(s->desc.transport->comm) == 1 && !s->device->backend->is_host;
    return lk_buckets_lay_out(&s->buckets, flat, s->plan, joined);
}

lk_status lk_stepper_create(const lk_stepper_desc *desc, lk_stepper **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_stepper *s = *out;
    const lk_comm *comm = desc->transport->comm;
    int64_t workers = lk_get_int(desc->distributed, "workers"), rank = lk_comm_rank(comm);
    s->desc = *desc;
    s->device = desc->transport->device;
    s->feed = (lk_feed){{desc->data, desc->minibatch},
                        workers,
                        lk_hosted(workers, lk_comm_size(comm), (lk_range){rank, rank + 1})};
    int64_t size =
        desc->data ? lk_mean_minibatch(desc->data, desc->minibatch) : desc->minibatch.size;
    if (desc->carries || (desc->data && lk_facts_of(desc->data)->truncation))
        s->feed.slots = size;
    s->turns = lk_max(1, lk_range_size(s->feed.own));
    int64_t count = desc->data ? lk_dataset_count(desc->data) : size;
    s->largest_part =
        lk_min(count, lk_ceil_div(s->feed.slots ? s->feed.slots : lk_min(size, count), workers));
    LK_TRY(desc->learner ? compile_learning(s) : compile(s, false));
    s->totals = (lk_totals){s->plan, s->gradient_count, desc->objective->metric_count};
    LK_TRY(lk_feed_lay_out(&s->feed, s->plan, s->largest_part, &s->longest));
    LK_TRY(lk_runner_create(s->plan, s->device, &s->runner));
    return s->longest ? lk_runner_estimate(s->runner, s->longest, &s->arena_bytes) : LK_OK;
}

bool lk_stepper_reaches(const lk_stepper *s, size_t index)
{
    return !s->plan->ports.items[index].is_zero;
}

size_t lk_stepper_buckets(const lk_stepper *s)
{
    return s->buckets.messages;
}

const lk_node *lk_stepper_starved_statistic(const lk_stepper *s)
{
    for (size_t i = 0; s->largest_part == 1 && i < s->plan->averages.count; i++)
        if (s->plan->averages.items[i].values == LK_BATCH)
            return s->plan->averages.items[i].state;
    return NULL;
}

/* All but what lies on the device. */
static lk_strategy_desc outline_strategy(const lk_stepper *s)
{
    return (lk_strategy_desc){
        .distributed = s->desc.distributed,
        .learner = s->desc.learner,
        .transport = s->desc.transport,
        .flat = &s->desc.replica->flat,
        .buckets = s->buckets.ranges.items,
        .bucket_count = s->buckets.ranges.count,
        .tables = s->buckets.tables.items,
        .table_count = s->buckets.tables.count,
        .lanes = LK_LANES,
    };
}

lk_memory_need lk_stepper_need(const lk_stepper *s)
{
    const lk_stepper_desc *desc = &s->desc;
    bool is_host = s->device->backend->is_host;
    lk_strategy_desc strategy = outline_strategy(s);
    lk_strategy_need need =
        s->strategy_def ? s->strategy_def->need(&strategy) : (lk_strategy_need){0};
    double copies = need.held;
    /* The model is written from two copies, and the other ranks' stripes pass through up to one
     * more. */
    if (s->strategy_def && is_host)
        copies += 2 + need.saved * (lk_comm_size(desc->transport->comm) > 1 ? 2 : 1);
    int64_t feed = lk_size_mul(lk_feed_bytes(&s->feed), is_host ? 2 : 1);
    return (lk_memory_need){
        (int64_t)fmin(copies * (double)lk_flat_bytes(&desc->replica->flat), (double)LK_TOO_LARGE),
        lk_size_add(lk_size_add(s->arena_bytes, feed), lk_carried_bytes(&s->feed))};
}

lk_status lk_stepper_share(lk_stepper *s)
{
    lk_strategy_desc strategy = outline_strategy(s);
    lk_strategy_sharing wish =
        s->strategy_def->sharing ? s->strategy_def->sharing(&strategy) : (lk_strategy_sharing){0};
    if (wish.bytes)
        LK_TRY(lk_commons_open(s->desc.transport, wish.bytes, &s->commons));
    return s->commons && wish.parameters ? lk_replica_unite(s->desc.replica, s->desc.transport)
                                         : LK_OK;
}

static lk_status allocate_learning(lk_stepper *s, lk_registry *registry)
{
    const lk_replica *replica = s->desc.replica;
    double *flags = lk_ballot_flags(s->ballot), *accepted = lk_ballot_accepted(s->ballot);
    LK_TRY(lk_device_alloc(s->device, LK_MEMORY_DEVICE, sizeof(lk_step_facts), &s->facts));
    LK_TRY(lk_device_alloc(s->device, LK_MEMORY_PINNED, LK_LANES * sizeof(lk_step_facts),
                           &s->staged_facts));
    LK_TRY(lk_totals_plan_training(&s->totals, replica, flags + s->buckets.ranges.count, accepted));
    lk_strategy_desc strategy = outline_strategy(s);
    strategy.parameters = replica->memory;
    strategy.scalars = (lk_step_scalars){&s->facts->scheduled, lk_totals_samples(&s->totals),
                                         accepted, s->desc.host};
    strategy.sequences = &s->facts->sequences;
    strategy.running = lk_ballot_running(s->ballot);
    strategy.non_finite = flags;
    strategy.registry = registry;
    strategy.commons = s->commons;
    strategy.parameters_are_common = replica->commons;
    return s->strategy_def->create(&strategy, &s->strategy);
}

lk_status lk_stepper_allocate(lk_stepper *s, lk_registry *registry)
{
    int fan_in = (int)lk_get_int(s->desc.distributed, "fan_in");
    LK_TRY(LK_NEW(s->ports, s->plan->ports.count));
    for (int lane = 0; lane < LK_LANES; lane++)
        LK_TRY(s->device->backend->event_create(s->device, &s->done[lane]));
    LK_TRY(lk_totals_allocate(&s->totals, s->desc.transport, s->feed.workers, fan_in));
    LK_TRY(lk_ballot_create(s->desc.transport, fan_in, s->buckets.ranges.count + 1,
                            !s->desc.skip_non_finite, &s->ballot));
    if (s->strategy_def)
        LK_TRY(allocate_learning(s, registry));
    if (s->longest)
        LK_TRY(lk_runner_prepare(s->runner, s->longest));
    LK_TRY(lk_feed_allocate(&s->feed, s->device));
    return lk_carried_allocate(&s->carried, &s->feed,
                               s->strategy ? lk_ballot_accepted(s->ballot) : NULL, registry);
}

void lk_stepper_destroy(lk_stepper *s)
{
    if (!s)
        return;
    if (s->strategy)
        s->strategy_def->destroy(s->strategy);
    lk_commons_close(s->commons);
    lk_ballot_destroy(s->ballot);
    lk_totals_free(&s->totals);
    lk_carried_free(&s->carried);
    lk_feed_free(&s->feed);
    lk_runner_destroy(s->runner);
    lk_plan_destroy(s->plan);
    for (int lane = 0; lane < LK_LANES; lane++)
        lk_event_destroy(s->device, s->done[lane]);
    lk_device_free(s->device, LK_MEMORY_DEVICE, s->facts);
    lk_device_free(s->device, LK_MEMORY_PINNED, s->staged_facts);
    free(s->outputs.items);
    lk_buckets_free(&s->buckets);
    free(s->ports);
    free(s);
}
