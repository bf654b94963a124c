/* One rank's profile: the time of each step of its plan, and the laps of its first training steps.
 */
#ifndef LK_TRAIN_PROFILE_H
#define LK_TRAIN_PROFILE_H

#include "device/stopwatch.h"
#include "graph/runner.h"

/* Its names live as long as the user's graph. */
typedef struct lk_op_time {
    const char *layer, *op, *kernel;
    int64_t calls;
    double flops, seconds;
} lk_op_time;

typedef struct lk_traced_lap {
    lk_lap lap;
    int64_t step; /* of this start, from 1; 0 between the steps */
} lk_traced_lap;

/* Starts zeroed, but for `most_laps`. */
typedef struct lk_profile {
    size_t most_laps; /* the step that passes them is the last one traced */
    LK_LIST(lk_traced_lap) laps;
    int64_t traced_steps, steps;

    /* These leave out the first step, which warms up, unless it is the only one. */
    LK_LIST(lk_op_time) ops; /* by the plan's steps */
    double seconds;          /* of the whole steps */
} lk_profile;

void lk_profile_free(lk_profile *profile);

/* lk_runner_run(), with a lap for each call. */
lk_status lk_profile_run(lk_profile *profile, lk_stopwatch *watch, lk_runner *runner,
                         void *const ports[], size_t first, size_t end);

lk_status lk_profile_add(lk_profile *profile, int64_t step, const lk_lap *lap);

#endif
