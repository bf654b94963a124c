/* What a format of data implements. It finds the records of its files once, and then decodes any
 * one of them on request. The pipeline does the rest: it keeps and caches the index, counts bad
 * records, joins, shuffles, and decodes ahead on threads.
 *
 * A record is one sequence of each input that the source feeds, or one sample of an input that has
 * no sequence axis. A fault in the data is LK_ERR_DATA, at its place: PATH:LINE if there are lines.
 */
#ifndef LK_READERS_SOURCE_H
#define LK_READERS_SOURCE_H

#include "base/log.h"
#include "base/options.h"
#include "readers/blob.h"
#include "readers/field.h"

typedef struct lk_format_def lk_format_def;
typedef struct lk_indexer lk_indexer;

typedef struct lk_source {
    const lk_format_def *format;
    const lk_attr *options; /* checked */
    const char *root;       /* of any paths among them */
    char *path;             /* `path` under the root, or NULL if there is none */
    const lk_field **fields;
    size_t field_count;
    uint64_t key; /* for data that are made up; it depends on the seed and the split */
    const lk_log *log;

    /* By the name of an input: what the training data taught about it, such as its classes' names.
     * A model keeps it. The pipeline sets it before adopt(), if the format has learn(). */
    lk_attr *legend;

    /* The rest is for open() to set. */
    void *state;
    lk_blob *blob;  /* if there is one, records are spans of it; the pipeline closes it */
    uint64_t stamp; /* see lk_source_depends() */
    int64_t bytes;
    bool is_fleeting; /* it depends on a pipe */

    /* The pipeline decodes each record when it is found, to check it, and to learn its lengths and
     * its hash. If that costs too much, set this, give each record's `length`, and call
     * lk_index_hash(). Records are then only tried if the job lets bad ones be skipped. */
    bool is_lazy;
    bool is_costly;   /* decoding is worth threads, even if the files are small */
    bool is_serial;   /* only the caller's thread may read */
    bool reads_steps; /* read() gives just the steps asked for, and not the whole record */
    bool has_frames;  /* no field is a sequence: each of a record's `length` steps is a sample */
    int64_t views;    /* if above 1, a record gives so many samples */
    int64_t count;    /* of the records, only if the format has no index() */
} lk_source;

/* All that the index keeps. Numbers that are constant, or near their neighbours, cost least. */
typedef struct lk_record {
    int64_t offset, size; /* in `blob`; without one, they are the format's to use */
    int64_t line;         /* from 1; 0 if there are no lines */
    int64_t extra[3];     /* the format's to use */
} lk_record;

typedef struct lk_found {
    lk_record record;
    const char *bytes; /* the span, as in lk_request, if it is at hand; else NULL */
    const char *key;   /* by which sources are joined; NULL if the file gives none */
    size_t key_size;
    int64_t length; /* of a lazy source's sequences or frames */
} lk_found;

/* If `status` is LK_ERR_DATA, the record is bad, as the latest message says. It keeps its position,
 * and this returns LK_OK as long as `max_errors` allows. */
lk_status lk_index_add(lk_indexer *indexer, lk_status status, const lk_found *found);

/* For a lazy source: adds to the hash of the contents. Give nothing that depends on where the files
 * lie, or when they were written. */
void lk_index_hash(lk_indexer *indexer, const void *data, size_t size);

/* Says "warning: ..." once for each `format` string, and again whenever the cached index is used.
 * It does nothing if `indexer` is NULL. */
void lk_index_warn(lk_indexer *indexer, const char *format, ...) LK_PRINTF(2, 3);

typedef struct lk_request {
    int64_t number; /* of the record, from 0 */
    lk_record record;
    const char *bytes; /* its span, with LK_BLOB_PADDING readable bytes after it; or NULL */

    int64_t first, count; /* the steps, with `reads_steps`; the count may pass the end */
    int64_t view;
    bool augments; /* if not, a random transform takes its middle course */
    int64_t epoch; /* from 0; it stays 0 unless it augments */
    uint64_t key;  /* for Philox: of the seed, the source, the epoch, the record and the view */

    lk_indexer *indexer; /* only while the record is being checked */
    void **scratch;      /* this thread's own, for this source; NULL at first */
} lk_request;

struct lk_format_def {
    const char *name;
    const lk_option *options; /* beside `format` and `max_errors` */

    /* Those options that name the inputs that it feeds, by their text or by a mapping's keys. A
     * source that has none of them feeds the inputs that no other does. */
    const char *feeds[4];
    int version; /* raise it when index() or learn() change, to outdate the caches */

    /* May be NULL. Checks what the table of options cannot, before any file is opened. */
    lk_status (*check)(lk_attr *options);

    /* At every start. close() follows, even after a failure. */
    lk_status (*open)(lk_source *source);
    void (*close)(lk_source *source);

    /* Both may be NULL. learn() fills in an empty legend from the data. It is skipped if the
     * training split, the model or the cache has an entry for any of the fields. */
    lk_status (*learn)(lk_source *source, lk_attr *legend);
    lk_status (*adopt)(lk_source *source);

    /* Calls lk_index_add() for each record, in order. It is skipped if the cache has the index. */
    lk_status (*index)(lk_source *source, lk_indexer *indexer);

    /* Appends the record's rows to `out[i]` for each field i (see readers/field.h), and does not
     * end the sequences. What it appended before a failure is dropped. Several threads call it at
     * once, so it may change only `*request->scratch`, which free_scratch() frees. */
    lk_status (*read)(const lk_source *source, const lk_request *request, lk_value out[]);
    void (*free_scratch)(void *scratch);

    /* Only for data in memory, in place of index(). */
    int64_t (*length)(const lk_source *source, size_t field, int64_t number);
    uint64_t (*hash)(const lk_source *source, size_t field);
};

/* Opens `path` as `blob`, and depends on it. */
lk_status lk_source_open_blob(lk_source *source, lk_blob_kind kind);

/* For open(): a cached index holds only while this file stays as it is. Its size counts towards
 * `bytes`, by which the pipeline decides whether a cache is worth it. A missing file is no error.
 */
void lk_source_depends(lk_source *source, const char *path);

/* "PATH:LINE", or "PATH" for line 0. */
lk_phrase lk_source_place(const lk_source *source, int64_t line);

#endif
