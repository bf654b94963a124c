/** Collectives on host memory, for a program's own use of its ranks.
 *
 * Every rank makes the same calls in the same order, with the same sizes, types and roots; if they
 * differ, all return LK_ERR_MISMATCH. A bad argument on one rank fails on all. Every wait has the
 * communicator's deadline. Do not call them from a session's progress writer, which runs on one
 * rank only.
 */
#ifndef LOCKSTEP_COLLECTIVE_H
#define LOCKSTEP_COLLECTIVE_H

#include "lockstep/comm.h"
#include "lockstep/types.h"

#include <stddef.h>

/** Later releases may add values. */
typedef enum lk_reduction { LK_SUM = 0, LK_MIN = 1, LK_MAX = 2 } lk_reduction;

/** Replaces `count` values by their sum, least or greatest over the ranks. They are float32,
 * float64, int32 or int64. Integers wrap, and a NaN wins. The ranks' values are combined along one
 * fixed tree, so all ranks get the same bits, at every run on as many ranks. */
LK_API lk_status lk_collective_all_reduce(lk_comm *comm, lk_reduction reduction, lk_dtype dtype,
                                          void *values, size_t count);

/** Puts every rank's `bytes` of `own` into `all`, in rank order. `own` may be this rank's place in
 * `all`. */
LK_API lk_status lk_collective_all_gather(lk_comm *comm, const void *own, size_t bytes, void *all);

/** Likewise, but only rank 0 receives them. The others' `all` may be NULL. */
LK_API lk_status lk_collective_gather(lk_comm *comm, const void *own, size_t bytes, void *all);

/** Gives every rank the `bytes` of `data` that rank `root` has. */
LK_API lk_status lk_collective_broadcast(lk_comm *comm, int root, void *data, size_t bytes);

/** Returns once all ranks have called it. */
LK_API lk_status lk_collective_barrier(lk_comm *comm);

#endif
