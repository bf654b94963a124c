/* The steps of a training, with what comes between them: validations, reports and checkpoints. */
#include "base/clock.h"
#include "base/pulse.h"
#include "train/precompute.h"
#include "train/replica_check.h"
#include "train/training_state.h"

#include <inttypes.h>

/* A step as the timetable and the schedules have it. */
typedef struct planned_step {
    lk_minibatch minibatch;
    lk_scheduled scheduled;
    bool ends_epoch, ends_period, is_validated;
} planned_step;

/* Moves the position on. It fails only if the data's index can no longer be read. */
static lk_status plan_step(const lk_training *s, lk_position *at, planned_step *step)
{
    lk_timetable *table = s->desc.timetable;
    lk_moment before = lk_timetable_moment(table, at);
    *step = (planned_step){
        .minibatch.order = lk_timetable_order(table, at->epoch),
        .minibatch.step = at->steps,
        .scheduled = lk_learner_schedule(s->desc.learner, before),
    };
    lk_validation_lower_rates(&s->validation, &step->scheduled);
    LK_TRY(lk_comm_break(s->comm, lk_timetable_advance(table, at, &step->minibatch.places)));
    step->ends_epoch = at->place == 0;
    step->ends_period =
        lk_validation_is_due(s->desc.validation, before, lk_timetable_moment(table, at));
    step->is_validated = step->ends_period || (s->validator && lk_timetable_is_over(table, at));
    return LK_OK;
}

/* A request to stop waits for its end, so that no checkpoint lies between a step and its
 * validation. */
static lk_status validate(lk_training *s, bool judged)
{
    const lk_transport *transport = s->desc.transport;
    int64_t sent_before = transport->bytes_sent, step = s->progress.at.steps;
    double start = lk_now();
    lk_scores scores;
    lk_phase_begin_step("validating", step);
    lk_status status = lk_stepper_publish(s->trainer);
    if (status == LK_OK)
        status =
            lk_evaluate(s->validator, lk_dataset_count(s->desc.validation_data), NULL, &scores);
    if (status == LK_OK)
        status =
            lk_comm_agree(s->comm, lk_validation_record(&s->validation, step, &scores, judged));
    lk_stepper_fail(s->trainer, lk_accounts_book(&s->accounts, LK_TIME_VALIDATION, start));
    s->throughput.seconds -= lk_now() - start;
    s->throughput.bytes_sent -= transport->bytes_sent - sent_before;
    return status == LK_OK ? LK_OK : lk_fail_context(status, "validating step %" PRId64, step);
}

static lk_status report_step(lk_training *s, const lk_step_report *report)
{
    if (!s->callback_failed) {
        lk_phase outer = lk_phase_begin("reporting the step");
        lk_status status = s->desc.on_step(s->desc.user, report);
        lk_phase_end(outer);
        s->callback_failed = status != LK_OK;
        lk_stepper_fail(s->trainer, status);
    }
    if (!s->desc.finish)
        return LK_OK;
    enum { FAILURE = 1 << 30 }; /* more than all ranks' wishes to finish */
    int64_t wishes = s->callback_failed ? FAILURE : *s->desc.finish;
    LK_TRY(lk_comm_add_up(s->comm, &wishes));
    s->progress.finished = wishes != 0;
    return wishes >= FAILURE ? lk_stepper_agree(s->trainer) : LK_OK;
}

static bool skips_too_long(const lk_training *s)
{
    return s->skips_in_a_row >= lk_get_int(s->desc.training, "max_skips");
}

/* Takes in the oldest step under way, and adds its votes to `wishes`. */
static lk_status settle_step(lk_training *s, lk_votes *wishes)
{
    lk_progress *progress = &s->progress;
    lk_scores scores;
    lk_votes votes;
    lk_status status = lk_stepper_collect(s->trainer, &scores, &votes);
    if (status != LK_OK)
        return lk_fail_context(status, "step %" PRId64, progress->at.steps + 1);
    wishes->stop = wishes->stop || votes.stop;
    wishes->checkpoint = wishes->checkpoint || votes.checkpoint;

    int64_t epoch = progress->at.epoch;
    if (progress->at.place == 0)
        progress->epoch = (lk_scores){0};
    planned_step step;
    LK_TRY(plan_step(s, &progress->at, &step));
    s->throughput.samples += lk_range_size(step.minibatch.places);
    progress->at.skipped_steps += votes.non_finite;
    if (!skips_too_long(s))
        s->skips_in_a_row = votes.non_finite ? s->skips_in_a_row + 1 : 0;
    if (!votes.non_finite)
        lk_scores_add(&progress->epoch, &scores);
    if (step.is_validated)
        LK_TRY(validate(s, step.ends_period));
    double best;
    lk_step_report report = {
        .progress = progress,
        .epoch = epoch + 1,
        .minibatch = lk_range_size(step.minibatch.places),
        .scores = &scores,
        .scheduled = &step.scheduled,
        .validation = step.is_validated ? &s->validation.state.latest : NULL,
        .skipped = votes.non_finite,
        .culprit = lk_stepper_culprit(s->trainer),
        .ends_epoch = step.ends_epoch,
        .improved =
            step.is_validated && lk_validation_best(&s->validation, &best) == progress->at.steps,
    };
    return report_step(s, &report);
}

static lk_status settle_down_to(lk_training *s, int pending, lk_votes *wishes)
{
    while (lk_stepper_pending(s->trainer) > pending)
        LK_TRY(settle_step(s, wishes));
    return LK_OK;
}

static lk_votes own_votes(lk_training *s, double checkpoint_due)
{
    double now = lk_now();
    bool leads = lk_comm_rank(s->comm) == 0;
    lk_stepper_fail(s->trainer, lk_checkpoint_failure(s->writer));
    return (lk_votes){.stop = atomic_load(s->desc.stop) ||
                              (leads && lk_curfew_has_come(&s->curfew, now, s->desc.log)),
                      .checkpoint = leads && now >= checkpoint_due};
}

/* Trains until a checkpoint is due, and leaves no step under way. Ranks act only on counted votes,
 * which they all see at the same step. */
static lk_status train_a_stretch(lk_training *s, lk_votes *wishes)
{
    const lk_attr *every = lk_attr_get(s->desc.checkpoint, "every");
    bool by_steps = every->kind == LK_ATTR_INT;
    double due = by_steps ? INFINITY : s->saved_at + lk_get_seconds(s->desc.checkpoint, "every");
    lk_position queued = s->progress.at;
    int64_t end = by_steps ? lk_round_up(queued.steps + 1, every->integer) : LK_TOO_LARGE;
    while (queued.steps < end && !lk_timetable_is_over(s->desc.timetable, &queued) &&
           !wishes->stop && !wishes->checkpoint && !lk_training_is_over(s) && !skips_too_long(s)) {
        planned_step step;
        LK_TRY(plan_step(s, &queued, &step));
        lk_votes own = own_votes(s, due);
        lk_phase_begin_step("computing", queued.steps);
        lk_status status = lk_stepper_submit(
            s->trainer, &(lk_submission){&step.minibatch, &step.scheduled, step.ends_epoch, own});
        if (status != LK_OK)
            return lk_fail_context(status, "step %" PRId64, queued.steps);
        bool decides_next = step.is_validated || s->desc.finish;
        LK_TRY(settle_down_to(s, decides_next ? 0 : LK_LANES - 1, wishes));
    }
    LK_TRY(settle_down_to(s, 0, wishes));
    if (!skips_too_long(s))
        return LK_OK;
    return lk_fail(LK_ERR_NON_FINITE,
                   "step %" PRId64 ": %" PRId64
                   " steps in a row were skipped as not finite: %s; check "
                   "the data and the rate, or raise training.max_skips",
                   s->progress.at.steps, s->skips_in_a_row, lk_stepper_culprit(s->trainer));
}

/* Training goes on while it is written, unless it is the last. */
static lk_status save(lk_training *s, bool is_last)
{
    double start = lk_now();
    LK_TRY(lk_stepper_agree(s->trainer));
    if (s->desc.checkpoints.comm)
        LK_TRY(lk_checkpoint_begin(&s->desc.checkpoints, &s->registry, s->progress.at.steps,
                                   &s->writer));
    else
        LK_TRY(lk_replicas_check(s->comm, &s->registry));
    s->saved_at = lk_now();
    if (is_last)
        LK_TRY(lk_checkpoint_finish(s->writer));
    lk_stepper_fail(s->trainer, lk_accounts_book(&s->accounts, LK_TIME_CHECKPOINTS, start));
    return LK_OK;
}

/* What follows the last checkpoint, and so is done again by every start after the end. */
static lk_status choose_model(lk_training *s)
{
    LK_TRY(lk_stepper_publish(s->trainer));
    if (s->validator && s->validation.state.latest_step != (double)s->progress.at.steps) {
        lk_throughput of_steps = s->throughput;
        LK_TRY(validate(s, false));
        s->throughput = of_steps;
    }
    return lk_comm_agree(s->comm, lk_validation_restore_best(&s->validation));
}

static void set_curfew(lk_training *s)
{
    double start = s->desc.started_at > 0 ? s->desc.started_at : lk_now();
    double limit = lk_get_seconds(s->desc.training, "time_limit");
    if (limit > 0)
        lk_curfew_set(&s->curfew, start, start + limit, "training.time_limit");
    if (s->desc.killed_at > 0)
        lk_curfew_set(&s->curfew, start, s->desc.killed_at, "the end of the allocation");
}

static lk_status train(lk_training *s)
{
    const lk_transport *transport = s->desc.transport;
    LK_TRY(lk_precompute(&s->desc, &s->replica));
    s->saved_at = lk_now();
    while (!lk_training_is_over(s)) {
        lk_votes wishes = {0};
        int64_t sent_before = transport->bytes_sent;
        double start = lk_now();
        lk_status status = train_a_stretch(s, &wishes);
        s->throughput.seconds += lk_now() - start;
        s->throughput.bytes_sent += transport->bytes_sent - sent_before;
        LK_TRY(status);
        LK_TRY(save(s, wishes.stop || lk_training_is_over(s)));
        if (wishes.stop && !lk_training_is_over(s))
            return lk_fail(LK_INTERRUPTED, "stopped after step %" PRId64 "%s", s->progress.at.steps,
                           s->desc.checkpoints.comm
                               ? ", with a checkpoint; run the same command to go on"
                               : "");
    }
    return choose_model(s);
}

lk_status lk_training_train(lk_training *s)
{
    set_curfew(s);
    lk_phase outer = lk_phase_begin("training");
    lk_error outcome;
    lk_error_keep(&outcome, train(s));
    lk_checkpoint_writer_destroy(s->writer);
    s->writer = NULL;
    lk_phase_end(outer);
    return lk_error_raise(&outcome);
}

lk_status lk_training_test(lk_training *s, lk_scores *scores)
{
    lk_stepper_destroy(s->trainer);
    lk_stepper_destroy(s->validator);
    s->trainer = s->validator = NULL;
    LK_TRY(lk_comm_agree(s->comm, lk_stepper_allocate(s->tester, NULL)));
    lk_phase outer = lk_phase_begin_step("testing", 0);
    lk_status status = lk_evaluate(s->tester, lk_dataset_count(s->desc.test), s->desc.stop, scores);
    lk_phase_end(outer);
    return status;
}
