#include "job/step_rig.h"

#include "base/pulse.h"
#include "train/budget.h"
#include "train/learning.h"
#include "train/precompute.h"

#include <inttypes.h>

/* An evaluator has all but the first two. */
static const lk_option own_options[] = {
    LK_RECOMPUTE_OPTION,
    {"on_non_finite", LK_OPTION_WORD, "stop", "for a loss or gradient that is not finite",
     "stop skip"},
    {"carry", LK_OPTION_COUNT, "null", "the most sequences of a minibatch, if they may continue"},
    {0},
};

static lk_status compile(lk_step_rig *r, lk_learner_host *host)
{
    lk_rig *rig = &r->rig;
    LK_TRY(lk_rig_default_workers(rig, lk_comm_size(lk_step_rig_comm(r))));
    lk_attr *learner = lk_attr_get(rig->settings, "learner");
    lk_stepper_desc desc = {
        .transport = rig->transport,
        .replica = &r->replica,
        .objective = &r->given.objective,
        .minibatch.size = lk_get_int(rig->settings, "carry"),
        .carries = lk_attr_get(rig->settings, "carry"),
        .distributed = lk_attr_get(rig->settings, "distributed"),
        .learner = learner,
        .host = host,
        .recompute = lk_attr_get(rig->settings, "recompute"),
        .skip_non_finite = lk_text_is(rig->settings, "on_non_finite", "skip"),
    };
    r->replica.keeps_values = true;
    if (host) {
        LK_TRY(lk_job_require(rig->settings, NULL, "learner", "train"));
        LK_TRY(lk_learner_complete(learner, (lk_moment){0}));
        LK_TRY(lk_check_precomputed(desc.objective));
        LK_TRY(lk_learning_compile(&desc, &rig->job->log, &r->stepper));
    } else {
        LK_TRY(lk_replica_lay_out(&r->replica, desc.objective->loss->graph, NULL));
        LK_TRY(lk_stepper_create(&desc, &r->stepper));
    }
    return lk_budget_check(rig->transport, r->replica.bytes, lk_stepper_need(r->stepper), NULL);
}

static lk_status allocate(lk_step_rig *r)
{
    LK_TRY(lk_replica_register(&r->replica, &r->registry));
    return lk_stepper_allocate(r->stepper, &r->registry);
}

lk_status lk_step_rig_open(lk_step_rig *r, lk_comm *comm, lk_given_desc desc, lk_learner_host *host)
{
    desc.more = host ? own_options : own_options + 2;
    LK_TRY(lk_given_open(&r->given, comm, &desc));
    r->rig.job = r->given.job;
    r->rig.host = host;
    LK_TRY(lk_rig_connect(&r->rig));
    lk_phase outer = lk_phase_begin("compiling");
    lk_status status = lk_given_share_parameters(&r->given);
    if (status == LK_OK)
        status = lk_comm_agree(comm, compile(r, host));
    if (status == LK_OK)
        status = lk_comm_agree(comm, lk_replica_load(&r->replica, r->rig.device));
    if (status == LK_OK && host)
        status = lk_stepper_share(r->stepper);
    if (status == LK_OK)
        status = lk_comm_agree(comm, allocate(r));
    lk_phase_end(outer);
    return status;
}

void lk_step_rig_close(lk_step_rig *r)
{
    lk_stepper_destroy(r->stepper);
    lk_registry_free(&r->registry);
    lk_replica_free(&r->replica);
    if (r->rig.job)
        lk_rig_close(&r->rig);
    lk_given_free(&r->given);
}

/* One message serves for the status of all ranks, and for their sizes. */
static lk_status agree_on_minibatch(lk_step_rig *r, lk_status status, const lk_dataset *data)
{
    int64_t count = status == LK_OK ? lk_dataset_count(data) : -1, least[] = {count, -count};
    lk_error own;
    lk_error_keep(&own, status);
    LK_TRY(lk_comm_least(lk_step_rig_comm(r), least, LK_COUNT(least)));
    if (least[0] < 0)
        return lk_comm_agree(lk_step_rig_comm(r), lk_error_raise(&own));
    int64_t most = lk_get_int(r->rig.settings, "carry");
    if (most && -least[1] > most)
        return lk_fail(LK_ERR_SHAPE,
                       "the minibatch has %" PRId64 " sequences, but 'carry' is %" PRId64,
                       -least[1], most);
    if (least[0] == -least[1])
        return LK_OK;
    return lk_fail(LK_ERR_MISMATCH,
                   "the ranks' minibatches have from %" PRId64 " to %" PRId64
                   " sequences, but every rank must give the same whole minibatch",
                   least[0], -least[1]);
}

static lk_status compute(lk_step_rig *r, const lk_dataset *data, const lk_scheduled *scheduled,
                         lk_step_outcome *result)
{
    int64_t count = result->sequences = lk_dataset_count(data);
    int64_t step = scheduled ? (int64_t)scheduled->step : 0;
    lk_minibatch minibatch = {
        .order.count = count, .places = {0, count}, .step = step, .data = data};
    lk_phase outer =
        lk_phase_begin_step(scheduled ? "computing" : "testing", scheduled ? step + 1 : 0);
    lk_status status = lk_stepper_submit(r->stepper, &(lk_submission){&minibatch, scheduled});
    if (status == LK_OK)
        status = lk_stepper_collect(r->stepper, &result->scores, &result->votes);
    if (status == LK_OK && scheduled && r->rig.host->rules.count)
        status = lk_stepper_agree(r->stepper);
    lk_phase_end(outer);
    lk_error_keep(&r->halt, status == LK_OK || !scheduled
                                ? status
                                : lk_fail_context(status, "step %" PRId64, step + 1));
    return status;
}

lk_status lk_step_rig_step(lk_step_rig *r, lk_status status, const lk_var inputs[],
                           const lk_value *const values[], size_t count,
                           const lk_scheduled *scheduled, lk_step_outcome *result)
{
    LK_TRY(lk_error_raise(&r->halt));
    lk_given_data data = {0};
    if (status == LK_OK)
        status = lk_given_data_open(&data, &r->given, inputs, values, count);
    status = agree_on_minibatch(r, status, data.dataset);
    if (status == LK_OK)
        status = compute(r, data.dataset, scheduled, result);
    lk_given_data_free(&data);
    return status;
}
