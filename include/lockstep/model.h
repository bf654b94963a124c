/** Model files: safetensors, with the graph in the metadata (docs/formats.md). */
#ifndef LOCKSTEP_MODEL_H
#define LOCKSTEP_MODEL_H

#include "lockstep/graph.h"

/** Saves the graph under `count` outputs, with its parameters. Equal models give equal files.
 *
 * The file is replaced whole or not at all. Errors: LK_ERR_IO; the status that poisoned an output.
 */
LK_API lk_status lk_model_save(const lk_var outputs[], size_t count, const char *path);

/** Loads a model as a new graph.
 *
 * Ownership: free `*out` with lk_graph_destroy().
 * Errors (`*out` is NULL): LK_ERR_DATA if the file is missing, malformed or of a newer version.
 */
LK_API lk_status lk_model_load(const char *path, lk_graph **out);

/** Likewise from `size` bytes, which are not needed afterwards. An ONNX model must hold all its
 * data. */
LK_API lk_status lk_model_load_memory(const void *bytes, size_t size, lk_graph **out);

/** Gives the graph under `count` outputs the parameters' values, and the random ops' rates and
 * seeds, of a stored model with the same structure. Names do not matter.
 *
 * Errors (nothing changes): as lk_model_load(); LK_ERR_MISMATCH, which names the first difference.
 */
LK_API lk_status lk_model_restore(const lk_var outputs[], size_t count, const char *path);

/** The outputs of a loaded model, or those of lk_combine(). An index past the last gives a poisoned
 * variable. */
LK_API size_t lk_model_output_count(const lk_graph *model);
LK_API lk_var lk_model_output(lk_graph *model, size_t index);

#endif
