/* A split of the data: sources joined sequence by sequence. Where an input has no sequence axis,
 * each of its samples counts as one. */
#ifndef LK_READERS_DATASET_H
#define LK_READERS_DATASET_H

#include "base/attr.h"
#include "base/log.h"
#include "device/samples.h"

typedef struct lk_dataset lk_dataset;

/* What the model takes for one input. */
typedef struct lk_field {
    const char *name;
    lk_dtype dtype;
    lk_shape shape;
    int64_t classes;  /* if not 0, it is one-hot, and a source may give the index */
    const char *axis; /* the name of its sequence axis, or NULL */
    bool sparse;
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

/* Likewise from a value for each field. It borrows them, and the fields. */
lk_status lk_dataset_of_values(const lk_field fields[], const lk_value *const values[],
                               size_t count, lk_dataset **out);
void lk_dataset_close(lk_dataset *dataset);

/* Has training take each sequence in pieces of up to `steps`: see readers/dealer.h. */
lk_status lk_dataset_truncate(lk_dataset *dataset, int64_t steps);
int64_t lk_dataset_truncation(const lk_dataset *dataset); /* 0 if there is none */

int64_t lk_dataset_sequences(const lk_dataset *dataset);

/* What an epoch deals out: the sequences, or their pieces. */
int64_t lk_dataset_count(const lk_dataset *dataset);

/* Of the contents, wherever they lie and however they are packed. */
uint64_t lk_dataset_hash(const lk_dataset *dataset);
lk_phrase lk_dataset_hash_text(const lk_dataset *dataset);

/* The index of the field of this name, or -1. */
int lk_dataset_field(const lk_dataset *dataset, const char *name);

int64_t lk_dataset_length(const lk_dataset *dataset, int field, int64_t sequence);
int64_t lk_dataset_longest(const lk_dataset *dataset, int64_t sequence); /* of its fields */

/* Whether a caller's value says that it continues one of the minibatch before. */
bool lk_dataset_continues(const lk_dataset *dataset, int field, int64_t sequence);

/* Some steps of a sequence. */
typedef struct lk_steps {
    int64_t sequence, first, count;
} lk_steps;

/* Writes them out dense, in the field's type; or appends them to a sparse value. */
void lk_dataset_read(const lk_dataset *dataset, int field, lk_steps steps, void *out);
lk_status lk_dataset_read_sparse(const lk_dataset *dataset, int field, lk_steps steps,
                                 lk_value *out);

#endif
