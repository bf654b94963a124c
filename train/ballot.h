/* The ranks' vote on each step. It is counted on the device, and guards the update there: so all
 * ranks accept or refuse the same step, and the host need not wait to learn which. */
#ifndef LK_TRAIN_BALLOT_H
#define LK_TRAIN_BALLOT_H

#include "distributed/sum.h"
#include "train/feed.h"

typedef struct lk_votes {
    bool failed, stop, checkpoint;
    bool non_finite; /* found by the device */
} lk_votes;

typedef struct lk_ballot lk_ballot;

/* There are `checks` flags for non-finite values. Once a step has failed, no later one is accepted;
 * nor after a non-finite one, if `halt_on_non_finite`. The caller destroys `*out`, even after a
 * failure. */
lk_status lk_ballot_create(lk_transport *transport, int fan_in, size_t checks,
                           bool halt_on_non_finite, lk_ballot **out);
void lk_ballot_destroy(lk_ballot *ballot);

/* In device memory. Kernels set the flags between open() and count(). */
double *lk_ballot_flags(const lk_ballot *ballot);
double *lk_ballot_accepted(const lk_ballot *ballot);
double *lk_ballot_running(const lk_ballot *ballot); /* 0 once no step can be accepted any more */

lk_status lk_ballot_open(lk_ballot *ballot, int lane, lk_votes own);
lk_status lk_ballot_count(lk_ballot *ballot);

/* Queues the count's way to the host. */
lk_status lk_ballot_send(const lk_ballot *ballot, int lane);

/* What any rank voted. The compute stream must have passed the lane's send(). */
lk_votes lk_ballot_outcome(const lk_ballot *ballot, int lane);

#endif
