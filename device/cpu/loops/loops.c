#include "device/cpu/loops/loops.h"

#include "device/cpu/reach.h"
#include "device/sizes.h"

#define T float
#define TYPED(name) name##_f32
#define IS_REAL
#include "device/cpu/loops/typed.h"

#define T double
#define TYPED(name) name##_f64
#define IS_REAL
#include "device/cpu/loops/typed.h"

#define T int64_t
#define TYPED(name) name##_i64
#include "device/cpu/loops/typed.h"

static void widen(int64_t count, float *restrict to, const uint16_t *restrict from, int64_t stride)
{
    if (stride == 1) {
        for (int64_t i = 0; i < count; i++)
            to[i] = lk_from_bfloat16(from[i]);
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = lk_from_bfloat16(from[i * stride]);
    }
}

static void narrow(int64_t count, uint16_t *restrict to, const float *restrict from)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = lk_to_bfloat16(from[i]);
}

const lk_loops LK_LOOPS = {
    .of = {[LK_FLOAT32] = &table_f32, [LK_FLOAT64] = &table_f64, [LK_INT64] = &table_i64},
    .product = &LK_PRODUCT,
    .conv = &LK_CONV,
    .winograd = LK_WINOGRAD,
    .rowwise = &LK_ROWWISE,
    .attention = &LK_ATTENTION,
    .codec = LK_CODEC,
    .widen = widen,
    .narrow = narrow,
};
