/* The loops of Winograd's F(4x4, 3x3), in float32 (device/cpu/winograd.c has the method). */
#ifndef LK_DEVICE_CPU_LOOPS_WINOGRAD_H
#define LK_DEVICE_CPU_LOOPS_WINOGRAD_H

#include <stdbool.h>
#include <stdint.h>

enum {
    LK_WINOGRAD_OUT = 4,       /* the side of a tile of outputs */
    LK_WINOGRAD_IN = 6,        /* and of the inputs under it */
    LK_WINOGRAD_POINTS = 36,   /* a transformed tile has a value in each of so many planes */
    LK_WINOGRAD_CHANNELS = 16, /* channels and filters are multiples of this */
    LK_WINOGRAD_ROWS = 8,      /* and the rows of a product of this */
};

/* A run of `width` channels in each plane. */
typedef struct lk_planes {
    float *values;
    int64_t width, plane_stride;
} lk_planes;

/* c [m, n] = a [m, k] b [k, n], or c += that. `b` and `c` are dense. */
typedef struct lk_small_product {
    int64_t m, n, k;
    int64_t a_row_stride, a_column_stride;
    bool accumulate;
} lk_small_product;

/* `cells` point at the channels of each pixel of a tile, row by row. `taps` point at the first
 * channel of each of a filter's nine, and the next channel is `stride` further. */
typedef struct lk_winograd_loops {
    void (*from_inputs)(float *const cells[], lk_planes to);
    void (*from_output_grads)(float *const cells[], lk_planes to);
    void (*to_outputs)(float *const cells[], lk_planes from);
    void (*from_filter)(float *const taps[], int64_t stride, lk_planes to);
    void (*to_filter_grad)(float *const taps[], int64_t stride, lk_planes from);
    void (*multiply)(const lk_small_product *sizes, const float *a, const float *b, float *c);
} lk_winograd_loops;

extern const lk_winograd_loops lk_winograd_baseline, lk_winograd_avx2, lk_winograd_avx512;

#endif
