#include "job/rehearsal.h"

#include "distributed/tree.h"

lk_status lk_rehearsal_open(lk_rig *rig, int64_t workers)
{
    lk_job *job = rig->job;
    LK_TRY(lk_comm_agree(job->comm, lk_job_require_training(job->settings)));
    LK_TRY(lk_comm_agree(job->comm, lk_job_require_end(job->settings)));
    LK_TRY(lk_network_load(&rig->network, job->comm, job->settings, NULL, &job->log));
    LK_TRY(lk_rig_open(rig, true));
    lk_settings_remove(rig->settings, "training.time_limit");
    bool is_known = workers > 0 && workers <= LK_MAX_WORKERS;
    return lk_comm_agree(job->comm,
                         lk_rig_default_workers(rig, is_known ? workers : lk_comm_size(job->comm)));
}
