/* Brings a rank's parts of each minibatch to its device, beside the step before. */
#ifndef LK_TRAIN_FEED_H
#define LK_TRAIN_FEED_H

#include "device/device.h"
#include "graph/plan.h"
#include "learners/flat.h"
#include "readers/loader.h"

/* The host queues a step while the one before still runs, so what they use comes in two lanes. */
enum { LK_LANES = 2 };

typedef struct lk_minibatch {
    lk_order order;
    lk_range places;        /* in that order */
    int64_t step;           /* from 0; it keys the random ops */
    const lk_dataset *data; /* if not NULL, in place of the feed's; it has the same fields */
} lk_minibatch;

/* What a dataset must give for an input of a user's graph. */
lk_field lk_field_of(lk_var input);

/* Fails for an input with a free axis. */
lk_status lk_check_fixed(lk_var input);

/* One worker's sequences. The last three are by port. */
typedef struct lk_feed_part {
    int64_t first, count; /* its places within the minibatch */
    lk_value *values;     /* all but what is dense */
    const lk_value **given;
    int64_t *offsets;
} lk_feed_part;

/* Starts zeroed, but for what comes before `plan`. */
typedef struct lk_feed {
    lk_dealer dealer; /* its data may be NULL, if every minibatch brings its own */
    int64_t workers;
    lk_range own;
    int64_t
        slots; /* if not 0, sequences may continue, so a worker keeps its places among so many */

    const lk_plan *plan;
    int *fields;  /* by port */
    bool *wanted; /* by field */
    lk_loader *loader;
    LK_LIST(lk_dealt) dealt; /* the rank's sequences of the minibatch that it loads */
    int64_t first_place;     /* of those, within it */
    lk_minibatch loading;    /* its places are empty if there is none */
    lk_device *device;
    int64_t largest_bytes; /* of a part */
    struct lk_feed_lane {
        lk_feed_part *parts;
        char *staged, *arrived;
        int64_t staged_capacity, capacity;
    } lanes[LK_LANES];
    lk_event *copied;
} lk_feed;

/* `*given` is a part of the longest sequences, as lk_runner_estimate() takes it, until the first is
 * sent. It is NULL on a rank without workers, and if there is no `data` yet. */
lk_status lk_feed_lay_out(lk_feed *feed, const lk_plan *plan, int64_t largest_part,
                          const lk_value *const **given);
int64_t lk_feed_bytes(const lk_feed *feed); /* on the device; the host needs as much */
lk_status lk_feed_allocate(lk_feed *feed, lk_device *device);
void lk_feed_free(lk_feed *feed);

/* The minibatch that starts at a place of an order. */
lk_status lk_feed_cut(lk_feed *feed, const lk_order *order, int64_t place, lk_range *places);

/* The places within a minibatch of `count` sequences that a turn takes. */
lk_range lk_feed_places(const lk_feed *feed, int64_t turn, int64_t count);

/* The lane's previous step must be complete. The compute stream's later work sees the samples.
 * Any decoding threads then begin on the minibatch that most likely comes next. */
lk_status lk_feed_send(lk_feed *feed, int lane, const lk_minibatch *minibatch);

/* Points the plan's ports at a turn's part, and returns it as lk_runner_bind() takes it, or NULL if
 * it is empty. It stays until the lane's next minibatch. */
const lk_value *const *lk_feed_attach(const lk_feed *feed, int lane, int64_t turn, void *ports[]);

#endif
