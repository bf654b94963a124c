/** Running a job file (docs/jobs.md). */
#ifndef LOCKSTEP_JOB_H
#define LOCKSTEP_JOB_H

#include "lockstep/comm.h"

#include <stddef.h>
#include <stdint.h>

typedef struct lk_job lk_job;

/** Reads and checks a job, with `count` overrides of the form "dotted.key=YAML value".
 *
 * Collective: rank 0 reads the file, and all return the same status.
 * Ownership: borrows `comm`, which must outlive the job. Free `*out` with lk_job_destroy().
 * Errors (`*out` is NULL): LK_ERR_ARGUMENT, with the place of the mistake; LK_ERR_MISMATCH if the
 * ranks' overrides differ in more than threads, GPUs and where the data lie.
 */
LK_API lk_status lk_job_load(lk_comm *comm, const char *path, const char *const overrides[],
                             size_t count, lk_job **out);
LK_API void lk_job_destroy(lk_job *job);

/** The job's `distributed.timeout` in seconds, for lk_comm_create(), which comes before the job can
 * be loaded. Not collective. A rank that cannot read it at `path`, which may be NULL, gets that of
 * the overrides, or else the default. */
LK_API double lk_job_timeout(const char *path, const char *const overrides[], size_t count);

/** Sets what concerns this start, and not the job. Options that are left out stay as they are.
 *
 * Not collective: rank 0's count.
 * Options: `allow_changes` (false), to resume a run whose job or data have changed; `time_left`,
 * after which the process will be killed, so that it stops before, as for `training.time_limit`;
 * `profile` (false), to time every op and write a trace (docs/tools.md).
 */
LK_API lk_status lk_job_set_options(lk_job *job, const char *options);

/** Receives a line of progress, without its newline, on rank 0. */
typedef void lk_log_fn(void *user, const char *line);

/** A job is silent until it is given a log. */
LK_API void lk_job_set_log(lk_job *job, lk_log_fn *log, void *user);

/** Where a training stands. The library owns it, and later releases may add fields at the end. */
typedef struct lk_job_progress {
    size_t size;               /**< Of this struct, in the library that made it. */
    int64_t step, epoch;       /**< Of the latest step, from 1. */
    int64_t steps;             /**< Of the whole run; an estimate for minibatches of tokens. */
    double loss;               /**< The mean over this epoch so far. */
    double rate;               /**< The first learner's. */
    double samples_per_second; /**< Of late; NaN until it has been measured. */
    double seconds_left;       /**< At that speed; NaN likewise. */
} lk_job_progress;

typedef void lk_job_progress_fn(void *user, const lk_job_progress *progress);

/** Has rank 0 call `watcher` after the first step, after the last, and a few times a second between
 * them. The log then tells only of epochs and validations. NULL takes the watcher away. */
LK_API void lk_job_set_progress(lk_job *job, lk_job_progress_fn *watcher, void *user);

/** Trains into the run's `folder`, or resumes from it. NULL stands for runs/ and the job's name.
 *
 * Collective: all return the same status, unless it is LK_ERR_COMM or LK_ERR_TIMEOUT.
 * Errors: LK_ERR_ARGUMENT, LK_ERR_SHAPE, LK_ERR_DATA or LK_ERR_NOMEM for a job that cannot run;
 * LK_ERR_MISMATCH if the folder holds a run of another job; LK_INTERRUPTED after lk_job_stop().
 */
LK_API lk_status lk_job_train(lk_job *job, const char *folder);

/** Does all that lk_job_train() does before its first step, but leaves `folder` as it is. Rank 0's
 * `each` receives the lines of the shapes, the data, the memory and the steps.
 *
 * Collective. Errors: those of lk_job_train(), for a job that cannot start.
 */
LK_API lk_status lk_job_dry_run(lk_job *job, const char *folder, lk_log_fn *each, void *user);

/** Evaluates `model`, a file or a run's folder, on the job's test data. Collective. */
LK_API lk_status lk_job_evaluate(lk_job *job, const char *model);

/** Gives `each` the job's data as the model gets them, unshuffled: a line of JSON for each
 * sequence.
 *
 * Collective: only rank 0 reads. The job needs only `inputs` and `data`.
 * Options: `split` (train); `limit`, the most sequences; `summary` (false), for one JSON text with
 * their counts, lengths, ranges and class balance instead.
 */
LK_API lk_status lk_job_read(lk_job *job, const char *options, lk_log_fn *each, void *user);

/** Writes those data into a cbf file, with a stream for each input. It appears whole or not at all.
 *
 * Collective: only rank 0 reads and writes. Options: `split` (train).
 */
LK_API lk_status lk_job_convert(lk_job *job, const char *path, const char *options);

/** The result of the latest training, evaluation, verification or benchmark, as JSON; NULL before
 * the first. It lives until the next of those calls. */
LK_API const char *lk_job_result(const lk_job *job);

/** Asks all ranks to write a checkpoint and stop. Any one rank may call it, from any thread or from
 * a signal handler. */
LK_API void lk_job_stop(lk_job *job);

/** Calls `each` with the JSON Schema (draft 7) of a job file, with the ops that are known by now.
 * Not collective. */
LK_API lk_status lk_job_schema(lk_log_fn *each, void *user);

/** Examines the ranks and their links. Rank 0's `each` receives the report, line by line.
 *
 * Collective. The overrides may set `device`, `exclude_gpus`, `distributed.transport` and
 * `distributed.timeout`, as in a job.
 * Errors: LK_ERR_DEVICE if an all-reduce gives a wrong sum, and any that a job's start can meet.
 */
LK_API lk_status lk_doctor(lk_comm *comm, const char *const overrides[], size_t count,
                           lk_log_fn *each, void *user);

#endif
