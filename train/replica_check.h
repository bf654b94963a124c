#ifndef LK_TRAIN_REPLICA_CHECK_H
#define LK_TRAIN_REPLICA_CHECK_H

#include "comm/comm.h"
#include "device/registry.h"

/* Collective. Compares hashes of the tensors that every rank holds whole. A difference is
 * LK_ERR_DEVICE, and names a tensor and a rank that is in the minority. */
lk_status lk_replicas_check(lk_comm *comm, const lk_registry *registry);

#endif
