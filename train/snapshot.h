/* Between the ranks' registries and one file of whole tensors. */
#ifndef LK_TRAIN_SNAPSHOT_H
#define LK_TRAIN_SNAPSHOT_H

#include "comm/comm.h"
#include "device/registry.h"
#include "formats/safetensors.h"

/* Collective. Fills rank 0's `file`; the status is agreed. */
lk_status lk_snapshot_take(lk_comm *comm, const lk_registry *registry, const lk_attr *metadata,
                           lk_tensor_file *file);

/* Takes this rank's pieces from a parsed file. Nothing changes unless all tensors are there. */
lk_status lk_snapshot_restore(const lk_tensor_file *file, const lk_registry *registry);

#endif
