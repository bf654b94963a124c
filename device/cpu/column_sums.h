/* The moments of columns, taken a block of rows at a time. */
#ifndef LK_DEVICE_CPU_COLUMN_SUMS_H
#define LK_DEVICE_CPU_COLUMN_SUMS_H

#include "device/cpu/cpu.h"

/* Of the rows so far; it starts as zeros. */
typedef struct lk_moments {
    double count, mean, squares; /* the sum of them, about the mean */
} lk_moments;

/* Reads the block twice, in the kernel's type. */
void lk_moments_take_in(const lk_launch *launch, lk_block block, const void *x,
                        lk_moments moments[]);

/* Merges the rows of `parts` in order, and writes each column's mean and biased variance. */
void lk_moments_write(const lk_launch *launch, lk_block block, const lk_moments parts[],
                      void *means, void *variances);

#endif
