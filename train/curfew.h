/* Stopping in time for a last checkpoint. */
#ifndef LK_TRAIN_CURFEW_H
#define LK_TRAIN_CURFEW_H

#include "base/log.h"

#include <stdbool.h>

/* Starts zeroed, with no end. Times are those of lk_now(). */
typedef struct lk_curfew {
    double end;
    const char *reason;
    double last_look, longest_step;
    bool has_come;
} lk_curfew;

/* For a run that lasts from `start` to `limit`. The earliest counts. `reason` is a literal. */
void lk_curfew_set(lk_curfew *curfew, double start, double limit, const char *reason);

/* Call it before every step, so that it learns how long they take. */
bool lk_curfew_has_come(lk_curfew *curfew, double now, const lk_log *log);

#endif
