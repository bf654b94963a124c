/* Who the ranks are: their hosts, those hosts' network interfaces, and their cores. */
#ifndef LK_COMM_ROSTER_H
#define LK_COMM_ROSTER_H

#include "base/text.h"
#include "comm/comm.h"

#include <sched.h>

typedef struct lk_member {
    char host[72];
    char interfaces[184]; /* "eth0 10.0.0.1/24, ib0 ...", without the loopback */
    cpu_set_t allowed;
} lk_member;

lk_member lk_member_here(void);

/* Collective. Refuses ranks of another build, and then fills in the communicator's members. */
lk_status lk_roster_gather(lk_comm *comm);

bool lk_share_a_host(const lk_comm *comm, int rank, int other);

/* "rank 2 on host node7". */
lk_phrase lk_rank_text(const lk_comm *comm, int rank);

/* Adds to the latest failure the hosts' interfaces, and how to choose among them. */
void lk_add_network_advice(const lk_member members[], int count);

#endif
