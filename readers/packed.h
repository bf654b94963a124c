/* A table of whole numbers that may be larger than memory. In each block of rows, a column stores
 * only the bytes by which its values exceed their least, so a constant one costs nothing. */
#ifndef LK_READERS_PACKED_H
#define LK_READERS_PACKED_H

#include "readers/blob.h"

/* Starts zeroed, but for `columns`. */
typedef struct lk_packed {
    size_t columns;
    int64_t rows;
    lk_blob *store;
    LK_LIST(int64_t) headers; /* of the blocks */
    LK_LIST(int64_t) pending; /* the rows that are not yet in one */
} lk_packed;

lk_status lk_packed_add(lk_packed *table, const int64_t row[]);

/* After the last row. Anything may then be appended to the store. */
lk_status lk_packed_seal(lk_packed *table);

/* Takes a sealed table's store over. `*end` is where the table ends in it. */
lk_status lk_packed_adopt(lk_packed *table, lk_blob *store, int64_t *end);
void lk_packed_free(lk_packed *table);

/* One thread's place in one table, which makes going through it in order cheap. Starts zeroed. */
typedef struct lk_cursor {
    lk_bytes scratch;
    const char *bytes;
    int64_t first, end; /* the rows in `bytes` */
} lk_cursor;

lk_status lk_packed_get(const lk_packed *table, lk_cursor *cursor, int64_t number, int64_t row[]);

#endif
