/* The loops of device/rowwise.h. */
#ifndef LK_DEVICE_CPU_LOOPS_ROWWISE_H
#define LK_DEVICE_CPU_LOOPS_ROWWISE_H

#include "device/kernel.h"

/* One row of a kernel's buffers. `scratch` holds a row. */
typedef void lk_row_loop(const lk_rowwise *r, void *const buffers[], int64_t row, void *scratch);

typedef struct lk_rowwise_loops {
    lk_row_loop *of[LK_ROWS_OP_COUNT];
} lk_rowwise_loops;

extern const lk_rowwise_loops lk_rowwise_baseline, lk_rowwise_avx2, lk_rowwise_avx512;

#endif
