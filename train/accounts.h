/* Where a rank's training time goes. On a GPU, marks cost a little, so only some steps are timed,
 * and each stands for those since the one before. */
#ifndef LK_TRAIN_ACCOUNTS_H
#define LK_TRAIN_ACCOUNTS_H

#include "train/profile.h"

/* Starts zeroed, but for the watch's device. */
typedef struct lk_accounts {
    lk_stopwatch watch;
    lk_profile *profile; /* borrowed; may be NULL */
    int64_t wanted_step; /* is timed in any case; from 1 */
    bool counts_flops;
    int64_t flops;
    int64_t begun, ended, last_timed; /* steps */
    double seconds[LK_TIME_KINDS];
} lk_accounts;

void lk_accounts_begin_step(lk_accounts *accounts);

/* Once the oldest step under way is done. */
lk_status lk_accounts_end_step(lk_accounts *accounts);

/* Books the host's time from `start` until now. */
lk_status lk_accounts_book(lk_accounts *accounts, lk_time_kind activity, double start);

/* Of all steps so far, which took `step_seconds`, and all between them. */
void lk_accounts_total(const lk_accounts *accounts, double step_seconds,
                       double seconds[LK_TIME_KINDS]);

/* Makes the activities of steps add up to `total`: the rest is LK_TIME_OTHER. */
void lk_balance_steps(double seconds[LK_TIME_KINDS], double total);

#endif
