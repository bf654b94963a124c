#include "job/reporter.h"

#include "base/clock.h"
#include "base/figures.h"
#include "job/fingerprints.h"

#include <inttypes.h>

static const double SECONDS_BETWEEN_LINES = 5;

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

static int64_t workers_of(const lk_rig *rig)
{
    return lk_get_int(lk_attr_get(rig->settings, "distributed"), "workers");
}

static int64_t parameter_count(const lk_graph *graph)
{
    int64_t count = 0;
    for (size_t i = 0; i < graph->parameters.count; i++) {
        lk_var parameter = graph->parameters.items[i];
        count += lk_get_int(parameter->node->attrs, "trainable") *
                 lk_shape_count(&parameter->type.shape);
    }
    return count;
}

void lk_report_start(lk_reporter *reporter, const char *why_workers)
{
    const lk_rig *rig = reporter->rig;
    const lk_log *log = &rig->job->log;
    int64_t workers = workers_of(rig), ranks = lk_comm_size(rig->job->comm);
    int64_t minibatch = lk_mean_minibatch(
        rig->data[LK_TRAIN], lk_timetable_usual_minibatch(lk_attr_get(rig->settings, "training")));
    reporter->first_step = lk_training_progress(rig->training)->at.steps;
    reporter->said_at = lk_now();
    lk_say(log,
           "%s parameters, %s samples; %" PRId64 " worker%s on %" PRId64
           " rank%s; %s: %s, %d thread%s a rank",
           lk_count_text(parameter_count(rig->network.objective.loss->graph)).text,
           lk_count_text(lk_dataset_count(rig->data[LK_TRAIN])).text, workers, plural(workers),
           ranks, plural(ranks), rig->device->backend->name, rig->device->hardware.text,
           rig->threads, plural(rig->threads));
    if (why_workers)
        lk_say(log, "distributed.workers is %" PRId64 ", %s; set it to get these bits on any ranks",
               workers, why_workers);
    if (ranks > workers)
        lk_say(log,
               "warning: there are more ranks than workers, so %" PRId64
               " will idle; raise distributed.workers",
               ranks - workers);
    if (workers > minibatch)
        lk_say(log,
               "warning: a minibatch of %" PRId64 " leaves some of the %" PRId64
               " workers without samples",
               minibatch, workers);
    if (reporter->first_step)
        lk_say(log, "resuming from step %" PRId64, reporter->first_step);
}

lk_status lk_report_begin(lk_reporter *self)
{
    if (!self->folder)
        return LK_OK;
    LK_TRY(lk_folder_begin(self->folder, self->rig->settings, self->first_step));
    lk_board_begin(&self->events, self->rig, self->folder->path, self->first_step);
    return LK_OK;
}

static lk_phrase json_number(double value)
{
    return isfinite(value) ? lk_real_text(value) : lk_phrase_of("null");
}

static lk_phrase scores_text(const lk_scores *scores)
{
    lk_phrase text = lk_phrase_of("loss %.5g", lk_tally_mean(scores->loss));
    if (scores->metrics[0].samples > 0)
        lk_phrase_add(&text, ", metric %.5g", lk_tally_mean(scores->metrics[0]));
    return text;
}

static lk_job_progress progress_of(const lk_reporter *self, const lk_step_report *step)
{
    int64_t taken = step->progress->at.steps, steps = lk_max(self->rig->timetable.steps, taken);
    return (lk_job_progress){
        .size = sizeof(lk_job_progress),
        .step = taken,
        .epoch = step->epoch,
        .steps = steps,
        .loss = lk_tally_mean(step->progress->epoch.loss),
        .rate = step->scheduled->learners[0].rate,
        .samples_per_second = lk_pace_samples_per_second(&self->pace),
        .seconds_left = lk_training_is_over(self->rig->training)
                            ? 0
                            : lk_pace_seconds_for(&self->pace, steps - taken),
    };
}

static lk_phrase pace_text(const lk_job_progress *at)
{
    lk_phrase text = {""};
    if (isfinite(at->samples_per_second))
        lk_phrase_add(&text, "; %s samples/s", lk_amount_figure(at->samples_per_second).text);
    if (at->seconds_left > 0)
        lk_phrase_add(&text, ", %s left", lk_duration_figure(at->seconds_left).text);
    return text;
}

static bool line_is_due(const lk_reporter *self, const lk_step_report *step)
{
    double quiet = lk_now() - self->said_at;
    if (lk_training_is_over(self->rig->training))
        return true;
    if (step->ends_epoch || step->validation)
        return quiet >= SECONDS_BETWEEN_LINES / 10;
    return quiet >= SECONDS_BETWEEN_LINES && !self->rig->job->watcher;
}

static void say_progress(lk_reporter *self, const lk_step_report *step, bool is_measured)
{
    const lk_progress *progress = step->progress;
    const lk_log *log = &self->rig->job->log;
    int64_t skipped = self->skips += step->skipped;
    if (step->skipped &&
        (skipped & (skipped - 1)) == 0) /* the first, the second, the fourth, ... */
        lk_say(log,
               "warning: step %" PRId64
               " is skipped, as its loss or a gradient is not finite (%" PRId64 " so far): %s",
               progress->at.steps, progress->at.skipped_steps, step->culprit);
    lk_job_progress at = progress_of(self, step);
    bool speaks = line_is_due(self, step);
    if (speaks) {
        lk_say(log, "epoch %" PRId64 ", step %" PRId64 " of %s%" PRId64 ": %s%s%s%s", at.epoch,
               at.step, self->rig->timetable.dealer.batching.in_tokens ? "about " : "", at.steps,
               scores_text(&progress->epoch).text, step->validation ? "; validation: " : "",
               step->validation ? scores_text(step->validation).text : "", pace_text(&at).text);
        self->said_at = lk_now();
    }
    const lk_job *job = self->rig->job;
    if (job->watcher && (is_measured || speaks || at.step == self->first_step + 1))
        job->watcher(job->watcher_user, &at);
}

static lk_status add_field(lk_bytes *line, lk_phrase field)
{
    return lk_bytes_append(line, field.text, strlen(field.text));
}

/* A list of numbers takes one call for each. */
static lk_status add_to_list(lk_bytes *line, const char *key, size_t index, size_t count,
                             double value)
{
    lk_phrase start = index ? lk_phrase_of(", ") : lk_phrase_of(", \"%s\": [", key);
    lk_phrase_add(&start, "%s%s", json_number(value).text, index + 1 == count ? "]" : "");
    return add_field(line, start);
}

static lk_status add_validation(lk_bytes *line, const lk_scores *scores, size_t metrics)
{
    LK_TRY(add_field(line, lk_phrase_of(", \"validation\": {\"loss\": %s, \"metric\": %s",
                                        json_number(lk_tally_mean(scores->loss)).text,
                                        json_number(lk_tally_mean(scores->metrics[0])).text)));
    for (size_t i = 0; metrics > 1 && i < metrics; i++)
        LK_TRY(add_to_list(line, "metrics", i, metrics, lk_tally_mean(scores->metrics[i])));
    return add_field(line,
                     lk_phrase_of(", \"samples\": %" PRId64 "}", (int64_t)scores->loss.samples));
}

static lk_status add_fingerprints(lk_bytes *line, const lk_tensor_file *state)
{
    LK_TRY(add_field(line, lk_phrase_of(", \"" LK_FINGERPRINTS_KEY "\": \"")));
    LK_TRY(lk_fingerprints_write(state, line));
    return add_field(line, lk_phrase_of("\""));
}

static lk_status write_metrics(lk_reporter *self, const lk_step_report *step)
{
    const lk_rig *rig = self->rig;
    size_t learners = lk_attr_count(lk_attr_get(rig->settings, "learner"));
    lk_bytes *line = &self->line;
    line->count = 0;
    LK_TRY(add_field(line, lk_phrase_of("{\"step\": %" PRId64 ", \"epoch\": %" PRId64
                                        ", \"loss\": %s, \"rate\": %s",
                                        step->progress->at.steps, step->epoch,
                                        json_number(lk_tally_mean(step->scores->loss)).text,
                                        json_number(step->scheduled->learners[0].rate).text)));
    for (size_t i = 0; learners > 1 && i < learners; i++)
        LK_TRY(add_to_list(line, "rates", i, learners, step->scheduled->learners[i].rate));
    if (!lk_attr_is_number(rig->timetable.minibatch))
        LK_TRY(add_field(line, lk_phrase_of(", \"minibatch\": %" PRId64, step->minibatch)));
    if (step->validation)
        LK_TRY(add_validation(line, step->validation, rig->network.objective.metric_count));
    if (lk_report_needs_state(self))
        LK_TRY(add_fingerprints(line, &self->state.file));
    LK_TRY(add_field(line, lk_phrase_of("%s}", step->skipped ? ", \"skipped\": true" : "")));
    return lk_folder_add_metrics(self->folder, line->items);
}

bool lk_report_needs_state(const lk_reporter *self)
{
    return lk_get_int(lk_attr_get(self->rig->settings, "checkpoint"), "fingerprints");
}

lk_status lk_report_take_state(lk_reporter *self)
{
    return lk_report_needs_state(self) ? lk_rig_snapshot(self->rig, &self->state) : LK_OK;
}

lk_status lk_report_step(lk_reporter *self, const lk_step_report *step)
{
    if (lk_comm_rank(self->rig->job->comm) != 0)
        return LK_OK;
    bool is_measured = lk_pace_count(&self->pace, lk_now(), step->minibatch);
    say_progress(self, step, is_measured);
    lk_board_add_step(&self->events, self->rig, step,
                      is_measured ? lk_pace_samples_per_second(&self->pace) : NAN);
    return self->folder ? write_metrics(self, step) : LK_OK;
}

void lk_reporter_free(lk_reporter *reporter)
{
    lk_events_close(&reporter->events);
    free(reporter->line.items);
    lk_snapshot_free(&reporter->state);
    free(reporter->uses);
}

static lk_status put_section(lk_attr *map, const char *key, lk_attr **section)
{
    return lk_attr_put(map, key, *section = lk_attr_new(LK_ATTR_MAP));
}

static lk_status describe_data(const lk_rig *rig, lk_attr *section)
{
    lk_attr *skipped;
    for (int split = 0; split < LK_SPLITS; split++)
        if (rig->data[split])
            LK_TRY(lk_attr_put(section, lk_split_name(split),
                               lk_attr_text(lk_dataset_hash_text(rig->data[split]).text)));
    LK_TRY(put_section(section, "skipped", &skipped));
    for (int split = 0; split < LK_SPLITS; split++)
        if (rig->data[split])
            LK_TRY(lk_attr_put(skipped, lk_split_name(split),
                               lk_attr_int(lk_facts_of(rig->data[split])->skipped)));
    return LK_OK;
}

/* What the bits depend on, beside the job. */
static lk_status describe_setting(const lk_rig *rig, lk_attr *summary)
{
    lk_attr *section;
    const char *mpi = lk_comm_library(rig->job->comm);
    LK_TRY(put_section(summary, "data", &section));
    LK_TRY(describe_data(rig, section));
    LK_TRY(put_section(summary, "versions", &section));
    LK_TRY(lk_attr_put(section, "lockstep", lk_attr_text(lk_version())));
    LK_TRY(lk_attr_put(section, "compiler", lk_attr_text(__VERSION__)));
    LK_TRY(lk_attr_put(section, "libraries", lk_attr_text(rig->device->libraries.text)));
    if (mpi)
        LK_TRY(lk_attr_put(section, "mpi", lk_attr_text(mpi)));
    return lk_attr_put(summary, "hardware", lk_attr_text(rig->device->hardware.text));
}

static lk_status describe_training(const lk_reporter *self, lk_attr *summary)
{
    const lk_rig *rig = self->rig;
    const lk_progress *progress = lk_training_progress(rig->training);
    lk_throughput speed = lk_training_throughput(rig->training);
    int64_t bytes_sent = self->uses ? 0 : speed.bytes_sent;
    for (int rank = 0; self->uses && rank < lk_comm_size(rig->job->comm); rank++)
        bytes_sent += self->uses[rank].bytes_sent;
    const struct {
        const char *key;
        int64_t value;
    } counts[] = {
        {"steps", progress->at.steps},
        {"skipped_steps", progress->at.skipped_steps},
        {"resumed_from_step", self->first_step},
        {"ranks", lk_comm_size(rig->job->comm)},
        {"workers", workers_of(rig)},
        {"threads", rig->threads},
        {"parameters", parameter_count(rig->network.objective.loss->graph)},
        {"bytes_sent", bytes_sent},
    };
    for (size_t i = 0; i < LK_COUNT(counts); i++)
        LK_TRY(lk_attr_put(summary, counts[i].key, lk_attr_int(counts[i].value)));
    LK_TRY(
        lk_attr_put(summary, "samples_per_second",
                    lk_attr_real(speed.seconds > 0 ? (double)speed.samples / speed.seconds : 0)));
    LK_TRY(lk_attr_put(summary, "device", lk_attr_text(rig->device->backend->name)));
    LK_TRY(lk_attr_put(summary, "transport", lk_attr_text(rig->transport->ops->name)));
    LK_TRY(lk_attr_put(summary, "shared_memory", lk_attr_bool(rig->transport->shares_memory)));
    lk_attr *train;
    LK_TRY(put_section(summary, "train", &train));
    LK_TRY(lk_attr_put(train, "loss", lk_attr_real(lk_tally_mean(progress->epoch.loss))));
    return lk_attr_put(train, "metric", lk_attr_real(lk_tally_mean(progress->epoch.metrics[0])));
}

static bool ended_early(const lk_rig *rig)
{
    return lk_training_is_over(rig->training) &&
           !lk_timetable_is_over(&rig->timetable, &lk_training_progress(rig->training)->at);
}

static lk_status describe_validation(const lk_rig *rig, lk_attr *summary)
{
    const lk_validation *validation = lk_training_validation(rig->training);
    double best;
    int64_t best_step = lk_validation_best(validation, &best);
    lk_attr *section;
    LK_TRY(put_section(summary, "validation", &section));
    LK_TRY(lk_attr_put(section, "step", lk_attr_int((int64_t)validation->state.latest_step)));
    LK_TRY(lk_rig_report_scores(rig, &validation->state.latest, section));
    LK_TRY(lk_attr_put(section, "best_step", lk_attr_int(best_step)));
    return lk_attr_put(section, "best", lk_attr_real(best_step ? best : NAN));
}

static void say_outcome(const lk_rig *rig)
{
    const lk_validation *validation = lk_training_validation(rig->training);
    double best;
    int64_t best_step = lk_validation_best(validation, &best);
    if (ended_early(rig))
        lk_say(&rig->job->log, "ended early, after step %" PRId64 ": %s",
               lk_training_progress(rig->training)->at.steps,
               lk_validation_gives_up(validation) ? "validation has stopped improving"
                                                  : "a callback asked for it");
    if (validation->best_model && best_step)
        lk_say(&rig->job->log,
               "the model is that of step %" PRId64 ", with a validation %s of %.5g", best_step,
               lk_get_text(validation->settings, "watch"), best);
}

static lk_status describe(const lk_reporter *self, const lk_error *outcome, const lk_scores *test,
                          lk_attr *summary)
{
    bool failed = outcome->status != LK_OK && outcome->status != LK_INTERRUPTED;
    const char *status = failed ? "failed" : outcome->status == LK_OK ? "finished" : "interrupted";
    LK_TRY(lk_attr_put(summary, "status", lk_attr_text(status)));
    if (failed)
        LK_TRY(lk_attr_put(summary, "error", lk_attr_text(outcome->message)));
    LK_TRY(describe_training(self, summary));
    if (lk_attr_count(self->changes))
        LK_TRY(lk_attr_put(summary, "changes", lk_attr_copy(self->changes)));
    if (ended_early(self->rig))
        LK_TRY(lk_attr_put(summary, "ended_early", lk_attr_bool(true)));
    if (self->rig->data[LK_VALIDATION])
        LK_TRY(describe_validation(self->rig, summary));
    if (test) {
        lk_attr *section;
        LK_TRY(put_section(summary, "test", &section));
        LK_TRY(lk_rig_report_scores(self->rig, test, section));
    }
    LK_TRY(describe_setting(self->rig, summary));
    if (self->uses)
        LK_TRY(lk_uses_report(self->rig->job->comm, self->uses, LK_TIME_KINDS, summary));
    return lk_job_set_result(self->rig->job, summary, true);
}

lk_status lk_report_gather(lk_reporter *self)
{
    lk_training *training = self->rig->training;
    lk_throughput speed = lk_training_throughput(training);
    lk_rank_use own = {.bytes_sent = speed.bytes_sent, .peak_memory = lk_peak_memory()};
    lk_accounts_total(lk_training_accounts(training), speed.seconds, own.seconds);
    return lk_uses_gather(self->rig->job->comm, &own, &self->uses);
}

lk_status lk_report_end(lk_reporter *reporter, const lk_error *outcome, const lk_scores *test)
{
    lk_job *job = reporter->rig->job;
    lk_attr *summary = lk_attr_new(LK_ATTR_MAP);
    lk_status status = describe(reporter, outcome, test, summary);
    lk_attr_free(summary);
    LK_TRY(status);
    if (test)
        lk_board_add_test(&reporter->events, reporter->rig, test);
    if (reporter->folder)
        LK_TRY(lk_folder_write_summary(reporter->folder, job->result.items));
    if (outcome->status == LK_OK)
        say_outcome(reporter->rig);
    if (test)
        lk_say(&job->log, "test: %s, over %s samples", scores_text(test).text,
               lk_count_text((int64_t)test->loss.samples).text);
    if (outcome->status == LK_OK && reporter->folder)
        lk_say(&job->log, "the model is in %s", reporter->folder->model);
    return LK_OK;
}
