/* How fast a training goes of late, with its validations and checkpoints. */
#ifndef LK_JOB_PACE_H
#define LK_JOB_PACE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct lk_stretch {
    double seconds, steps, samples;
} lk_stretch;

/* Starts zeroed. */
typedef struct lk_pace {
    bool has_begun;
    double measured_at;
    lk_stretch since;  /* that time */
    lk_stretch recent; /* all before it, the older the fainter */
} lk_pace;

/* Counts a step that ended `now`. A few times a second it measures anew, and returns true. The
 * first step only starts the clock, since it also pays for warming up. */
bool lk_pace_count(lk_pace *pace, double now, int64_t samples);

/* These are NaN before the first measurement. */
double lk_pace_samples_per_second(const lk_pace *pace);
double lk_pace_seconds_for(const lk_pace *pace, int64_t steps);

#endif
