/* Between the ranks' registries and one file of whole tensors. */
#ifndef LK_TRAIN_SNAPSHOT_H
#define LK_TRAIN_SNAPSHOT_H

#include "base/log.h"
#include "comm/comm.h"
#include "device/registry.h"
#include "formats/safetensors.h"

/* Starts zeroed. Its memory serves again and again, since fresh pages cost more than the copy. */
typedef struct lk_snapshot {
    lk_tensor_file file; /* on rank 0 */
    lk_bytes own, all;
} lk_snapshot;

/* Collective; the status is agreed. */
lk_status lk_snapshot_take(lk_snapshot *snapshot, lk_comm *comm, const lk_registry *registry,
                           const lk_attr *metadata);
void lk_snapshot_free(lk_snapshot *snapshot);

/* Starts zeroed, which asks for every tensor. For a job that has changed, only the model's are
 * needed: any other that does not fit starts anew, as does any under a prefix in `stale`. */
typedef struct lk_leniency {
    bool job_changed;
    const char *stale[8];
    size_t stale_count;
} lk_leniency;

/* Takes this rank's pieces from a parsed file. Nothing changes unless all that is needed is there.
 */
lk_status lk_snapshot_restore(const lk_tensor_file *file, const lk_registry *registry,
                              const lk_leniency *leniency, const lk_log *log);

#endif
