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

const lk_loops LK_LOOPS = {
    .of = {[LK_FLOAT32] = &table_f32, [LK_FLOAT64] = &table_f64, [LK_INT64] = &table_i64},
    .winograd = &LK_WINOGRAD,
    .codec = LK_CODEC,
};
