/* Collectives on host memory. */
#include "base/hash.h"
#include "comm/heartbeat.h"

#include <string.h>

/* A heartbeat queues behind a piece, so between hosts each must itself be a timely sign of life. */
enum { NETWORK_PIECE = 1 << 19 };

static size_t piece_at(const lk_comm *comm, size_t done, size_t size)
{
    size_t most = comm->spans_hosts ? NETWORK_PIECE : LK_MPI_PIECE;
    return size - done < most ? size - done : most;
}

lk_status lk_comm_all_gather(lk_comm *comm, const void *own, size_t size, void *all)
{
    LK_TRY(lk_error_raise(&comm->broken));
    if (comm->size == 1) {
        memcpy(all, own, size);
        return LK_OK;
    }
    MPI_Request request;
    int result =
        MPI_Iallgather(own, (int)size, MPI_BYTE, all, (int)size, MPI_BYTE, comm->mpi, &request);
    return lk_comm_complete(comm, result, &request, "the other ranks to reach the same point");
}

lk_status lk_comm_broadcast_from(lk_comm *comm, int root, void *data, size_t size)
{
    LK_TRY(lk_error_raise(&comm->broken));
    for (size_t done = 0; comm->size > 1 && done < size; done += piece_at(comm, done, size)) {
        MPI_Request request;
        int result = MPI_Ibcast((char *)data + done, (int)piece_at(comm, done, size), MPI_BYTE,
                                root, comm->mpi, &request);
        LK_TRY(lk_comm_complete(comm, result, &request, "a broadcast"));
        lk_heartbeat_note(comm, root);
    }
    return LK_OK;
}

lk_status lk_comm_broadcast_value(lk_comm *comm, void *value, size_t size)
{
    return lk_comm_broadcast_from(comm, 0, value, size);
}

static lk_status reduce_in_place(lk_comm *comm, int64_t values[], int count, MPI_Op op)
{
    LK_TRY(lk_error_raise(&comm->broken));
    if (comm->size == 1)
        return LK_OK;
    MPI_Request request;
    int result = MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, op, comm->mpi, &request);
    return lk_comm_complete(comm, result, &request, "the other ranks to reach the same point");
}

lk_status lk_comm_add_up(lk_comm *comm, int64_t *count)
{
    return reduce_in_place(comm, count, 1, MPI_SUM);
}

lk_status lk_comm_least(lk_comm *comm, int64_t values[], int count)
{
    return reduce_in_place(comm, values, count, MPI_MIN);
}

lk_status lk_comm_broadcast(lk_comm *comm, lk_bytes *bytes)
{
    size_t size = bytes->count;
    LK_TRY(lk_comm_broadcast_from(comm, 0, &size, sizeof size));
    LK_TRY(lk_comm_agree(comm, LK_RESERVE(*bytes, size + 1)));
    bytes->count = size;
    bytes->items[size] = '\0';
    return lk_comm_broadcast_from(comm, 0, bytes->items, size);
}

static lk_status pass_to_rank_0(lk_comm *comm, int from, char *data, size_t size)
{
    for (size_t done = 0; done < size; done += piece_at(comm, done, size)) {
        MPI_Request request;
        int count = (int)piece_at(comm, done, size), peer = comm->rank ? 0 : from;
        int result =
            comm->rank
                ? MPI_Isend(data + done, count, MPI_BYTE, peer, LK_TAG_GATHER, comm->mpi, &request)
                : MPI_Irecv(data + done, count, MPI_BYTE, peer, LK_TAG_GATHER, comm->mpi, &request);
        LK_TRY(lk_comm_complete(comm, result, &request, "a gather at rank 0"));
        lk_heartbeat_note(comm, peer);
    }
    return LK_OK;
}

static lk_status gather_sized(lk_comm *comm, const lk_bytes *own, size_t sizes[], lk_bytes *all)
{
    LK_TRY(lk_comm_all_gather(comm, &own->count, sizeof own->count, sizes));
    size_t total = all->count + 1;
    for (int rank = 0; rank < comm->size; rank++)
        total += sizes[rank];
    LK_TRY(lk_comm_agree(comm, comm->rank ? LK_OK : LK_RESERVE(*all, total)));
    if (comm->rank)
        return pass_to_rank_0(comm, comm->rank, own->items, own->count);
    LK_TRY(lk_bytes_append(all, own->items, own->count));
    for (int rank = 1; rank < comm->size; all->count += sizes[rank++])
        LK_TRY(pass_to_rank_0(comm, rank, all->items + all->count, sizes[rank]));
    return LK_OK;
}

lk_status lk_comm_gather(lk_comm *comm, const lk_bytes *own, lk_bytes *all)
{
    size_t *sizes;
    lk_status status = lk_comm_agree(comm, LK_NEW(sizes, comm->size));
    if (status == LK_OK)
        status = gather_sized(comm, own, sizes, all);
    free(sizes);
    return status;
}

lk_status lk_comm_agree(lk_comm *comm, lk_status status)
{
    if (!comm)
        return lk_fail(LK_ERR_ARGUMENT, "lk_comm_agree: comm is NULL");
    LK_TRY(lk_error_raise(&comm->broken));
    if (comm->size == 1)
        return status;
    lk_error error = {LK_OK};
    lk_error_keep(&error, status);

    /* One minimum gives the first rank that failed, and whether all said the very same. */
    int64_t said = (int64_t)(lk_hash((uint64_t)status, error.message, strlen(error.message)) >> 1);
    int64_t least[3] = {status == LK_OK ? comm->size : comm->rank, said, -said};
    LK_TRY(lk_comm_least(comm, least, LK_COUNT(least)));
    int first = (int)least[0];
    if (first == comm->size)
        return LK_OK;
    LK_TRY(lk_comm_broadcast_from(comm, first, &error, sizeof error));
    status = lk_error_raise(&error);
    return least[1] == -least[2] || first == 0 ? status : lk_fail_context(status, "rank %d", first);
}
