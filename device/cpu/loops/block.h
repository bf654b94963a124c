#ifndef LK_DEVICE_CPU_LOOPS_BLOCK_H
#define LK_DEVICE_CPU_LOOPS_BLOCK_H

#include <stdint.h>

/* Rows of `width` values, `stride` apart. */
typedef struct lk_block {
    int64_t rows, width, stride;
} lk_block;

#endif
