#include "device/value.h"

#include "device/formulas.h"

#include <string.h>

static const char *const names[LK_DTYPE_COUNT] = {
    [LK_FLOAT32] = "float32", [LK_FLOAT64] = "float64", [LK_BFLOAT16] = "bfloat16",
    [LK_INT32] = "int32",     [LK_INT64] = "int64",     [LK_BOOL] = "bool",
};

const char *lk_dtype_name(lk_dtype dtype)
{
    return names[dtype];
}

lk_dtype lk_dtype_named(const char *name)
{
    int dtype = LK_DTYPE_COUNT - 1;
    while (dtype && strcmp(names[dtype], name) != 0)
        dtype--;
    return (lk_dtype)dtype;
}

int64_t lk_shape_count(const lk_shape *shape)
{
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++)
        count = lk_size_mul(count, shape->dims[i]);
    return count;
}

bool lk_shape_equal(const lk_shape *a, const lk_shape *b)
{
    return a->rank == b->rank && !memcmp(a->dims, b->dims, (size_t)a->rank * sizeof a->dims[0]);
}

lk_shape lk_shape_squeezed(const lk_shape *shape)
{
    lk_shape kept = {0};
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] != 1)
            kept.dims[kept.rank++] = shape->dims[i];
    return kept;
}

bool lk_shapes_interchange(const lk_shape *a, const lk_shape *b)
{
    lk_shape one = lk_shape_squeezed(a), other = lk_shape_squeezed(b);
    return lk_shape_count(&one) == lk_shape_count(&other) &&
           (one.rank < 2 || other.rank < 2 || lk_shape_equal(&one, &other));
}

double lk_value_get(const void *values, lk_dtype dtype, int64_t index)
{
    switch (dtype) {
    case LK_FLOAT32:
        return ((const float *)values)[index];
    case LK_FLOAT64:
        return ((const double *)values)[index];
    case LK_BFLOAT16:
        return lk_from_bfloat16(((const uint16_t *)values)[index]);
    case LK_INT32:
        return ((const int32_t *)values)[index];
    case LK_INT64:
        return (double)((const int64_t *)values)[index];
    default:
        return ((const uint8_t *)values)[index] != 0;
    }
}

void lk_value_set(void *values, lk_dtype dtype, int64_t index, double value)
{
    switch (dtype) {
    case LK_FLOAT32:
        ((float *)values)[index] = (float)value;
        break;
    case LK_FLOAT64:
        ((double *)values)[index] = value;
        break;
    case LK_BFLOAT16:
        ((uint16_t *)values)[index] = lk_to_bfloat16((float)value);
        break;
    case LK_INT32:
        ((int32_t *)values)[index] = (int32_t)lk_to_integer(value);
        break;
    case LK_INT64:
        ((int64_t *)values)[index] = lk_to_integer(value);
        break;
    default:
        ((uint8_t *)values)[index] = value != 0;
    }
}
