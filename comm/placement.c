/* Which ranks share this host, and its cores. */
#include "base/hash.h"
#include "comm/world.h"

#include <sched.h>
#include <string.h>
#include <unistd.h>

typedef struct seat {
    uint64_t host;
    cpu_set_t cores;
} seat;

lk_status lk_comm_find_placement(lk_comm *comm)
{
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    seat own = {.host = lk_hash(0, name, strlen(name))}, *seats;
    if (sched_getaffinity(0, sizeof own.cores, &own.cores) != 0)
        CPU_ZERO(&own.cores);
    LK_TRY(LK_NEW(seats, comm->size));
    lk_status status = lk_comm_all_gather(comm, &own, sizeof own, seats);

    int sharing = 0;
    for (int rank = 0; status == LK_OK && rank < comm->size; rank++) {
        if (seats[rank].host != own.host)
            continue;
        cpu_set_t common;
        CPU_AND(&common, &own.cores, &seats[rank].cores);
        sharing += CPU_COUNT(&common) > 0;
        comm->placement.local_rank += rank < comm->rank;
        comm->placement.local_size++;
    }
    comm->placement.cores = (int)lk_max(1, CPU_COUNT(&own.cores) / lk_max(1, sharing));
    free(seats);
    return status;
}

lk_placement lk_comm_placement(const lk_comm *comm)
{
    return comm->placement;
}
