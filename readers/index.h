/* A source with its index: where each record lies, how long it is, and whether it is bad. */
#ifndef LK_READERS_INDEX_H
#define LK_READERS_INDEX_H

#include "readers/packed.h"
#include "readers/source.h"

/* A row of the index. The length of each of the source's fields follows it. */
typedef struct lk_entry {
    lk_record record;
    int64_t is_bad;
    int64_t key; /* its hash */
    int64_t lengths[];
} lk_entry;

/* Starts zeroed, but for the first part of `source`, and what follows it here. */
typedef struct lk_index {
    lk_source source;
    int64_t max_errors;
    bool wants_keys;

    bool is_open;
    lk_packed entries; /* empty if the format has no index() */
    int64_t count, bad_count;
    bool has_keys;
    uint64_t *hashes; /* by field */
    lk_attr *warnings;
} lk_index;

/* `legend` is that of the training data or the model, or NULL. Close it even after a failure. */
lk_status lk_index_open(lk_index *index, const lk_attr *legend);
void lk_index_close(lk_index *index);

uint64_t lk_index_field_hash(const lk_index *index, size_t field);

/* One thread's means to read one source. Starts zeroed. */
typedef struct lk_index_reader {
    lk_cursor cursor;
    lk_entry *entry; /* the latest */
    lk_bytes bytes;
    void *scratch;
    void (*free_scratch)(void *scratch);
} lk_index_reader;

void lk_index_reader_free(lk_index_reader *reader);

/* Sets `reader->entry`. */
lk_status lk_index_look_up(const lk_index *index, lk_index_reader *reader, int64_t number);

/* Empties `out`, and decodes into it. It fills in the request's scratch, and any missing bytes. */
lk_status lk_index_decode(const lk_index *index, lk_index_reader *reader, lk_request *request,
                          lk_value out[]);

/* After the latest message has told of a bad record: lets it pass if `*count` stays within the
 * limit. `note` gets the warning for one of the first few, and is empty otherwise. */
lk_status lk_tolerate(int64_t max_errors, int64_t *count, lk_error *note);

/* readers/scan.c: learns the legend unless there is one, and finds and checks the records. */
lk_status lk_index_scan(lk_index *index);

#endif
