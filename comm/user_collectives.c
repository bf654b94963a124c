/* The public collectives. Each first makes sure that all ranks mean the same call, since MPI would
 * answer a mismatch with a hang or with wrong data. */
#include "comm/heartbeat.h"

#include "device/value.h"
#include "lockstep/collective.h"

#include <math.h>
#include <string.h>

enum { PIECE_BYTES = 1 << 20 };

typedef enum call_kind { ALL_REDUCE, ALL_GATHER, GATHER, BROADCAST, BARRIER } call_kind;

static const char *const call_names[] = {"all_reduce", "all_gather", "gather", "broadcast",
                                         "barrier"};

typedef struct call {
    call_kind kind;
    size_t size;
    int root_or_reduction;
    lk_dtype dtype;
} call;

/* `fault` is what is wrong with this rank's arguments, or NULL. */
static lk_status agree_on(lk_comm *comm, call own, const char *fault)
{
    static const char *const parts[] = {"call", "size", "root or reduction", "type"};
    enum { PARTS = LK_COUNT(parts), SOUND = 2 * PARTS };
    const char *name = call_names[own.kind];
    if (!comm)
        return lk_fail(LK_ERR_ARGUMENT, "lk_collective_%s: comm is NULL", name);
    if (!fault && own.size > (size_t)(LK_TOO_LARGE / 8 / comm->size))
        fault = "the size is too large";
    int64_t least[SOUND + 1] = {own.kind, fault ? 0 : (int64_t)own.size, own.root_or_reduction,
                                own.dtype, [SOUND] = !fault};
    for (int i = 0; i < PARTS; i++)
        least[PARTS + i] = -least[i];
    LK_TRY(lk_comm_least(comm, least, LK_COUNT(least)));
    if (!least[SOUND])
        return lk_comm_agree(
            comm, fault ? lk_fail(LK_ERR_ARGUMENT, "lk_collective_%s: %s", name, fault) : LK_OK);
    for (int i = 0; i < PARTS; i++)
        if (least[i] != -least[PARTS + i])
            return lk_fail(LK_ERR_MISMATCH, "lk_collective_%s: the ranks differ in the %s", name,
                           parts[i]);
    return LK_OK;
}

lk_status lk_collective_barrier(lk_comm *comm)
{
    return agree_on(comm, (call){BARRIER}, NULL);
}

lk_status lk_collective_broadcast(lk_comm *comm, int root, void *data, size_t bytes)
{
    const char *fault = bytes && !data                             ? "the data are NULL"
                        : comm && (root < 0 || root >= comm->size) ? "the root is not a rank"
                                                                   : NULL;
    LK_TRY(agree_on(comm, (call){BROADCAST, bytes, root}, fault));
    return lk_comm_broadcast_from(comm, root, data, bytes);
}

lk_status lk_collective_all_gather(lk_comm *comm, const void *own, size_t bytes, void *all)
{
    LK_TRY(agree_on(comm, (call){ALL_GATHER, bytes},
                    bytes && (!own || !all) ? "a buffer is NULL" : NULL));
    if (bytes)
        memmove((char *)all + bytes * (size_t)comm->rank, own, bytes);
    for (int rank = 0; bytes && rank < comm->size; rank++)
        LK_TRY(lk_comm_broadcast_from(comm, rank, (char *)all + bytes * (size_t)rank, bytes));
    return LK_OK;
}

lk_status lk_collective_gather(lk_comm *comm, const void *own, size_t bytes, void *all)
{
    bool receives = comm && comm->rank == 0;
    LK_TRY(agree_on(comm, (call){GATHER, bytes},
                    bytes && (!own || (receives && !all)) ? "a buffer is NULL" : NULL));
    if (!bytes)
        return LK_OK;
    lk_bytes received = {0};
    lk_status status = lk_comm_gather(comm, &(lk_bytes){(char *)own, bytes}, &received);
    if (status == LK_OK && receives)
        memcpy(all, received.items, received.count);
    free(received.items);
    return status;
}

/* A sum is made in `wrapping`. */
#define COMBINE(name, type, wrapping)                                                    \
    static void name(lk_reduction reduction, void *into, const void *from, size_t count) \
    {                                                                                    \
        for (size_t i = 0; i < count; i++) {                                             \
            type a = ((type *)into)[i], b = ((const type *)from)[i];                     \
            bool takes_b = isnan((double)b) || (reduction == LK_MAX ? b > a : b < a);    \
            ((type *)into)[i] = reduction == LK_SUM ? (type)((wrapping)a + (wrapping)b)  \
                                : takes_b           ? b                                  \
                                                    : a;                                           \
        }                                                                                \
    }

COMBINE(combine_float32, float, float)
COMBINE(combine_float64, double, double)
COMBINE(combine_int32, int32_t, uint32_t)
COMBINE(combine_int64, int64_t, uint64_t)

static void (*const combiners[LK_DTYPE_COUNT])(lk_reduction, void *, const void *, size_t) = {
    [LK_FLOAT32] = combine_float32,
    [LK_FLOAT64] = combine_float64,
    [LK_INT32] = combine_int32,
    [LK_INT64] = combine_int64,
};

/* Each rank combines one stripe of `piece`, which has a stripe for every rank, as has `stripes`. */
static lk_status reduce_piece(lk_comm *comm, call what, size_t stripe, char *piece, char *stripes)
{
    size_t bytes = stripe * (size_t)lk_dtype_size(what.dtype), ranks = (size_t)comm->size;
    MPI_Request request;
    int result = MPI_Ialltoall(piece, (int)bytes, MPI_BYTE, stripes, (int)bytes, MPI_BYTE,
                               comm->mpi, &request);
    LK_TRY(lk_comm_complete(comm, result, &request, "an all-reduce"));
    for (size_t gap = 1; gap < ranks; gap *= 2)
        for (size_t rank = 0; rank + gap < ranks; rank += 2 * gap)
            combiners[what.dtype]((lk_reduction)what.root_or_reduction, stripes + rank * bytes,
                                  stripes + (rank + gap) * bytes, stripe);
    return lk_comm_all_gather(comm, stripes, bytes, piece);
}

lk_status lk_collective_all_reduce(lk_comm *comm, lk_reduction reduction, lk_dtype dtype,
                                   void *values, size_t count)
{
    call what = {ALL_REDUCE, count, (int)reduction, dtype};
    const char *fault = NULL;
    if (count && !values)
        fault = "the values are NULL";
    else if ((unsigned)reduction > LK_MAX)
        fault = "the reduction is unknown";
    else if ((unsigned)dtype >= LK_DTYPE_COUNT || !combiners[dtype])
        fault = "the type must be float32, float64, int32 or int64";
    LK_TRY(agree_on(comm, what, fault));
    if (comm->size == 1 || !count)
        return LK_OK;
    int64_t size = lk_dtype_size(dtype), total = (int64_t)count;
    int64_t stripe = lk_ceil_div(lk_min(total, PIECE_BYTES / size), comm->size);
    int64_t room = stripe * comm->size;
    char *piece;
    lk_status status = lk_comm_agree(comm, LK_NEW(piece, 2 * room * size));
    for (int64_t done = 0; status == LK_OK && done < total; done += room) {
        size_t bytes = (size_t)(lk_min(room, total - done) * size);
        memcpy(piece, lk_element(values, dtype, done), bytes);
        status = reduce_piece(comm, what, (size_t)stripe, piece, piece + room * size);
        if (status == LK_OK)
            memcpy(lk_element(values, dtype, done), piece, bytes);
    }
    free(piece);
    return status;
}
