/** Model files: native, ONNX and CNTK, and weights by name (docs/models.md). */
#ifndef LOCKSTEP_MODEL_H
#define LOCKSTEP_MODEL_H

#include "lockstep/graph.h"

/** Saves the graph under `count` outputs, with its parameters. Equal models give equal files.
 *
 * The file is replaced whole or not at all. Errors: LK_ERR_IO; the status that poisoned an output.
 */
LK_API lk_status lk_model_save(const lk_var outputs[], size_t count, const char *path);

/** Saves it as ONNX, with a dynamic batch axis. Sequences are [batch, time, ...].
 *
 * Options, all false by default: `lengths`, an input of lengths for each sequence axis; `indices`,
 * for inputs with classes to take those; `external_data`, the weights in `path`.data.
 * Errors: as lk_model_save(); LK_ERR_ARGUMENT, which names all ops that cannot be exported.
 */
LK_API lk_status lk_model_export(const lk_var outputs[], size_t count, const char *path,
                                 const char *options);

/** Loads a model as a new graph. Its format is told by its content, and no code of it is run.
 *
 * Ownership: free `*out` with lk_graph_destroy().
 * Errors (`*out` is NULL): LK_ERR_DATA if the file is missing, malformed or of a newer version.
 */
LK_API lk_status lk_model_load(const char *path, lk_graph **out);

/** Likewise from `size` bytes, which are not needed afterwards. An ONNX model must hold all its
 * data. */
LK_API lk_status lk_model_load_memory(const void *bytes, size_t size, lk_graph **out);

/** The same two with options: `shapes`, a mapping from an input's name or position to its whole
 * shape, with -1 for the batch, where an ONNX file leaves sizes open; `outputs`, names of outputs
 * or nodes that become the model's outputs; `precision`, which may be bfloat16, as in
 * lk_graph_create(). */
LK_API lk_status lk_model_load_with(const char *path, const char *options, lk_graph **out);
LK_API lk_status lk_model_load_memory_with(const void *bytes, size_t size, const char *options,
                                           lk_graph **out);

/** Gives the graph under `count` outputs the parameters' values, and the random ops' rates and
 * seeds, of a stored model with the same structure. Names do not matter.
 *
 * Errors (nothing changes): as lk_model_load(); LK_ERR_MISMATCH, which names the first difference.
 */
LK_API lk_status lk_model_restore(const lk_var outputs[], size_t count, const char *path);

/** Gives the parameters under `count` outputs the values of the tensors of their names in a
 * safetensors file, such as a PyTorch state_dict. Types are converted.
 *
 * Options: `strict` (true), or false to let names be missing or unexpected, of which `log` is then
 * told, unless it is NULL; `rename`, a mapping from starts of the file's names to the model's.
 * Errors (nothing changes): LK_ERR_DATA; LK_ERR_MISMATCH, which lists the names that are missing,
 * unexpected, or of another shape.
 */
LK_API lk_status lk_model_load_weights(const lk_var outputs[], size_t count, const char *path,
                                       const char *options,
                                       void (*log)(void *user, const char *line), void *user);

/** Saves those parameters alone, as a state_dict. Options: `rename`, as above. */
LK_API lk_status lk_model_save_weights(const lk_var outputs[], size_t count, const char *path,
                                       const char *options);

/** The outputs of a loaded model, or those of lk_combine(). An index past the last gives a poisoned
 * variable. */
LK_API size_t lk_model_output_count(const lk_graph *model);
LK_API lk_var lk_model_output(lk_graph *model, size_t index);

/** Likewise its inputs, in the order of its file. */
LK_API size_t lk_model_input_count(const lk_graph *model);
LK_API lk_var lk_model_input(lk_graph *model, size_t index);

#endif
