#include "train/curfew.h"

#include <math.h>

/* Left for writing the checkpoint and ending: this share of the run, up to so many seconds. */
static const double SPARE_SHARE = 0.1, MOST_SPARE = 60;

/* This step carries the vote, one more is queued before it is counted, and one is for safety. */
enum { STEPS_TO_STOP = 3 };

void lk_curfew_set(lk_curfew *curfew, double start, double limit, const char *reason)
{
    double end = limit - fmin(MOST_SPARE, SPARE_SHARE * (limit - start));
    if (!curfew->reason || end < curfew->end)
        *curfew = (lk_curfew){end, reason};
}

bool lk_curfew_has_come(lk_curfew *curfew, double now, const lk_log *log)
{
    if (!curfew->reason || curfew->has_come)
        return curfew->has_come;
    if (curfew->last_look > 0)
        curfew->longest_step = fmax(curfew->longest_step, now - curfew->last_look);
    curfew->last_look = now;
    curfew->has_come = now + STEPS_TO_STOP * curfew->longest_step >= curfew->end;
    if (curfew->has_come)
        lk_say(log, "stopping, as %s is near", curfew->reason);
    return curfew->has_come;
}
