/* Training a job into a run's folder. */
#include "base/pulse.h"
#include "distributed/tree.h"
#include "formats/model.h"
#include "job/identity.h"
#include "job/reporter.h"

typedef struct run {
    lk_rig rig;
    lk_folder folder;
    lk_reporter reporter;
    lk_identity identity;
    const char *why_workers;
} run;

static lk_status check_complete(const lk_attr *settings)
{
    static const char *const needed[] = {"model", "loss", "learner", "training"};
    for (size_t i = 0; i < LK_COUNT(needed); i++)
        LK_TRY(lk_job_require(settings, NULL, needed[i], "train"));
    const lk_attr *training = lk_attr_get(settings, "training");
    if (!lk_attr_get(training, "epochs") && !lk_attr_get(training, "steps"))
        return lk_fail_at(LK_ERR_ARGUMENT, training->place,
                          "training needs 'epochs' or 'steps', to know when to end");
    if (lk_attr_get(settings, "validation"))
        LK_TRY(lk_job_require(settings, "data", "validation", "validate"));
    return lk_job_require(settings, "data", "train", "train");
}

static lk_status open_folder(run *r, const char *path)
{
    r->reporter.folder = &r->folder;
    if (path)
        return lk_folder_open(&r->folder, path);
    const char *job = r->rig.job->path, *slash = strrchr(job, '/');
    const char *name = slash ? slash + 1 : job, *dot = strrchr(name, '.');
    char *usual = lk_format("runs/%.*s",
                            (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)), name);
    lk_status status = usual ? lk_folder_open(&r->folder, usual) : LK_ERR_NOMEM;
    free(usual);
    return status;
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

/* Nothing in the folder changes until all has been checked. */
static lk_status start(run *r, const char *folder)
{
    lk_rig *rig = &r->rig;
    lk_comm *comm = rig->job->comm;
    bool leads = lk_comm_rank(comm) == 0;
    LK_TRY(check_complete(rig->job->settings));
    LK_TRY(lk_rig_open(rig, true));
    LK_TRY(lk_comm_agree(comm, leads ? open_folder(r, folder) : LK_OK));
    LK_TRY(decide_workers(r));
    LK_TRY(lk_identity_describe(&r->identity, rig));

    lk_training_desc desc = lk_rig_training_desc(rig);
    desc.checkpoints = (lk_checkpoints){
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
    desc.user = &r->reporter;
    desc.on_step = lk_report_step;
    LK_TRY(lk_training_create(&desc, &rig->training));
    LK_TRY(lk_training_resume(rig->training));
    r->reporter.changes = r->identity.changes;
    lk_report_start(&r->reporter, r->why_workers);
    return lk_comm_agree(
        comm, leads ? lk_folder_begin(&r->folder, rig->settings, r->reporter.first_step) : LK_OK);
}

static lk_status write_model(run *r)
{
    const lk_vars *layers = &r->rig.network.layers;
    LK_TRY(lk_training_store(r->rig.training));
    return lk_model_write(layers->items, layers->count, 1, r->folder.model);
}

static lk_status train_and_test(run *r, lk_scores *scores)
{
    lk_comm *comm = r->rig.job->comm;
    LK_TRY(lk_training_train(r->rig.training));
    LK_TRY(lk_comm_agree(comm, r->reporter.folder ? write_model(r) : LK_OK));
    return r->rig.test ? lk_training_test(r->rig.training, scores) : LK_OK;
}

/* The summary is written whatever the outcome, and a failure to write it hides no earlier one. */
static lk_status finish(run *r)
{
    lk_comm *comm = r->rig.job->comm;
    lk_scores scores;
    lk_error outcome;
    lk_error_keep(&outcome, train_and_test(r, &scores));
    int64_t bytes_sent = lk_training_throughput(r->rig.training).bytes_sent;
    lk_status summed = lk_comm_add_up(comm, &bytes_sent);
    if (outcome.status == LK_OK)
        lk_error_keep(&outcome, summed);
    bool tested = r->rig.test && outcome.status == LK_OK;
    lk_status written = lk_comm_agree(
        comm, lk_report_end(&r->reporter, &outcome, bytes_sent, tested ? &scores : NULL));
    return outcome.status == LK_OK ? written : lk_error_raise(&outcome);
}

lk_status lk_job_train(lk_job *job, const char *folder)
{
    if (!job || (folder && !*folder))
        return lk_fail(LK_ERR_ARGUMENT, job ? "the run's folder has an empty name"
                                            : "lk_job_train: the job is NULL");
    run r = {.rig.job = job};
    r.reporter.rig = &r.rig;
    job->result.count = 0;
    lk_phase outer = lk_phase_begin("working on the run's folder");
    lk_comm_abandon_on(job->comm, &job->stop);
    lk_status status = start(&r, folder);
    lk_comm_abandon_on(job->comm, NULL);
    if (status == LK_OK)
        status = finish(&r);
    lk_error outcome;
    lk_error_keep(&outcome, status);
    lk_rig_close(&r.rig);
    lk_reporter_free(&r.reporter);
    lk_folder_close(&r.folder);
    lk_identity_free(&r.identity);
    lk_phase_end(outer);
    return lk_error_raise(&outcome);
}
