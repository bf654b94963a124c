/* Lockstep's own float32 product.
 *
 * b is packed into panels: a few vectors of columns each, row after row, padded with zeros. A tile
 * of the result stays in registers while it walks down one panel, and along six rows of a. Each
 * element is summed in order within blocks of the inner dimension, and then the blocks are, so its
 * bits do not depend on how the result is cut. */
#ifndef LK_DEVICE_CPU_LOOPS_PRODUCT_H
#define LK_DEVICE_CPU_LOOPS_PRODUCT_H

#include "device/kernel.h"

enum {
    LK_PRODUCT_STRIP = 6,                            /* rows of a tile */
    LK_PRODUCT_GROUP = 8 * LK_PRODUCT_STRIP,         /* rows of a that are fetched together */
    LK_PRODUCT_MAX_DEPTH = 320,                      /* a strip of a stays in L1 */
    LK_PRODUCT_A_STRIDE = LK_PRODUCT_MAX_DEPTH + 16, /* an odd number of cache lines */
};

/* `depth` is that of a block of the inner dimension. */
typedef struct lk_product {
    lk_matmul sizes;
    int64_t depth;
    const float *a, *b;
    float *c;
    const float *bias, *mask; /* or NULL */
    float *row_sums;          /* likewise */
    bool relu;
    void *const *addends; /* up to a NULL; each is shaped like c, and may be c */
} lk_product;

/* A part of the result. Its first column is a multiple of LK_PACKED_COLUMNS. */
typedef struct lk_product_part {
    int64_t row, rows, column, columns;
} lk_product_part;

typedef struct lk_product_loops {
    /* Makes the panels of the part's columns, in their place in a packed b. */
    void (*pack)(const lk_matmul *sizes, const float *b, lk_product_part part, float *packed);
    /* Meanwhile it fetches the start of `next`, which may be empty. */
    void (*multiply)(const lk_product *product, lk_product_part part, lk_product_part next,
                     float *scratch);
} lk_product_loops;

/* The scratch holds a group of a, a block of b, and the part's unfinished sums. */
static inline int64_t lk_product_scratch(int64_t rows, int64_t padded_columns, int64_t depth)
{
    return (int64_t)LK_PRODUCT_GROUP * LK_PRODUCT_A_STRIDE + (depth + rows) * padded_columns;
}

extern const lk_product_loops lk_product_baseline, lk_product_avx2, lk_product_avx512;

#endif
