/* The public trainer and evaluator: a stepper on a program's own graph and values. */
#include "lockstep/trainer.h"

#include "base/file.h"
#include "base/pulse.h"
#include "graph/parameter.h"
#include "job/given.h"
#include "job/identity.h"
#include "train/budget.h"
#include "train/learning.h"

#include <inttypes.h>

enum { KEPT_CHECKPOINTS = 2 };

/* What the two share. */
typedef struct bench {
    lk_given given;
    lk_rig rig;
    lk_replica replica;
    lk_registry registry;
    lk_stepper *stepper;
    lk_held_report held;
    lk_error halt; /* once a step has failed, the ballot accepts no more */
} bench;

struct lk_trainer {
    bench bench;
    lk_learner_host host;
    lk_position at; /* its place counts the epoch's sequences so far */
    int64_t sequences;
    struct {
        double is_set, rate;
    } rates[LK_MAX_LEARNERS];
    LK_LIST(char *) folders; /* those that it has saved to, or restored from */
};

struct lk_evaluator {
    bench bench;
    lk_scores total;
};

/* An evaluator has all but the first. */
static const lk_option own_options[] = {
    {"on_non_finite", LK_OPTION_WORD, "stop", "for a loss or gradient that is not finite",
     "stop skip"},
    {"carry", LK_OPTION_COUNT, "null", "the most sequences of a minibatch, if they may continue"},
    {0},
};

static lk_comm *comm_of(const bench *b)
{
    return b->given.job->comm;
}

static lk_status compile(bench *b, lk_learner_host *host)
{
    lk_rig *rig = &b->rig;
    LK_TRY(lk_rig_default_workers(rig, lk_comm_size(comm_of(b))));
    lk_attr *learner = lk_attr_get(rig->settings, "learner");
    lk_stepper_desc desc = {
        .transport = rig->transport,
        .replica = &b->replica,
        .objective = &b->given.objective,
        .minibatch = lk_get_int(rig->settings, "carry"),
        .carries = lk_attr_get(rig->settings, "carry"),
        .distributed = lk_attr_get(rig->settings, "distributed"),
        .learner = learner,
        .host = host,
        .skip_non_finite = lk_text_is(rig->settings, "on_non_finite", "skip"),
    };
    b->replica.keeps_values = true;
    if (host) {
        LK_TRY(lk_job_require(rig->settings, NULL, "learner", "train"));
        LK_TRY(lk_learner_complete(learner, (lk_moment){0}));
        LK_TRY(lk_learning_compile(&desc, &rig->job->log, &b->stepper));
    } else {
        LK_TRY(lk_replica_lay_out(&b->replica, desc.objective->loss->graph, NULL));
        LK_TRY(lk_stepper_create(&desc, &b->stepper));
    }
    return lk_budget_check(rig->transport, b->replica.bytes, lk_stepper_need(b->stepper), NULL);
}

static lk_status allocate(bench *b)
{
    LK_TRY(lk_replica_load(&b->replica, b->rig.device, &b->registry));
    return lk_stepper_allocate(b->stepper, &b->registry);
}

/* `host` is NULL for an evaluator. */
static lk_status set_up(bench *b, lk_comm *comm, const lk_given_desc *desc, lk_learner_host *host)
{
    LK_TRY(lk_given_open(&b->given, comm, desc));
    b->rig.job = b->given.job;
    LK_TRY(lk_rig_connect(&b->rig));
    lk_phase outer = lk_phase_begin("compiling");
    lk_status status = lk_given_share_parameters(&b->given);
    if (status == LK_OK)
        status = lk_comm_agree(comm, compile(b, host));
    if (status == LK_OK)
        status = lk_comm_agree(comm, allocate(b));
    lk_phase_end(outer);
    return status;
}

static void take_down(bench *b)
{
    lk_stepper_destroy(b->stepper);
    lk_registry_free(&b->registry);
    lk_replica_free(&b->replica);
    if (b->rig.job)
        lk_rig_close(&b->rig);
    lk_given_free(&b->given);
}

/* One message serves for the status of all ranks, and for their sizes. */
static lk_status agree_on_minibatch(bench *b, lk_status status, const lk_dataset *data)
{
    int64_t count = status == LK_OK ? lk_dataset_count(data) : -1, least[] = {count, -count};
    lk_error own;
    lk_error_keep(&own, status);
    LK_TRY(lk_comm_least(comm_of(b), least, LK_COUNT(least)));
    if (least[0] < 0)
        return lk_comm_agree(comm_of(b), lk_error_raise(&own));
    int64_t most = lk_get_int(b->rig.settings, "carry");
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

typedef struct outcome {
    lk_scores scores;
    lk_votes votes;
    int64_t sequences;
} outcome;

static lk_status compute(bench *b, const lk_dataset *data, const lk_scheduled *scheduled,
                         outcome *result)
{
    int64_t count = result->sequences = lk_dataset_count(data);
    int64_t step = scheduled ? (int64_t)scheduled->step : 0;
    lk_minibatch minibatch = {
        .order.count = count, .places = {0, count}, .step = step, .data = data};
    lk_phase outer =
        lk_phase_begin_step(scheduled ? "computing" : "testing", scheduled ? step + 1 : 0);
    lk_status status = lk_stepper_submit(b->stepper, &(lk_submission){&minibatch, scheduled});
    if (status == LK_OK)
        status = lk_stepper_collect(b->stepper, &result->scores, &result->votes);
    if (status == LK_OK && scheduled && b->rig.host->rules.count)
        status = lk_stepper_agree(b->stepper);
    lk_phase_end(outer);
    lk_error_keep(&b->halt, status == LK_OK || !scheduled
                                ? status
                                : lk_fail_context(status, "step %" PRId64, step + 1));
    return status;
}

/* `status` is that of this rank's own preparations. */
static lk_status make_step(bench *b, lk_status status, const lk_var inputs[],
                           const lk_value *const values[], size_t count,
                           const lk_scheduled *scheduled, outcome *result)
{
    LK_TRY(lk_error_raise(&b->halt));
    lk_given_data data = {0};
    if (status == LK_OK)
        status = lk_given_data_open(&data, &b->given, inputs, values, count);
    status = agree_on_minibatch(b, status, data.dataset);
    if (status == LK_OK)
        status = compute(b, data.dataset, scheduled, result);
    lk_given_data_free(&data);
    return status;
}

static lk_status register_progress(lk_trainer *t)
{
    lk_registry *registry = &t->bench.registry;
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
    lk_given_desc desc = {"a trainer", loss, metrics, metric_count, options, keys, own_options};
    t->bench.rig.host = &t->host;
    lk_status status = set_up(&t->bench, comm, &desc, &t->host);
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
    take_down(&t->bench);
    for (size_t i = 0; i < t->folders.count; i++)
        free(t->folders.items[i]);
    free(t->folders.items);
    free(t->host.rules.items);
    free(t);
}

static lk_status check_handle(const void *handle, const char *call)
{
    return handle ? LK_OK : lk_fail(LK_ERR_ARGUMENT, "%s: the handle is NULL", call);
}

static const lk_attr *learners_of(const lk_trainer *t)
{
    return lk_attr_get(t->bench.rig.settings, "learner");
}

lk_status lk_trainer_set_rule(lk_trainer *t, const char *name, lk_rule_fn *rule, void *user)
{
    LK_TRY(check_handle(t, __func__));
    return lk_learner_set_rule(&t->host, learners_of(t), name, rule, user);
}

lk_status lk_trainer_step(lk_trainer *t, const lk_var inputs[], const lk_value *const values[],
                          size_t count, const lk_report **report)
{
    if (report)
        *report = NULL;
    LK_TRY(check_handle(t, __func__));
    bench *b = &t->bench;
    lk_moment now = {(double)t->at.epoch, (double)t->at.steps, (double)t->sequences};
    lk_scheduled scheduled = lk_learner_schedule(learners_of(t), now);
    for (size_t i = 0; i < LK_MAX_LEARNERS; i++)
        if (t->rates[i].is_set != 0)
            scheduled.learners[i].rate = t->rates[i].rate;
    outcome result;
    LK_TRY(make_step(b, lk_learner_check_rules(&t->host, learners_of(t)), inputs, values, count,
                     &scheduled, &result));
    t->at.steps++;
    t->at.skipped_steps += result.votes.non_finite;
    t->at.place += result.sequences;
    t->sequences += result.sequences;
    b->held.report = (lk_report){.step = t->at.steps,
                                 .epoch = t->at.epoch + 1,
                                 .rate = scheduled.learners[0].rate,
                                 .skipped = result.votes.non_finite};
    if (report)
        *report = lk_report_fill(&b->held, LK_REPORT_STEP, &result.scores,
                                 b->given.objective.metric_count);
    return LK_OK;
}

/* Replicas would part if the ranks' schedules did. */
static lk_status agree_on_change(lk_trainer *t, const char *call, size_t index, double value)
{
    int64_t own = (int64_t)(lk_hash(index, &value, sizeof value) >> 1), least[] = {own, -own};
    LK_TRY(lk_comm_least(comm_of(&t->bench), least, LK_COUNT(least)));
    return least[0] == -least[1] ? LK_OK
                                 : lk_fail(LK_ERR_MISMATCH, "%s: the ranks' calls differ", call);
}

lk_status lk_trainer_end_epoch(lk_trainer *t)
{
    LK_TRY(check_handle(t, __func__));
    LK_TRY(agree_on_change(t, __func__, SIZE_MAX, (double)t->at.steps));
    t->at.epoch++;
    t->at.place = 0;
    return LK_OK;
}

lk_status lk_trainer_set_rate(lk_trainer *t, size_t learner, double rate)
{
    LK_TRY(check_handle(t, __func__));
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
    LK_TRY(check_handle(t, __func__));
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
    LK_TRY(check_handle(t, __func__));
    LK_TRY(lk_stepper_publish(t->bench.stepper));
    return lk_comm_agree(comm_of(&t->bench), lk_replica_store(&t->bench.replica));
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
        LK_TRY(lk_checkpoint_restore(where, &t->bench.registry));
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
    lk_status status = lk_checkpoint_begin(where, &t->bench.registry, t->at.steps, &writer);
    if (status == LK_OK)
        status = lk_checkpoint_finish(writer);
    lk_checkpoint_writer_destroy(writer);
    return status;
}

static lk_status with_checkpoints(lk_trainer *t, const char *folder, const char *call,
                                  lk_status (*act)(lk_trainer *t, const lk_checkpoints *where))
{
    LK_TRY(check_handle(t, call));
    bench *b = &t->bench;
    LK_TRY(lk_error_raise(&b->halt));
    LK_TRY(lk_comm_agree(
        comm_of(b),
        folder && *folder ? LK_OK : lk_fail(LK_ERR_ARGUMENT, "%s: there is no folder", call)));
    lk_identity identity = {0};
    lk_phase outer = lk_phase_begin("working on a checkpoint");
    lk_status status = lk_identity_describe(&identity, &b->rig);
    lk_checkpoints where = {
        .comm = comm_of(b),
        .folder = folder,
        .keep = KEPT_CHECKPOINTS,
        .identity = identity.settings,
        .notes = identity.notes,
        .log = &b->given.job->log,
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

lk_status lk_evaluator_create(lk_comm *comm, lk_var loss, const lk_var metrics[],
                              size_t metric_count, const char *options, lk_evaluator **out)
{
    static const char *const keys[] = {"device", "exclude_gpus", "threads", "distributed", NULL};
    if (!comm || !out)
        return lk_fail(LK_ERR_ARGUMENT, "lk_evaluator_create: comm or out is NULL");
    lk_evaluator *e;
    *out = NULL;
    if (LK_NEW(e, 1) != LK_OK)
        return lk_comm_agree(comm, LK_ERR_NOMEM);
    lk_given_desc desc = {"an evaluator", loss, metrics,        metric_count,
                          options,        keys, own_options + 1};
    lk_status status = set_up(&e->bench, comm, &desc, NULL);
    if (status == LK_OK)
        *out = e;
    else
        lk_evaluator_destroy(e);
    return status;
}

void lk_evaluator_destroy(lk_evaluator *e)
{
    if (e)
        take_down(&e->bench);
    free(e);
}

lk_status lk_evaluator_step(lk_evaluator *e, const lk_var inputs[], const lk_value *const values[],
                            size_t count, const lk_report **report)
{
    if (report)
        *report = NULL;
    LK_TRY(check_handle(e, __func__));
    bench *b = &e->bench;
    outcome result;
    LK_TRY(make_step(b, LK_OK, inputs, values, count, NULL, &result));
    lk_scores_add(&e->total, &result.scores);
    b->held.report.rate = NAN;
    if (report)
        *report =
            lk_report_fill(&b->held, LK_REPORT_TEST, &e->total, b->given.objective.metric_count);
    return LK_OK;
}

/* The graph may have gained parameters since, which the replica does not hold. */
static lk_status reload(const bench *b)
{
    const lk_vars *parameters = &b->replica.graph->parameters;
    for (size_t i = 0; i < b->replica.parameter_count; i++) {
        const lk_node *node = parameters->items[i]->node;
        LK_TRY(lk_device_write(b->rig.device, lk_replica_values(&b->replica, node), node->values,
                               lk_parameter_bytes(node)));
    }
    return LK_OK;
}

lk_status lk_evaluator_reset(lk_evaluator *e)
{
    LK_TRY(check_handle(e, __func__));
    e->total = (lk_scores){0};
    LK_TRY(lk_given_share_parameters(&e->bench.given));
    return lk_comm_agree(comm_of(&e->bench), reload(&e->bench));
}
