/* Queuing a stepper's steps, and collecting their outcomes. */
#include "base/pulse.h"
#include "graph/diagnose.h"
#include "graph/flops.h"
#include "graph/op.h"
#include "train/stepper_state.h"

#include <inttypes.h>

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
        (lk_step_facts){*step->scheduled, (double)lk_max(1, lk_range_size(minibatch->places))};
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
        if (lk_find_non_finite(s->outputs.items, s->outputs.count, lk_stepper_options(s, false),
                               s->plan, s->device, given, s->ports, &op) == LK_OK &&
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
