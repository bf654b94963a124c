/* Every scalar formula, written once. All back ends compile this header, as C or as CUDA C++.
 *
 * The float32 functions use only IEEE operations and no branch that a compiler cannot turn into a
 * select. So their loops vectorise, and a vector lane, a scalar tail and a GPU thread all give the
 * same bits. That needs contraction off: a fused multiply-add is always written out. The rare ones,
 * from SIN to POW, are the mathematics library's in float64, rounded. */
#ifndef LK_DEVICE_FORMULAS_H
#define LK_DEVICE_FORMULAS_H

#ifndef __CUDACC_RTC__
#include "base/philox.h"

#include <math.h>
#include <string.h>
#endif

/* X(NAME, operands, formula over a, b, c and d). These serve every type that a map computes in. */
#define LK_EXACT_FORMULAS(X)                  \
    X(COPY, 1, a)                             \
    X(NEGATE, 1, -a)                          \
    X(RELU, 1, a < 0 ? 0 : a)                 \
    X(ABS, 1, a <= 0 ? 0 - a : a)             \
    X(MAXIMUM, 2, LK_BEATS(b, a) ? b : a)     \
    X(MINIMUM, 2, LK_UNDERCUTS(b, a) ? b : a) \
    X(ADD, 2, a + b)                          \
    X(SUBTRACT, 2, a - b)                     \
    X(MULTIPLY, 2, (a) * (b))                 \
    X(EQUAL, 2, a == b ? 1 : 0)               \
    X(LESS, 2, a < b ? 1 : 0)                 \
    X(IF_POSITIVE, 2, a > 0 ? b : 0)          \
    X(WHERE, 3, a != 0 ? b : c)

/* These serve float32 and float64. */
#define LK_REAL_FORMULAS(X)                                                                   \
    X(SQRT, 1, lk_sqrt(a))                                                                    \
    X(EXP, 1, lk_exp(a))                                                                      \
    X(LOG, 1, lk_log(a))                                                                      \
    X(TANH, 1, lk_tanh(a))                                                                    \
    X(SIGMOID, 1, 1 / (1 + lk_exp(-a)))                                                       \
    X(FLOOR, 1, lk_floor(a))                                                                  \
    X(EXPM1, 1, lk_expm1(a))                                                                  \
    X(LOG1P, 1, lk_log1p(a))                                                                  \
    X(NORMAL_CDF, 1, lk_normal_cdf(a))                                                        \
    X(SIN, 1, lk_in_float64(sin, a))                                                          \
    X(COS, 1, lk_in_float64(cos, a))                                                          \
    X(ASIN, 1, lk_in_float64(asin, a))                                                        \
    X(ACOS, 1, lk_in_float64(acos, a))                                                        \
    X(SINH, 1, lk_in_float64(sinh, a))                                                        \
    X(COSH, 1, lk_in_float64(cosh, a))                                                        \
    X(POW, 2, lk_round_like(a, pow((double)a, (double)b)))                                    \
    X(LOG_ADD_EXP, 2, (a > b ? a : b) + lk_log1p(lk_exp(a == b ? 0 : a > b ? b - a : a - b))) \
    X(GELU, 1, (a)*lk_normal_cdf(a))                                                          \
    X(GELU_SLOPE, 1, lk_fma(a, lk_normal_pdf(a), lk_normal_cdf(a)))                           \
    X(DIVIDE, 2, a / b)                                                                       \
    X(MULTIPLY_ADD, 3, lk_fma(a, b, c))                                                       \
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

LK_INLINE float lk_expm1_f32(float x)
{
    float series = lk_fma_f32(x, 1.0F / 40320, 1.0F / 5040);
    series = lk_fma_f32(series, x, 1.0F / 720);
    series = lk_fma_f32(series, x, 1.0F / 120);
    series = lk_fma_f32(series, x, 1.0F / 24);
    series = lk_fma_f32(series, x, 1.0F / 6);
    series = lk_fma_f32(series, x, 0.5F);
    float near = lk_fma_f32(series * x, x, x), far = lk_exp_f32(x) - 1.0F;
    return fabsf(x) < 0.5F ? near : far;
}

/* The second term puts back what the sum lost. */
LK_INLINE float lk_log1p_f32(float x)
{
    float sum = 1.0F + x, lost = (x - (sum - 1.0F)) / sum;
    return lk_log_f32(sum) + (fabsf(x) < 1.0F ? lost : 0.0F);
}

/* The tail beyond |x| is exp(-x^2 / 2) t P(t), with t = 1 / (1 + |x| / 4). P is a least-squares fit
 * up to |x| = 14.5, within 1e-7 of its value. */
LK_INLINE float lk_normal_cdf_f32(float x)
{
    float t = 1.0F / lk_fma_f32(fabsf(x), 0.25F, 1.0F);
    float fit = lk_fma_f32(t, 0.0256747583F, -0.152503908F);
    fit = lk_fma_f32(fit, t, 0.295331707F);
    fit = lk_fma_f32(fit, t, -0.204676136F);
    fit = lk_fma_f32(fit, t, 0.200837648F);
    fit = lk_fma_f32(fit, t, 0.0333933566F);
    fit = lk_fma_f32(fit, t, 0.103607026F);
    fit = lk_fma_f32(fit, t, 0.0985395695F);
    fit = lk_fma_f32(fit, t, 0.0997959463F);
    float tail = lk_exp_f32(-0.5F * x * x) * t * fit;
    return x < 0 ? tail : 1.0F - tail;
}

LK_INLINE double lk_normal_cdf_f64(double x)
{
    return 0.5 * erfc(x * -0.70710678118654752440);
}

LK_INLINE float lk_round_f32(double x)
{
    return (float)x;
}

LK_INLINE double lk_round_f64(double x)
{
    return x;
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
#define lk_floor(x) LK_BY_TYPE(x, floorf, floor, x)
#define lk_expm1(x) LK_BY_TYPE(x, lk_expm1_f32, expm1, x)
#define lk_log1p(x) LK_BY_TYPE(x, lk_log1p_f32, log1p, x)
#define lk_normal_cdf(x) LK_BY_TYPE(x, lk_normal_cdf_f32, lk_normal_cdf_f64, x)
#define lk_normal_pdf(x) (lk_exp(-0.5F * (x) * (x)) * lk_round_like(x, 0.39894228040143267794))
#define lk_round_like(x, value) LK_BY_TYPE(x, lk_round_f32, lk_round_f64, value)
#define lk_in_float64(function, x) lk_round_like(x, function((double)(x)))

/* Whether `x` takes the place of the greatest so far: the first maximum wins, and so does the first
 * NaN, which must not be lost. */
#define LK_BEATS(x, best) (((best) == (best)) & !((x) <= (best)))
#define LK_UNDERCUTS(x, least) (((least) == (least)) & !((x) >= (least)))

#endif
