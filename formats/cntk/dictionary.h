/* A CNTK v2 file is one nested dictionary. This reads it as attributes:
 *
 *   a shape   a list of sizes, in CNTK's order, in which the first axis runs fastest
 *   an axis   its index or an lk_cntk_axis; a sequence axis is its name
 *   an array  its position among the file's arrays */
#ifndef LK_FORMATS_CNTK_DICTIONARY_H
#define LK_FORMATS_CNTK_DICTIONARY_H

#include "base/attr.h"

enum lk_cntk_axis {
    LK_CNTK_BATCH_AXIS = INT32_MAX,
    LK_CNTK_STATIC_AXES = INT32_MAX - 1,
    LK_CNTK_END_AXIS = INT32_MAX - 3,
    LK_CNTK_ALL_AXES = INT32_MAX - 4,
};

enum lk_cntk_size { LK_CNTK_INFERRED = -1, LK_CNTK_UNKNOWN_SHAPE = -2, LK_CNTK_FREE = -3 };

enum lk_cntk_type { LK_CNTK_FLOAT = 1, LK_CNTK_DOUBLE = 2, LK_CNTK_HALF = 4 };

typedef struct lk_cntk_array {
    lk_dtype dtype;
    lk_shape shape; /* row-major */
    void *values;
    bool is_taken;
} lk_cntk_array;

/* Starts zeroed, and is freed after a failure too. */
typedef struct lk_cntk_file {
    lk_attr *top;
    LK_LIST(lk_cntk_array) arrays;
} lk_cntk_file;

/* Either version, by its first bytes. */
bool lk_cntk_recognises(const char *bytes, size_t size);

lk_status lk_cntk_file_read(const char *bytes, size_t size, lk_cntk_file *file);
void lk_cntk_file_free(lk_cntk_file *file);

lk_shape lk_cntk_reversed(lk_shape shape);

/* The entry `key`, a shape or a list with a number for each axis, in row-major order. */
lk_shape lk_cntk_shape(const lk_attr *map, const char *key);

#endif
