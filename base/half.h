/* IEEE half precision, which only files hold. */
#ifndef LK_BASE_HALF_H
#define LK_BASE_HALF_H

#include <math.h>
#include <stdint.h>

static inline double lk_from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 0    ? ldexp(fraction, -24)
                  : exponent != 31 ? ldexp(1024 + fraction, exponent - 25)
                  : fraction       ? NAN
                                   : INFINITY;
    return bits >> 15 ? -size : size;
}

/* To the nearest, and a tie to the even one. */
static inline uint16_t lk_to_half(double value)
{
    int sign = signbit(value) ? 0x8000 : 0;
    if (!(fabs(value) < 65520))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    int exponent = fabs(value) < 0x1p-14 ? -14 : ilogb(value);
    return (uint16_t)(sign |
                      ((exponent + 14) * 1024 + (int)rint(ldexp(fabs(value), 10 - exponent))));
}

#endif
