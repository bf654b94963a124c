/* The bytes of a file of data, for any thread to read at any offset.
 *
 * A small file is copied into memory, which also keeps it safe from whoever rewrites it. A large
 * one is read in place. What cannot be, such as gzip or a pipe, is unpacked once, into memory or,
 * if it is large, into the cache. */
#ifndef LK_READERS_BLOB_H
#define LK_READERS_BLOB_H

#include "base/memory.h"

#include <stdbool.h>

typedef struct lk_blob lk_blob;

typedef enum lk_blob_kind {
    LK_BLOB_BINARY, /* gzip is inflated, whatever the file's name */
    LK_BLOB_TEXT,   /* UTF-16 also becomes UTF-8; a UTF-8 byte-order mark and Latin-1 stay */
    LK_BLOB_RAW,    /* as it is, and never copied: for one of many large files */
} lk_blob_kind;

enum { LK_BLOB_PADDING = 64, LK_LARGEST_IN_MEMORY = 64 << 20 };

/* An empty file is an error. Messages name the path. `*out` is NULL after a failure. */
lk_status lk_blob_open(const char *path, lk_blob_kind kind, lk_blob **out);
void lk_blob_close(lk_blob *blob);

int64_t lk_blob_size(const lk_blob *blob);
bool lk_blob_is_in_memory(const lk_blob *blob);

/* Points `*bytes` at a span, in memory or in `scratch`, with LK_BLOB_PADDING readable bytes of any
 * value after it. It may be unaligned. Fails, before it allocates, if the span passes the end, and
 * if the file has changed since it was opened. */
lk_status lk_blob_read(const lk_blob *blob, int64_t offset, int64_t size, lk_bytes *scratch,
                       const char **bytes);

/* All of it, until it is closed. Only one thread may ask. */
lk_status lk_blob_map(lk_blob *blob, const char **bytes);

/* The first `size` bytes of an open file. It closes that, even after a failure. */
lk_status lk_blob_adopt(int descriptor, const char *path, int64_t size, lk_blob **out);

/* Has a small read of a file fetch its surroundings too. */
lk_status lk_blob_read_ahead(lk_blob *blob);

/* A blob that is written first. It moves from memory to an unnamed file when it grows large. */
lk_status lk_blob_create(lk_blob **out);
lk_status lk_blob_append(lk_blob *blob, const void *data, size_t size);

#endif
