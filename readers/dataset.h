/* A split of the data: sources joined sample by sample. */
#ifndef LK_READERS_DATASET_H
#define LK_READERS_DATASET_H

#include "base/attr.h"
#include "base/log.h"

typedef struct lk_dataset lk_dataset;

/* What the model takes for one input. */
typedef struct lk_field {
    const char *name;
    lk_dtype dtype;
    lk_shape shape;
    int64_t classes; /* if not 0, it is one-hot, and a source may give the index */
} lk_field;

/* Checks a job's list of sources, without opening them. */
lk_status lk_sources_check(lk_attr *sources);

typedef struct lk_dataset_desc {
    const lk_attr *sources; /* checked; its key names the split */
    const char *root;
    const lk_field *fields; /* borrowed for the dataset's life */
    size_t field_count;
    uint64_t seed;
    const lk_log *log;
} lk_dataset_desc;

/* Checks all of the data against the fields, so that reading cannot fail later. The caller closes
 * `*out`, even after a failure. */
lk_status lk_dataset_open(const lk_dataset_desc *desc, lk_dataset **out);
void lk_dataset_close(lk_dataset *dataset);

int64_t lk_dataset_count(const lk_dataset *dataset);

/* Of the contents, wherever they lie and however they are packed. */
uint64_t lk_dataset_hash(const lk_dataset *dataset);
lk_phrase lk_dataset_hash_text(const lk_dataset *dataset);

/* The index of the field of this name, or -1. */
int lk_dataset_field(const lk_dataset *dataset, const char *name);

void lk_dataset_read(const lk_dataset *dataset, int field, int64_t sample, void *out);

#endif
