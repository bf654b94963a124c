/* Value types, and values in host memory. */
#ifndef LK_DEVICE_VALUE_H
#define LK_DEVICE_VALUE_H

#include "base/memory.h"
#include "lockstep/types.h"

#include <stdbool.h>

enum { LK_DTYPE_COUNT = LK_BOOL + 1 };

#define LK_DTYPE_WORDS "float32 float64 bfloat16 int32 int64 bool"

const char *lk_dtype_name(lk_dtype dtype);

/* `name` is one of LK_DTYPE_WORDS. */
lk_dtype lk_dtype_named(const char *name);

static inline int64_t lk_dtype_size(lk_dtype dtype)
{
    return dtype == LK_BOOL                           ? 1
           : dtype == LK_BFLOAT16                     ? 2
           : dtype == LK_FLOAT32 || dtype == LK_INT32 ? 4
                                                      : 8;
}

static inline bool lk_dtype_is_real(lk_dtype dtype)
{
    return dtype == LK_FLOAT32 || dtype == LK_FLOAT64 || dtype == LK_BFLOAT16;
}

/* The address of an element. It reads nothing, so `values` may be on a device. */
static inline void *lk_element(const void *values, lk_dtype dtype, int64_t index)
{
    return (char *)values + index * lk_dtype_size(dtype);
}

/* At most LK_TOO_LARGE. */
int64_t lk_shape_count(const lk_shape *shape);
bool lk_shape_equal(const lk_shape *a, const lk_shape *b);
lk_shape lk_shape_squeezed(const lk_shape *shape); /* without its axes of size 1 */

/* Flat values may take any shape, and any shape may be flattened. Two shapes that differ otherwise
 * most likely order their axes differently, and reading one as the other would scramble it. */
bool lk_shapes_interchange(const lk_shape *a, const lk_shape *b);

/* One element of a host array, converted as a cast converts it. */
double lk_value_get(const void *values, lk_dtype dtype, int64_t index);
void lk_value_set(void *values, lk_dtype dtype, int64_t index, double value);

#endif
