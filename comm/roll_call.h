/* After a fault that the ranks cannot vote on, finding out who still answers and who should say so.
 *
 * A rank that is waiting may be waiting for a sound one, which itself waits for the culprit. So the
 * first to give up calls all the others, each of which stops waiting and calls all in its turn. */
#ifndef LK_COMM_ROLL_CALL_H
#define LK_COMM_ROLL_CALL_H

#include "base/text.h"
#include "comm/world.h"

/* True if another rank has begun one. */
bool lk_roll_is_called(const lk_comm *comm);

/* Takes a few seconds if a rank is silent. Sets `comm->spokesman`, and returns the silent ranks, as
 * "rank 2, rank 5", or nothing. `cause` is this rank's own failure. */
lk_phrase lk_roll_call(lk_comm *comm, lk_status cause);

#endif
