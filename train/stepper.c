#include "train/stepper.h"

#include "base/pulse.h"
#include "graph/diagnose.h"
#include "graph/flops.h"
#include "graph/op.h"
#include "graph/ops/totals.h"
#include "graph/runner.h"
#include "train/buckets.h"
#include "train/carried.h"

#include <inttypes.h>

/* What the host knows of a step, and the device needs. */
typedef struct step_facts {
    lk_scheduled scheduled;
    double sequences;
} step_facts;

struct lk_stepper {
    lk_stepper_desc desc;
    lk_device *device;
    int64_t turns, largest_part;
    size_t gradient_count; /* 0 in an evaluator */

    lk_vars outputs; /* the gradients, in the flat order, and then the totals */
    lk_plan *plan;
    int64_t arena_bytes;
    lk_buckets buckets;
    lk_runner *runner;
    void **ports;
    bool has_run;       /* for some worker in this step, */
    const void *run_on; /* and the last time on these parameters */

    lk_feed feed;
    const lk_value *const *longest; /* a worker's largest part, until the first step */
    lk_carried carried;
    lk_totals totals;
    lk_ballot *ballot;
    const lk_strategy_def *strategy_def;
    lk_strategy *strategy;
    lk_commons *commons;
    step_facts *facts, *staged_facts;

    lk_event *done[LK_LANES];
    int64_t submitted, collected;
    lk_error failure;
    int64_t non_finite_steps;
    lk_phrase culprit;
};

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

static lk_compile_options options_of(const lk_stepper *s, bool touched_rows)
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
    return lk_plan_compile(s->outputs.items, s->outputs.count, options_of(s, touched_rows),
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
    LK_TRY(lk_device_alloc(s->device, LK_MEMORY_DEVICE, sizeof(step_facts), &s->facts));
    LK_TRY(lk_device_alloc(s->device, LK_MEMORY_PINNED, LK_LANES * sizeof(step_facts),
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

void lk_stepper_fail(lk_stepper *s, lk_status status)
{
    if (status != LK_OK && s->failure.status == LK_OK)
        lk_error_keep(&s->failure, status);
}

lk_status lk_stepper_agree(lk_stepper *s)
{
    return lk_comm_agree(s->desc.transport->comm, lk_error_raise(&s->failure));
}

static void turn_to(const lk_stepper *s, lk_time_kind activity)
{
    if (s->desc.accounts)
        lk_stopwatch_switch(&s->desc.accounts->watch, (lk_task){activity});
}

/* A rank that has failed computes nothing more, but still sends what its peers wait for. */
static void run_steps(lk_stepper *s, bool has_samples, size_t first, size_t end)
{
    lk_accounts *accounts = s->desc.accounts;
    if (!has_samples || first == end || s->failure.status != LK_OK)
        return;
    turn_to(s, LK_TIME_COMPUTE);
    lk_stepper_fail(s, accounts && accounts->profile
                           ? lk_profile_run(accounts->profile, &accounts->watch, s->runner,
                                            s->ports, first, end)
                           : lk_runner_run(s->runner, s->ports, first, end));
    turn_to(s, LK_TIME_UPDATE);
}

static void attach_parameters(lk_stepper *s, const lk_turn *own)
{
    const lk_replica *replica = s->desc.replica;
    for (size_t i = 0; i < s->gradient_count; i++)
        if (!s->plan->ports.items[i].whole_rows)
            s->ports[i] = lk_element(own->gradient, replica->flat.dtype,
                                     replica->flat.tensors.items[i].range.first);
    for (size_t i = 0; i < s->plan->ports.count; i++) {
        const lk_node *leaf = s->plan->ports.items[i].leaf;
        if (leaf && leaf->op == &lk_op_parameter)
            s->ports[i] = lk_replica_values_for(replica, leaf, own->parameters);
    }
}

/* After the binding, which finds the rows. */
static lk_status attach_rows(lk_stepper *s, int64_t turn)
{
    for (size_t i = 0; s->failure.status == LK_OK && i < s->buckets.tables.count; i++) {
        size_t port = s->buckets.tables.items[i].tensor;
        int64_t count;
        const int64_t *numbers = lk_runner_touched(s->runner, port, &count);
        LK_TRY(lk_rows_take(s->strategy_def->rows_of(s->strategy, i), turn, numbers, count,
                            &s->ports[port]));
    }
    return LK_OK;
}

/* Likewise, as it finds the kernels. */
static void attach_tree(lk_stepper *s, int64_t turn, lk_sum *sum)
{
    for (size_t i = 0; sum && s->failure.status == LK_OK && i < s->gradient_count; i++) {
        void *addends[LK_MAX_COVER];
        int count = lk_sum_addends(sum, turn, i, addends);
        if (count && lk_runner_add_to_output(s->runner, i, addends, count)) {
            s->ports[i] = addends[count - 1];
            lk_sum_spare(sum, i);
        }
    }
}

static lk_status run_turn(lk_stepper *s, int lane, int64_t turn)
{
    const lk_backend *backend = s->device->backend;
    lk_accounts *accounts = s->desc.accounts;
    const lk_value *const *given =
        s->failure.status == LK_OK ? lk_feed_attach(&s->feed, lane, turn, s->ports) : NULL;
    double *totals = lk_totals_attach(&s->totals, turn, s->ports);
    lk_turn own = s->strategy ? s->strategy_def->turn_at(s->strategy, turn) : (lk_turn){0};
    attach_parameters(s, &own);
    if (given) {
        turn_to(s, LK_TIME_COMPUTE);
        lk_carried_attach(&s->carried, turn, s->ports);
        lk_stepper_fail(s, lk_runner_bind(s->runner, given, s->ports));
        if (s->has_run && s->run_on == own.parameters)
            lk_runner_reuse_weights(s->runner);
        else
            s->device->parameter_revision++;
        s->has_run = true;
        s->run_on = own.parameters;
        lk_stepper_fail(s, attach_rows(s, turn));
        attach_tree(s, turn, own.sum);
        if (accounts && accounts->counts_flops && s->failure.status == LK_OK)
            accounts->flops += lk_plan_flops(s->plan, lk_runner_sizes(s->runner), NULL);
    } else {
        LK_TRY(backend->zero(s->device, LK_STREAM_COMPUTE, totals,
                             s->totals.size * (int64_t)sizeof *totals));
        if (own.gradient)
            LK_TRY(backend->zero(s->device, LK_STREAM_COMPUTE, own.gradient,
                                 own.length * lk_dtype_size(s->desc.replica->flat.dtype)));
    }
    size_t done = 0, *ends = s->buckets.steps_before.items;
    for (size_t bucket = 0; bucket < s->buckets.ranges.count; done = ends[bucket++]) {
        run_steps(s, given, done, ends[bucket]);
        LK_TRY(s->strategy_def->ready(s->strategy, turn, bucket));
    }
    run_steps(s, given, done, s->plan->steps.count);
    if (own.samples)
        LK_TRY(backend->copy(s->device, LK_STREAM_COMPUTE, LK_ON_DEVICE, own.samples,
                             lk_totals_samples_in(totals), sizeof *totals));
    return lk_sum_ready(s->totals.sum, turn, 0);
}

static lk_status begin_learning(lk_stepper *s, int lane, const lk_submission *step)
{
    const lk_minibatch *minibatch = step->minibatch;
    if (s->strategy_def->begin)
        s->strategy_def->begin(s->strategy, minibatch->step, step->ends_epoch);
    s->staged_facts[lane] =
        (step_facts){*step->scheduled, (double)lk_max(1, lk_range_size(minibatch->places))};
    return s->device->backend->copy(s->device, LK_STREAM_COMPUTE, LK_TO_DEVICE, s->facts,
                                    &s->staged_facts[lane], sizeof *s->facts);
}

static lk_status queue_step(lk_stepper *s, int lane, const lk_submission *step)
{
    const lk_backend *backend = s->device->backend;
    const lk_minibatch *minibatch = step->minibatch;
    lk_votes votes = step->votes;
    if (s->desc.accounts)
        lk_accounts_begin_step(s->desc.accounts);
    lk_phase outer = lk_phase_begin("reading samples");
    lk_stepper_fail(s, lk_feed_send(&s->feed, lane, minibatch));
    lk_phase_end(outer);
    turn_to(s, LK_TIME_UPDATE);
    if (s->strategy)
        LK_TRY(begin_learning(s, lane, step));
    s->has_run = false;
    for (int64_t turn = 0; turn < s->turns; turn++)
        LK_TRY(run_turn(s, lane, turn));
    votes.failed = s->failure.status != LK_OK;
    LK_TRY(lk_ballot_open(s->ballot, lane, votes));
    if (s->strategy)
        LK_TRY(s->strategy_def->combine(s->strategy));
    LK_TRY(lk_totals_finish(&s->totals));
    LK_TRY(lk_ballot_count(s->ballot));
    LK_TRY(lk_program_run(&s->carried.keep));
    if (s->strategy) {
        LK_TRY(lk_program_run(&s->totals.follow));
        LK_TRY(s->strategy_def->apply(s->strategy));
        lk_stepper_fail(s, lk_error_raise(&s->desc.host->failure));
    }
    /* These copies come last, so that nothing parts the kernels above. */
    LK_TRY(lk_totals_send(&s->totals, lane));
    LK_TRY(lk_ballot_send(s->ballot, lane));
    if (s->desc.accounts)
        LK_TRY(lk_stopwatch_stop(&s->desc.accounts->watch));
    return backend->event_record(s->device, s->done[lane], LK_STREAM_COMPUTE);
}

lk_status lk_stepper_minibatch_at(lk_stepper *s, int64_t place, lk_minibatch *minibatch)
{
    *minibatch = (lk_minibatch){.order.count = lk_dataset_count(s->desc.data)};
    return lk_comm_break(s->desc.transport->comm,
                         lk_feed_cut(&s->feed, &minibatch->order, place, &minibatch->places));
}

lk_status lk_stepper_submit(lk_stepper *s, const lk_submission *step)
{
    int lane = (int)(s->submitted++ % LK_LANES);
    return lk_comm_break(s->desc.transport->comm, queue_step(s, lane, step));
}

int lk_stepper_pending(const lk_stepper *s)
{
    return (int)(s->submitted - s->collected);
}

static lk_status await_oldest(lk_stepper *s, int *lane)
{
    *lane = (int)(s->collected++ % LK_LANES);
    LK_TRY(lk_transport_await(s->desc.transport, s->done[*lane], "the device to finish a step"));
    if (s->desc.accounts)
        lk_stepper_fail(s, lk_accounts_end_step(s->desc.accounts));
    return LK_OK;
}

/* The search is a courtesy, so its own failure, such as a lack of memory, only leaves it blank. */
static lk_phrase search_own_turns(lk_stepper *s, int lane)
{
    lk_phrase op = {""};
    for (int64_t turn = 0; s->failure.status == LK_OK && turn < s->turns; turn++) {
        const lk_value *const *given = lk_feed_attach(&s->feed, lane, turn, s->ports);
        if (!given)
            continue;
        lk_turn own = s->strategy_def->turn_at(s->strategy, turn);
        attach_parameters(s, &own);
        lk_carried_attach(&s->carried, turn, s->ports);
        if (lk_find_non_finite(s->outputs.items, s->outputs.count, options_of(s, false), s->plan,
                               s->device, given, s->ports, &op) == LK_OK &&
            op.text[0])
            return lk_phrase_of("it starts at %s, in the samples of worker %" PRId64, op.text,
                                s->feed.own.first + turn);
    }
    return (lk_phrase){""};
}

/* Collective. Runs the lane's step again, op by op. The lowest worker with a finding speaks. */
static lk_status find_culprit(lk_stepper *s, int lane)
{
    lk_comm *comm = s->desc.transport->comm;
    lk_phase outer = lk_phase_begin("tracing a non-finite value");
    s->culprit = search_own_turns(s, lane);
    lk_phase_end(outer);
    int64_t finder = s->culprit.text[0] ? lk_comm_rank(comm) : INT64_MAX;
    LK_TRY(lk_comm_least(comm, &finder, 1));
    if (finder != INT64_MAX)
        return lk_comm_broadcast_from(comm, (int)finder, &s->culprit, sizeof s->culprit);
    s->culprit =
        lk_phrase_of("no op gave such a value when run again, so a sum may have overflowed");
    return LK_OK;
}

const lk_totals *lk_stepper_totals(const lk_stepper *s)
{
    return &s->totals;
}

const char *lk_stepper_culprit(const lk_stepper *s)
{
    return s->culprit.text;
}

lk_status lk_stepper_collect(lk_stepper *s, lk_scores *scores, lk_votes *votes)
{
    int lane, later;
    LK_TRY(await_oldest(s, &lane));
    *scores = s->totals.arrived[lane];
    *votes = lk_ballot_outcome(s->ballot, lane);
    if (!votes->failed && !votes->non_finite)
        return LK_OK;
    if (!votes->failed && s->desc.skip_non_finite) {
        int64_t count = ++s->non_finite_steps;
        return count & (count - 1) ? LK_OK : find_culprit(s, lane);
    }
    while (lk_stepper_pending(s))
        LK_TRY(await_oldest(s, &later));
    if (votes->failed)
        return lk_stepper_agree(s);
    LK_TRY(find_culprit(s, lane));
    return lk_fail(LK_ERR_NON_FINITE,
                   "%s is not finite: %s; check the data, lower learner.rate (a resume must then "
                   "allow the change), or set training.on_non_finite to skip",
                   isfinite(scores->loss.sum) ? "a gradient or a batch statistic" : "the loss",
                   s->culprit.text);
}

static lk_status queue_publication(lk_stepper *s)
{
    LK_TRY(s->strategy_def->publish(s->strategy));
    return s->device->backend->event_record(s->device, s->done[0], LK_STREAM_COMPUTE);
}

lk_status lk_stepper_publish(lk_stepper *s)
{
    if (!s->strategy || !s->strategy_def->publish)
        return LK_OK;
    LK_TRY(lk_comm_break(s->desc.transport->comm, queue_publication(s)));
    return lk_transport_await(s->desc.transport, s->done[0], "the workers' changes");
}
