/* The formats of data that a program gives. */
#ifndef LK_READERS_GIVEN_H
#define LK_READERS_GIVEN_H

#include "lockstep/data.h"
#include "readers/source.h"

/* Its state is an lk_value. */
extern const lk_format_def lk_format_value;

/* Its state is an lk_callback_source. */
extern const lk_format_def lk_format_callback;

typedef struct lk_callback_source {
    lk_data_callback callback;
    uint64_t version;
    LK_LIST(const lk_field *) fields; /* in the callback's order */
} lk_callback_source;

/* Appends rows of any value to an empty `out`. It may instead make that a view of them. */
lk_status lk_put_view(const lk_value *value, int64_t first, int64_t count, lk_value *out);

#endif
