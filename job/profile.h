/* What `train --profile` leaves: a table of the time by op, and a trace (docs/tools.md). */
#ifndef LK_JOB_PROFILE_H
#define LK_JOB_PROFILE_H

#include "job/job.h"
#include "train/profile.h"

/* Starts zeroed. */
typedef struct lk_profiling {
    bool is_on;
    lk_profile profile;
    double origin; /* the trace's time 0, by this rank's lk_now() */
} lk_profiling;

/* Collective. Rank 0's job says whether there is to be a profile. */
lk_status lk_profiling_begin(lk_profiling *self, const lk_job *job);

/* Collective. `folder` counts on rank 0, and may be NULL. This start began after `first_step`. */
lk_status lk_profiling_report(const lk_profiling *self, const lk_job *job, const char *folder,
                              int64_t first_step);

/* This rank's events, each after a comma. */
lk_status lk_trace_render(const lk_profiling *self, const lk_comm *comm, int64_t first_step,
                          lk_bytes *text);

#endif
