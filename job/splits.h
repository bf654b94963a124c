/* A job's `data`, and the splits that it describes. */
#ifndef LK_JOB_SPLITS_H
#define LK_JOB_SPLITS_H

#include "readers/dataset.h"

typedef enum lk_split { LK_TRAIN, LK_VALIDATION, LK_TEST, LK_SPLITS } lk_split;

const char *lk_split_name(int split);
lk_status lk_split_named(const char *name, lk_split *split);

/* The keys of `data`: those of the order, of the reading, and the lists of sources. */
extern const lk_option lk_order_options[], lk_reading_options[], lk_split_options[];

/* Checks a job's `data`, and makes its root start at `folder`. */
lk_status lk_data_check(lk_attr *data, const char *folder);

/* Of a job's settings, or of its `data`. */
lk_status lk_threads_check(const lk_attr *section);

/* Whether it has sources for the split, or holds it out. */
bool lk_has_split(const lk_attr *data, lk_split split);

/* What the splits of a job have in common. */
lk_dataset_desc lk_splits_describe(const lk_attr *job_settings, const lk_field fields[],
                                   size_t field_count, int cores, const lk_log *log);

/* Opens a split, unless it is open, or the job has none. `common` lacks only the split and its
 * sources. It opens the training split too if it needs that: to hold a share of it out, or for its
 * legend, if `common` has none. The caller closes them all, even after a failure. */
lk_status lk_splits_open(lk_dataset *splits[LK_SPLITS], const lk_dataset_desc *common,
                         lk_split split);
void lk_splits_close(lk_dataset *splits[LK_SPLITS]);

#endif
