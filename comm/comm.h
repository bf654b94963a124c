/* Collectives on host memory, for set-up, agreement and checkpoints. All have the deadline. */
#ifndef LK_COMM_COMM_H
#define LK_COMM_COMM_H

#include "base/log.h"
#include "base/memory.h"
#include "base/wait.h"
#include "lockstep/comm.h"

#include <stdatomic.h>

void lk_comm_set_timeout(lk_comm *comm, double seconds);
double lk_comm_timeout(const lk_comm *comm);

#define LK_TRANSPORT_WORDS "auto mpi nccl"

/* Which of those lk_transport_open() takes. All ranks set the same. */
void lk_comm_set_transport(lk_comm *comm, const char *word);
const char *lk_comm_transport(const lk_comm *comm);

/* For warnings about placement and slow ranks. It is called only on the caller's thread. */
void lk_comm_set_log(lk_comm *comm, lk_log log);

/* While there is no work to lose, `*stop` at any rank ends all with LK_INTERRUPTED, however long
 * they would take to look at it; NULL ends that time. It needs a hang handler. */
void lk_comm_abandon_on(lk_comm *comm, atomic_bool *stop);

/* lk_wait() for other ranks, which lasts as long as any of them gets on. It ends with
 * LK_ERR_TIMEOUT when none has for the timeout, or one is dead, is stuck or has given up. `what` is
 * a literal. */
lk_status lk_comm_wait(lk_comm *comm, const char *what, lk_poll_fn *poll, void *context);

/* After a transport's failure or a missed deadline, every collective fails at once with that
 * message. lk_comm_break() records such a failure, adds what is wrong with which ranks, and returns
 * it. */
lk_status lk_comm_break(lk_comm *comm, lk_status status);

/* This rank among those of its host. */
typedef struct lk_placement {
    int local_rank, local_size;
    int cores; /* those it may run on, divided among the ranks that share them; at least 1 */
} lk_placement;

lk_placement lk_comm_placement(const lk_comm *comm);

/* Whether all ranks run on one NUMA node of one host, as far as this rank can see. */
bool lk_comm_has_one_node(const lk_comm *comm);

const char *lk_comm_host(const lk_comm *comm, int rank);

/* The MPI library's name and version, or NULL if MPI is not in use. */
const char *lk_comm_library(const lk_comm *comm);

/* `all` receives each rank's `size` bytes, in rank order. */
lk_status lk_comm_all_gather(lk_comm *comm, const void *own, size_t size, void *all);

/* The other ranks' `bytes` become rank 0's. */
lk_status lk_comm_broadcast(lk_comm *comm, lk_bytes *bytes);
lk_status lk_comm_broadcast_value(lk_comm *comm, void *value, size_t size);
lk_status lk_comm_broadcast_from(lk_comm *comm, int root, void *data, size_t size);

/* Replaces `*count` by its sum over the ranks. */
lk_status lk_comm_add_up(lk_comm *comm, int64_t *count);

/* Replaces each value by its least over the ranks. */
lk_status lk_comm_least(lk_comm *comm, int64_t values[], int count);

/* Appends all ranks' bytes, in rank order, to rank 0's `all`. */
lk_status lk_comm_gather(lk_comm *comm, const lk_bytes *own, lk_bytes *all);

#endif
