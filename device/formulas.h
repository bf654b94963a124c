/* Every scalar formula, written once. All back ends compile this header, as C or as CUDA C++.
 *
 * The float32 functions use only IEEE operations and no branch that a compiler cannot turn into a
 * select. So their loops vectorise, and a vector lane, a scalar tail and a GPU thread all give the
 * same bits. That needs contraction off: a fused multiply-add is always written out. */
#ifndef LK_DEVICE_FORMULAS_H
#define LK_DEVICE_FORMULAS_H

#ifndef __CUDACC_RTC__
#include "base/philox.h"

#include <math.h>
#include <string.h>
#endif

/* X(NAME, operands, formula over a, b, c and d). These serve every type that a map computes in. */
#define LK_EXACT_FORMULAS(X)         \
    X(COPY, 1, a)                    \
    X(NEGATE, 1, -a)                 \
    X(RELU, 1, a < 0 ? 0 : a)        \
    X(ADD, 2, a + b)                 \
    X(SUBTRACT, 2, a - b)            \
    X(MULTIPLY, 2, (a) * (b))        \
    X(EQUAL, 2, a == b ? 1 : 0)      \
    X(LESS, 2, a < b ? 1 : 0)        \
    X(IF_POSITIVE, 2, a > 0 ? b : 0) \
    X(WHERE, 3, a != 0 ? b : c)

/* These serve float32 and float64. */
#define LK_REAL_FORMULAS(X)             \
    X(SQRT, 1, lk_sqrt(a))              \
    X(EXP, 1, lk_exp(a))                \
    X(LOG, 1, lk_log(a))                \
    X(TANH, 1, lk_tanh(a))              \
    X(SIGMOID, 1, 1 / (1 + lk_exp(-a))) \
    X(DIVIDE, 2, a / b)                 \
    X(MULTIPLY_ADD, 3, lk_fma(a, b, c)) \
    X(NORMALIZE, 4, lk_fma(a - b, c, d))

LK_INLINE float lk_float_of_bits(lk_u32 bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

LK_INLINE lk_u32 lk_bits_of_float(float value)
{
    lk_u32 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

LK_INLINE float lk_from_bfloat16(unsigned short value)
{
    return lk_float_of_bits((lk_u32)value << 16);
}

/* To the nearest, ties to even. */
LK_INLINE unsigned short lk_to_bfloat16(float value)
{
    lk_u32 bits = lk_bits_of_float(value);
    lk_u32 rounded = (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
    return (unsigned short)((bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FC0U : rounded);
}

/* Towards zero. What no int64 can hold, NaN too, gives 0: C leaves it undefined. */
LK_INLINE long long lk_to_integer(double value)
{
    return value >= -9223372036854775808.0 && value < 9223372036854775808.0 ? (long long)value : 0;
}

/* A CPU without the instruction rounds twice, rather than call a slow emulation. */
#if defined(__FP_FAST_FMAF) || defined(__FMA__) || defined(__CUDACC__)
#define LK_FMA(fused, a, b, c) fused(a, b, c)
#else
#define LK_FMA(fused, a, b, c) ((a) * (b) + (c))
#endif

LK_INLINE float lk_fma_f32(float a, float b, float c)
{
    return LK_FMA(fmaf, a, b, c);
}

LK_INLINE double lk_fma_f64(double a, double b, double c)
{
    return LK_FMA(fma, a, b, c);
}

/* ln 2 in two parts; the first has so few bits that its product with an exponent is exact. */
#define LK_LN2_HIGH 0.693359375F
#define LK_LN2_LOW (-2.12194440e-4F)

/* e^x = 2^n e^r with |r| <= ln(2)/2, and Taylor's series for e^r. */
LK_INLINE float lk_exp_f32(float x)
{
    const float rounder = 12582912.0F; /* 1.5 * 2^23: adding it leaves an integer in the low bits */
    x = x > 89.0F ? 89.0F : x;
    x = x < -104.0F ? -104.0F : x;
    float shifted = lk_fma_f32(x, 1.44269504F, rounder), n = shifted - rounder;
    float r = lk_fma_f32(n, -LK_LN2_LOW, lk_fma_f32(n, -LK_LN2_HIGH, x));
    float series = lk_fma_f32(r, 1.0F / 5040, 1.0F / 720);
    series = lk_fma_f32(series, r, 1.0F / 120);
    series = lk_fma_f32(series, r, 1.0F / 24);
    series = lk_fma_f32(series, r, 1.0F / 6);
    series = lk_fma_f32(series, r, 0.5F);
    series = lk_fma_f32(lk_fma_f32(series, r, 1.0F), r, 1.0F);
    /* 2^n in two factors, each of them a normal number */
    lk_u32 exponents = lk_bits_of_float(shifted) - lk_bits_of_float(rounder) + 254U;
    lk_u32 first = exponents >> 1, second = exponents - first;
    return series * lk_float_of_bits((first & 0xFFU) << 23) *
           lk_float_of_bits((second & 0xFFU) << 23);
}

/* x = 2^n m with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)). */
LK_INLINE float lk_log_f32(float x)
{
    const lk_u32 root_half = 0x3F3504F3U, one = 0x3F800000U, infinity = 0x7F800000U;
    int tiny = x < 1.17549435e-38F;
    lk_u32 bits = lk_bits_of_float(tiny ? x * 8388608.0F : x) + (one - root_half);
    float n = (float)((int)(bits >> 23) - (tiny ? 150 : 127));
    float m = lk_float_of_bits((bits & 0x007FFFFFU) + root_half);
    float s = (m - 1.0F) / (m + 1.0F), z = s * s;
    float series = lk_fma_f32(lk_fma_f32(z, 2.0F / 9, 2.0F / 7), z, 2.0F / 5);
    series = lk_fma_f32(series, z, 2.0F / 3);
    float result = lk_fma_f32(n, LK_LN2_LOW, lk_fma_f32(series * z, s, s + s));
    result = lk_fma_f32(n, LK_LN2_HIGH, result);
    result = x < lk_float_of_bits(infinity) ? result : x;
    result = x == 0 ? -lk_float_of_bits(infinity) : result;
    return x < 0 ? lk_float_of_bits(0x7FC00000U) : result;
}

/* Taylor's series near 0, where the form with e^2x would cancel. */
LK_INLINE float lk_tanh_f32(float x)
{
    float size = fabsf(x), z = x * x;
    float series = lk_fma_f32(z, 21844.0F / 6081075, -1382.0F / 155925);
    series = lk_fma_f32(series, z, 62.0F / 2835);
    series = lk_fma_f32(series, z, -17.0F / 315);
    series = lk_fma_f32(series, z, 2.0F / 15);
    series = lk_fma_f32(series, z, -1.0F / 3);
    float near = lk_fma_f32(series * z, size, size);
    float far = 1.0F - 2.0F / (lk_exp_f32(size + size) + 1.0F);
    return copysignf(size < 0.4F ? near : far, x);
}

#ifdef __cplusplus
#define LK_BY_TYPE(x, f32, f64, ...) \
    ((decltype(+(x)))(sizeof(x) == 4 ? f32(__VA_ARGS__) : f64(__VA_ARGS__)))
#else
#define LK_BY_TYPE(x, f32, f64, ...) _Generic((x), float : (f32), double : (f64))(__VA_ARGS__)
#endif

#define lk_fma(a, b, c) LK_BY_TYPE(a, lk_fma_f32, lk_fma_f64, a, b, c)
#define lk_sqrt(x) LK_BY_TYPE(x, sqrtf, sqrt, x)
#define lk_exp(x) LK_BY_TYPE(x, lk_exp_f32, exp, x)
#define lk_log(x) LK_BY_TYPE(x, lk_log_f32, log, x)
#define lk_tanh(x) LK_BY_TYPE(x, lk_tanh_f32, tanh, x)

/* Whether `x` takes the place of the greatest so far: the first maximum wins, and so does the first
 * NaN, which must not be lost. */
#define LK_BEATS(x, best) (((best) == (best)) & !((x) <= (best)))

#endif
