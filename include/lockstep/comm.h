/** The ranks of a job. */
#ifndef LOCKSTEP_COMM_H
#define LOCKSTEP_COMM_H

#include "lockstep/status.h"

typedef struct lk_comm lk_comm;

/** Joins the processes that mpirun or srun started. A process started otherwise is a single rank,
 * and does not start MPI.
 *
 * Collective. If the caller has started MPI, it must be with MPI_THREAD_MULTIPLE, and it stays the
 * caller's to finalise. Otherwise a process can create a communicator only once.
 * Options: `timeout` (300s), the deadline of every wait.
 * Ownership: free `*out` with lk_comm_destroy().
 */
LK_API lk_status lk_comm_create(const char *options, lk_comm **out);

/** Collective. After LK_ERR_COMM or LK_ERR_TIMEOUT it waits for no one and leaves MPI unfinalised:
 * exit with a failure, so that the launcher ends the other ranks. */
LK_API void lk_comm_destroy(lk_comm *comm);

LK_API int lk_comm_rank(const lk_comm *comm);
LK_API int lk_comm_size(const lk_comm *comm);

/** The rank that should report a failure, so that it is said once. It is 0, except after
 * LK_ERR_COMM or LK_ERR_TIMEOUT: then it is the one that knows the most, among those that still
 * reach each other. */
LK_API int lk_comm_spokesman(const lk_comm *comm);

/** Makes one rank's failure everyone's.
 *
 * Collective. Returns LK_OK if all ranks passed that; otherwise the status of the lowest rank that
 * failed, with its message in lk_last_error() on every rank.
 */
LK_API lk_status lk_comm_agree(lk_comm *comm, lk_status status);

#endif
