/* Running a session, into a run's folder. */
#include "base/clock.h"
#include "base/file.h"
#include "base/pulse.h"
#include "distributed/tree.h"
#include "job/forecast.h"
#include "job/identity.h"
#include "job/legends.h"
#include "job/profile.h"
#include "job/reporter.h"
#include "job/session.h"

typedef struct run {
    lk_session *session;
    lk_rig rig;
    lk_folder folder;
    lk_reporter reporter;
    lk_identity identity;
    lk_profiling profiling;
    const char *why_workers;
    const lk_log *forecast; /* of a dry run; otherwise NULL */
} run;

static lk_status lend_graph_and_data(lk_rig *rig, const lk_session *session)
{
    rig->borrows = true;
    rig->job->loaded_at = lk_now();
    rig->network.objective = session->given.objective;
    for (int split = 0; split < LK_SPLITS; split++)
        rig->data[split] = session->data[split].dataset;
    if (!rig->data[LK_TRAIN] ||
        (!rig->data[LK_VALIDATION] && lk_attr_get(session->job->settings, "validation")))
        return lk_fail(LK_ERR_ARGUMENT, "the session needs lk_session_set_data() for \"%s\"",
                       rig->data[LK_TRAIN] ? "validation" : "train");
    LK_TRY(LK_PUSH(rig->network.layers, session->output));
    const lk_attr *legend = lk_facts_of(rig->data[LK_TRAIN])->legend;
    lk_network with_graph = rig->network;
    with_graph.graph = session->output->graph;
    return legend ? lk_network_keep_legend(&with_graph, legend) : LK_OK;
}

/* Collective. The data were opened with no knowledge of the ranks that share their cores. */
static lk_status settle_loans(const lk_rig *rig, const lk_session *session)
{
    for (int split = 0; split < LK_SPLITS; split++)
        if (rig->data[split])
            lk_dataset_use_cores(rig->data[split], rig->threads);
    return lk_given_share_parameters(&session->given);
}

static lk_status prepare(run *r)
{
    const lk_attr *settings = r->rig.job->settings;
    LK_TRY(r->session->given.job ? lend_graph_and_data(&r->rig, r->session)
                                 : lk_job_require_training(settings));
    return lk_job_require_end(settings);
}

static lk_status take_folder(run *r, const char *path)
{
    if (!*path)
        return lk_fail(LK_ERR_ARGUMENT, "the run's folder has an empty name");
    r->reporter.folder = &r->folder;
    return r->forecast ? lk_folder_look(&r->folder, path) : lk_folder_open(&r->folder, path);
}

/* Only rank 0's path counts. */
static lk_status open_folder(run *r, const char *path, bool *has_folder)
{
    lk_comm *comm = r->rig.job->comm;
    LK_TRY(lk_comm_agree(comm, path && lk_comm_rank(comm) == 0 ? take_folder(r, path) : LK_OK));
    *has_folder = r->reporter.folder && (!r->forecast || lk_is_folder(r->folder.checkpoints));
    return lk_comm_broadcast_value(comm, has_folder, sizeof *has_folder);
}

static lk_status decide_workers(run *r)
{
    lk_comm *comm = r->rig.job->comm;
    if (lk_attr_get(lk_attr_get(r->rig.settings, "distributed"), "workers"))
        return LK_OK;
    int64_t earlier = r->reporter.folder ? lk_folder_workers(&r->folder) : 0;
    LK_TRY(lk_comm_broadcast_value(comm, &earlier, sizeof earlier));
    bool remembered = earlier > 0 && earlier <= LK_MAX_WORKERS;
    r->why_workers = remembered ? "as at the first start" : "the number of ranks";
    return lk_comm_agree(
        comm, lk_rig_default_workers(&r->rig, remembered ? earlier : lk_comm_size(comm)));
}

/* What is collective comes before what may fail on one rank; and another rank's listeners may wait
 * for this one's in a collective. */
static lk_status on_step(void *user, const lk_step_report *step)
{
    run *r = user;
    LK_TRY(lk_report_take_state(&r->reporter));
    LK_TRY(lk_session_tell_step(r->session, step, r->rig.network.objective.metric_count));
    return lk_report_step(&r->reporter, step);
}

/* Nothing in the folder changes until all has been checked. */
static lk_status start(run *r, const char *folder)
{
    lk_rig *rig = &r->rig;
    lk_comm *comm = rig->job->comm;
    bool has_folder, has_callbacks;
    LK_TRY(lk_comm_agree(comm, prepare(r)));
    LK_TRY(lk_session_has_callbacks(r->session, &has_callbacks));
    if (!rig->borrows)
        LK_TRY(lk_network_load(&rig->network, comm, rig->job->settings, NULL, &rig->job->log));
    LK_TRY(lk_rig_open(rig, true));
    if (rig->borrows)
        LK_TRY(settle_loans(rig, r->session));
    LK_TRY(open_folder(r, folder, &has_folder));
    LK_TRY(decide_workers(r));
    LK_TRY(lk_identity_describe(&r->identity, rig));

    lk_training_desc desc = lk_rig_training_desc(rig);
    lk_checkpoints checkpoints = {
        .comm = comm,
        .folder = r->folder.checkpoints,
        .keep = lk_get_int(desc.checkpoint, "keep"),
        .identity = r->identity.settings,
        .notes = r->identity.notes,
        .log = desc.log,
        .judge = lk_identity_judge,
        .judge_user = &r->identity,
        .sync = lk_folder_sync_metrics,
        .sync_user = &r->folder,
    };
    if (has_folder)
        desc.checkpoints = checkpoints;
    desc.user = r;
    desc.on_step = on_step;
    desc.finish = has_callbacks || lk_report_needs_state(&r->reporter) ? &r->session->finish : NULL;
    LK_TRY(lk_profiling_begin(&r->profiling, rig->job));
    desc.profile = r->profiling.is_on ? &r->profiling.profile : NULL;
    LK_TRY(lk_training_create(&desc, &rig->training));
    LK_TRY(lk_training_resume(rig->training));
    r->reporter.changes = r->identity.changes;
    lk_report_start(&r->reporter, r->why_workers);
    if (!r->forecast)
        return lk_comm_agree(comm, lk_report_begin(&r->reporter));
    return lk_comm_agree(comm,
                         lk_comm_rank(comm) ? LK_OK : lk_forecast_print(rig, folder, r->forecast));
}

static lk_status deliver_model(run *r)
{
    if (r->reporter.folder || r->rig.borrows)
        LK_TRY(lk_training_store(r->rig.training));
    return r->reporter.folder ? lk_network_save(&r->rig.network, r->folder.model) : LK_OK;
}

static lk_status train_and_test(run *r, lk_scores *scores)
{
    lk_comm *comm = r->rig.job->comm;
    LK_TRY(lk_training_train(r->rig.training));
    LK_TRY(lk_comm_agree(comm, deliver_model(r)));
    if (!r->rig.data[LK_TEST])
        return LK_OK;
    LK_TRY(lk_training_test(r->rig.training, scores));
    const lk_position *at = &lk_training_progress(r->rig.training)->at;
    return lk_comm_agree(
        comm, lk_session_tell_test(r->session, at, scores, r->rig.network.objective.metric_count));
}

/* The summary is written whatever the outcome, and a failure to write it hides no earlier one. */
static lk_status finish(run *r)
{
    lk_comm *comm = r->rig.job->comm;
    lk_scores scores;
    lk_error outcome;
    lk_error_keep(&outcome, train_and_test(r, &scores));
    lk_status gathered = lk_report_gather(&r->reporter);
    if (outcome.status == LK_OK)
        lk_error_keep(&outcome, gathered);
    bool tested = r->rig.data[LK_TEST] && outcome.status == LK_OK;
    lk_status written =
        lk_comm_agree(comm, lk_report_end(&r->reporter, &outcome, tested ? &scores : NULL));
    if (written == LK_OK && (outcome.status == LK_OK || outcome.status == LK_INTERRUPTED))
        LK_TRY(
            lk_profiling_report(&r->profiling, r->rig.job, r->folder.path, r->reporter.first_step));
    return outcome.status == LK_OK ? written : lk_error_raise(&outcome);
}

static lk_status run_session(lk_session *session, const char *folder, const lk_log *forecast)
{
    lk_job *job = session->job;
    run r = {session, .rig = {.job = job, .host = &session->host}, .forecast = forecast};
    session->is_running = true;
    session->finish = false;
    session->host.failure.status = LK_OK;
    r.reporter.rig = &r.rig;
    job->result.count = 0;
    lk_phase outer = lk_phase_begin("working on the run's folder");
    lk_comm_abandon_on(job->comm, &job->stop);
    lk_status status = start(&r, folder);
    lk_comm_abandon_on(job->comm, NULL);
    if (status == LK_OK && !forecast)
        status = finish(&r);
    lk_error outcome;
    lk_error_keep(&outcome, status);
    lk_rig_close(&r.rig);
    lk_reporter_free(&r.reporter);
    lk_folder_close(&r.folder);
    lk_profile_free(&r.profiling.profile);
    lk_identity_free(&r.identity);
    lk_phase_end(outer);
    session->is_running = false;
    return lk_error_raise(&outcome);
}

lk_status lk_session_run(lk_session *session, const char *folder)
{
    LK_TRY(lk_session_check_idle(session, __func__));
    return run_session(session, folder, NULL);
}

static lk_status run_job(lk_job *job, const char *folder, const lk_log *forecast)
{
    const char *slash = strrchr(job->path, '/'), *name = slash ? slash + 1 : job->path;
    const char *dot = strrchr(name, '.');
    char *usual = lk_format("runs/%.*s",
                            (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)), name);
    lk_status status = lk_comm_agree(job->comm, usual ? LK_OK : LK_ERR_NOMEM);
    if (status == LK_OK)
        status = run_session(&(lk_session){job}, folder ? folder : usual, forecast);
    free(usual);
    return status;
}

lk_status lk_job_train(lk_job *job, const char *folder)
{
    return job ? run_job(job, folder, NULL)
               : lk_fail(LK_ERR_ARGUMENT, "lk_job_train: the job is NULL");
}

lk_status lk_job_dry_run(lk_job *job, const char *folder, lk_log_fn *each, void *user)
{
    return job ? run_job(job, folder, &(lk_log){each, user})
               : lk_fail(LK_ERR_ARGUMENT, "lk_job_dry_run: the job is NULL");
}
