/* Loading a job file. */
#include "job/job.h"

#include "base/file.h"
#include "base/json.h"
#include "base/options.h"
#include "base/yaml.h"
#include "comm/comm.h"

#include <errno.h>
#include <string.h>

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
    if (status == LK_OK && (status = lk_text_to_utf8(&text)) != LK_OK)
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

static lk_status load(lk_job *job, const char *const overrides[], size_t count)
{
    lk_comm *comm = job->comm;
    lk_bytes message = {0};
    lk_status status =
        lk_comm_agree(comm, lk_comm_rank(comm) ? LK_OK : read_job(job->path, &message));
    if (status == LK_OK)
        status = lk_comm_broadcast(comm, &message);
    if (status == LK_OK)
        status = lk_comm_agree(comm, interpret(job, &message, overrides, count));
    free(message.items);
    return status;
}

lk_status lk_job_load(lk_comm *comm, const char *path, const char *const overrides[], size_t count,
                      lk_job **out)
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
    lk_status status = load(job, overrides, count);
    if (status == LK_OK)
        *out = job;
    else
        lk_job_destroy(job);
    return status;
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

void lk_job_set_log(lk_job *job, lk_log_fn *log, void *user)
{
    if (!job || lk_comm_rank(job->comm) != 0)
        return;
    job->log = (lk_log){log, user};
    lk_comm_set_log(job->comm, job->log);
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
