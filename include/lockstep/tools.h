/** What the program does with a stored model of any format (docs/models.md).
 *
 * A `model` is a file, or a run's folder. A `log` receives warnings, and may be NULL.
 * Errors: LK_ERR_DATA for a model or an array that cannot be read; LK_ERR_ARGUMENT or LK_ERR_SHAPE
 * for options that do not suit the model; LK_ERR_IO. A file is written whole or not at all.
 */
#ifndef LOCKSTEP_TOOLS_H
#define LOCKSTEP_TOOLS_H

#include "lockstep/job.h"

/** Runs a model on npy files, and writes its output K to `folder`/output_K.npy.
 *
 * Collective: only rank 0 reads the model and writes, and all return the same status. The files do
 * not depend on the number of ranks.
 * Options: `inputs`, a mapping from a name or a position to a file; `outputs`, names of outputs or
 * nodes (by default the model's outputs); `minibatch` (64); `device` (auto); `threads` (auto).
 */
LK_API lk_status lk_predict(lk_comm *comm, const char *model, const char *folder,
                            const char *options, lk_log_fn *log, void *user);

#endif
