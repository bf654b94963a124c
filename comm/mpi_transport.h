#ifndef LK_COMM_MPI_TRANSPORT_H
#define LK_COMM_MPI_TRANSPORT_H

#include "comm/transport.h"

/* Serves any device: one whose memory is not the host's goes through pinned memory. */
lk_status lk_mpi_transport_open(lk_comm *comm, lk_device *device, lk_transport **out);

#endif
