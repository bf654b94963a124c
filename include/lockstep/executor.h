/** Computing values of a graph, in one process. */
#ifndef LOCKSTEP_EXECUTOR_H
#define LOCKSTEP_EXECUTOR_H

#include "lockstep/graph.h"

typedef struct lk_executor lk_executor;

/** Compiles the computation of `count` variables, which may be gradients.
 *
 * Options: `device` (auto); `threads` (1); `training` (false), which turns dropout on and makes
 * batch normalisation use the minibatch's statistics; `optimize` (true), which runs the passes.
 * Ownership: borrows the graph, which must outlive it. Free `*out` with lk_executor_destroy().
 * Errors (`*out` is NULL): the status that poisoned an output; LK_ERR_DEVICE; LK_ERR_NOMEM.
 */
LK_API lk_status lk_executor_create(const lk_var outputs[], size_t count, const char *options,
                                    lk_executor **out);
LK_API void lk_executor_destroy(lk_executor *executor);

/** Copies in `bytes` of values for an input: one or more whole samples, of the input's type. They
 * serve every later run. An input that no output depends on is ignored. */
LK_API lk_status lk_executor_feed(lk_executor *executor, lk_var input, const void *values,
                                  size_t bytes);

/** Computes the outputs, from the inputs fed and the parameters' present values. The number of
 * samples may differ from run to run. Each run draws new random numbers. Running statistics are
 * left as they are.
 *
 * Errors: LK_ERR_ARGUMENT if an input was not fed; LK_ERR_SHAPE if their numbers of samples differ.
 */
LK_API lk_status lk_executor_run(lk_executor *executor);

/** Copies out the output at `index`, from the latest run. `bytes` must be its exact size. */
LK_API lk_status lk_executor_fetch(lk_executor *executor, size_t index, void *values, size_t bytes);

#endif
