/* The codec's loops, a span at a time. codec.c is compiled once for each instruction set. */
#ifndef LK_DEVICE_CPU_LOOPS_CODEC_H
#define LK_DEVICE_CPU_LOOPS_CODEC_H

#include "device/codec.h"
#include "device/value.h"

typedef struct lk_codec_loops {
    void (*encode)(lk_span_code span, double weight, void *residual, void *x, void *code);
    void (*decode)(lk_span_code span, const void *code, void *y);
} lk_codec_loops;

/* By type: float32 and float64. */
typedef const lk_codec_loops *lk_codec_table[LK_DTYPE_COUNT];

extern const lk_codec_table lk_codec_baseline, lk_codec_avx2, lk_codec_avx512;

#endif
