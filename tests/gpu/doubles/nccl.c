/* The double of NCCL, over MPI_COMM_WORLD. It takes all the freedom that a non-blocking
 * communicator has: a call's work reaches its stream only after two polls. Faults strike at a
 * communicator's third call. */
#include "tests/gpu/doubles/runtime.h"

#include <mpi.h>
#include <nccl.h>
#include <stdio.h>
#include <unistd.h>

/* nccl.h declares these without (void), which C does not count as a prototype. */
ncclResult_t ncclGroupStart(void); /* NOLINT(readability-redundant-declaration) */
ncclResult_t ncclGroupEnd(void);   /* NOLINT(readability-redundant-declaration) */

enum { MAX_TRANSFERS = 256, MAX_RANKS = 8, ALL = -1, FAULTY_CALL = 3 };

typedef struct transfer {
    void *data;
    int count, peer;
    bool incoming;
    MPI_Datatype type;
} transfer;

typedef struct group {
    ncclComm_t comm;
    cudaStream_t stream;
    bool stalls, posted;
    int count;
    transfer transfers[MAX_TRANSFERS];
    MPI_Request requests[MAX_TRANSFERS];
} group;

typedef struct member {
    char id[32], host[64];
    int card;
} member;

struct ncclComm {
    ncclComm_t next; /* one is never freed, since queued work refers to it */
    int rank, size, tag, calls, polls_left;
    enum { JOINING, READY, QUEUEING, LEAVING, LEFT, GONE } phase;
    ncclResult_t failure;
    member members[MAX_RANKS];
    MPI_Request joining;
    group pending;
};

static ncclComm_t communicators;
static group *open_group;

const char *ncclGetErrorString(ncclResult_t result)
{
    return result == ncclRemoteError ? "remote process exited or there was a network error"
                                     : "invalid usage";
}

const char *ncclGetLastError(ncclComm_t comm)
{
    return comm && comm->failure == ncclInvalidUsage ? "Duplicate GPU detected" : "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId)
{
    snprintf(uniqueId->internal, sizeof uniqueId->internal, "made by %d", (int)getpid());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config)
{
    double_require(config->magic == 0xcafebeef && !config->blocking && nranks <= MAX_RANKS,
                   "a communicator does not block");
    ncclComm_t made = double_alloc(sizeof *made);
    *made =
        (struct ncclComm){communicators, rank, nranks, communicators ? communicators->tag + 1 : 0};
    member *own = &made->members[rank];
    memcpy(own->id, commId.internal, sizeof own->id - 1);
    const char *host = getenv("NCCL_HOSTID");
    snprintf(own->host, sizeof own->host, "%s", host ? host : "");
    own->card = double_current_card();
    if (nranks > 1)
        MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, made->members, sizeof *own, MPI_BYTE,
                       MPI_COMM_WORLD, &made->joining);
    *comm = communicators = made;
    double_counted.live_communicators++;
    return ncclInProgress;
}

static void poll_joining(ncclComm_t comm)
{
    int joined = 1;
    if (comm->size > 1)
        MPI_Test(&comm->joining, &joined, MPI_STATUS_IGNORE);
    if (!joined || double_fault("nccl-join-stall"))
        return;
    for (const member *m = comm->members; m < comm->members + comm->size; m++) {
        double_require(m->id[0] && strcmp(m->id, comm->members->id) == 0, "all ranks have one id");
        for (const member *other = comm->members; other < m; other++)
            if (other->card == m->card && strcmp(other->host, m->host) == 0)
                comm->failure = ncclInvalidUsage;
    }
    comm->phase = READY;
}

static void post(group *g)
{
    for (int i = 0; i < g->count; i++) {
        const transfer *t = &g->transfers[i];
        int tag = g->comm->tag;
        if (t->peer == ALL)
            MPI_Iallreduce(MPI_IN_PLACE, t->data, t->count, t->type, MPI_SUM, MPI_COMM_WORLD,
                           &g->requests[i]);
        else if (t->incoming)
            MPI_Irecv(t->data, t->count, t->type, t->peer, tag, MPI_COMM_WORLD, &g->requests[i]);
        else
            MPI_Isend(t->data, t->count, t->type, t->peer, tag, MPI_COMM_WORLD, &g->requests[i]);
    }
    g->posted = true;
}

static void give_up(group *g)
{
    for (int i = 0; g->posted && i < g->count; i++) {
        if (g->transfers[i].peer == ALL || g->requests[i] == MPI_REQUEST_NULL)
            continue;
        MPI_Cancel(&g->requests[i]);
        MPI_Request_free(&g->requests[i]);
    }
}

/* Like the real kernels, this ends only when the data have moved, or at an abort. */
static cudaError_t run_group(void *payload)
{
    group *g = payload;
    if (g->comm->phase == GONE) {
        give_up(g);
        return cudaSuccess;
    }
    if (g->stalls) {
        g->comm->failure = double_fault("nccl-error") ? ncclRemoteError : ncclSuccess;
        return cudaErrorNotReady;
    }
    int done = g->comm->size == 1;
    if (!done && !g->posted)
        post(g);
    if (!done)
        MPI_Testall(g->count, g->requests, &done, MPI_STATUSES_IGNORE);
    return done ? cudaSuccess : cudaErrorNotReady;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    double_require(comm->phase != GONE, "a communicator is not used after its end");
    if (comm->phase == JOINING)
        poll_joining(comm);
    if (comm->phase == QUEUEING && !--comm->polls_left) {
        double_enqueue(comm->pending.stream, run_group, &comm->pending, sizeof comm->pending);
        comm->phase = READY;
    }
    if (comm->phase == LEAVING && !--comm->polls_left)
        comm->phase = LEFT;
    *asyncError = comm->failure                                 ? comm->failure
                  : comm->phase == READY || comm->phase == LEFT ? ncclSuccess
                                                                : ncclInProgress;
    return ncclSuccess;
}

static ncclResult_t submit(const group *g)
{
    ncclComm_t comm = g->comm;
    comm->pending = *g;
    comm->pending.stalls =
        ++comm->calls >= FAULTY_CALL && (double_fault("nccl-stall") || double_fault("nccl-error") ||
                                         double_fault("nccl-abort-stall"));
    comm->phase = QUEUEING;
    comm->polls_left = 2;
    return ncclInProgress;
}

static ncclResult_t add(group *g, ncclComm_t comm, cudaStream_t stream, transfer t, size_t size)
{
    double_require(comm->phase == READY, "a call waits until the one before it has settled");
    double_require(g && g->count < MAX_TRANSFERS, "sends and receives are grouped");
    double_require(t.peer < comm->size && t.peer != comm->rank, "a peer is another rank");
    double_require(double_on_device(t.data, (size_t)t.count * size), "NCCL gets device memory");
    g->comm = comm;
    g->stream = stream;
    g->transfers[g->count++] = t;
    return ncclSuccess;
}

ncclResult_t ncclGroupStart(void)
{
    open_group = double_alloc(sizeof *open_group);
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    ncclResult_t result = open_group->count ? submit(open_group) : ncclSuccess;
    free(open_group);
    open_group = NULL;
    double_counted.nccl_groups++;
    return result;
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    double_require(datatype == ncclUint8, "transfers are bytes");
    return add(open_group, comm, stream,
               (transfer){(void *)sendbuff, (int)count, peer, false, MPI_BYTE}, 1);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream)
{
    double_require(datatype == ncclUint8, "transfers are bytes");
    return add(open_group, comm, stream, (transfer){recvbuff, (int)count, peer, true, MPI_BYTE}, 1);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    bool wide = datatype == ncclFloat64;
    double_require(sendbuff == recvbuff && op == ncclSum && (wide || datatype == ncclFloat32),
                   "an all-reduce adds reals in place");
    group g = {0};
    add(&g, comm, stream,
        (transfer){recvbuff, (int)count, ALL, true, wide ? MPI_DOUBLE : MPI_FLOAT}, wide ? 8 : 4);
    double_counted.nccl_all_reduces++;
    return submit(&g);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    double_require(comm->phase == READY, "a call waits until the one before it has settled");
    comm->phase = LEAVING;
    comm->polls_left = 2;
    return ncclInProgress;
}

static ncclResult_t end(ncclComm_t comm)
{
    double_require(comm->phase != GONE, "a communicator ends once");
    comm->phase = GONE;
    double_counted.live_communicators--;
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    double_require(comm->phase == LEFT, "a communicator is finalised first, so as not to block");
    return end(comm);
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    double_require(comm->members[comm->rank].card == double_current_card(),
                   "a communicator's card is the current one");
    double_counted.nccl_aborts++;
    if (double_fault("nccl-abort-stall"))
        for (;;)
            pause();
    return end(comm);
}
