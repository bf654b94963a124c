/* Each rank's time, bytes and memory, for a report. */
#ifndef LK_JOB_BY_RANK_H
#define LK_JOB_BY_RANK_H

#include "base/attr.h"
#include "comm/comm.h"
#include "device/stopwatch.h"

typedef struct lk_rank_use {
    double seconds[LK_TIME_KINDS];
    int64_t bytes_sent;
    int64_t peak_memory; /* of the host */
} lk_rank_use;

/* The most that this process has held, or 0 if that is not known. */
int64_t lk_peak_memory(void);

/* Collective. Gives every rank the uses of all, for free(); NULL after a failure. */
lk_status lk_uses_gather(lk_comm *comm, const lk_rank_use *own, lk_rank_use **all);

/* Puts `by_rank` into a report, with the first so many activities. */
lk_status lk_uses_report(const lk_comm *comm, const lk_rank_use all[], int activities,
                         lk_attr *report);

#endif
