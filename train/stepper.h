/* One minibatch at a time through all workers of all ranks: a trainer, or with no learner an
 * evaluator.
 *
 * submit() queues a step, and collect() waits for the oldest one. Up to LK_LANES may be under way,
 * so a device always has its next step at hand. All ranks make the same calls in the same order. */
#ifndef LK_TRAIN_STEPPER_H
#define LK_TRAIN_STEPPER_H

#include "train/accounts.h"
#include "train/ballot.h"
#include "train/totals.h"

typedef struct lk_stepper lk_stepper;

/* Batches, whose samples are each summed to one number. */
typedef struct lk_objective {
    lk_var loss, metrics[LK_MAX_METRICS];
    size_t metric_count;
    const char *place; /* of the loss, for messages; may be NULL */
} lk_objective;

/* The stepper borrows all of it. */
typedef struct lk_stepper_desc {
    lk_transport *transport;
    lk_replica *replica; /* laid out; it is loaded between create() and allocate() */
    const lk_objective *objective;
    const lk_dataset *data;               /* may be NULL, if every minibatch brings its own */
    lk_batching minibatch;                /* the largest */
    const lk_attr *distributed, *learner; /* checked, with `workers`; `learner` may be NULL */
    lk_learner_host *host;
    lk_accounts *accounts;    /* may be NULL */
    const lk_attr *recompute; /* the value of LK_RECOMPUTE_OPTION, or NULL */
    bool skip_non_finite;
    bool sums;    /* an evaluator too adds up its plan's averages */
    bool carries; /* sequences may continue; so they do if the data are truncated */
} lk_stepper_desc;

/* Compiles, and allocates nothing on the device. The caller destroys `*out`, even after a failure.
 */
lk_status lk_stepper_create(const lk_stepper_desc *desc, lk_stepper **out);
void lk_stepper_destroy(lk_stepper *stepper);

/* Whether a gradient reaches the trained parameter at this index of the replica. */
bool lk_stepper_reaches(const lk_stepper *stepper, size_t index);

/* How many messages the gradients leave in. */
size_t lk_stepper_buckets(const lk_stepper *stepper);

/* A running statistic for which no worker ever has two values, or NULL. */
const lk_node *lk_stepper_starved_statistic(const lk_stepper *stepper);

/* The device memory that allocate() will take, nearly. */
typedef struct lk_memory_need {
    int64_t learning; /* gradients, the learner's state, and room for a checkpoint */
    int64_t samples;  /* inputs and activations */
} lk_memory_need;

lk_memory_need lk_stepper_need(const lk_stepper *stepper);

/* Collective, for a trainer whose replica is loaded, and not yet registered. Moves to shared memory
 * what the ranks of a host can have in common. */
lk_status lk_stepper_share(lk_stepper *stepper);

lk_status lk_stepper_allocate(lk_stepper *stepper, lk_registry *registry);

/* Has the next step refused on all ranks, with the latest failure of this one. */
void lk_stepper_fail(lk_stepper *stepper, lk_status status);

/* Collective, with no step under way. Gives all ranks any failure that no step has carried yet. */
lk_status lk_stepper_agree(lk_stepper *stepper);

/* The minibatch that starts at a place of the data, in the files' order. */
lk_status lk_stepper_minibatch_at(lk_stepper *stepper, int64_t place, lk_minibatch *minibatch);

typedef struct lk_submission {
    const lk_minibatch *minibatch;
    const lk_scheduled *scheduled; /* NULL for an evaluator */
    bool ends_epoch;
    lk_votes votes;
} lk_submission;

/* A rank's own failure, such as running out of memory, shows in collect(), on all ranks. If
 * submit() itself fails, the communicator is broken. */
lk_status lk_stepper_submit(lk_stepper *stepper, const lk_submission *step);
int lk_stepper_pending(const lk_stepper *stepper);

/* After a failure, no step is left under way. */
lk_status lk_stepper_collect(lk_stepper *stepper, lk_scores *scores, lk_votes *votes);

/* Of the latest step, once it is collected. */
const lk_totals *lk_stepper_totals(const lk_stepper *stepper);

/* Which op first made a value that was not finite, as a clause. Of skipped steps, only the first,
 * the second, the fourth and so on are traced, and with any update that the next step has made. */
const char *lk_stepper_culprit(const lk_stepper *stepper);

/* Collective, with no step under way. Makes the replica the model of all steps so far, even inside
 * a block. Later steps are not affected. */
lk_status lk_stepper_publish(lk_stepper *stepper);

#endif
