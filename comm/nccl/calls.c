/* The NCCL plug-in. */
#include "comm/nccl/table.h"
#include "device/plugin.h"

#include <nccl.h>

_Static_assert(sizeof(lk_nccl_id) == sizeof(ncclUniqueId), "an id is passed as its bytes");

static lk_status check(ncclComm_t comm, ncclResult_t result)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return LK_OK;
    const char *detail = ncclGetLastError(comm);
    bool detailed = detail && *detail;
    return lk_fail(LK_ERR_COMM, "NCCL failed: %s%s%s", ncclGetErrorString(result),
                   detailed ? ": " : "", detailed ? detail : "");
}

static lk_status make_id(lk_nccl_id *id)
{
    ncclUniqueId made;
    LK_TRY(check(NULL, ncclGetUniqueId(&made)));
    memcpy(id, &made, sizeof made);
    return LK_OK;
}

/* Only a communicator that does not block can be aborted safely. */
static lk_status join(const lk_nccl_id *id, int rank, int size, lk_nccl **out)
{
    ncclUniqueId given;
    memcpy(&given, id, sizeof given);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return check(NULL, ncclCommInitRankConfig((ncclComm_t *)out, size, given, rank, &config));
}

static lk_status post_transfer(ncclComm_t comm, const lk_transfer *t, cudaStream_t stream)
{
    size_t bytes = (size_t)t->bytes;
    return check(comm, t->incoming ? ncclRecv(t->data, bytes, ncclUint8, t->peer, comm, stream)
                                   : ncclSend(t->data, bytes, ncclUint8, t->peer, comm, stream));
}

static lk_status post(lk_nccl *nccl, const lk_exchange_desc *desc, void *stream)
{
    ncclComm_t comm = (ncclComm_t)nccl;
    if (desc->sum)
        return check(comm, ncclAllReduce(desc->sum, desc->sum, (size_t)desc->sum_count,
                                         desc->sum_dtype == LK_FLOAT64 ? ncclFloat64 : ncclFloat32,
                                         ncclSum, comm, stream));
    /* In one group they run together, so two ranks that both send first do not wait for ever. */
    LK_TRY(check(comm, ncclGroupStart()));
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < desc->transfer_count; i++)
        status = post_transfer(comm, &desc->transfers[i], stream);
    ncclResult_t ended = ncclGroupEnd();
    return status == LK_OK ? check(comm, ended) : status;
}

static lk_status poll_state(lk_nccl *nccl, bool *settled)
{
    ncclComm_t comm = (ncclComm_t)nccl;
    ncclResult_t state = ncclSuccess;
    LK_TRY(check(comm, ncclCommGetAsyncError(comm, &state)));
    *settled = state == ncclSuccess;
    return check(comm, state);
}

static lk_status leave(lk_nccl *nccl)
{
    return check((ncclComm_t)nccl, ncclCommFinalize((ncclComm_t)nccl));
}

static void destroy(lk_nccl *nccl)
{
    ncclCommDestroy((ncclComm_t)nccl);
}

static void abort_all(lk_nccl *nccl)
{
    ncclCommAbort((ncclComm_t)nccl);
}

const void *lk_plugin_table(void)
{
    static const lk_nccl_table table = {make_id, join, post, poll_state, leave, destroy, abort_all};
    return &table;
}
