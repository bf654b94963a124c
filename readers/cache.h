/* Files that spare a later start some work. They lie apart from the data, which may be read-only,
 * and may be deleted at any time. Failing to keep one is no error. */
#ifndef LK_READERS_CACHE_H
#define LK_READERS_CACHE_H

#include "readers/blob.h"

#include <sys/stat.h>

typedef struct lk_cache_key {
    uint64_t name;  /* of the entry; a newer one replaces it */
    uint64_t stamp; /* of what it was made from */
} lk_cache_key;

/* Of a file's identity, size and times. The time of its last change cannot be set back. */
uint64_t lk_stamp_file(uint64_t stamp, const struct stat *about);

/* A file with no name, which goes when it is closed. */
lk_status lk_cache_scratch_file(int *descriptor);

void lk_cache_keep(lk_cache_key key, const lk_blob *contents);

/* NULL unless there is a whole entry with this stamp. */
lk_blob *lk_cache_recall(lk_cache_key key);

#endif
