#include "device/cpu/loops/loops.h"

/* The cells of a window that lie inside the image, along one axis. */
typedef struct reach {
    int64_t origin; /* where the window starts in the image; negative in the padding */
    int64_t first, end;
} reach;

static inline reach reach_of(const lk_sliding *pool, int axis, int64_t position)
{
    int64_t origin = position * pool->window.stride[axis] - pool->window.pad_before[axis];
    return (reach){origin, lk_max(0, -origin),
                   lk_min(pool->window.size[axis], pool->in[axis] - origin)};
}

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
