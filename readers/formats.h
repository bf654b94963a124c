/* The formats of a job's sources. */
#ifndef LK_READERS_FORMATS_H
#define LK_READERS_FORMATS_H

#include "readers/source.h"

extern const lk_format_def lk_format_cbf;
extern const lk_format_def lk_format_csv;
extern const lk_format_def lk_format_ctf;
extern const lk_format_def lk_format_htk;
extern const lk_format_def lk_format_idx;
extern const lk_format_def lk_format_images;
extern const lk_format_def lk_format_mlf;
extern const lk_format_def lk_format_npy;
extern const lk_format_def lk_format_synthetic;
extern const lk_format_def lk_format_tokens;
extern const lk_format_def lk_format_tsv;

lk_variant lk_source_variant(size_t index);

/* Checks a source, or a list of them, without opening any. */
lk_status lk_sources_check(lk_attr *sources);

lk_status lk_format_of(const lk_attr *source, const lk_format_def **format);

#endif
