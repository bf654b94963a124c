#include "job/data_rig.h"

#include "base/pulse.h"
#include "comm/comm.h"
#include "job/network.h"

typedef struct data_rig {
    lk_network network;
    lk_dataset *splits[LK_SPLITS];
} data_rig;

static lk_status open_split(data_rig *rig, lk_job *job, const char *name, const char *command,
                            const lk_dataset **data)
{
    lk_split split;
    LK_TRY(lk_split_named(name, &split));
    LK_TRY(lk_job_require(job->settings, "data", name, command));
    LK_TRY(lk_network_declare(&rig->network, job->settings));
    lk_dataset_desc common =
        lk_splits_describe(job->settings, rig->network.fields.items, rig->network.fields.count,
                           lk_comm_placement(job->comm).cores, &job->log);
    LK_TRY(lk_splits_open(rig->splits, &common, split));
    *data = rig->splits[split];
    return LK_OK;
}

lk_status lk_job_use_split(lk_job *job, const char *split, const char *command,
                           lk_split_user_fn *use, void *user)
{
    data_rig rig = {0};
    const lk_dataset *data = NULL;
    lk_phase outer = lk_phase_begin("reading the data");
    lk_status status =
        lk_comm_rank(job->comm) ? LK_OK : open_split(&rig, job, split, command, &data);
    if (data)
        status = use(user, data);
    lk_splits_close(rig.splits);
    lk_network_free(&rig.network);
    status = lk_comm_agree(job->comm, status);
    lk_phase_end(outer);
    return status;
}
