/* An array of samples, as a file stores it. */
#ifndef LK_READERS_ARRAY_H
#define LK_READERS_ARRAY_H

#include "base/text.h"
#include "device/value.h"
#include "readers/blob.h"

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

/* Whether values stored at this address can be used as `dtype` where they lie. */
bool lk_stored_is(lk_stored_type type, const void *values, lk_dtype dtype);

/* The values are little-endian, but not necessarily aligned. */
void lk_stored_convert(lk_stored_type type, const char *values, int64_t count, lk_dtype dtype,
                       void *out);

typedef struct lk_array_header {
    size_t size;
    lk_stored_type type;
    bool big_endian, column_major, is_bool;
    int rank;
    int64_t dims[LK_MAX_RANK + 1];
} lk_array_header;

/* It gets the start of a file: all of it, or enough for any header. */
typedef lk_status lk_header_fn(const unsigned char *bytes, size_t size, lk_array_header *header);
lk_header_fn lk_npy_parse_header, lk_idx_parse_header;

lk_status lk_array_read_header(const lk_blob *blob, lk_header_fn *parse, lk_array_header *header);

typedef struct lk_stored_array {
    int64_t start; /* of the values in the blob, which are row-major and little-endian */
    lk_stored_type type;
    int64_t count;
    lk_shape sample;
} lk_stored_array;

/* Takes the values that follow a header, after checking that the file holds exactly those. If they
 * lie in another order, it replaces `*blob` by a copy. */
lk_status lk_array_adopt(lk_stored_array *array, const lk_array_header *header, lk_blob **blob);

#endif
