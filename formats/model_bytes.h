/* A model file in memory. It is mapped where it can be, so that a huge one is judged by its first
 * bytes, and never read. */
#ifndef LK_FORMATS_MODEL_BYTES_H
#define LK_FORMATS_MODEL_BYTES_H

#include "base/memory.h"

/* Starts zeroed. */
typedef struct lk_model_bytes {
    char *bytes;
    size_t size;
    lk_bytes read; /* of a pipe */
} lk_model_bytes;

/* Close it even after a failure. */
lk_status lk_model_bytes_open(lk_model_bytes *file, const char *path);
void lk_model_bytes_close(lk_model_bytes *file);

#endif
