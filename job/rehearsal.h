/* Training a job for what that shows, with no folder and no time limit. */
#ifndef LK_JOB_REHEARSAL_H
#define LK_JOB_REHEARSAL_H

#include "job/rig.h"

/* Collective. Unless the job says otherwise it has `workers`, or if that is 0, one a rank. */
lk_status lk_rehearsal_open(lk_rig *rig, int64_t workers);

#endif
