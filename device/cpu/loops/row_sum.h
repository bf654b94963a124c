/* Sums along one row of float32. */
#ifndef LK_DEVICE_CPU_LOOPS_ROW_SUM_H
#define LK_DEVICE_CPU_LOOPS_ROW_SUM_H

#include "device/cpu/loops/vector.h"
#include "device/kernel.h"

enum { LK_VALUES_PER_SUM = 1024 }; /* longer sums go on in float64 */

/* The sum of x, or of x * factors. */
LK_INLINE float lk_add_up(const float *x, const float *factors, bool weighs, int64_t count)
{
    double total = 0;
    int64_t i = 0;
    while (i + LK_LANES <= count) {
        lk_vector sums = {0};
        for (int64_t end = lk_min(count, i + LK_VALUES_PER_SUM); i + LK_LANES <= end; i += LK_LANES)
            sums = weighs ? lk_vector_fma(lk_load(x + i), lk_load(factors + i), sums)
                          : sums + lk_load(x + i);
        double even = 0, odd = 0;
        for (int lane = 0; lane < LK_LANES; lane += 2) {
            even += sums[lane];
            odd += sums[lane + 1];
        }
        total += even + odd;
    }
    for (; i < count; i++)
        total += weighs ? x[i] * factors[i] : x[i];
    return (float)total;
}

static inline float lk_sum(const float *x, int64_t count)
{
    return lk_add_up(x, x, false, count);
}

static inline float lk_dot(const float *a, const float *b, int64_t count)
{
    return lk_add_up(a, b, true, count);
}

#endif
