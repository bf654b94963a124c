/* The type and the length of each buffer of a kernel's call. */
#ifndef LK_DEVICE_ARRAYS_H
#define LK_DEVICE_ARRAYS_H

#include "device/kernel.h"

typedef struct lk_array {
    lk_dtype dtype;
    int64_t count;
    void *values;
} lk_array;

typedef struct lk_arrays {
    int count;
    lk_array items[LK_MAX_BUFFERS];
    int table; /* the first of its two */
    int64_t table_rows;
} lk_arrays;

/* A description does not say how long a table is: this has room for so many links a row. */
enum { LK_MOST_LINKS = 4 };

/* They have no `values` yet. */
lk_arrays lk_arrays_of(const lk_kernel_desc *desc);

#endif
