/* Evaluating a stored model on a job's test data. */
#include "base/pulse.h"
#include "job/rig.h"

static lk_status fill_in(lk_rig *rig)
{
    lk_attr *training;
    LK_TRY(lk_rig_default_workers(rig, lk_comm_size(rig->job->comm)));
    if (lk_attr_get(rig->settings, "training"))
        return LK_OK;
    LK_TRY(lk_options_parse("minibatch: 256", &training));
    return lk_attr_put(rig->settings, "training", training);
}

static lk_status report(const lk_rig *rig, const lk_scores *scores)
{
    lk_attr *result = lk_attr_new(LK_ATTR_MAP);
    lk_status status = lk_rig_report_scores(rig, scores, result);
    if (status == LK_OK)
        status = lk_job_set_result(rig->job, result, false);
    lk_attr_free(result);
    return status;
}

static lk_status evaluate(lk_rig *rig, const char *model)
{
    lk_comm *comm = rig->job->comm;
    LK_TRY(lk_job_require(rig->job->settings, "data", "test", "evaluate"));
    LK_TRY(lk_job_require(rig->job->settings, NULL, "loss", "evaluate"));
    LK_TRY(lk_network_load(&rig->network, comm, rig->job->settings, model, &rig->job->log));
    LK_TRY(lk_rig_open(rig, false));
    LK_TRY(lk_comm_agree(comm, fill_in(rig)));
    lk_training_desc desc = lk_rig_training_desc(rig);
    lk_scores scores;
    LK_TRY(lk_training_create(&desc, &rig->training));
    LK_TRY(lk_training_test(rig->training, &scores));
    return lk_comm_agree(comm, report(rig, &scores));
}

lk_status lk_job_evaluate(lk_job *job, const char *model)
{
    if (!job || !model)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_evaluate: the job or the model is NULL");
    lk_rig rig = {.job = job};
    lk_error outcome;
    job->result.count = 0;
    lk_phase outer = lk_phase_begin("reading the model");
    lk_comm_abandon_on(job->comm, &job->stop);
    lk_error_keep(&outcome, evaluate(&rig, model));
    lk_comm_abandon_on(job->comm, NULL);
    lk_rig_close(&rig);
    lk_phase_end(outer);
    return lk_error_raise(&outcome);
}
