/* Putting a rank's threads and memory where they belong on its host. */
#ifndef LK_COMM_PLACEMENT_H
#define LK_COMM_PLACEMENT_H

#include "comm/comm.h"

/* From the roster. Not collective. */
lk_status lk_placement_find(lk_comm *comm);

/* Also undoes the binding. */
void lk_placement_free(lk_comm *comm);

/* Collective. Binds the calling thread, and so those that it starts, and logs what is amiss on any
 * host. `gpu` is a bus address, or empty. */
lk_status lk_placement_take(lk_comm *comm, const char *gpu, int threads);

#endif
