/* Timing a job's steps, in the very loop that trains it. */
#include "base/clock.h"
#include "job/bench.h"
#include "job/by_rank.h"

#include <math.h>

/* All that the steps so far have used. */
typedef struct reading {
    double time, seconds[LK_TIME_KINDS];
    int64_t samples, bytes, timed_steps;
} reading;

typedef struct timing {
    lk_bench *bench;
    double first_step_at;
    int64_t counted_steps, counted_samples; /* whose FLOPs are known */
    reading first, last;
    LK_LIST(double) rates, step_seconds; /* of each repeat */
    int64_t device_bytes;
    lk_rank_use *uses;
} timing;

static reading take_reading(const lk_rig *rig)
{
    const lk_accounts *accounts = lk_training_accounts(rig->training);
    reading now = {lk_now(), .samples = lk_training_throughput(rig->training).samples,
                   .bytes = rig->transport->bytes_sent, .timed_steps = accounts->last_timed};
    memcpy(now.seconds, accounts->seconds, sizeof now.seconds);
    return now;
}

/* A step is reported once the next is queued, so the timed ones need more behind them. */
static lk_status end_warm_up(timing *t)
{
    lk_rig *rig = &t->bench->rig;
    lk_bench_options *options = &t->bench->options;
    double a_step = (lk_now() - t->first_step_at) / (double)lk_max(1, options->warm_up - 1);
    if (!options->steps)
        options->steps = (int64_t)fmin(1e6, ceil(options->seconds / a_step));
    int64_t block = lk_get_int(lk_attr_get(rig->settings, "distributed"), "block");
    options->steps = lk_round_up(options->steps, lk_max(1, block));
    LK_TRY(lk_comm_broadcast_value(t->bench->comm, &options->steps, sizeof options->steps));
    rig->timetable.step_limit =
        lk_size_add(options->warm_up + LK_LANES - 1, lk_size_mul(options->repeats, options->steps));
    lk_accounts *accounts = lk_training_accounts(rig->training);
    accounts->counts_flops = false;
    t->counted_steps = accounts->begun;
    accounts->wanted_step = accounts->begun + 1;
    t->first = t->last = take_reading(rig);
    return LK_OK;
}

static lk_status end_repeat(timing *t)
{
    reading before = t->last;
    t->last = take_reading(&t->bench->rig);
    double seconds = t->last.time - before.time;
    LK_TRY(LK_PUSH(t->rates, (double)(t->last.samples - before.samples) / seconds));
    return LK_PUSH(t->step_seconds, seconds / (double)t->bench->options.steps);
}

static lk_status on_step(void *user, const lk_step_report *report)
{
    timing *t = user;
    const lk_bench_options *options = &t->bench->options;
    int64_t step = report->progress->at.steps, timed = step - options->warm_up;
    if (step == 1 && options->warm_up > 1)
        t->first_step_at = lk_now();
    if (timed == 0)
        LK_TRY(end_warm_up(t));
    if (step == t->counted_steps)
        t->counted_samples = lk_training_throughput(t->bench->rig.training).samples;
    bool ends_repeat = timed > 0 && timed % options->steps == 0;
    return ends_repeat && timed / options->steps <= options->repeats ? end_repeat(t) : LK_OK;
}

/* Every step is to be like the job's largest, and there is to be nothing between them. */
static lk_status make_steady(lk_rig *rig)
{
    lk_timetable *table = &rig->timetable;
    lk_attr *training = lk_attr_get(rig->settings, "training");
    if (!table->steps)
        return lk_fail_at(LK_ERR_ARGUMENT, training->place, "the job has no step to time");
    if (table->minibatch->kind != LK_ATTR_INT)
        LK_TRY(lk_attr_put(training, "minibatch", lk_attr_int(table->dealer.batching.size)));
    table->minibatch = lk_attr_get(training, "minibatch");
    table->epoch_limit = table->step_limit = LK_TOO_LARGE;
    lk_settings_remove(rig->settings, "distributed.warm_start");
    return lk_attr_put(lk_attr_get(rig->settings, "checkpoint"), "every", lk_attr_int(INT32_MAX));
}

static lk_status run_steps(timing *t)
{
    lk_rig *rig = &t->bench->rig;
    lk_device *device = rig->device;
    LK_TRY(lk_comm_agree(t->bench->comm, make_steady(rig)));
    lk_training_desc desc = lk_rig_training_desc(rig);
    desc.validation_data = desc.test = NULL;
    desc.validation = NULL;
    desc.killed_at = 0;
    desc.user = t;
    desc.on_step = on_step;
    t->device_bytes = device->backend->memory_available(device);
    LK_TRY(lk_training_create(&desc, &rig->training));
    lk_training_accounts(rig->training)->counts_flops = true;
    t->first_step_at = lk_now();
    LK_TRY(lk_training_train(rig->training));
    t->device_bytes -= device->backend->memory_available(device);
    return LK_OK;
}

/* Of the mean step. */
static lk_rank_use own_use(const timing *t)
{
    int64_t steps = t->bench->options.repeats * t->bench->options.steps;
    double timed = (double)lk_max(1, t->last.timed_steps - t->first.timed_steps);
    lk_rank_use use = {.bytes_sent = (t->last.bytes - t->first.bytes) / steps,
                       .peak_memory = lk_peak_memory()};
    for (int i = 0; i < LK_TIME_KINDS_OF_STEPS; i++)
        use.seconds[i] = (t->last.seconds[i] - t->first.seconds[i]) / timed;
    lk_balance_steps(use.seconds, (t->last.time - t->first.time) / (double)steps);
    return use;
}

static void find_load(const timing *t, lk_step_load *load)
{
    const lk_bench *b = t->bench;
    int ranks = lk_comm_size(b->comm);
    double steps = (double)(b->options.repeats * b->options.steps);
    *load = (lk_step_load){.samples = (double)(t->last.samples - t->first.samples) / steps / ranks};
    load->buckets = lk_training_buckets(b->rig.training);
    load->parameters_are_common = lk_training_replica(b->rig.training)->commons;
    load->gradients_are_common = b->rig.transport->shares_memory;
    load->parameter_bytes = (double)lk_training_gradient_bytes(b->rig.training);
    for (const lk_rank_use *use = t->uses; use < t->uses + ranks; use++) {
        double work = 0;
        for (int i = 0; i < LK_TIME_KINDS_OF_STEPS; i++)
            work += i == LK_TIME_COMMUNICATION ? 0 : use->seconds[i];
        load->compute = work > load->work ? use->seconds[LK_TIME_COMPUTE] : load->compute;
        load->work = fmax(load->work, work);
        load->bytes += (double)use->bytes_sent / ranks;
    }
}

static lk_status put_spread(lk_attr *report, const char *key, double values[], size_t count)
{
    lk_attr *section, *all;
    LK_TRY(lk_attr_put(report, key, section = lk_attr_new(LK_ATTR_MAP)));
    LK_TRY(lk_attr_put(section, "repeats", all = lk_attr_new(LK_ATTR_LIST)));
    for (size_t i = 0; i < count; i++)
        LK_TRY(lk_attr_append(all, lk_attr_real(values[i])));
    lk_spread s = lk_spread_of(values, count);
    return lk_findings_put(section, (const lk_finding[]){{"median", s.middle},
                                                         {"least", s.least},
                                                         {"most", s.most},
                                                         {"spread", (s.most - s.least) / s.middle},
                                                         {0}});
}

static lk_status report_steps(timing *t, int64_t flops)
{
    lk_bench *b = t->bench;
    find_load(t, &b->load);
    LK_TRY(put_spread(b->report, "samples_per_second", t->rates.items, t->rates.count));
    LK_TRY(put_spread(b->report, "step_seconds", t->step_seconds.items, t->step_seconds.count));
    double a_sample = (double)flops / (double)t->counted_samples;
    double rate = lk_spread_of(t->rates.items, t->rates.count).middle;
    LK_TRY(lk_attr_put(b->report, "flops",
                       lk_findings((const lk_finding[]){
                           {"per_sample", a_sample}, {"per_second", a_sample * rate}, {0}})));
    if (!b->rig.device->backend->is_host)
        LK_TRY(lk_attr_put(b->report, "device_memory", lk_attr_int(lk_max(0, t->device_bytes))));
    return lk_uses_report(b->comm, t->uses, LK_TIME_KINDS_OF_STEPS, b->report);
}

static lk_status time_steps(timing *t)
{
    lk_comm *comm = t->bench->comm;
    LK_TRY(run_steps(t));
    int64_t flops = lk_training_accounts(t->bench->rig.training)->flops;
    LK_TRY(lk_comm_add_up(comm, &flops));
    lk_rank_use own = own_use(t);
    LK_TRY(lk_uses_gather(comm, &own, &t->uses));
    return lk_comm_agree(comm, report_steps(t, flops));
}

lk_status lk_bench_steps(lk_bench *b)
{
    timing t = {b};
    lk_error outcome;
    lk_error_keep(&outcome, time_steps(&t));
    lk_training_destroy(b->rig.training);
    b->rig.training = NULL;
    free(t.rates.items);
    free(t.step_seconds.items);
    free(t.uses);
    return lk_error_raise(&outcome);
}
