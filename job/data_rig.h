/* One split of a job's data, for a command that needs no model. */
#ifndef LK_JOB_DATA_RIG_H
#define LK_JOB_DATA_RIG_H

#include "job/job.h"
#include "job/splits.h"

typedef lk_status lk_split_user_fn(void *user, const lk_dataset *data);

/* Collective. Rank 0 alone opens the split, and calls `use`. `command` is for the message if the
 * job has no such split. */
lk_status lk_job_use_split(lk_job *job, const char *split, const char *command,
                           lk_split_user_fn *use, void *user);

#endif
