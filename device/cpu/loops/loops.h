/* The CPU's inner loops. loops.c is compiled once for each instruction set, and one table is chosen
 * at run time. The loops are plain C that the compiler vectorises without reordering a sum. */
#ifndef LK_DEVICE_CPU_LOOPS_LOOPS_H
#define LK_DEVICE_CPU_LOOPS_LOOPS_H

#include "device/cpu/loops/attention.h"
#include "device/cpu/loops/codec.h"
#include "device/cpu/loops/conv.h"
#include "device/cpu/loops/product.h"
#include "device/cpu/loops/rowwise.h"
#include "device/cpu/loops/winograd.h"
#include "device/kernel.h"

/* `out` may be one of the args, exactly. */
typedef void lk_formula_loop(int64_t count, void *out, const void *const args[LK_MAP_MAX_ARGS]);

typedef struct lk_typed_loops {
    lk_formula_loop *formulas[LK_MAP_OP_COUNT];
    /* out[i] = from[i * stride] */
    void (*gather)(int64_t count, void *out, const void *from, int64_t stride);

    /* The rest serve real types only. The first three add to sums of `width` values. */
    void (*add_rows)(lk_block block, const void *x, void *sums);
    void (*add_squares)(lk_block block, const void *x, const void *center, void *sums);
    /* The two of LK_KERNEL_CENTERED_SUMS. The norm's scale is NULL unless it is rectified. */
    void (*add_centered)(lk_block block, const void *g, const void *x, const void *const norm[],
                         void *const sums[]);
    bool (*any_non_finite)(int64_t count, const void *x, int64_t stride);
    int64_t (*argmax)(int64_t count, const void *x, int64_t stride);
    void (*epilogue)(lk_block block, void *y, const void *bias, bool relu);
    /* One sample. What is added to starts as zeros. The gradient of unpooling spoils `x`. */
    void (*pool)(lk_kernel_kind kind, const lk_sliding *pool, void *x, void *y, int32_t *winners);
    void (*uniform)(int64_t count, void *y, uint64_t key, uint64_t step, uint64_t sample,
                    uint64_t first_block);
    /* One row of an lk_gather, with at least one link. */
    void (*fold_rows)(const lk_gather *gather, const void *x, const lk_link links[], int64_t count,
                      void *y);
} lk_typed_loops;

typedef struct lk_loops {
    const lk_typed_loops *of[LK_DTYPE_COUNT]; /* float32, float64 and int64 */
    const lk_product_loops *product;
    const lk_conv_loops *conv;
    lk_winograd_loop *const *winograd; /* by form */
    const lk_rowwise_loops *rowwise;
    const lk_attention_loops *attention;
    const lk_codec_loops *const *codec; /* by type */
    /* Between bfloat16 and float32. Widening reads from[i * stride]. */
    void (*widen)(int64_t count, float *to, const uint16_t *from, int64_t stride);
    void (*narrow)(int64_t count, uint16_t *to, const float *from);
} lk_loops;

extern const lk_loops lk_loops_baseline, lk_loops_avx2, lk_loops_avx512;

#endif
