/** The ranks of a job. */
#ifndef LOCKSTEP_COMM_H
#define LOCKSTEP_COMM_H

#include "lockstep/status.h"

#include <stdbool.h>

typedef struct lk_comm lk_comm;

/** Joins the processes that mpirun or srun started. A process started otherwise is a single rank,
 * and does not start MPI.
 *
 * Collective. If the caller has started MPI, it must be with MPI_THREAD_MULTIPLE, and it stays the
 * caller's to finalise. Otherwise a process can create a communicator only once.
 * Options: `timeout` (300s), how long a rank may be silent or make no progress; `start_timeout`
 * (the same, but at least 10s), the deadline of MPI's own start and end.
 * Ownership: free `*out` with lk_comm_destroy().
 * Errors (`*out` is NULL): LK_ERR_MISMATCH, on all ranks, if they were started without a working
 * PMI or run different builds; LK_ERR_TIMEOUT or LK_ERR_COMM if they cannot connect.
 */
LK_API lk_status lk_comm_create(const char *options, lk_comm **out);

/** lk_comm_create() for the ranks of one of the caller's MPI communicators, given by its Fortran
 * handle: MPI_Comm_c2f() in C, or py2f() in mpi4py. Lockstep works on a duplicate.
 *
 * Collective over those ranks. Destroy `*out` before MPI_Finalize().
 */
LK_API lk_status lk_comm_adopt(int handle, const char *options, lk_comm **out);

/** Ends the process. `message` is NULL if another rank is the spokesman. */
typedef void lk_hang_fn(void *user, lk_status status, const char *message);

/** The last resort, when the ranks must give up but this one's call cannot return: it is stuck in a
 * read or in MPI, or is far from its next wait. `call` then runs on a thread of the library's.
 *
 * Set it before creating a communicator. By default a rank under a launcher writes the message to
 * stderr and exits with status 1, as it also does if `call` returns; and a lone process is not
 * watched. With a handler, lk_job_stop() also cuts a long set-up short, as LK_INTERRUPTED.
 */
LK_API void lk_on_hang(lk_hang_fn *call, void *user);

/** Collective. If `comm` is broken, it waits for no one and leaves MPI unfinalised: exit with a
 * failure, so that the launcher ends the other ranks. */
LK_API void lk_comm_destroy(lk_comm *comm);

/** True once the ranks have given up on each other, as after LK_ERR_COMM or LK_ERR_TIMEOUT. */
LK_API bool lk_comm_is_broken(const lk_comm *comm);

/** For NULL, the rank that the launcher gave this process, or 0. */
LK_API int lk_comm_rank(const lk_comm *comm);
LK_API int lk_comm_size(const lk_comm *comm);

/** The rank that should report a failure, so that it is said once. It is 0, unless `comm` is
 * broken: then it is the one that knows the most, among those that still
 * reach each other. */
LK_API int lk_comm_spokesman(const lk_comm *comm);

/** Makes one rank's failure everyone's.
 *
 * Collective. Returns LK_OK if all ranks passed that; otherwise the status of the lowest rank that
 * failed, with its message in lk_last_error() on every rank.
 */
LK_API lk_status lk_comm_agree(lk_comm *comm, lk_status status);

#endif
