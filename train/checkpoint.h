/* A checkpoint is the registry, with every tensor whole, so any number of ranks can restore it.
 * Only rank 0 touches the files (docs/formats.md). All calls are collective, and agree on their
 * status. */
#ifndef LK_TRAIN_CHECKPOINT_H
#define LK_TRAIN_CHECKPOINT_H

#include "base/attr.h"
#include "base/log.h"
#include "comm/comm.h"
#include "device/registry.h"

typedef struct lk_checkpoints {
    lk_comm *comm;
    const char *folder;
    int64_t keep;
    const lk_attr *identity; /* all that the bits depend on; a checkpoint of another is refused */
    const lk_attr *notes;    /* stored beside it, for the caller to judge at a resume */
    const lk_log *log;
} lk_checkpoints;

/* Writes one, and then removes those beyond the newest `keep`. */
lk_status lk_checkpoint_save(const lk_checkpoints *where, const lk_registry *registry,
                             int64_t step);

/* Restores the newest that is sound, if there is any; only damaged ones are an error. `*notes` are
 * its own, for the caller to free, or NULL if there was none. */
lk_status lk_checkpoint_restore(const lk_checkpoints *where, const lk_registry *registry,
                                lk_attr **notes);

/* Not collective. The failure for a checkpoint of another job. */
lk_status lk_checkpoint_refuse(const char *difference);

#endif
