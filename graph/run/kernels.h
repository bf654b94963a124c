/* The kernels of a plan's steps, for the sizes met lately. A step depends on few of the sizes, and
 * in a loop only on a block's, so a new minibatch finds most of its kernels here. */
#ifndef LK_GRAPH_RUN_KERNELS_H
#define LK_GRAPH_RUN_KERNELS_H

#include "device/device.h"
#include "graph/plan.h"

/* A step's kernel. A step with nothing to write has none. One with nothing to read, such as a sum
 * over no rows, has a kernel that only `zeroes` its results. */
typedef struct lk_step_kernel {
    lk_kernel *kernel;
    bool zeroes;
    bool on_host; /* instead */
} lk_step_kernel;

/* Starts zeroed. */
typedef struct lk_kernels {
    const lk_plan *plan;
    lk_device *device;
    bool *terms_used; /* by step, and within it by term */
    int64_t *key;
    lk_table by_key;
    LK_LIST(struct lk_kernel_entry *) entries;
    int64_t round;
} lk_kernels;

lk_status lk_kernels_create(lk_kernels *kernels, const lk_plan *plan, lk_device *device);
void lk_kernels_free(lk_kernels *kernels);

/* Finds or creates one. It stays valid until the next round. */
lk_status lk_kernels_find(lk_kernels *kernels, size_t step, const lk_sizes *sizes,
                          lk_step_kernel *found);

/* If there are many, drops those that the last few rounds did not use. */
void lk_kernels_next_round(lk_kernels *kernels);

#endif
