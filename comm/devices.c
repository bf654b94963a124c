#include "comm/devices.h"

typedef struct finding {
    bool has_gpu;
    lk_phrase obstacle;
} finding;

/* Ranks with no card at all need no excuse, unless others have one. */
static void settle(const finding all[], int ranks, lk_device_request *request, lk_phrase *why_not)
{
    int with_gpu = 0, culprit = -1;
    for (int rank = ranks; rank-- > 0;) {
        with_gpu += all[rank].has_gpu;
        if (all[rank].obstacle.text[0] ||
            (!all[rank].has_gpu && (culprit < 0 || !all[culprit].obstacle.text[0])))
            culprit = rank;
    }
    request->kind = with_gpu == ranks ? "gpu" : "cpu";
    if (culprit >= 0 && all[culprit].obstacle.text[0])
        *why_not = ranks == 1 ? all[0].obstacle
                              : lk_phrase_of("rank %d: %s", culprit, all[culprit].obstacle.text);
    else if (culprit >= 0 && with_gpu)
        *why_not = lk_phrase_of("rank %d has none, and all ranks must use one kind", culprit);
}

static lk_status choose_kind(lk_comm *comm, lk_device_request *request, lk_phrase *why_not)
{
    finding own = {0}, *all;
    own.has_gpu = lk_device_finds_gpu(request, &own.obstacle);
    lk_status status = lk_comm_agree(comm, LK_NEW(all, lk_comm_size(comm)));
    if (status == LK_OK)
        status = lk_comm_all_gather(comm, &own, sizeof own, all);
    if (status == LK_OK && all)
        settle(all, lk_comm_size(comm), request, why_not);
    free(all);
    return status;
}

lk_status lk_comm_open_device(lk_comm *comm, lk_device_request request, lk_device **out)
{
    *out = NULL;
    lk_phrase why_not = {""};
    request.local_rank = lk_comm_placement(comm).local_rank;
    if (strcmp(request.kind, "auto") == 0)
        LK_TRY(choose_kind(comm, &request, &why_not));
    lk_device *device;
    lk_status status = lk_comm_agree(comm, lk_device_open(&request, &device));
    if (status != LK_OK || !device) {
        lk_device_close(device);
        return status;
    }
    device->timeout = lk_comm_timeout(comm);
    device->why_no_gpu = why_not;
    *out = device;
    return LK_OK;
}
