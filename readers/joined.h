/* Inside a dataset. */
#ifndef LK_READERS_JOINED_H
#define LK_READERS_JOINED_H

#include "readers/index.h"
#include "readers/reading.h"

/* Where a field comes from. */
typedef struct lk_origin {
    size_t source, field; /* the second counts within the source */
    size_t slot;          /* among all the fields, source by source */
} lk_origin;

struct lk_dataset {
    lk_dataset_facts facts;
    lk_index *indexes;
    size_t index_count;
    lk_origin *origins; /* by field */
    bool is_held_out;   /* it borrows those, and the legend */
    bool augments;
    uint64_t seed;
    const lk_attr *settings;

    /* For each joined record, by how much its number in each source exceeds its own. It has no rows
     * if all of that would be 0. */
    lk_packed selection;
    int64_t records;
    uint64_t selection_hash, hash;

    int64_t views;
    LK_LIST(int64_t) frame_ends; /* of each record; empty unless a source has frames */
    int64_t pieces;
};

/* Sets `reading->numbers` and each reader's entry. */
lk_status lk_reading_seek(lk_reading *reading, int64_t record);

/* readers/join.c. Both find the records, and then all the facts that follow from them. */
lk_status lk_dataset_join(lk_dataset *dataset, const lk_log *log);
lk_status lk_dataset_divide(lk_dataset *dataset, int64_t held_count, lk_dataset *held);

/* readers/measure.c: those facts. */
lk_status lk_dataset_measure(lk_dataset *dataset);

#endif
