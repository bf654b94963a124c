/* A plan on a device: its arena, and its kernels for the sizes met lately. */
#ifndef LK_GRAPH_RUNNER_H
#define LK_GRAPH_RUNNER_H

#include "device/device.h"
#include "graph/plan.h"

typedef struct lk_runner lk_runner;

/* Borrows both. */
lk_status lk_runner_create(const lk_plan *plan, lk_device *device, lk_runner **out);
void lk_runner_destroy(lk_runner *runner);

/* Chooses the sizes, none of them 0. For sizes met lately, this allocates nothing. */
lk_status lk_runner_bind(lk_runner *runner, const int64_t symbols[]);

/* Queues steps [first, end). `ports` are device memory, for each of the plan's ports. */
lk_status lk_runner_run(lk_runner *runner, void *const ports[], size_t first, size_t end);

/* The arena that a binding would need. */
lk_status lk_plan_arena_bytes(const lk_plan *plan, const int64_t symbols[], int64_t *bytes);

#endif
