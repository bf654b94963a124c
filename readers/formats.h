/* The formats of sources. */
#ifndef LK_READERS_FORMATS_H
#define LK_READERS_FORMATS_H

#include "readers/column.h"

/* These find the values in an open file. */
lk_status lk_idx_parse(lk_array *array);
lk_status lk_npy_parse(lk_array *array);

/* Uniform in [0, 1), or over the field's classes. */
lk_status lk_synthesize(lk_column *column, uint64_t key);

/* Reads a file of CNTK's text format into those columns whose source it is. */
lk_status lk_ctf_read(const char *path, const lk_attr *source, lk_column columns[], size_t count,
                      const lk_log *log);

#endif
