#ifndef LK_COMM_UNREACHABLE_H
#define LK_COMM_UNREACHABLE_H

#include "comm/comm.h"

/* For ranks that started MPI, but whose first messages failed: adds to the latest failure who they
 * are, and their hosts' interfaces. `ask_mpirun` says whether that can tell of other hosts. */
void lk_explain_unreachable(lk_comm *comm, bool ask_mpirun);

#endif
