/* Inside a job. */
#ifndef LK_JOB_JOB_H
#define LK_JOB_JOB_H

#include "base/attr.h"
#include "base/log.h"
#include "lockstep/job.h"

#include <stdatomic.h>

struct lk_job {
    lk_comm *comm;
    char *path;
    lk_attr *settings; /* checked, with the defaults filled in, and data.root absolute */
    lk_log log;        /* silent except on rank 0 */
    atomic_bool stop;
    lk_bytes result;
};

/* Applies "dotted.key=YAML value" to unchecked settings. */
lk_status lk_job_override(lk_attr *settings, const char *assignment);

/* Checks all that needs no data and no graph. `folder` is the job file's, absolute. */
lk_status lk_job_check(lk_attr *settings, const char *folder);

/* Fails unless the settings have the key, which `command` needs. `section` may be NULL. */
lk_status lk_job_require(const lk_attr *settings, const char *section, const char *key,
                         const char *command);

/* Keeps a tree as the job's result. */
lk_status lk_job_set_result(lk_job *job, const lk_attr *result, bool indented);

#endif
