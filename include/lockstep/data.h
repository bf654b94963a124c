/** Data: a job's sources, the caller's arrays and callbacks, joined for a graph's inputs
 * (docs/data.md).
 *
 * Create it, add a source for each input, and open it. Then read it, or give it to a session. No
 * call here is collective: every rank opens all of the same data, and reads only its own part.
 */
#ifndef LOCKSTEP_DATA_H
#define LOCKSTEP_DATA_H

#include "lockstep/graph.h"
#include "lockstep/job.h"
#include "lockstep/value.h"

typedef struct lk_data lk_data;

/** Starts the data for some inputs of one graph, whose seed it takes.
 *
 * Options: `split` (train), of which only train is augmented; and as in a job's `data`: `root`,
 * `window`, `join`, `max_errors` and `threads`.
 * Ownership: borrows the graph, which must outlive it. Free `*out` with lk_data_destroy().
 * Errors (`*out` is NULL): LK_ERR_ARGUMENT; the status that poisoned a variable.
 */
LK_API lk_status lk_data_create(const lk_var inputs[], size_t count, const char *options,
                                lk_data **out);
LK_API void lk_data_destroy(lk_data *data);

/** It receives warnings, such as those of skipped records. */
LK_API void lk_data_set_log(lk_data *data, lk_log_fn *log, void *user);

/** Adds a source, whose options are as in a job: "format: npy, path: x.npy, input: x". */
LK_API lk_status lk_data_add_source(lk_data *data, const char *options);

/** Feeds an input from a value, which must outlive the data. */
LK_API lk_status lk_data_add_value(lk_data *data, lk_var input, const lk_value *value);

/** What a callback is asked for. Later releases may add fields at its end. */
typedef struct lk_data_request {
    size_t size;   /**< Of the fields that this release fills in. */
    int64_t index; /**< Of the sequence, from 0. */
    bool augments; /**< Whether it is for training. */
    int64_t epoch; /**< From 0. It stays 0 unless it augments. */
    uint64_t key;  /**< To seed random changes: a function of the seed, the epoch and the index. */
} lk_data_request;

/** A source of the caller's own. Zero it, and set `size`: later releases may add fields. */
typedef struct lk_data_callback {
    size_t size;   /**< sizeof(lk_data_callback) */
    int64_t count; /**< Of the sequences. */
    void *user;

    /** Creates a value for each of its inputs, whose samples are the sequence's steps. Lockstep
     * destroys those that it sets, even after a failure. For the same bits on any ranks, they may
     * depend on nothing but the request. Any status but LK_OK ends a run on all ranks. */
    lk_status (*read)(void *user, const lk_data_request *request, lk_value *values[]);

    /** The steps of a sequence, for the input at this position among its own. It is needed only if
     * one of them has a sequence axis. */
    int64_t (*length)(void *user, int64_t index, size_t input);

    /** Stands for the contents in the data's hash: change it when they change. May be NULL. */
    const char *version;

    /** Whether several other threads may call it at once, ahead of the step. */
    bool is_thread_safe;
} lk_data_callback;

/** Feeds some inputs from a callback. It copies the struct, and its `version`. */
LK_API lk_status lk_data_add_callback(lk_data *data, const lk_var inputs[], size_t count,
                                      const lk_data_callback *callback);

/** Indexes, checks and joins the sources. Nothing can be added afterwards.
 *
 * Class names and statistics come from `training`, which may be NULL; else from the graph, if a
 * trained model brought them; else from the data themselves.
 * Errors: LK_ERR_DATA, with the file and the line; LK_ERR_SHAPE; LK_ERR_ARGUMENT if an input has no
 * source, or two. The data then stay closed.
 */
LK_API lk_status lk_data_open(lk_data *data, const lk_data *training);

/** Moves a seeded `share` of open data into `*out`, for validation. Call it once, before a session
 * has the data. `data` must outlive `*out`; free that with lk_data_destroy(). */
LK_API lk_status lk_data_hold_out(lk_data *data, double share, lk_data **out);

/** Its sequences; 0 unless it is open. */
LK_API int64_t lk_data_count(const lk_data *data);

enum { LK_UNSHUFFLED = -1 };

/** Reads `count` sequences from place `first` of an epoch's order, which is that of a job with the
 * same seed. `epoch` counts from 0, or is LK_UNSHUFFLED.
 *
 * Ownership: `values` gets one for each input. Free them with lk_value_destroy(). They are NULL
 * after a failure.
 * Errors: LK_ERR_ARGUMENT for places past the end; LK_ERR_DATA for a record that cannot be decoded.
 */
LK_API lk_status lk_data_read(lk_data *data, int64_t epoch, int64_t first, int64_t count,
                              lk_value *values[]);

/** Reads all of it, and gives its counts, lengths, ranges and class balance as JSON. That lives
 * until the next such call. */
LK_API lk_status lk_data_summary(lk_data *data, const char **json);

#endif
