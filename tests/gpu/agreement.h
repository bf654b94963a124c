/* Comparing kernels with the CPU's. A failure does not end a test, so one run shows them all. */
#ifndef LK_TESTS_GPU_AGREEMENT_H
#define LK_TESTS_GPU_AGREEMENT_H

#include "tests/gpu/support.h"

extern lk_device *gpu, *cpu;

/* A group's set-up and teardown. */
int open_both(void **state);
int close_both(void **state);

void compare(const lk_comparison *comparison);

/* In float32, then in float64, whose tolerance is finer by the ratio of their precisions. */
void compare_both_types(lk_comparison comparison);

/* Those two, and then bfloat16, whose results may be off by their own rounding besides. */
void compare_all_types(lk_comparison comparison);

/* Ends each test. */
void expect_all_agreed(void);

#endif
