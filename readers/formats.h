/* The formats of sources. */
#ifndef LK_READERS_FORMATS_H
#define LK_READERS_FORMATS_H

#include "readers/array.h"
#include "readers/dataset.h"

/* These find the values in an open file. */
lk_status lk_idx_parse(lk_array *array);
lk_status lk_npy_parse(lk_array *array);

/* Uniform in [0, 1), or over the field's classes. */
lk_status lk_synthesize(lk_array *array, const lk_field *field, int64_t count, uint64_t key);

#endif
