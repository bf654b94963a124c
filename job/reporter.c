#include "job/reporter.h"

#include "base/clock.h"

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
    int64_t minibatch = lk_get_int(lk_attr_get(rig->settings, "training"), "minibatch");
    reporter->first_step = lk_session_progress(rig->session)->at.steps;
    reporter->said_at = lk_now();
    lk_say(log,
           "%s parameters, %s samples; %" PRId64 " worker%s on %" PRId64
           " rank%s; %s: %s, %d thread%s a rank",
           lk_count_text(parameter_count(rig->network.graph)).text,
           lk_count_text(lk_dataset_count(rig->train)).text, workers, plural(workers), ranks,
           plural(ranks), rig->device->backend->name, rig->device->hardware.text, rig->threads,
           plural(rig->threads));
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

static lk_phrase json_number(double value)
{
    return isfinite(value) ? lk_real_text(value) : lk_phrase_of("null");
}

static lk_phrase scores_text(lk_tally loss, lk_tally metric)
{
    lk_phrase text = lk_phrase_of("loss %.5g", lk_tally_mean(loss));
    if (metric.samples > 0)
        lk_phrase_add(&text, ", metric %.5g", lk_tally_mean(metric));
    return text;
}

lk_status lk_report_step(void *reporter, const lk_step_report *step)
{
    lk_reporter *self = reporter;
    const lk_progress *progress = step->progress;
    if (!self->folder)
        return LK_OK;
    const lk_log *log = &self->rig->job->log;
    int64_t total = lk_session_total_steps(self->rig->session),
            skipped = progress->at.skipped_steps;
    if (step->skipped &&
        (skipped & (skipped - 1)) == 0) /* the first, the second, the fourth, ... */
        lk_say(log,
               "warning: step %" PRId64
               " is skipped, as its loss or a gradient is not finite (%" PRId64 " so far)",
               progress->at.steps, skipped);
    double quiet = lk_now() - self->said_at;
    if (quiet >= SECONDS_BETWEEN_LINES / (step->ends_epoch ? 10 : 1) ||
        progress->at.steps == total) {
        lk_say(log, "epoch %" PRId64 ", step %" PRId64 " of %" PRId64 ": %s", step->epoch,
               progress->at.steps, total,
               scores_text(progress->epoch.loss, progress->epoch.metric).text);
        self->said_at = lk_now();
    }
    return lk_folder_add_metrics(
        self->folder,
        lk_phrase_of("{\"step\": %" PRId64 ", \"epoch\": %" PRId64
                     ", \"loss\": %s, \"rate\": %s%s}",
                     progress->at.steps, step->epoch, json_number(step->loss).text,
                     json_number(step->rate).text, step->skipped ? ", \"skipped\": true" : "")
            .text);
}

lk_status lk_report_sync(void *reporter)
{
    const lk_reporter *self = reporter;
    return self->folder ? lk_folder_sync_metrics(self->folder) : LK_OK;
}

static lk_status put_section(lk_attr *map, const char *key, lk_attr **section)
{
    return lk_attr_put(map, key, *section = lk_attr_new(LK_ATTR_MAP));
}

/* What the bits depend on, beside the job. */
static lk_status describe_setting(const lk_rig *rig, lk_attr *summary)
{
    lk_attr *section;
    const char *mpi = lk_comm_library(rig->job->comm);
    LK_TRY(put_section(summary, "data", &section));
    LK_TRY(lk_attr_put(section, "train", lk_attr_text(lk_dataset_hash_text(rig->train).text)));
    if (rig->test)
        LK_TRY(lk_attr_put(section, "test", lk_attr_text(lk_dataset_hash_text(rig->test).text)));
    LK_TRY(put_section(summary, "versions", &section));
    LK_TRY(lk_attr_put(section, "lockstep", lk_attr_text(lk_version())));
    LK_TRY(lk_attr_put(section, "compiler", lk_attr_text(__VERSION__)));
    LK_TRY(lk_attr_put(section, "libraries", lk_attr_text(rig->device->libraries.text)));
    if (mpi)
        LK_TRY(lk_attr_put(section, "mpi", lk_attr_text(mpi)));
    return lk_attr_put(summary, "hardware", lk_attr_text(rig->device->hardware.text));
}

static lk_status describe_training(const lk_reporter *self, int64_t bytes_sent, lk_attr *summary)
{
    const lk_rig *rig = self->rig;
    const lk_progress *progress = lk_session_progress(rig->session);
    lk_throughput speed = lk_session_throughput(rig->session);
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
        {"parameters", parameter_count(rig->network.graph)},
        {"bytes_sent", bytes_sent},
    };
    for (size_t i = 0; i < LK_COUNT(counts); i++)
        LK_TRY(lk_attr_put(summary, counts[i].key, lk_attr_int(counts[i].value)));
    LK_TRY(
        lk_attr_put(summary, "samples_per_second",
                    lk_attr_real(speed.seconds > 0 ? (double)speed.samples / speed.seconds : 0)));
    LK_TRY(lk_attr_put(summary, "device", lk_attr_text(rig->device->backend->name)));
    LK_TRY(lk_attr_put(summary, "transport", lk_attr_text(rig->transport->ops->name)));
    lk_attr *train;
    LK_TRY(put_section(summary, "train", &train));
    LK_TRY(lk_attr_put(train, "loss", lk_attr_real(lk_tally_mean(progress->epoch.loss))));
    return lk_attr_put(train, "metric", lk_attr_real(lk_tally_mean(progress->epoch.metric)));
}

static lk_status describe(const lk_reporter *self, const lk_error *outcome, int64_t bytes_sent,
                          const lk_scores *test, lk_attr *summary)
{
    bool failed = outcome->status != LK_OK && outcome->status != LK_INTERRUPTED;
    const char *status = failed ? "failed" : outcome->status == LK_OK ? "finished" : "interrupted";
    LK_TRY(lk_attr_put(summary, "status", lk_attr_text(status)));
    if (failed)
        LK_TRY(lk_attr_put(summary, "error", lk_attr_text(outcome->message)));
    LK_TRY(describe_training(self, bytes_sent, summary));
    if (test) {
        lk_attr *section;
        LK_TRY(put_section(summary, "test", &section));
        LK_TRY(lk_rig_report_scores(self->rig, test, section));
    }
    LK_TRY(describe_setting(self->rig, summary));
    return lk_job_set_result(self->rig->job, summary, true);
}

lk_status lk_report_end(const lk_reporter *reporter, const lk_error *outcome, int64_t bytes_sent,
                        const lk_scores *test)
{
    lk_job *job = reporter->rig->job;
    lk_attr *summary = lk_attr_new(LK_ATTR_MAP);
    lk_status status = describe(reporter, outcome, bytes_sent, test, summary);
    lk_attr_free(summary);
    if (status != LK_OK || !reporter->folder)
        return status;
    LK_TRY(lk_folder_write_summary(reporter->folder, job->result.items));
    if (test)
        lk_say(&job->log, "test: %s, over %s samples",
               scores_text(test->loss, test->metrics[0]).text,
               lk_count_text((int64_t)test->loss.samples).text);
    if (outcome->status == LK_OK)
        lk_say(&job->log, "the model is in %s", reporter->folder->model);
    return LK_OK;
}
