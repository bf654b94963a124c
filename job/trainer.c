/* The public trainer. */
#include "lockstep/trainer.h"

#include "base/file.h"
#include "base/pulse.h"
#include "job/identity.h"
#include "job/step_rig.h"

enum { KEPT_CHECKPOINTS = 2 };

struct lk_trainer {
    lk_step_rig steps;
    lk_learner_host host;
    lk_position at; /* its place counts the epoch's sequences so far */
    int64_t sequences;
    struct {
        double is_set, rate;
    } rates[LK_MAX_LEARNERS];
    LK_LIST(char *) folders; /* those that it has saved to, or restored from */
};

static lk_status register_progress(lk_trainer *t)
{
    lk_registry *registry = &t->steps.registry;
    LK_TRY(lk_position_register(&t->at, registry));
    LK_TRY(lk_registry_add_shared(registry, "progress/sequences", LK_INT64, &(lk_shape){1, {1}},
                                  NULL, &t->sequences));
    return lk_registry_add_shared(registry, "progress/rates", LK_FLOAT64,
                                  &(lk_shape){2, {LK_MAX_LEARNERS, 2}}, NULL, t->rates);
}

lk_status lk_trainer_create(lk_comm *comm, lk_var loss, const lk_var metrics[], size_t metric_count,
                            const char *options, lk_trainer **out)
{
    static const char *const keys[] = {"device",  "exclude_gpus", "threads",
                                       "learner", "distributed",  NULL};
    if (!comm || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_trainer_create: comm or out is NULL");
    lk_trainer *t;
    *out = NULL;
    if (LK_NEW(t, 1) != LK_OK)
        return lk_comm_agree(comm, LK_ERR_NOMEM);
    lk_given_desc desc = {"a trainer", loss, metrics, metric_count, options, keys};
    lk_status status = lk_step_rig_open(&t->steps, comm, desc, &t->host);
    if (status == LK_OK)
        status = lk_comm_agree(comm, register_progress(t));
    if (status == LK_OK)
        *out = t;
    else
        lk_trainer_destroy(t);
    return status;
}

void lk_trainer_destroy(lk_trainer *t)
{
    if (!t)
        return;
    lk_step_rig_close(&t->steps);
    for (size_t i = 0; i < t->folders.count; i++)
        free(t->folders.items[i]);
    free(t->folders.items);
    free(t->host.rules.items);
    free(t);
}

static const lk_attr *learners_of(const lk_trainer *t)
{
    return lk_attr_get(t->steps.rig.settings, "learner");
}

lk_status lk_trainer_set_rule(lk_trainer *t, const char *name, lk_rule_fn *rule, void *user)
{
    LK_TRY(lk_check_handle(t, __func__));
    return lk_learner_set_rule(&t->host, learners_of(t), name, rule, user);
}

lk_status lk_trainer_step(lk_trainer *t, const lk_var inputs[], const lk_value *const values[],
                          size_t count, const lk_report **report)
{
    if (report)
        *report = NULL;
    LK_TRY(lk_check_handle(t, __func__));
    lk_step_rig *r = &t->steps;
    lk_moment now = {(double)t->at.epoch, (double)t->at.steps, (double)t->sequences};
    lk_scheduled scheduled = lk_learner_schedule(learners_of(t), now);
    for (size_t i = 0; i < LK_MAX_LEARNERS; i++)
        if (t->rates[i].is_set != 0)
            scheduled.learners[i].rate = t->rates[i].rate;
    lk_step_outcome result;
    LK_TRY(lk_step_rig_step(r, lk_learner_check_rules(&t->host, learners_of(t)), inputs, values,
                            count, &scheduled, &result));
    t->at.steps++;
    t->at.skipped_steps += result.votes.non_finite;
    t->at.place += result.sequences;
    t->sequences += result.sequences;
    r->held.report = (lk_report){.step = t->at.steps,
                                 .epoch = t->at.epoch + 1,
                                 .rate = scheduled.learners[0].rate,
                                 .skipped = result.votes.non_finite};
    if (report)
        *report = lk_report_fill(&r->held, LK_REPORT_STEP, &result.scores,
                                 r->given.objective.metric_count);
    return LK_OK;
}

/* Replicas would part if the ranks' schedules did. */
static lk_status agree_on_change(lk_trainer *t, const char *call, size_t index, double value)
{
    int64_t own = (int64_t)(lk_hash(index, &value, sizeof value) >> 1), least[] = {own, -own};
    LK_TRY(lk_comm_least(lk_step_rig_comm(&t->steps), least, LK_COUNT(least)));
    return least[0] == -least[1] ? LK_OK
                                 : lk_fail(LK_ERR_MISMATCH, "%s: the ranks' calls differ", call);
}

lk_status lk_trainer_end_epoch(lk_trainer *t)
{
    LK_TRY(lk_check_handle(t, __func__));
    LK_TRY(agree_on_change(t, __func__, SIZE_MAX, (double)t->at.steps));
    t->at.epoch++;
    t->at.place = 0;
    return LK_OK;
}

lk_status lk_trainer_set_rate(lk_trainer *t, size_t learner, double rate)
{
    LK_TRY(lk_check_handle(t, __func__));
    LK_TRY(agree_on_change(t, __func__, learner, rate));
    if (learner >= lk_attr_count(learners_of(t)))
        return lk_fail(LK_ERR_ARGUMENT, "%s: there is no learner %zu", __func__, learner);
    if (!isfinite(rate) || rate < 0)
        return lk_fail(LK_ERR_ARGUMENT, "%s: the rate must be finite, and 0 or more", __func__);
    t->rates[learner].is_set = 1;
    t->rates[learner].rate = rate;
    return LK_OK;
}

lk_status lk_trainer_position(const lk_trainer *t, int64_t *steps, int64_t *epochs, int64_t *place)
{
    LK_TRY(lk_check_handle(t, __func__));
    if (steps)
        *steps = t->at.steps;
    if (epochs)
        *epochs = t->at.epoch;
    if (place)
        *place = t->at.place;
    return LK_OK;
}

lk_status lk_trainer_store(lk_trainer *t)
{
    LK_TRY(lk_check_handle(t, __func__));
    LK_TRY(lk_stepper_publish(t->steps.stepper));
    return lk_comm_agree(lk_step_rig_comm(&t->steps), lk_replica_store(&t->steps.replica));
}

static bool knows_folder(const lk_trainer *t, const char *folder)
{
    for (size_t i = 0; i < t->folders.count; i++)
        if (strcmp(t->folders.items[i], folder) == 0)
            return true;
    return false;
}

static lk_status note_folder(lk_trainer *t, const char *folder)
{
    if (knows_folder(t, folder))
        return LK_OK;
    LK_TRY(LK_RESERVE(t->folders, t->folders.count + 1));
    char *copy = t->folders.items[t->folders.count] = lk_format("%s", folder);
    t->folders.count += copy != NULL;
    return copy ? LK_OK : LK_ERR_NOMEM;
}

static lk_status restore(lk_trainer *t, const lk_checkpoints *where)
{
    bool exists = lk_comm_rank(where->comm) == 0 && lk_is_folder(where->folder);
    LK_TRY(lk_comm_broadcast_value(where->comm, &exists, sizeof exists));
    if (exists)
        LK_TRY(lk_checkpoint_restore(where, &t->steps.registry));
    return lk_comm_agree(where->comm, note_folder(t, where->folder));
}

static lk_status refuse_any(void *folder, const lk_stored *stored, lk_leniency *leniency)
{
    (void)stored;
    (void)leniency;
    return lk_fail(LK_ERR_MISMATCH,
                   "%s holds checkpoints that this trainer has not restored; call "
                   "lk_trainer_restore() first, or choose another folder",
                   (const char *)folder);
}

/* A new checkpoint removes others, which must therefore be this trainer's own. */
static lk_status claim_folder(lk_trainer *t, lk_checkpoints where)
{
    bool known = knows_folder(t, where.folder);
    LK_TRY(lk_comm_broadcast_value(where.comm, &known, sizeof known));
    where.judge = refuse_any;
    where.judge_user = (void *)where.folder;
    if (!known)
        LK_TRY(restore(t, &where));
    return lk_comm_agree(where.comm,
                         lk_comm_rank(where.comm) ? LK_OK : lk_folder_create(where.folder));
}

static lk_status save(lk_trainer *t, const lk_checkpoints *where)
{
    lk_checkpoint_writer *writer = NULL;
    LK_TRY(claim_folder(t, *where));
    lk_status status = lk_checkpoint_begin(where, &t->steps.registry, t->at.steps, &writer);
    if (status == LK_OK)
        status = lk_checkpoint_finish(writer);
    lk_checkpoint_writer_destroy(writer);
    return status;
}

static lk_status with_checkpoints(lk_trainer *t, const char *folder, const char *call,
                                  lk_status (*act)(lk_trainer *t, const lk_checkpoints *where))
{
    LK_TRY(lk_check_handle(t, call));
    lk_step_rig *r = &t->steps;
    LK_TRY(lk_error_raise(&r->halt));
    if (!folder || !*folder)
        return lk_comm_agree(lk_step_rig_comm(r),
                             lk_fail(LK_ERR_ARGUMENT, "%s: there is no folder", call));
    LK_TRY(lk_comm_agree(lk_step_rig_comm(r), LK_OK));
    lk_identity identity = {0};
    lk_phase outer = lk_phase_begin("working on a checkpoint");
    lk_status status = lk_identity_describe(&identity, &r->rig);
    lk_checkpoints where = {
        .comm = lk_step_rig_comm(r),
        .folder = folder,
        .keep = KEPT_CHECKPOINTS,
        .identity = identity.settings,
        .notes = identity.notes,
        .log = &r->given.job->log,
        .judge = lk_identity_judge,
        .judge_user = &identity,
    };
    if (status == LK_OK)
        status = act(t, &where);
    lk_phase_end(outer);
    lk_identity_free(&identity);
    return status;
}

lk_status lk_trainer_save(lk_trainer *t, const char *folder)
{
    return with_checkpoints(t, folder, __func__, save);
}

lk_status lk_trainer_restore(lk_trainer *t, const char *folder)
{
    return with_checkpoints(t, folder, __func__, restore);
}
