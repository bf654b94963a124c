/** Running a job file (docs/jobs.md). */
#ifndef LOCKSTEP_JOB_H
#define LOCKSTEP_JOB_H

#include "lockstep/comm.h"

#include <stddef.h>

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

/** Trains into the run's `folder`, or resumes from it. NULL stands for runs/ and the job's name.
 *
 * Collective: all return the same status, unless it is LK_ERR_COMM or LK_ERR_TIMEOUT.
 * Errors: LK_ERR_ARGUMENT, LK_ERR_SHAPE, LK_ERR_DATA or LK_ERR_NOMEM for a job that cannot run;
 * LK_ERR_MISMATCH if the folder holds a run of another job; LK_INTERRUPTED after lk_job_stop().
 */
LK_API lk_status lk_job_train(lk_job *job, const char *folder);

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

/** Examines the ranks and their links. Rank 0's `each` receives the report, line by line.
 *
 * Collective. The overrides may set `device`, `exclude_gpus`, `distributed.transport` and
 * `distributed.timeout`, as in a job.
 * Errors: LK_ERR_DEVICE if an all-reduce gives a wrong sum, and any that a job's start can meet.
 */
LK_API lk_status lk_doctor(lk_comm *comm, const char *const overrides[], size_t count,
                           lk_log_fn *each, void *user);

#endif
