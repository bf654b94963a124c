/* The formats of data that a program gives. */
#ifndef LK_READERS_GIVEN_H
#define LK_READERS_GIVEN_H

#include "readers/source.h"

/* Its state is an lk_value. */
extern const lk_format_def lk_format_value;

/* Appends rows of any value to an empty `out`. It may instead make that a view of them. */
lk_status lk_put_view(const lk_value *value, int64_t first, int64_t count, lk_value *out);

#endif
