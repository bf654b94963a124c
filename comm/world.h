/* Inside a communicator. */
#ifndef LK_COMM_WORLD_H
#define LK_COMM_WORLD_H

#include "comm/comm.h"

#include <mpi.h>

struct lk_comm {
    MPI_Comm mpi;             /* MPI_COMM_NULL for a single rank without MPI */
    bool started_mpi, joined; /* the latter once `mpi` can be used */
    int rank, size;
    double timeout;
    char transport[8];
    lk_placement placement;
    lk_error broken;
    int spokesman;
    char library[MPI_MAX_LIBRARY_VERSION_STRING];
};

/* MPI counts in int, so long messages go in pieces. */
enum { LK_MPI_PIECE = 1 << 28 };

enum { LK_TAG_GATHER, LK_TAG_ROLL_CALL, LK_TAG_FIRST_EXCHANGE };

/* The status of an MPI call's result. */
lk_status lk_mpi_status(int result);

/* Waits for a request that a call with this `result` began, or breaks the communicator. */
lk_status lk_comm_complete(lk_comm *comm, int result, MPI_Request *request, const char *what);

lk_status lk_comm_find_placement(lk_comm *comm);

#endif
