/* What the public trainer and evaluator share: a stepper on a program's own graph and values. */
#ifndef LK_JOB_STEP_RIG_H
#define LK_JOB_STEP_RIG_H

#include "job/given.h"
#include "job/rig.h"

/* Starts zeroed. */
typedef struct lk_step_rig {
    lk_given given;
    lk_rig rig;
    lk_replica replica;
    lk_registry registry;
    lk_stepper *stepper;
    lk_held_report held;
    lk_error halt; /* once a step has failed, the ballot accepts no more */
} lk_step_rig;

/* Collective. `host` is NULL for an evaluator. Close it even after a failure. */
lk_status lk_step_rig_open(lk_step_rig *r, lk_comm *comm, lk_given_desc desc,
                           lk_learner_host *host);
void lk_step_rig_close(lk_step_rig *r);

typedef struct lk_step_outcome {
    lk_scores scores;
    lk_votes votes;
    int64_t sequences;
} lk_step_outcome;

/* Collective. `status` is that of this rank's own preparations, and `scheduled` is NULL for an
 * evaluator. */
lk_status lk_step_rig_step(lk_step_rig *r, lk_status status, const lk_var inputs[],
                           const lk_value *const values[], size_t count,
                           const lk_scheduled *scheduled, lk_step_outcome *result);

static inline lk_comm *lk_step_rig_comm(const lk_step_rig *r)
{
    return r->given.job->comm;
}

static inline lk_status lk_check_handle(const void *handle, const char *call)
{
    return handle ? LK_OK : lk_fail(LK_ERR_ARGUMENT, "%s: the handle is NULL", call);
}

#endif
