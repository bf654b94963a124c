/* A split of the data: sources joined sequence by sequence, without their bad records. Where an
 * input has no sequence axis, each of its samples counts as one. readers/reading.h reads it. */
#ifndef LK_READERS_DATASET_H
#define LK_READERS_DATASET_H

#include "readers/source.h"

typedef struct lk_dataset lk_dataset;

/* A source that a program gives. Fields with the same `state` share one. */
typedef struct lk_given_source {
    const lk_format_def *format; /* NULL if the field has none */
    const void *state;
} lk_given_source;

/* The dataset borrows all of it. */
typedef struct lk_dataset_desc {
    const char *split;            /* "train" is augmented */
    const lk_attr *sources;       /* checked; may be NULL */
    const lk_given_source *given; /* by field; may be NULL */
    const lk_attr *settings;      /* a job's `data`, checked; may be NULL */
    const lk_attr *legend;        /* of the training split or the model; may be NULL */
    const lk_field *fields;
    size_t field_count;
    bool is_partial; /* for predictions: other inputs are left out, and nothing is augmented */
    uint64_t seed;
    int cores; /* the decoding threads, if the settings leave that open */
    const lk_log *log;
} lk_dataset_desc;

/* The caller closes `*out`, even after a failure. */
lk_status lk_dataset_open(const lk_dataset_desc *desc, lk_dataset **out);

/* Likewise from a value for each field. It borrows them, and the fields. */
lk_status lk_dataset_of_values(const lk_field fields[], const lk_value *const values[],
                               size_t count, lk_dataset **out);

/* Moves a seeded share of the records into `*out`, which reads through the sources of `dataset`.
 * The caller closes it, even after a failure. */
lk_status lk_dataset_hold_out(lk_dataset *dataset, double share, lk_dataset **out);
void lk_dataset_close(lk_dataset *dataset);

/* In place of the description's `cores`, for loaders that are made from now on. */
void lk_dataset_use_cores(lk_dataset *dataset, int cores);

/* Has training take each sequence in pieces of up to `steps`, or with 0 whole: see
 * readers/dealer.h. */
lk_status lk_dataset_truncate(lk_dataset *dataset, int64_t steps);

typedef struct lk_dataset_facts {
    const lk_field *fields;
    size_t field_count;
    int64_t sequences;
    int64_t steps, longest; /* a sequence is as long as its longest field */
    int64_t skipped;        /* bad records */
    int64_t truncation;     /* 0 if there is none */
    int64_t window;         /* so many sequences are shuffled together */
    int threads;            /* that decode ahead */
    lk_attr *legend;        /* of all its sources; NULL if none has one */
} lk_dataset_facts;

const lk_dataset_facts *lk_facts_of(const lk_dataset *dataset);

/* What an epoch deals out: the sequences, or their pieces. */
int64_t lk_dataset_count(const lk_dataset *dataset);

/* Of the contents, wherever they lie and however they are packed. */
uint64_t lk_dataset_hash(const lk_dataset *dataset);
lk_phrase lk_dataset_hash_text(const lk_dataset *dataset);

/* The index of the field of this name, or -1. */
int lk_dataset_field(const lk_dataset *dataset, const char *name);

#endif
