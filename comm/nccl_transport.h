#ifndef LK_COMM_NCCL_TRANSPORT_H
#define LK_COMM_NCCL_TRANSPORT_H

#include "comm/nccl/table.h"

/* Collective. Every rank's device is a GPU. */
lk_status lk_nccl_transport_open(lk_comm *comm, lk_device *device, const lk_nccl_table *calls,
                                 lk_transport **out);

#endif
