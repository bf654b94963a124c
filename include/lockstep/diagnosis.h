/** Proving a job's bits, and measuring its speed (docs/tools.md). */
#ifndef LOCKSTEP_DIAGNOSIS_H
#define LOCKSTEP_DIAGNOSIS_H

#include "lockstep/job.h"

#include <stdbool.h>

/** Trains the job, which is usually the `job.yaml` in `folder`, and sets `*same` to whether it
 * gives the losses, the checkpoints and the model of the run there. It writes nothing.
 *
 * Collective, on any number of ranks: only rank 0 reads the folder, and its options count. There,
 * the job's log gets the verdict, and lk_job_result() has it as JSON.
 * Options: `from` and `to`, the steps of two checkpoints; by default the run's start and end.
 * Errors: LK_ERR_ARGUMENT for a step without a checkpoint; LK_ERR_DATA for a folder with nothing
 * to compare, or a damaged file; any of lk_job_train(). A difference is no error.
 */
LK_API lk_status lk_job_verify(lk_job *job, const char *folder, const char *options, bool *same);

/** Times the job's training steps, the device's peak and the collectives, and predicts the scaling.
 *
 * Collective: rank 0's options count. There, `each` gets the lines of a table unless it is NULL,
 * and lk_job_result() has the report as JSON.
 * Options: `warm_up` (10) steps; `repeats` (5), each of `steps`, or else of about `seconds` (1);
 * `latency` in seconds and `bandwidth` in bytes a second, to predict for instead of the measured;
 * `out`, a file for the JSON.
 * Errors: any of lk_job_train().
 */
LK_API lk_status lk_job_bench(lk_job *job, const char *options, lk_log_fn *each, void *user);

/** As lk_job_load(), for the perceptron on synthetic data that `lockstep bench` takes by default.
 */
LK_API lk_status lk_job_load_standard(lk_comm *comm, const char *const overrides[], size_t count,
                                      lk_job **out);

#endif
