/* The course of a benchmark, and what its report says of the set-up. */
#include "job/bench.h"

#include "base/build.h"
#include "base/file.h"
#include "base/options.h"
#include "base/pulse.h"
#include "base/yaml.h"
#include "job/rehearsal.h"
#include "lockstep/diagnosis.h"

static const char STANDARD_JOB[] =
    "inputs: {image: {shape: [784]}, label: {classes: 10}}\n"
    "data: {train: [{format: synthetic, count: 8192}]}\n"
    "model:\n"
    "  layers:\n"
    "    - {op: dense, in: image, units: 1024, activation: relu, repeat: 2}\n"
    "    - {op: dense, units: 10, name: scores}\n"
    "loss: {op: cross_entropy_with_softmax, in: [scores, label]}\n"
    "learner: {type: adam, rate: 0.0001}\n"
    "training: {minibatch: 256, epochs: 1}\n";

static const lk_option option_table[] = {
    {"warm_up", LK_OPTION_COUNT, "10", "steps that are not timed"},
    {"repeats", LK_OPTION_COUNT, "5", "of the timed steps"},
    {"steps", LK_OPTION_COUNT, "null", "of a repeat"},
    {"seconds", LK_OPTION_POSITIVE, "1", "of a repeat, about"},
    {"latency", LK_OPTION_POSITIVE, "null", "to predict for, in seconds"},
    {"bandwidth", LK_OPTION_POSITIVE, "null", "to predict for, in bytes a second"},
    {"out", LK_OPTION_TEXT, "null", "a file for the JSON"},
    {0},
};

lk_status lk_job_load_standard(lk_comm *comm, const char *const overrides[], size_t count,
                               lk_job **out)
{
    return lk_job_load_text(comm, "the standard job", STANDARD_JOB, overrides, count, out);
}

static lk_status put_texts(lk_attr *report, const char *key, const char *const pairs[][2],
                           size_t count)
{
    lk_attr *map = report;
    if (key)
        LK_TRY(lk_attr_put(report, key, map = lk_attr_new(LK_ATTR_MAP)));
    for (size_t i = 0; i < count; i++)
        if (pairs[i][1])
            LK_TRY(lk_attr_put(map, pairs[i][0], lk_attr_text(pairs[i][1])));
    return LK_OK;
}

static lk_status describe_environment(lk_attr *report)
{
    static const char *const names[] = {"LOCKSTEP_CPU_ISA", "DNNL_MAX_CPU_ISA", "OPENBLAS_CORETYPE",
                                        "LOCKSTEP_CUDA_GRAPHS", "CUDA_VISIBLE_DEVICES"};
    lk_attr *map;
    LK_TRY(lk_attr_put(report, "environment", map = lk_attr_new(LK_ATTR_MAP)));
    for (size_t i = 0; i < LK_COUNT(names); i++) {
        const char *value = getenv(names[i]);
        if (value)
            LK_TRY(lk_attr_put(map, names[i], lk_attr_text(value)));
    }
    return LK_OK;
}

/* Before the job is changed for the timing. */
static lk_status describe_setup(const lk_bench *b)
{
    const lk_rig *rig = &b->rig;
    const lk_device *device = rig->device;
    lk_phrase build = lk_build_text(), data = lk_dataset_hash_text(rig->data[LK_TRAIN]);
    lk_bytes job = {0};
    lk_status status = lk_yaml_write(rig->settings, &job);
    const char *const texts[][2] = {
        {"name", rig->job->path},
        {"job", job.items},
        {"data", data.text},
        {"device", device->backend->name},
        {"hardware", device->hardware.text},
        {"transport", rig->transport->ops->name},
    };
    if (status == LK_OK)
        status = put_texts(b->report, NULL, texts, LK_COUNT(texts));
    free(job.items);
    LK_TRY(status);
    const char *const versions[][2] = {{"lockstep", build.text},
                                       {"compiler", __VERSION__},
                                       {"libraries", device->libraries.text},
                                       {"mpi", lk_comm_library(b->comm)}};
    LK_TRY(put_texts(b->report, "versions", versions, LK_COUNT(versions)));
    LK_TRY(describe_environment(b->report));
    int64_t workers = lk_get_int(lk_attr_get(rig->settings, "distributed"), "workers");
    return lk_findings_put(b->report, (const lk_finding[]){{"ranks", lk_comm_size(b->comm), true},
                                                           {"workers", (double)workers, true},
                                                           {"threads", rig->threads, true},
                                                           {0}});
}

static lk_status read_options(lk_bench *b, const char *options, lk_attr **given)
{
    LK_TRY(lk_options_read(options, option_table, "bench", given));
    b->options = (lk_bench_options){
        lk_min(lk_get_int(*given, "warm_up"), INT32_MAX),
        lk_get_int(*given, "repeats"),
        lk_get_int(*given, "steps"),
        lk_get_real(*given, "seconds"),
        lk_get_real(*given, "latency"),
        lk_get_real(*given, "bandwidth"),
    };
    const char *path = lk_get_text(*given, "out");
    if (path && lk_is_folder(path))
        return lk_fail(LK_ERR_ARGUMENT, "%s is a folder; give a file for the JSON", path);
    lk_draft trial = {0}; /* so that a bad path shows before the waiting */
    lk_status status = path ? lk_draft_open(&trial, path) : LK_OK;
    (void)lk_draft_close(&trial, LK_INTERRUPTED);
    return status;
}

static lk_status prepare(lk_bench *b)
{
    LK_TRY(b->rig.device->backend->event_create(b->rig.device, &b->event));
    return (b->report = lk_attr_new(LK_ATTR_MAP)) ? describe_setup(b) : LK_ERR_NOMEM;
}

static lk_status measure(lk_bench *b)
{
    const lk_log *log = &b->rig.job->log;
    LK_TRY(lk_comm_broadcast_value(b->comm, &b->options, sizeof b->options));
    LK_TRY(lk_rehearsal_open(&b->rig, 0));
    LK_TRY(lk_comm_agree(b->comm, prepare(b)));
    lk_say(log, "timing the steps");
    LK_TRY(lk_bench_steps(b));
    lk_say(log, "timing the peak and the collectives");
    LK_TRY(lk_bench_peak(b));
    return lk_bench_links(b);
}

static lk_status deliver(lk_bench *b, lk_attr *given, const lk_log *out)
{
    lk_job *job = b->rig.job;
    LK_TRY(lk_bench_predict(b));
    LK_TRY(lk_attr_put(given, "steps", lk_attr_int(b->options.steps)));
    LK_TRY(lk_attr_put(b->report, "options", lk_attr_copy(given)));
    lk_settings_remove(b->report, "options.out");
    LK_TRY(lk_job_set_result(job, b->report, true));
    lk_bench_print(b->report, out);
    const char *path = lk_get_text(given, "out");
    return path ? lk_file_replace(path, job->result.items, job->result.count) : LK_OK;
}

lk_status lk_job_bench(lk_job *job, const char *options, lk_log_fn *each, void *user)
{
    if (!job)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_bench: the job is NULL");
    lk_bench b = {{job, .host = &b.host}, .comm = job->comm};
    bool leads = lk_comm_rank(b.comm) == 0;
    lk_attr *given = NULL;
    job->result.count = 0;
    lk_phase outer = lk_phase_begin("running a benchmark");
    lk_status status = lk_comm_agree(b.comm, leads ? read_options(&b, options, &given) : LK_OK);
    if (status == LK_OK)
        status = measure(&b);
    if (status == LK_OK)
        status = lk_comm_agree(b.comm, leads ? deliver(&b, given, &(lk_log){each, user}) : LK_OK);
    lk_error outcome;
    lk_error_keep(&outcome, status);
    lk_event_destroy(b.rig.device, b.event);
    lk_rig_close(&b.rig);
    lk_attr_free(b.report);
    lk_attr_free(given);
    lk_phase_end(outer);
    return lk_error_raise(&outcome);
}
