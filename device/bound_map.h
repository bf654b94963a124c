/* Kernels over one run of values, written together with the buffers that they will run on. */
#ifndef LK_DEVICE_BOUND_MAP_H
#define LK_DEVICE_BOUND_MAP_H

#include "device/device.h"

typedef struct lk_bound_map {
    lk_map map;
    void *buffers[LK_MAX_BUFFERS];
} lk_bound_map;

void lk_bound_map_init(lk_bound_map *bound, lk_dtype compute, int64_t count);

/* Adds an operand, and returns it. */
int lk_bound_dense(lk_bound_map *bound, lk_dtype dtype, void *values);

/* Loads a run of values, or one float64 for all elements, and returns the step. */
int lk_bound_load(lk_bound_map *bound, lk_dtype dtype, void *values);
int lk_bound_scalar(lk_bound_map *bound, double *value);

/* `guard` may be NULL. */
lk_status lk_program_add_bound(lk_program *program, lk_bound_map *bound, double *guard);

/* For a map that ends by storing real values. The float64 `flag`, which must be 0 before, becomes 1
 * if any of those is not finite. */
lk_status lk_program_add_checked(lk_program *program, lk_bound_map *bound, double *flag);

lk_status lk_program_add_copy(lk_program *program, lk_dtype dtype, int64_t count, void *to,
                              void *from, double *guard);
lk_status lk_program_add_zero(lk_program *program, lk_dtype dtype, int64_t count, void *values,
                              double *guard);

/* Reduces the run to one value. */
lk_status lk_program_add_reduce(lk_program *program, lk_reduce_op op, lk_dtype dtype, int64_t count,
                                void *values, void *result);

#endif
