/* Repeating a run, and comparing it with its folder as it goes (docs/tools.md). */
#include "base/clock.h"
#include "base/options.h"
#include "base/pulse.h"
#include "job/folder.h"
#include "job/rehearsal.h"
#include "job/verify_setup.h"
#include "lockstep/diagnosis.h"

#include <inttypes.h>

static const double SECONDS_BETWEEN_LINES = 5;

/* Rank 0 decides it. */
typedef struct stretch {
    int64_t from, to;
    bool has_model;      /* `to` is the end of a finished run */
    bool follows_change; /* the job changed right after `from` */
} stretch;

/* What a run's folder has of a step's state. */
typedef enum record { NO_RECORD, FINGERPRINTS, CHECKPOINT, MODEL } record;
static const char *const record_names[] = {NULL, "fingerprints", "checkpoint", "model"};

typedef struct verifier {
    lk_rig rig;
    lk_learner_host host;
    lk_identity identity;
    lk_comm *comm;
    bool leads, finish;
    stretch stretch;
    lk_snapshot snapshot;

    /* On rank 0. */
    lk_past past;
    lk_attr *options, *report, *first_step, *first_tensor;
    int64_t compared_steps, compared_checkpoints, last_equal_state;
    double said_at;
} verifier;

static const lk_option option_table[] = {
    {"from", LK_OPTION_WHOLE, "null", "the checkpoint to start from, by its step"},
    {"to", LK_OPTION_WHOLE, "null", "the checkpoint to end at"},
    {0},
};

static lk_status refuse_step(const verifier *v, const char *key)
{
    const lk_stored_steps *stored = &v->past.stored;
    lk_phrase steps = {""};
    for (size_t i = 0; i < stored->count; i++)
        lk_phrase_add(&steps, "%s%" PRId64, i ? ", " : "", stored->items[i]);
    return lk_fail(
        LK_ERR_ARGUMENT, "'%s' is %" PRId64 ", which has no checkpoint; the run has %s%s", key,
        lk_get_int(v->options, key), stored->count ? "those of steps " : "none", steps.text);
}

/* job.yaml is the latest start's, so it cannot repeat what came before a change. */
static lk_status start_after_change(verifier *v, int64_t changed_at)
{
    const lk_stored_steps *stored = &v->past.stored;
    stretch *s = &v->stretch;
    for (size_t i = 0; !lk_attr_get(v->options, "from") && i < stored->count && !s->from; i++)
        if (stored->items[i] >= changed_at && stored->items[i] < s->to)
            s->from = stored->items[i];
    s->follows_change = s->from == changed_at;
    if (s->from < changed_at)
        return lk_fail(LK_ERR_ARGUMENT,
                       "the run's job was changed after step %" PRId64
                       ", so only a stretch between two checkpoints from there on can be repeated",
                       changed_at);
    lk_say(&v->rig.job->log, "the run's job was changed after step %" PRId64, changed_at);
    return LK_OK;
}

static lk_status choose_stretch(verifier *v)
{
    const lk_past *past = &v->past;
    stretch *s = &v->stretch;
    int64_t changed_at = 0, end = lk_past_end(past);
    LK_TRY(lk_setup_compare(past, &v->identity, v->report, &changed_at));
    s->from = lk_get_int(v->options, "from");
    s->to = lk_attr_get(v->options, "to") ? lk_get_int(v->options, "to")
            : end >= 0                    ? end
                                          : past->stored.items[past->stored.count - 1];
    s->has_model = s->to == end;
    if (s->from && !lk_past_has_checkpoint(past, s->from))
        return refuse_step(v, "from");
    if (!s->has_model && !lk_past_has_checkpoint(past, s->to))
        return refuse_step(v, "to");
    if (s->from >= s->to && s->from)
        return lk_fail(LK_ERR_ARGUMENT,
                       "there is nothing to repeat from step %" PRId64 " to step %" PRId64, s->from,
                       s->to);
    return changed_at ? start_after_change(v, changed_at) : LK_OK;
}

static void say_list(const verifier *v, const char *key, const char *lead)
{
    const lk_attr *list = lk_attr_get(v->report, key);
    for (size_t i = 0; i < lk_attr_count(list); i++)
        lk_say(&v->rig.job->log, "%s%s", lead, lk_attr_item(list, i)->text);
}

static lk_phrase step_text(const lk_attr *found)
{
    return lk_phrase_of("step %" PRId64 " differs: its %s was %s and is now %s",
                        lk_get_int(found, "step"), lk_get_text(found, "value"),
                        lk_real_text(lk_get_real(found, "was")).text,
                        lk_real_text(lk_get_real(found, "now")).text);
}

static lk_status compare_step(verifier *v, const lk_step_report *step)
{
    const lk_log *log = &v->rig.job->log;
    if (v->first_step)
        return LK_OK;
    LK_TRY(v->past.step ? lk_past_compare_step(&v->past, step, &v->first_step) : LK_OK);
    v->compared_steps += v->past.step != NULL;
    if (v->first_step && !lk_past_has_fingerprints(&v->past)) {
        lk_say(log, "%s; going on to the next checkpoint, for the tensors",
               step_text(v->first_step).text);
    } else if (!v->first_step && lk_now() - v->said_at > SECONDS_BETWEEN_LINES) {
        lk_say(log, "step %" PRId64 " of %" PRId64 ": no difference so far",
               step->progress->at.steps, v->stretch.to);
        v->said_at = lk_now();
    }
    return LK_OK;
}

static lk_status judge_state(verifier *v, int64_t step, record kind)
{
    const lk_tensor_file *state = &v->snapshot.file;
    LK_TRY(kind == FINGERPRINTS ? lk_past_compare_fingerprints(&v->past, state, &v->first_tensor)
           : kind == MODEL      ? lk_past_compare_model(&v->past, state, &v->first_tensor)
                                : lk_past_compare_state(&v->past, step, state, &v->first_tensor));
    v->compared_checkpoints += kind == CHECKPOINT;
    if (!v->first_tensor) {
        v->last_equal_state = step;
        return LK_OK;
    }
    LK_TRY(lk_attr_put(v->first_tensor, "step", lk_attr_int(step)));
    return lk_attr_put(v->first_tensor, "in", lk_attr_text(record_names[kind]));
}

/* Collective. */
static lk_status compare_state(verifier *v, int64_t step, record kind)
{
    LK_TRY(lk_rig_snapshot(&v->rig, &v->snapshot));
    return lk_comm_agree(v->comm, v->leads ? judge_state(v, step, kind) : LK_OK);
}

static record find_record(lk_past *past, int64_t step)
{
    lk_past_find_step(past, step);
    return lk_past_has_checkpoint(past, step) ? CHECKPOINT
           : lk_past_has_fingerprints(past)   ? FINGERPRINTS
                                              : NO_RECORD;
}

static lk_status on_step(void *user, const lk_step_report *report)
{
    verifier *v = user;
    int64_t step = report->progress->at.steps;
    record kind = v->leads ? find_record(&v->past, step) : NO_RECORD;
    LK_TRY(lk_comm_broadcast_value(v->comm, &kind, sizeof kind));
    LK_TRY(lk_comm_agree(v->comm, v->leads ? compare_step(v, report) : LK_OK));
    if (kind != NO_RECORD)
        LK_TRY(compare_state(v, step, kind));
    v->finish = step >= v->stretch.to || v->first_tensor || (kind != NO_RECORD && v->first_step);
    return LK_OK;
}

static lk_status open_run(verifier *v, const char *folder, const char *options, int64_t *workers)
{
    LK_TRY(lk_options_read(options, option_table, "verify", &v->options));
    LK_TRY(lk_past_open(&v->past, folder));
    *workers = lk_get_int(v->past.summary, "workers");
    return (v->report = lk_attr_new(LK_ATTR_MAP))
               ? lk_attr_put(v->report, "same", lk_attr_bool(false))
               : LK_ERR_NOMEM;
}

static lk_status set_up(verifier *v, const char *folder, const char *options)
{
    lk_rig *rig = &v->rig;
    int64_t workers = 0;
    LK_TRY(lk_comm_agree(v->comm, v->leads ? open_run(v, folder, options, &workers) : LK_OK));
    LK_TRY(lk_comm_broadcast_value(v->comm, &workers, sizeof workers));
    LK_TRY(lk_rehearsal_open(rig, workers));
    LK_TRY(lk_identity_describe(&v->identity, rig));
    LK_TRY(lk_comm_agree(v->comm, v->leads ? choose_stretch(v) : LK_OK));
    LK_TRY(lk_comm_broadcast_value(v->comm, &v->stretch, sizeof v->stretch));

    lk_training_desc desc = lk_rig_training_desc(rig);
    desc.test = NULL;
    desc.killed_at = 0;
    desc.user = v;
    desc.on_step = on_step;
    desc.finish = &v->finish;
    LK_TRY(lk_training_create(&desc, &rig->training));
    v->identity.allows_changes = true; /* so the state starts anew where the run's did */
    lk_checkpoints start = {v->comm, v->past.checkpoints, .step = v->stretch.from,
                            .judge = v->stretch.follows_change ? lk_identity_judge : NULL,
                            .judge_user = &v->identity};
    if (v->stretch.from)
        LK_TRY(lk_checkpoint_restore(&start, lk_training_registry(rig->training)));
    return lk_training_resume(rig->training);
}

static int64_t steps_done(const verifier *v)
{
    return lk_training_progress(v->rig.training)->at.steps;
}

/* A repeat that diverges until it overflows has shown its difference. */
static lk_status repeat(verifier *v)
{
    say_list(v, "setup", "warning: ");
    lk_say(&v->rig.job->log, "repeating steps %" PRId64 " to %" PRId64, v->stretch.from + 1,
           v->stretch.to);
    v->last_equal_state = v->stretch.from;
    v->said_at = lk_now();
    lk_status status = lk_training_train(v->rig.training);
    if (status != LK_OK && status != LK_ERR_NON_FINITE)
        return status;
    if (status != LK_OK && v->leads)
        lk_say(&v->rig.job->log, "the repeat has failed: %s", lk_last_error());
    bool wants_model = v->stretch.has_model && steps_done(v) == v->stretch.to && !v->first_tensor;
    LK_TRY(lk_comm_broadcast_value(v->comm, &wants_model, sizeof wants_model));
    return wants_model ? compare_state(v, v->stretch.to, MODEL) : LK_OK;
}

static lk_phrase tensor_text(const lk_attr *found)
{
    lk_phrase text =
        lk_phrase_of("in the %s of step %" PRId64 ", '%.150s' ", lk_get_text(found, "in"),
                     lk_get_int(found, "step"), lk_get_text(found, "tensor"));
    if (lk_attr_get(found, "values"))
        lk_phrase_add(&text, "differs in %" PRId64 " of %" PRId64 " values, by up to %.3g",
                      lk_get_int(found, "differing_values"), lk_get_int(found, "values"),
                      lk_get_real(found, "largest_difference"));
    else if (lk_text_is(found, "in", record_names[FINGERPRINTS]))
        lk_phrase_add(&text, "differs");
    else
        lk_phrase_add(&text, "has no counterpart in the repeat");
    int64_t more = lk_get_int(found, "differing_tensors") - 1;
    if (more)
        lk_phrase_add(&text, "; other tensors that differ: %" PRId64, more);
    return text;
}

static void say_verdict(const verifier *v, bool same)
{
    const lk_log *log = &v->rig.job->log;
    if (v->first_step)
        lk_say(log, "%s", step_text(v->first_step).text);
    if (v->first_tensor)
        lk_say(log, "%s", tensor_text(v->first_tensor).text);
    if (!same && !v->first_step && !v->first_tensor)
        lk_say(log, "the repeat ended after step %" PRId64 ", and the run went on to step %" PRId64,
               steps_done(v), v->stretch.to);
    say_list(v, "setup", same ? "this made no difference: " : "this may be why: ");
    say_list(v, "incidental", same ? "this made no difference: " : "this should not matter: ");
    if (same)
        lk_say(log,
               "the bits are the same; steps compared: %" PRId64 ", checkpoints: %" PRId64 "%s",
               v->compared_steps, v->compared_checkpoints,
               v->stretch.has_model ? ", and the model" : "");
    else if (!lk_attr_count(lk_attr_get(v->report, "setup")))
        lk_say(log, "nothing that the bits depend on is known to differ, so suspect a changed file "
                    "in the run's folder, faulty hardware, or a fault in Lockstep");
}

static lk_status conclude(verifier *v, bool *same)
{
    *same = !v->first_step && !v->first_tensor && steps_done(v) == v->stretch.to;
    lk_attr *report = v->report;
    LK_TRY(lk_attr_put(report, "same", lk_attr_bool(*same)));
    LK_TRY(lk_attr_put(report, "from", lk_attr_int(v->stretch.from)));
    LK_TRY(lk_attr_put(report, "to", lk_attr_int(v->stretch.to)));
    LK_TRY(lk_attr_put(report, "reached", lk_attr_int(steps_done(v))));
    LK_TRY(lk_attr_put(report, "compared_steps", lk_attr_int(v->compared_steps)));
    LK_TRY(lk_attr_put(report, "compared_checkpoints", lk_attr_int(v->compared_checkpoints)));
    LK_TRY(lk_attr_put(report, "last_equal_state", lk_attr_int(v->last_equal_state)));
    if (v->first_step)
        LK_TRY(lk_attr_put(report, "first_step", lk_attr_copy(v->first_step)));
    if (v->first_tensor)
        LK_TRY(lk_attr_put(report, "first_tensor", lk_attr_copy(v->first_tensor)));
    say_verdict(v, *same);
    return lk_job_set_result(v->rig.job, report, true);
}

static lk_status verify(verifier *v, const char *folder, const char *options, bool *same)
{
    LK_TRY(set_up(v, folder, options));
    LK_TRY(repeat(v));
    LK_TRY(lk_comm_agree(v->comm, v->leads ? conclude(v, same) : LK_OK));
    return lk_comm_broadcast_value(v->comm, same, sizeof *same);
}

lk_status lk_job_verify(lk_job *job, const char *folder, const char *options, bool *same)
{
    if (!job || !folder || !same)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_verify: an argument is NULL");
    verifier v = {{job, .host = &v.host}, .comm = job->comm, .leads = !lk_comm_rank(job->comm)};
    *same = false;
    job->result.count = 0;
    lk_phase outer = lk_phase_begin("reading the run");
    lk_error outcome;
    lk_error_keep(&outcome, verify(&v, folder, options, same));
    lk_rig_close(&v.rig);
    lk_identity_free(&v.identity);
    lk_snapshot_free(&v.snapshot);
    lk_past_close(&v.past);
    lk_attr_free(v.options);
    lk_attr_free(v.report);
    lk_attr_free(v.first_step);
    lk_attr_free(v.first_tensor);
    lk_phase_end(outer);
    return lk_error_raise(&outcome);
}
