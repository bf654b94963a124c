/* The loops of float32 convolutions (device/cpu/bands.h has the method). */
#ifndef LK_DEVICE_CPU_LOOPS_CONV_H
#define LK_DEVICE_CPU_LOOPS_CONV_H

#include "device/cpu/loops/block.h"

#include <stdbool.h>

/* A packed matrix is cut into panels of so many columns, each stored row by row. It is the widest
 * vector, so that one layout serves all instruction sets. Columns past the last hold leftovers,
 * which reach no other column. */
enum { LK_CONV_PANEL = 16, LK_LOOKAHEAD_RANGES = 3 };

/* Memory that is needed soon. Products fetch it bit by bit, while they leave the bus idle. */
typedef struct lk_lookahead {
    struct {
        const char *next, *end;
    } ranges[LK_LOOKAHEAD_RANGES];
    int count;                     /* the last goes first */
    double bytes_per_multiply_add; /* the pace */
} lk_lookahead;

/* c = a b, where tables say where `a` lies, so that it may be the patches of an image:
 *
 *   a[i, k] is at a_rows[i] + a_depths[k]; if `lanewise`, column j has its own, j further on;
 *   b[k, j] is at k * b_step + j / PANEL * b_panel + j % PANEL;
 *   c[i, j] is at c_rows[i] + j / PANEL * c_panel + j % PANEL.
 *
 * It may read up to the end of the last panel. To `accumulate`, the columns are whole panels. */
typedef struct lk_indexed_product {
    int64_t rows, columns, depth;
    const float *a, *b;
    float *c;
    const int64_t *a_rows, *a_depths, *c_rows;
    int64_t b_step, b_panel, c_panel;
    bool lanewise, accumulate;
    lk_lookahead *ahead;
} lk_indexed_product;

typedef struct lk_conv_loops {
    void (*multiply)(const lk_indexed_product *product);
    /* Between a matrix and panels that lie `panel` apart: of it, or of its transpose. */
    void (*pack)(lk_block matrix, const float *from, float *to, int64_t panel);
    void (*pack_transposed)(lk_block matrix, const float *from, float *to, int64_t panel);
    void (*unpack_transposed)(lk_block matrix, const float *from, float *to, int64_t panel);
    /* Copies rows to `pitch` apart. With a `norm`, which is a center, a scale and a shift for each
     * column, they go through LK_MAP_NORMALIZE and LK_MAP_RELU. */
    void (*fetch)(lk_block block, const float *from, float *const norm[], float *to, int64_t pitch);
    void (*epilogue)(lk_block block, float *y, const float *bias, bool relu);
} lk_conv_loops;

extern const lk_conv_loops lk_conv_baseline, lk_conv_avx2, lk_conv_avx512;

#endif
