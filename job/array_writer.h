/* An npy file that grows by minibatches. Sequences are padded with zeros to the longest. */
#ifndef LK_JOB_ARRAY_WRITER_H
#define LK_JOB_ARRAY_WRITER_H

#include "base/file.h"
#include "device/value.h"

/* Starts zeroed, but for what comes before `draft`. */
typedef struct lk_array_writer {
    const char *type; /* of LK_ARRAY_TYPE_WORDS */
    bool whole;       /* it is one row, with no axis for that */
    bool has_steps;

    lk_draft draft;
    lk_shape sample;
    int64_t rows;
    LK_LIST(int64_t) lengths; /* the caller appends them, if it `has_steps` */
} lk_array_writer;

lk_status lk_array_writer_open(lk_array_writer *writer, const char *folder, const char *name);

/* Converts and appends rows, all of one shape. `values` need not be aligned. */
lk_status lk_array_writer_add(lk_array_writer *writer, lk_dtype dtype, const lk_shape *sample,
                              const void *values, int64_t rows);

/* Completes the file if `status` is LK_OK, and otherwise drops it. Returns the first failure. */
lk_status lk_array_writer_close(lk_array_writer *writer, lk_status status);

#endif
