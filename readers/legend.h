/* What the training data taught about an input, as a model keeps it: see docs/formats.md. */
#ifndef LK_READERS_LEGEND_H
#define LK_READERS_LEGEND_H

#include "base/attr.h"

/* Checks an entry, which may be NULL, and may come from any file. The input has `width` values. */
lk_status lk_legend_check(const lk_attr *entry, const char *input, int64_t width);

/* How many values an entry's `columns` give, or one of them. */
int64_t lk_legend_values(const lk_attr *columns);

bool lk_legend_scales(const lk_attr *entry);

/* Standardizes rows in the user's units, as a table's reader does; or with `back`, the reverse. */
void lk_legend_scale(const lk_attr *entry, bool back, lk_dtype dtype, void *values, int64_t rows);

#endif
