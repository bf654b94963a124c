/* A thread that keeps a rank's deadlines. It makes no MPI call and takes no lock of the
 * transport's, so it runs whatever else hangs. */
#ifndef LK_COMM_WATCHDOG_H
#define LK_COMM_WATCHDOG_H

#include "comm/comm.h"

typedef struct lk_watchdog lk_watchdog;

/* A process that is no rank among others has one only if the program has a hang handler. */
lk_status lk_watchdog_start(lk_comm *comm, bool among_others);
void lk_watchdog_stop(lk_comm *comm);

/* Gives the failure of a broken communicator to the hang handler, if there is one. It is for a call
 * that cannot return it. */
void lk_watchdog_hand_over(const lk_comm *comm);

#endif
