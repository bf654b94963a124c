/* What a dataset holds: counts, lengths, ranges and class balance. */
#ifndef LK_READERS_SUMMARY_H
#define LK_READERS_SUMMARY_H

#include "readers/dataset.h"

/* Of the first `limit` sequences, as the model gets them. It appends indented JSON. */
lk_status lk_dataset_summarize(const lk_dataset *data, int64_t limit, lk_bytes *json);

#endif
