/* A vector of float32, as wide as the instruction set that the including file is compiled for.
 *
 * Defining LK_VECTOR_BYTES forces another width, which the compiler then makes of narrower
 * registers. So a test can run the widest instance of a loop on any processor. */
#ifndef LK_DEVICE_CPU_LOOPS_VECTOR_H
#define LK_DEVICE_CPU_LOOPS_VECTOR_H

#include "base/philox.h"

#include <stdint.h>
#include <string.h>

#if defined(LK_VECTOR_BYTES)
#define LK_VECTOR_FMA(a, b, c) ((a) * (b) + (c))
#elif defined(__AVX512F__)
#include <immintrin.h>
#define LK_VECTOR_BYTES 64
#define LK_VECTOR_FMA _mm512_fmadd_ps
#elif defined(__FMA__)
#include <immintrin.h>
#define LK_VECTOR_BYTES 32
#define LK_VECTOR_FMA _mm256_fmadd_ps
#else
#define LK_VECTOR_BYTES 16
#define LK_VECTOR_FMA(a, b, c) ((a) * (b) + (c))
#endif

typedef float lk_vector __attribute__((vector_size(LK_VECTOR_BYTES)));
typedef int32_t lk_lane_mask __attribute__((vector_size(LK_VECTOR_BYTES))); /* a comparison's */

enum { LK_LANES = LK_VECTOR_BYTES / sizeof(float), LK_REGISTERS = LK_VECTOR_BYTES == 64 ? 32 : 16 };

LK_INLINE lk_vector lk_load(const float *from)
{
    lk_vector value;
    memcpy(&value, from, sizeof value);
    return value;
}

LK_INLINE void lk_store(float *to, lk_vector value)
{
    memcpy(to, &value, sizeof value);
}

LK_INLINE lk_vector lk_splat(float value)
{
    return value - (lk_vector){0};
}

/* a * b + c */
LK_INLINE lk_vector lk_vector_fma(lk_vector a, lk_vector b, lk_vector c)
{
    return LK_VECTOR_FMA(a, b, c);
}

LK_INLINE lk_vector lk_select(lk_lane_mask mask, lk_vector yes, lk_vector no)
{
    return (lk_vector)((mask & (lk_lane_mask)yes) | (~mask & (lk_lane_mask)no));
}

/* As LK_MAP_RELU: NaN stays. */
LK_INLINE lk_vector lk_vector_relu(lk_vector value)
{
    return (lk_vector)(~(value < 0) & (lk_lane_mask)value);
}

#endif
