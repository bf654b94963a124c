/* Inside the public executor: a plan, a runner, and device memory for every port. */
#ifndef LK_GRAPH_RUN_EXECUTOR_H
#define LK_GRAPH_RUN_EXECUTOR_H

#include "graph/runner.h"
#include "lockstep/executor.h"

typedef struct lk_port_state {
    int64_t capacity;
    uint64_t revision; /* of a parameter's values on the device, from 1 */
    lk_value fed;      /* an input's lengths, and its entries if it is sparse */
} lk_port_state;

struct lk_executor {
    const lk_graph *graph;
    lk_device *device;
    bool borrows_device;
    lk_plan *plan;
    lk_runner *runner;
    void **memory; /* these three by port */
    lk_port_state *states;
    const lk_value **given;

    size_t forward_outputs, forward_steps; /* all, unless it has gradients */
    lk_vars seeds;                         /* then, for each of those outputs that is real */
    enum { LK_NOT_RUN, LK_FORWARD_DONE, LK_BACKWARD_DONE } stage;
    bool fed_since_run;
    int64_t runs, carried_sequences;
    bool carries_are_new; /* the next run reads the states that the latest one wrote */
};

/* lk_executor_create() on a device that outlives it. */
lk_status lk_executor_create_on(lk_device *device, const lk_var outputs[], size_t count,
                                lk_executor **out);

/* Writes a value to a port, dense and in the port's type. */
lk_status lk_executor_write(lk_executor *executor, size_t port, const lk_value *value);

/* Writes what the plan has assigned into the graph's parameters. */
lk_status lk_executor_assign(lk_executor *executor);

#endif
