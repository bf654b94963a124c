/* Loading a job file. */
#include "job/job.h"

#include "base/clock.h"
#include "base/encoding.h"
#include "base/file.h"
#include "base/json.h"
#include "base/options.h"
#include "base/pulse.h"
#include "base/yaml.h"
#include "comm/comm.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_JOB_BYTES = 1 << 20 };

/* Gives the absolute folder, a NUL, and the text. */
static lk_status read_job(const char *path, lk_bytes *message)
{
    lk_bytes text = {0};
    char *folder = lk_path_folder(path), *absolute = NULL;
    lk_status status = folder ? lk_file_read(path, MAX_JOB_BYTES + 1, &text) : LK_ERR_NOMEM;
    if (status == LK_OK && text.count > MAX_JOB_BYTES)
        status = lk_fail_at(LK_ERR_ARGUMENT, path,
                            "the file is too large for a job: the limit is 1 MiB");
    if (status == LK_OK && (status = lk_text_to_utf8(&text, MAX_JOB_BYTES)) != LK_OK)
        lk_error_add_context(NULL, "%s", path);
    if (status == LK_OK && !(absolute = realpath(folder, NULL)))
        status = lk_fail(LK_ERR_DATA, "cannot find %s: %s", folder, strerror(errno));
    if (status == LK_OK)
        status = lk_bytes_append(message, absolute, strlen(absolute) + 1);
    if (status == LK_OK)
        status = lk_bytes_append(message, text.items, text.count);
    free(text.items);
    free(absolute);
    free(folder);
    return status;
}

static lk_status interpret(lk_job *job, const lk_bytes *message, const char *const overrides[],
                           size_t count)
{
    const char *folder = message->items;
    size_t start = strlen(folder) + 1;
    LK_TRY(lk_yaml_parse_file(job->path, message->items + start, message->count - start,
                              &job->settings));
    lk_attr *settings = job->settings;
    if (settings->kind == LK_ATTR_NULL ||
        (settings->kind == LK_ATTR_MAP && !settings->children.count))
        return lk_fail_at(
            LK_ERR_ARGUMENT, job->path,
            "the job is empty; it needs inputs, data, model, loss, learner and training");
    for (size_t i = 0; settings->kind == LK_ATTR_MAP && i < count; i++)
        LK_TRY(lk_job_override(settings, overrides[i] ? overrides[i] : ""));
    return lk_job_check(settings, folder);
}

lk_status lk_path_resolve(lk_attr *path, const char *folder)
{
    char *absolute = lk_path_join(folder, path->text);
    if (!absolute)
        return LK_ERR_NOMEM;
    free(path->text);
    path->text = absolute;
    return LK_OK;
}

void lk_settings_remove(lk_attr *settings, const char *path)
{
    size_t length = strcspn(path, ".");
    for (size_t i = settings->children.count; i-- > 0;) {
        lk_attr *child = settings->children.items[i];
        if (settings->kind == LK_ATTR_LIST)
            lk_settings_remove(child, path);
        else if (*path != '*' && (strncmp(child->key, path, length) != 0 || child->key[length]))
            continue;
        else if (path[length])
            lk_settings_remove(child, path + length + 1);
        else
            lk_attr_remove(settings, child->key);
    }
}

/* Both went through JSON, to be in the same form. */
static lk_status compare(const lk_bytes *first, const lk_bytes *own, const char *complaint,
                         const char *advice)
{
    lk_attr *firsts = NULL, *owns = NULL;
    lk_phrase difference;
    lk_status status = lk_json_parse(first->items, first->count, &firsts);
    if (status == LK_OK)
        status = lk_json_parse(own->items, own->count, &owns);
    if (status == LK_OK && lk_attr_differs(firsts, owns, &difference))
        status = lk_fail(LK_ERR_MISMATCH, "%s: %s; %s", complaint, difference.text, advice);
    lk_attr_free(firsts);
    lk_attr_free(owns);
    return status;
}

lk_status lk_settings_check_same(lk_comm *comm, const lk_attr *settings, const char *complaint,
                                 const char *advice)
{
    lk_bytes own = {0}, first = {0};
    lk_status status = settings ? lk_json_write(settings, false, &own) : LK_ERR_NOMEM;
    status = lk_comm_agree(comm, status == LK_OK ? lk_bytes_append(&first, own.items, own.count)
                                                 : status);
    if (status == LK_OK)
        status = lk_comm_broadcast(comm, &first);
    if (status == LK_OK)
        status = lk_comm_agree(comm, compare(&first, &own, complaint, advice));
    free(own.items);
    free(first.items);
    return status;
}

/* All have rank 0's file, but each its own overrides. */
static lk_status check_same_job(const lk_job *job)
{
    static const char *const of_a_host[] = {"threads", "exclude_gpus", "data.root", "data.threads",
                                            "data.*.path"};
    lk_attr *shared = lk_attr_copy(job->settings);
    for (size_t i = 0; shared && i < LK_COUNT(of_a_host); i++)
        lk_settings_remove(shared, of_a_host[i]);
    lk_status status = lk_settings_check_same(job->comm, shared, "its job differs from rank 0's",
                                              "give all ranks the same arguments");
    lk_attr_free(shared);
    return status;
}

static lk_status wrap_text(const char *text, lk_bytes *message)
{
    LK_TRY(lk_bytes_append(message, ".", sizeof "."));
    return lk_bytes_append(message, text, strlen(text));
}

static lk_status load(lk_job *job, const char *text, const char *const overrides[], size_t count)
{
    lk_comm *comm = job->comm;
    lk_bytes message = {0};
    lk_status status = lk_comm_agree(comm, lk_comm_rank(comm) ? LK_OK
                                           : text             ? wrap_text(text, &message)
                                                              : read_job(job->path, &message));
    if (status == LK_OK)
        status = lk_comm_broadcast(comm, &message);
    if (status == LK_OK)
        status = lk_comm_agree(comm, interpret(job, &message, overrides, count));
    free(message.items);
    return status == LK_OK && lk_comm_size(comm) > 1 ? check_same_job(job) : status;
}

static lk_attr *peek(const char *path)
{
    struct stat about; /* a pipe can be read only once */
    lk_bytes message = {0};
    lk_attr *settings = NULL;
    if (path && stat(path, &about) == 0 && S_ISREG(about.st_mode) &&
        read_job(path, &message) == LK_OK) {
        size_t start = strlen(message.items) + 1;
        (void)lk_yaml_parse_file(path, message.items + start, message.count - start, &settings);
    }
    free(message.items);
    return settings ? settings : lk_attr_new(LK_ATTR_MAP);
}

/* Any mistake is left for lk_job_load() to report. */
double lk_job_timeout(const char *path, const char *const overrides[], size_t count)
{
    lk_attr *settings = peek(path);
    for (size_t i = 0; settings && settings->kind == LK_ATTR_MAP && overrides && i < count; i++)
        (void)lk_job_override(settings, overrides[i] ? overrides[i] : "");
    double timeout = lk_get_seconds(lk_attr_get(settings, "distributed"), "timeout");
    lk_attr_free(settings);
    return timeout > 0 && isfinite(timeout) ? timeout : LK_DEFAULT_TIMEOUT;
}

lk_status lk_job_load(lk_comm *comm, const char *path, const char *const overrides[], size_t count,
                      lk_job **out)
{
    return lk_job_load_text(comm, path, NULL, overrides, count, out);
}

lk_status lk_job_load_text(lk_comm *comm, const char *path, const char *text,
                           const char *const overrides[], size_t count, lk_job **out)
{
    if (!comm || !path || !out || (count && !overrides))
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_load: an argument is NULL");
    *out = NULL;
    lk_job *job = lk_alloc(1, sizeof *job);
    if (!job || !(job->path = lk_format("%s", path))) {
        free(job);
        return lk_comm_agree(comm, LK_ERR_NOMEM);
    }
    job->comm = comm;
    job->loaded_at = lk_now();
    lk_phase outer = lk_phase_begin("reading the job");
    lk_status status = load(job, text, overrides, count);
    lk_phase_end(outer);
    if (status == LK_OK)
        *out = job;
    else
        lk_job_destroy(job);
    return status;
}

lk_status lk_job_require_training(const lk_attr *settings)
{
    static const char *const needed[] = {"model", "loss", "learner", "training"};
    for (size_t i = 0; i < LK_COUNT(needed); i++)
        LK_TRY(lk_job_require(settings, NULL, needed[i], "train"));
    if (lk_attr_get(settings, "validation"))
        LK_TRY(lk_job_require(settings, "data", "validation", "validate"));
    return lk_job_require(settings, "data", "train", "train");
}

lk_status lk_job_require_end(const lk_attr *settings)
{
    const lk_attr *training = lk_attr_get(settings, "training");
    if (lk_attr_get(training, "epochs") || lk_attr_get(training, "steps"))
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, training->place,
                      "training needs 'epochs' or 'steps', to know when to end");
}

void lk_job_destroy(lk_job *job)
{
    if (!job)
        return;
    if (job->log.write)
        lk_comm_set_log(job->comm, (lk_log){0});
    lk_attr_free(job->settings);
    free(job->result.items);
    free(job->path);
    free(job);
}

lk_status lk_job_set_options(lk_job *job, const char *options)
{
    static const lk_option table[] = {
        {"allow_changes", LK_OPTION_BOOL, "null", "resume a run whose job or data have changed"},
        {"profile", LK_OPTION_BOOL, "null", "time every op, and write a trace"},
        {"time_left", LK_OPTION_DURATION, "null", "until the process will be killed"},
        {0},
    };
    if (!job)
        return lk_fail(LK_ERR_ARGUMENT, "lk_job_set_options: the job is NULL");
    lk_attr *given;
    LK_TRY(lk_options_read(options, table, "a job's start", &given));
    if (lk_attr_get(given, "allow_changes"))
        job->allow_changes = lk_get_int(given, "allow_changes");
    if (lk_attr_get(given, "profile"))
        job->profile = lk_get_int(given, "profile");
    if (lk_attr_get(given, "time_left"))
        job->killed_at = lk_now() + lk_get_seconds(given, "time_left");
    lk_attr_free(given);
    return LK_OK;
}

void lk_job_set_log(lk_job *job, lk_log_fn *log, void *user)
{
    if (!job || lk_comm_rank(job->comm) != 0)
        return;
    job->log = (lk_log){log, user};
    lk_comm_set_log(job->comm, job->log);
}

void lk_job_set_progress(lk_job *job, lk_job_progress_fn *watcher, void *user)
{
    if (!job)
        return;
    job->watcher = watcher;
    job->watcher_user = user;
}

void lk_job_stop(lk_job *job)
{
    if (job)
        atomic_store(&job->stop, true);
}

lk_status lk_job_set_result(lk_job *job, const lk_attr *result, bool indented)
{
    job->result.count = 0;
    return lk_json_write(result, indented, &job->result);
}

const char *lk_job_result(const lk_job *job)
{
    return job && job->result.count ? job->result.items : NULL;
}
