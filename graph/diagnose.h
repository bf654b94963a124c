/* Finding out where a run went wrong. */
#ifndef LK_GRAPH_DIAGNOSE_H
#define LK_GRAPH_DIAGNOSE_H

#include "graph/runner.h"

/* Runs a minibatch again, as lk_runner_bind() takes it, and names the user's op that first gives a
 * value that is not finite. `culprit` is empty if none does. `outputs` and `options` are those that
 * `plan` was compiled from. It changes no port, and waits for every kernel, so it is slow. */
lk_status lk_find_non_finite(const lk_var outputs[], size_t count, lk_compile_options options,
                             const lk_plan *plan, lk_device *device, const lk_value *const given[],
                             void *const ports[], lk_phrase *culprit);

#endif
