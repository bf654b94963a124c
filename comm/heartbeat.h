/* A thread that tells rank 0 that this rank lives and how it gets on. Rank 0's tells each rank the
 * same of the whole job. So a rank has one peer to watch, and only a fault makes all talk to all.
 */
#ifndef LK_COMM_HEARTBEAT_H
#define LK_COMM_HEARTBEAT_H

#include "comm/roll_call.h"

typedef struct lk_heartbeat lk_heartbeat;

/* Collective, for two ranks or more. */
lk_status lk_heartbeat_start(lk_comm *comm);

/* Collective, unless the communicator is broken. It has no deadline but the watchdog's. */
void lk_heartbeat_stop(lk_comm *comm);

/* Data from a rank are a sign of life too. */
void lk_heartbeat_note(const lk_comm *comm, int rank);

/* How old the news of another rank's progress may be, in seconds. */
double lk_heartbeat_delay(const lk_comm *comm);

/* Logs any finding about slow ranks, on the caller's thread. */
void lk_heartbeat_report(const lk_comm *comm);

#endif
