#include "train/session.h"

#include "base/clock.h"
#include "base/options.h"
#include "graph/op.h"
#include "graph/parameter.h"
#include "train/budget.h"

#include <inttypes.h>

static const lk_option training_options[] = {
    {"minibatch", LK_OPTION_COUNT, NULL, "the samples of a step, over all workers"},
    {"epochs", LK_OPTION_WHOLE, "null", "passes over the data"},
    {"steps", LK_OPTION_WHOLE, "null", "minibatches"},
    {"on_non_finite", LK_OPTION_WORD, "stop", "for a loss or gradient that is not finite",
     "stop skip"},
    {0},
};

static const lk_option checkpoint_options[] = {
    {"every", LK_OPTION_DURATION, "60s", "a time, or a number of steps"},
    {"keep", LK_OPTION_COUNT, "2", "how many of the newest stay"},
    {0},
};

struct lk_session {
    lk_session_desc desc;
    lk_comm *comm;
    lk_replica replica;
    lk_registry registry;
    lk_stepper *trainer, *evaluator;
    lk_progress progress;
    lk_throughput throughput;
    double saved_at;
    lk_error callback_failure;
    lk_learner_host host;
};

lk_status lk_training_check(lk_attr *settings)
{
    return lk_options_check(settings, training_options, "training");
}

lk_status lk_checkpoint_check(lk_attr *settings)
{
    LK_TRY(lk_options_check(settings, checkpoint_options, "checkpoint"));
    const lk_attr *every = lk_attr_get(settings, "every");
    if (every->kind != LK_ATTR_REAL)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, every->place,
                      "'every' is %s, but must be a whole number of steps, or a time such as 90s",
                      lk_attr_phrase(every).text);
}

static int64_t minibatch_of(const lk_session *s)
{
    return lk_get_int(s->desc.training, "minibatch");
}

/* Mistakes that would otherwise train to the end without a word. */
static lk_status check_learning(const lk_session *s)
{
    const lk_replica *replica = &s->replica;
    size_t reached = 0, next = replica->trained.count;
    const char *missed = NULL;
    for (size_t i = 0; i < replica->graph->parameters.count; i++) {
        lk_var parameter = replica->graph->parameters.items[i];
        bool is_trained = next && replica->trained.items[next - 1] == parameter;
        if (is_trained && lk_stepper_reaches(s->trainer, --next))
            reached++;
        else if (!missed && lk_parameter_is_trainable(parameter->node))
            missed = parameter->node->name;
    }
    if (!reached)
        return lk_fail_at(LK_ERR_ARGUMENT, s->desc.objective->place,
                          "no gradient of the loss, %s, reaches a trainable parameter; check its "
                          "'in', and use an op such as cross_entropy_with_softmax or squared_error",
                          s->desc.objective->loss->node->op->name);
    if (missed)
        lk_say(s->desc.log, "warning: no gradient of the loss reaches '%s'; check the loss's 'in'",
               missed);
    const lk_node *starved = lk_stepper_starved_statistic(s->trainer);
    if (starved)
        lk_say(s->desc.log,
               "warning: a worker has one sample, too few for the batch statistics of '%s'; raise "
               "training.minibatch, or lower distributed.workers",
               starved->name);
    return LK_OK;
}

static lk_status compile(lk_session *s)
{
    const lk_session_desc *desc = &s->desc;
    lk_var loss = desc->objective->loss;
    LK_TRY(lk_replica_lay_out(&s->replica, loss->graph, desc->train ? loss : NULL));
    lk_stepper_desc stepper = {
        .transport = desc->transport,
        .replica = &s->replica,
        .objective = desc->objective,
        .data = desc->test,
        .minibatch = minibatch_of(s),
        .distributed = desc->distributed,
    };
    if (desc->test)
        LK_TRY(lk_stepper_create(&stepper, &s->evaluator));
    stepper.data = desc->train;
    stepper.learner = desc->learner;
    stepper.host = &s->host;
    s->host.seed = loss->graph->seed;
    stepper.skip_non_finite = lk_text_is(desc->training, "on_non_finite", "skip");
    if (!desc->train)
        return LK_OK;
    LK_TRY(lk_learner_check_rules(&s->host, desc->learner));
    LK_TRY(lk_stepper_create(&stepper, &s->trainer));
    return check_learning(s);
}

static lk_status allocate(lk_session *s)
{
    lk_progress *progress = &s->progress;
    LK_TRY(lk_replica_load(&s->replica, s->desc.transport->device, &s->registry));
    LK_TRY(lk_registry_add_shared(&s->registry, "progress/position", LK_INT64,
                                  &(lk_shape){1, {sizeof progress->at / 8}}, NULL, &progress->at));
    LK_TRY(lk_registry_add_shared(&s->registry, "progress/epoch_totals", LK_FLOAT64,
                                  &(lk_shape){1, {sizeof progress->epoch / 8}}, NULL,
                                  &progress->epoch));
    return s->trainer ? lk_stepper_allocate(s->trainer, &s->registry) : LK_OK;
}

lk_status lk_session_create(const lk_session_desc *desc, lk_session **out)
{
    lk_comm *comm = desc->transport->comm;
    lk_status status = LK_NEW(*out, 1);
    lk_session *s = *out;
    if (status != LK_OK)
        return lk_comm_agree(comm, status);
    *s = (lk_session){.desc = *desc, .comm = comm};
    status = compile(s);
    /* The trainer is gone before the evaluator allocates. */
    const lk_stepper *steppers[] = {s->trainer, s->evaluator};
    for (size_t i = 0; status == LK_OK && i < LK_COUNT(steppers); i++)
        if (steppers[i])
            status =
                lk_budget_check(desc->transport, s->replica.bytes, lk_stepper_need(steppers[i]),
                                lk_place_of(desc->training, "minibatch"));
    LK_TRY(lk_comm_agree(comm, status));
    return lk_comm_agree(comm, allocate(s));
}

void lk_session_destroy(lk_session *s)
{
    if (!s)
        return;
    lk_stepper_destroy(s->trainer);
    lk_stepper_destroy(s->evaluator);
    lk_registry_free(&s->registry);
    lk_replica_free(&s->replica);
    free(s);
}

int64_t lk_session_total_steps(const lk_session *s)
{
    const lk_attr *epochs = lk_attr_get(s->desc.training, "epochs");
    const lk_attr *steps = lk_attr_get(s->desc.training, "steps");
    int64_t per_epoch = lk_ceil_div(lk_dataset_count(s->desc.train), minibatch_of(s));
    return lk_min(steps ? steps->integer : INT64_MAX,
                  epochs ? lk_size_mul(epochs->integer, per_epoch) : INT64_MAX);
}

lk_status lk_session_resume(lk_session *s, lk_attr **notes)
{
    LK_TRY(lk_checkpoint_restore(&s->desc.checkpoints, &s->registry, notes));
    if (s->progress.at.steps <= lk_session_total_steps(s))
        return LK_OK;
    return lk_fail_at(LK_ERR_MISMATCH, s->desc.training->place,
                      "the run in this folder has made %" PRId64
                      " steps, and the job asks for only %" PRId64
                      "; raise 'epochs' or 'steps', or choose another folder with --out",
                      s->progress.at.steps, lk_session_total_steps(s));
}

/* Gives the minibatch at a position, and moves that on. */
static lk_minibatch advance(const lk_session *s, lk_progress *position)
{
    int64_t count = lk_dataset_count(s->desc.train), first = position->at.place;
    lk_minibatch minibatch = {
        lk_order_of(count, s->desc.shuffle, s->replica.graph->seed, position->at.epoch),
        {first, first + lk_min(count - first, minibatch_of(s))},
        position->at.steps++,
    };
    position->at.place = minibatch.places.end % count;
    position->at.epoch += position->at.place == 0;
    return minibatch;
}

static void add_tally(lk_tally *total, lk_tally more)
{
    total->sum += more.sum;
    total->samples += more.samples;
}

/* Takes in the oldest step under way, and adds its votes to `wishes`. */
static lk_status settle_step(lk_session *s, lk_votes *wishes)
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
        memset(&progress->epoch, 0, sizeof progress->epoch);
    s->throughput.samples += lk_range_size(advance(s, progress).places);
    progress->at.skipped_steps += votes.non_finite;
    if (!votes.non_finite) {
        add_tally(&progress->epoch.loss, scores.loss);
        add_tally(&progress->epoch.metric, scores.metrics[0]);
    }
    lk_step_report report = {progress,
                             epoch + 1,
                             lk_tally_mean(scores.loss),
                             lk_learner_rate(s->desc.learner, epoch),
                             votes.non_finite,
                             progress->at.epoch != epoch};
    if (s->callback_failure.status == LK_OK) {
        lk_error_keep(&s->callback_failure, s->desc.on_step(s->desc.user, &report));
        lk_stepper_fail(s->trainer, s->callback_failure.status);
    }
    return LK_OK;
}

/* Trains until a checkpoint is due, and leaves no step under way. Ranks act only on counted votes,
 * which they all see at the same step. */
static lk_status train_a_stretch(lk_session *s, lk_votes *wishes)
{
    const lk_attr *every = lk_attr_get(s->desc.checkpoint, "every");
    bool by_steps = every->kind == LK_ATTR_INT;
    double due = by_steps ? INFINITY : s->saved_at + lk_get_seconds(s->desc.checkpoint, "every");
    lk_progress queued = s->progress;
    int64_t end = lk_session_total_steps(s);
    if (by_steps)
        end = lk_min(end, lk_round_up(queued.at.steps + 1, every->integer));
    while (queued.at.steps < end && !wishes->stop && !wishes->checkpoint) {
        lk_moment moment = {(double)queued.at.epoch, (double)queued.at.steps};
        lk_scheduled scheduled = lk_learner_schedule(s->desc.learner, moment);
        lk_minibatch minibatch = advance(s, &queued);
        lk_votes own = {.stop = atomic_load(s->desc.stop),
                        .checkpoint = lk_comm_rank(s->comm) == 0 && lk_now() >= due};
        lk_status status = lk_stepper_submit(
            s->trainer, &(lk_submission){&minibatch, &scheduled, queued.at.place == 0, own});
        if (status != LK_OK)
            return lk_fail_context(status, "step %" PRId64, queued.at.steps);
        if (lk_stepper_pending(s->trainer) == LK_LANES)
            LK_TRY(settle_step(s, wishes));
    }
    while (lk_stepper_pending(s->trainer))
        LK_TRY(settle_step(s, wishes));
    return LK_OK;
}

static lk_status save(lk_session *s)
{
    lk_status status = lk_error_raise(&s->callback_failure);
    LK_TRY(
        lk_comm_agree(s->comm, status == LK_OK ? s->desc.before_checkpoint(s->desc.user) : status));
    LK_TRY(lk_checkpoint_save(&s->desc.checkpoints, &s->registry, s->progress.at.steps));
    s->saved_at = lk_now();
    return LK_OK;
}

lk_status lk_session_train(lk_session *s)
{
    const lk_transport *transport = s->desc.transport;
    s->saved_at = lk_now();
    while (s->progress.at.steps < lk_session_total_steps(s)) {
        lk_votes wishes = {0};
        int64_t sent_before = transport->bytes_sent;
        double start = lk_now();
        lk_status status = train_a_stretch(s, &wishes);
        s->throughput.seconds += lk_now() - start;
        s->throughput.bytes_sent += transport->bytes_sent - sent_before;
        LK_TRY(status);
        LK_TRY(save(s));
        if (wishes.stop && s->progress.at.steps < lk_session_total_steps(s))
            return lk_fail(LK_INTERRUPTED,
                           "stopped after step %" PRId64 ", with a checkpoint; run the same "
                           "command to go on",
                           s->progress.at.steps);
    }
    return LK_OK;
}

static lk_status collect_scores(lk_session *s, lk_scores *total, bool *stop)
{
    lk_scores scores;
    lk_votes votes;
    LK_TRY(lk_stepper_collect(s->evaluator, &scores, &votes));
    add_tally(&total->loss, scores.loss);
    for (size_t i = 0; i < s->desc.objective->metric_count; i++)
        add_tally(&total->metrics[i], scores.metrics[i]);
    *stop = *stop || votes.stop;
    return LK_OK;
}

lk_status lk_session_test(lk_session *s, lk_scores *scores)
{
    lk_stepper_destroy(s->trainer);
    s->trainer = NULL;
    LK_TRY(lk_comm_agree(s->comm, lk_stepper_allocate(s->evaluator, NULL)));
    int64_t count = lk_dataset_count(s->desc.test), done = 0;
    bool stop = false;
    *scores = (lk_scores){0};
    while (done < count && !stop) {
        lk_minibatch minibatch = {{.count = count},
                                  {done, done + lk_min(count - done, minibatch_of(s))}};
        done = minibatch.places.end;
        LK_TRY(lk_stepper_submit(
            s->evaluator, &(lk_submission){&minibatch, .votes.stop = atomic_load(s->desc.stop)}));
        if (lk_stepper_pending(s->evaluator) == LK_LANES)
            LK_TRY(collect_scores(s, scores, &stop));
    }
    while (lk_stepper_pending(s->evaluator))
        LK_TRY(collect_scores(s, scores, &stop));
    return done == count ? LK_OK
                         : lk_fail(LK_INTERRUPTED,
                                   "stopped during the test; run the same command to repeat it");
}

lk_status lk_session_store(lk_session *s)
{
    return lk_replica_store(&s->replica);
}

const lk_progress *lk_session_progress(const lk_session *s)
{
    return &s->progress;
}

lk_throughput lk_session_throughput(const lk_session *s)
{
    return s->throughput;
}
