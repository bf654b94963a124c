/* One plan on a device, bound to the sizes of a minibatch: its arena, its tables and its calls. */
#ifndef LK_GRAPH_RUN_BINDING_H
#define LK_GRAPH_RUN_BINDING_H

#include "graph/arena.h"
#include "graph/run/host_step.h"
#include "graph/run/kernels.h"
#include "graph/run/tables.h"

/* What is added to an output as it is made. */
typedef struct lk_output_addends {
    size_t step; /* the only one that uses the output, once; or LK_NONE */
    int count;
    void *arrays[LK_MAX_ADDENDS];
} lk_output_addends;

/* Starts zeroed. */
typedef struct lk_binding {
    const lk_plan *plan;
    lk_device *device;
    const lk_packings *packings;
    lk_sizes sizes, block_sizes;
    int64_t *block_symbols;
    lk_arena arena;
    char *memory;
    int64_t capacity;
    bool is_new;       /* the memory is, since the binding before */
    bool skips_steady; /* their results are still there */
    lk_tables tables;
    lk_kernels kernels;
    lk_step_kernel *present;    /* each step's, for the block that its loop is at */
    lk_output_addends *addends; /* by port */
    LK_LIST(lk_call) calls;
    lk_host_room host;
} lk_binding;

/* Borrows all three. */
lk_status lk_binding_create(lk_binding *binding, const lk_plan *plan, lk_device *device,
                            const lk_packings *packings);
void lk_binding_free(lk_binding *binding);

/* Follows the packings as far as the sizes and the arena's layout. It needs no device. */
lk_status lk_binding_measure(lk_binding *binding);

/* Likewise, and makes the arena and the kernels ready; and the tables too. */
lk_status lk_binding_prepare(lk_binding *binding);
lk_status lk_binding_update(lk_binding *binding);

/* Sees each call in turn. The first buffer of the step's results is at `result`. */
typedef lk_status lk_call_visitor(lk_binding *binding, void *user, const lk_step *step,
                                  const lk_sizes *sizes, const lk_call *call, size_t result);

/* Goes through steps [first, end), which hold only whole loops. */
lk_status lk_binding_walk(lk_binding *binding, void *const ports[], size_t first, size_t end,
                          lk_call_visitor *visit, void *user);

/* Queues one call, which has no kernel if its step runs on the host. */
lk_status lk_binding_launch(lk_binding *binding, const lk_step *step, const lk_sizes *sizes,
                            const lk_call *call);

/* Queues the steps. */
lk_status lk_binding_run(lk_binding *binding, void *const ports[], size_t first, size_t end);

/* A runner's own. */
struct lk_runner;
lk_binding *lk_runner_binding(struct lk_runner *runner);

#endif
