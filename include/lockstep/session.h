/** A training session: epochs, validation, checkpoints and a final test (docs/training.md).
 *
 * It is what runs a job. Make one of a job to add callbacks or a rule to it, or of your own graph
 * and values.
 */
#ifndef LOCKSTEP_SESSION_H
#define LOCKSTEP_SESSION_H

#include "lockstep/data.h"
#include "lockstep/graph.h"
#include "lockstep/job.h"
#include "lockstep/learner.h"
#include "lockstep/report.h"
#include "lockstep/value.h"

typedef struct lk_session lk_session;

/** Creates a session that minimises `loss`. `output` is that of the model file in the run's folder.
 *
 * Collective: every rank gives the same graph and options. Training starts from rank 0's
 * parameters.
 * Options, as in a job: `learner` and `training`, which are required; `validation`, `distributed`,
 * `checkpoint`, `device`, `exclude_gpus`, `threads`, and `data` with only `shuffle`, `truncate` and
 * `bucket`. The seed and the precision are the graph's, and the timeout is by default the
 * communicator's. Ownership: borrows `comm` and the graph, which must outlive it. Free `*out` with
 * lk_session_destroy().
 * Errors (`*out` is NULL): LK_ERR_ARGUMENT; LK_ERR_MISMATCH if the ranks' graphs or options differ;
 * the status that poisoned a variable.
 */
LK_API lk_status lk_session_create(lk_comm *comm, lk_var output, lk_var loss,
                                   const lk_var metrics[], size_t metric_count, const char *options,
                                   lk_session **out);

/** A session of a job's model, data and settings. Not collective. It borrows the job, and shares
 * its log, its result and a request to stop. */
LK_API lk_status lk_session_of_job(lk_job *job, lk_session **out);

LK_API void lk_session_destroy(lk_session *session);

/** Sets the `split` "train", "validation" or "test" of a session from lk_session_create().
 *
 * Every rank gives all of the same data. It borrows the values until they are replaced or the
 * session is destroyed.
 * Errors: LK_ERR_SHAPE if a value does not suit its input; LK_ERR_DATA if their lengths differ.
 */
LK_API lk_status lk_session_set_data(lk_session *session, const char *split, const lk_var inputs[],
                                     const lk_value *const values[], size_t count);

/** Likewise from open data of the same graph, which it borrows. */
LK_API lk_status lk_session_use_data(lk_session *session, const char *split, lk_data *data);

/** Gives the custom learner of this name its rule. */
LK_API lk_status lk_session_set_rule(lk_session *session, const char *name, lk_rule_fn *rule,
                                     void *user);

/** The report lives until it returns. Any status but LK_OK ends the run on all ranks, with that
 * status and with no further checkpoint. */
typedef lk_status lk_report_fn(void *user, const lk_report *report);

/** Adds a callback on this rank. After each step it gets the step's report, then any epoch's, then
 * any validation's, and at the very end the test's.
 *
 * No rank begins the next step until all ranks' callbacks have returned. That costs a small message
 * a step, and lets a GPU idle meanwhile. A callback that all ranks have may use collectives.
 */
LK_API lk_status lk_session_add_callback(lk_session *session, lk_report_fn *call, void *user);

/** Adds a progress writer, which gets the same reports, but only on rank 0, and while the next step
 * runs. After a resume, it sees again the steps that followed the checkpoint. */
LK_API lk_status lk_session_add_writer(lk_session *session, lk_report_fn *call, void *user);

/** As lk_job_set_log(). */
LK_API void lk_session_set_log(lk_session *session, lk_log_fn *log, void *user);

/** Trains into the run's `folder`, or resumes from it, and then tests. With NULL it writes nothing,
 * and so has no checkpoints.
 *
 * Collective, with the errors of lk_job_train(). Once training has ended, the graph of
 * lk_session_create() holds the trained parameters on every rank; until then, those at the start.
 */
LK_API lk_status lk_session_run(lk_session *session, const char *folder);

/** For a callback, on any one rank: makes this step the last on all ranks. The run then ends as any
 * other, with a checkpoint, the model and the test, and stays finished. Errors: LK_ERR_ARGUMENT
 * outside a callback. */
LK_API lk_status lk_session_finish(lk_session *session);

/** As lk_job_stop(). */
LK_API void lk_session_stop(lk_session *session);

/** The summary of the latest run, as lk_job_result() gives it. */
LK_API const char *lk_session_result(const lk_session *session);

#endif
