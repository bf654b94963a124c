/* Inside a communicator. */
#ifndef LK_COMM_WORLD_H
#define LK_COMM_WORLD_H

#include "comm/alarm.h"
#include "comm/roster.h"

#include <mpi.h>

struct lk_comm {
    MPI_Comm mpi; /* MPI_COMM_NULL for a single rank without MPI */
    bool started_mpi;
    int rank, size;
    _Atomic double timeout;
    double start_timeout;
    char transport[8];
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
    lk_log log;
    lk_member *_Atomic members; /* by rank */
    bool spans_hosts;
    lk_placement placement;
    struct hwloc_topology *topology;
    bool is_bound;
    lk_error broken;
    int spokesman;

    lk_alarm alarm;
    lk_vitals vitals;
    struct lk_watchdog *watchdog; /* each NULL if it has no thread */
    struct lk_heartbeat *_Atomic heartbeat;
};

/* MPI counts in int, so long messages go in pieces. */
enum { LK_MPI_PIECE = 1 << 28 };

enum { LK_TAG_GATHER, LK_TAG_HEARTBEAT, LK_TAG_ROLL_CALL, LK_TAG_FIRST_EXCHANGE };

/* The status of an MPI call's result. */
lk_status lk_mpi_status(int result);

/* Waits for a request that a call with this `result` began, or breaks the communicator. */
lk_status lk_comm_complete(lk_comm *comm, int result, MPI_Request *request, const char *what);

#endif
