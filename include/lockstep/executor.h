/** Computing values of a graph, in one process. */
#ifndef LOCKSTEP_EXECUTOR_H
#define LOCKSTEP_EXECUTOR_H

#include "lockstep/graph.h"
#include "lockstep/value.h"

typedef struct lk_executor lk_executor;

/** Compiles the computation of `count` variables, which may be gradients.
 *
 * Options: `device` (auto); `exclude_gpus`, as in a job; `threads` (1); `training` (false), which
 * turns dropout on and makes batch normalisation use the minibatch's statistics; `optimize` (true),
 * which runs the passes; `recompute`, as in a job's `training`.
 * Ownership: borrows the graph, which must outlive it. Free `*out` with lk_executor_destroy().
 * Errors (`*out` is NULL): the status that poisoned an output; LK_ERR_DEVICE; LK_ERR_NOMEM.
 */
LK_API lk_status lk_executor_create(const lk_var outputs[], size_t count, const char *options,
                                    lk_executor **out);

/** Likewise, for a backward pass after each run: see lk_executor_backward(). The gradients for
 * `wrt`, which are inputs and parameters, count as outputs after the others. */
LK_API lk_status lk_executor_create_with_gradients(const lk_var outputs[], size_t count,
                                                   const lk_var wrt[], size_t wrt_count,
                                                   const char *options, lk_executor **out);
LK_API void lk_executor_destroy(lk_executor *executor);

/** Copies in `bytes` of values for an input: one or more whole samples, of the input's type. They
 * serve every later run. An input that no output depends on is ignored. */
LK_API lk_status lk_executor_feed(lk_executor *executor, lk_var input, const void *values,
                                  size_t bytes);

/** Likewise from a value, which is how sequences and sparse samples come in. Its type is converted,
 * and it may be dense or sparse, whichever the input is. */
LK_API lk_status lk_executor_feed_value(lk_executor *executor, lk_var input, const lk_value *value);

/** Computes the outputs, from the inputs fed and the parameters' present values. The number of
 * samples may differ from run to run. Each run draws new random numbers. Running statistics are
 * left as they are. An `assign` then writes its parameter; with gradients, the backward pass does.
 *
 * Errors: LK_ERR_ARGUMENT if an input was not fed; LK_ERR_SHAPE if their numbers of samples differ,
 * if lengths do not fit, or if a sequence continues one that the run before did not have.
 */
LK_API lk_status lk_executor_run(lk_executor *executor);

/** Computes the gradients of the latest run, from a gradient for each of its outputs. Each has that
 * output's shape and lengths; a NULL one is zeros. No gradient passes to the run before.
 *
 * Errors: LK_ERR_ARGUMENT if the executor has no gradients, or if an input was fed or a parameter
 * written since the run; LK_ERR_SHAPE. */
LK_API lk_status lk_executor_backward(lk_executor *executor,
                                      const lk_value *const root_gradients[]);

/** Gives the output at `index`, from the latest run, with its lengths. The gradient of an embedding
 * is sparse, and holds only the rows that the run touched.
 *
 * Ownership: free `*out` with lk_value_destroy(). */
LK_API lk_status lk_executor_value(lk_executor *executor, size_t index, lk_value **out);

/** Copies out its samples, dense, sequence after sequence. `bytes` must be their exact size. */
LK_API lk_status lk_executor_fetch(lk_executor *executor, size_t index, void *values, size_t bytes);

#endif
