/* An array of samples, as a file stores it. */
#ifndef LK_READERS_ARRAY_H
#define LK_READERS_ARRAY_H

#include "base/text.h"
#include "device/value.h"

typedef enum lk_stored_type {
    LK_STORED_U8,
    LK_STORED_I8,
    LK_STORED_U16,
    LK_STORED_I16,
    LK_STORED_U32,
    LK_STORED_I32,
    LK_STORED_U64,
    LK_STORED_I64,
    LK_STORED_F16,
    LK_STORED_F32,
    LK_STORED_F64,
} lk_stored_type;

int64_t lk_stored_size(lk_stored_type type);

/* Starts zeroed. */
typedef struct lk_array {
    char *file; /* its contents: mapped, or in memory from malloc() */
    size_t file_size;
    bool is_mapped;

    const char *values; /* row-major and little-endian, but not necessarily aligned */
    lk_stored_type type;
    int64_t count;
    lk_shape sample;
} lk_array;

/* Reads or maps a file, or inflates it if it is gzip, whatever its name. */
lk_status lk_array_open(lk_array *array, const char *path);
void lk_array_close(lk_array *array);

typedef struct lk_array_header {
    size_t size;
    lk_stored_type type;
    bool big_endian, column_major, is_bool;
    int rank;
    int64_t dims[LK_MAX_RANK + 1];
} lk_array_header;

lk_status lk_npy_read_header(const lk_array *array, lk_array_header *header);

/* Takes the values that follow a header, after checking that the file holds exactly those. */
lk_status lk_array_adopt(lk_array *array, const lk_array_header *header);

/* Converts values [first, first + count). */
void lk_array_convert(const lk_array *array, int64_t first, int64_t count, lk_dtype dtype,
                      void *out);

/* The first value that is not finite once converted, or -1. */
int64_t lk_array_find_non_finite(const lk_array *array, lk_dtype dtype);

/* It depends on the values, their type and their number, and not on how the file packs them. */
uint64_t lk_array_hash(const lk_array *array, uint64_t seed);

#endif
