/* Finishing the tree across ranks, for one bucket of values.
 *
 * Ranks merge in stages, `fan_in` neighbouring groups at a time, so each talks to few others. After
 * a stage, a group's ranks hold the sums of the subtrees that cover the group's workers: each rank
 * one stripe of them, or each rank all. After the last stage that is the whole tree. */
#ifndef LK_DISTRIBUTED_CLIMB_H
#define LK_DISTRIBUTED_CLIMB_H

#include "comm/commons.h"
#include "distributed/tree.h"
#include "learners/learner.h"

typedef struct lk_climb lk_climb;

typedef struct lk_climb_desc {
    lk_transport *transport;
    const char *what;
    int64_t workers;
    int fan_in;
    lk_dtype dtype;
    int64_t count;
    const lk_addend *own; /* this rank's cover; the climb overwrites their values */
    double *non_finite;   /* as in lk_addition, for the last stage; may be NULL */
    /* If it is NULL, every rank gets the whole sum. Otherwise each gets a stripe, and can then
     * share that stripe of these `count` values with all the others. */
    void *replica;
    bool replica_is_common; /* it is the same memory on all ranks */

    /* May be NULL, and needs a replica. Subtree i of a rank's cover lies `offset + i * stride`
     * bytes into that rank's region, where the first stage's owners on its host read it. Those may
     * overwrite their stripes of it, and the rank may again once the replica is shared. */
    const lk_commons *commons;
    int64_t offset, stride;
} lk_climb_desc;

/* The caller destroys `*out`, even after a failure. */
lk_status lk_climb_create(const lk_climb_desc *desc, lk_climb **out);
void lk_climb_destroy(lk_climb *climb);

/* Where the sum will be. */
lk_stripe lk_climb_result(const lk_climb *climb);

/* All ranks have the same number of stages. Sharing takes them backwards. */
size_t lk_climb_stages(const lk_climb *climb);
lk_status lk_climb_start(lk_climb *climb, size_t index);
lk_status lk_climb_finish(lk_climb *climb, size_t index);
lk_exchange *lk_climb_sharing(const lk_climb *climb, size_t index);

#endif
