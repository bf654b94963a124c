/** Value types and shapes. */
#ifndef LOCKSTEP_TYPES_H
#define LOCKSTEP_TYPES_H

#include <stdint.h>

/** Later releases may add values. */
typedef enum lk_dtype {
    LK_FLOAT32 = 0,
    LK_FLOAT64 = 1,
    LK_BFLOAT16 = 2,
    LK_INT32 = 3,
    LK_INT64 = 4,
    LK_BOOL = 5 /**< One byte, 0 or 1. */
} lk_dtype;

enum { LK_MAX_RANK = 8 };

/** Row-major, as in NumPy. Rank 0 is a scalar. */
typedef struct lk_shape {
    int rank;
    int64_t dims[LK_MAX_RANK];
} lk_shape;

#endif
