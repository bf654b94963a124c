/* The launch grid, on the host. */
#ifndef LK_TESTS_GPU_DOUBLES_GRID_H
#define LK_TESTS_GPU_DOUBLES_GRID_H

#include "device/cuda/kernels/args.h"

#include <stdbool.h>

typedef struct double_place {
    unsigned x;
} double_place;

extern double_place double_block, double_thread;

void double_barrier(void);

typedef void double_kernel(lk_cuda_args args);

void double_run_grid(double_kernel *kernel, const lk_cuda_args *args, unsigned blocks,
                     bool backwards);

#endif
