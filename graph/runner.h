/* A plan on a device. It packs each minibatch, and keeps the kernels for the sizes met lately. */
#ifndef LK_GRAPH_RUNNER_H
#define LK_GRAPH_RUNNER_H

#include "device/device.h"
#include "device/samples.h"
#include "graph/plan.h"

typedef struct lk_runner lk_runner;

/* Borrows both. The caller destroys `*out`, even after a failure. */
lk_status lk_runner_create(const lk_plan *plan, lk_device *device, lk_runner **out);
void lk_runner_destroy(lk_runner *runner);

/* Takes on a minibatch of at least one sequence. Both arrays are by port. `given` has each input's
 * lengths, and its entries if it is sparse; they are borrowed until the next binding. `ports` are
 * device memory. If lengths follow from computed values, this reads the leaves there, and waits for
 * the device. Otherwise, for sizes met lately, it neither waits nor allocates. */
lk_status lk_runner_bind(lk_runner *runner, const lk_value *const given[], void *const ports[]);

/* The arena that a minibatch would need, if every computed sequence kept all its steps. */
lk_status lk_runner_estimate(lk_runner *runner, const lk_value *const given[], int64_t *bytes);

/* Makes the arena and the kernels for such a minibatch, ahead of the first binding. */
lk_status lk_runner_prepare(lk_runner *runner, const lk_value *const given[]);

/* Queues steps [first, end), which start and end at some port's `steps_before`, or at an end. */
lk_status lk_runner_run(lk_runner *runner, void *const ports[], size_t first, size_t end);

/* Until the next binding, has the step that makes an output add these arrays to it, one by one,
 * before it stores it. The port may then be any of them. Returns false if the step cannot. */
bool lk_runner_add_to_output(lk_runner *runner, size_t port, void *const addends[], int count);

/* Says that the binding before this one ran all its steps, on the same parameters. So until the
 * next binding, what follows from those alone is not made again, if the plan `shares_weights`. */
void lk_runner_reuse_weights(lk_runner *runner);

/* Of the present binding. */
const lk_sizes *lk_runner_sizes(const lk_runner *runner);

/* Makes `*value` as a port's contents are, but without them. It must be cleared or zeroed. */
lk_status lk_runner_outline(const lk_runner *runner, const lk_type *type, lk_value *value);

/* For an output with `whole_rows`: which of them it holds, rising, until the next binding. */
const int64_t *lk_runner_touched(const lk_runner *runner, size_t port, int64_t *count);

#endif
