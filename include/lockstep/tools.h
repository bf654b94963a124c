/** What the program does with a stored model of any format (docs/models.md), and with
 * the folders of runs (docs/watching.md).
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

/** Likewise on a job's data, in their order, with its device and threads. Collective.
 *
 * Sequences are padded with zeros, and `folder`/lengths_K.npy has their lengths.
 * Options: `split` (test); `outputs`; `minibatch` (64).
 */
LK_API lk_status lk_job_predict(lk_job *job, const char *model, const char *folder,
                                const char *options);

/** Writes a model to `path`, in another format or with other weights.
 *
 * Options: `format`: native, onnx, or weights for a state_dict (by default onnx if the path ends
 * so, and otherwise native); `weights`, a safetensors file to take first, with `strict` and
 * `rename` as for lk_model_load_weights(); those of lk_model_load_with() and lk_model_export().
 */
LK_API lk_status lk_model_convert(const char *model, const char *path, const char *options,
                                  lk_log_fn *log, void *user);

/** Calls `each` with the lines of a model's inputs, outputs, layers, parameters, FLOPs and memory.
 *
 * Options: `format`, text (the default) or dot; `minibatch` (1) and `steps` (1), which the costs
 * are for; `shapes` and `outputs`, as for lk_model_load_with().
 */
LK_API lk_status lk_model_inspect(const char *model, const char *options, lk_log_fn *each,
                                  void *user);

/** Writes one self-contained HTML page about the runs in `count` folders, which may be going on:
 * their curves, time by phase and rank, bytes, and what differs between their jobs.
 *
 * Not collective.
 * Options: `title`, of the page.
 * Errors: LK_ERR_DATA if a folder is not a run's, or if one of its files is damaged.
 */
LK_API lk_status lk_write_report(const char *const folders[], size_t count, const char *path,
                                 const char *options);

#endif
