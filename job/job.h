/* Inside a job. */
#ifndef LK_JOB_JOB_H
#define LK_JOB_JOB_H

#include "base/log.h"
#include "base/options.h"
#include "lockstep/job.h"

#include <stdatomic.h>

struct lk_job {
    lk_comm *comm;
    char *path;
    lk_attr *settings;           /* checked, with the defaults filled in, and data.root absolute */
    lk_log log;                  /* silent except on rank 0 */
    lk_job_progress_fn *watcher; /* or NULL */
    void *watcher_user;
    atomic_bool stop;
    lk_bytes result;
    bool allow_changes, profile;
    double loaded_at, killed_at; /* by lk_now(); 0 if unknown */
};

extern const lk_option lk_job_options[];

/* lk_job_load(). With a `text`, that is the job, and `path` only its name. */
lk_status lk_job_load_text(lk_comm *comm, const char *path, const char *text,
                           const char *const overrides[], size_t count, lk_job **out);

/* Applies "dotted.key=YAML value" to unchecked settings. */
lk_status lk_job_override(lk_attr *settings, const char *assignment);

/* Checks all that needs no data and no graph. `folder` is the job file's, absolute. */
lk_status lk_job_check(lk_attr *settings, const char *folder);

/* Fails unless the settings have the key, which `command` needs. `section` may be NULL. */
lk_status lk_job_require(const lk_attr *settings, const char *section, const char *key,
                         const char *command);

/* These fail unless a job file has all the sections of a training, and unless that has an end. */
lk_status lk_job_require_training(const lk_attr *settings);
lk_status lk_job_require_end(const lk_attr *settings);

/* Makes a path among the settings start at `folder`, unless it is absolute. */
lk_status lk_path_resolve(lk_attr *path, const char *folder);

/* Removes what a dotted `path` names. Each of its keys applies to every item of a list, and `*` is
 * any key. */
void lk_settings_remove(lk_attr *settings, const char *path);

/* Collective. Fails unless every rank's settings equal rank 0's. NULL stands for a lack of memory.
 */
lk_status lk_settings_check_same(lk_comm *comm, const lk_attr *settings, const char *complaint,
                                 const char *advice);

/* Keeps a tree as the job's result. */
lk_status lk_job_set_result(lk_job *job, const lk_attr *result, bool indented);

#endif
