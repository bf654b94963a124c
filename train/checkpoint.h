/* A checkpoint is the registry, with every tensor whole, so any number of ranks can restore it.
 * Only rank 0 touches the files (docs/formats.md). Calls are collective and agree on their status,
 * unless they say otherwise. */
#ifndef LK_TRAIN_CHECKPOINT_H
#define LK_TRAIN_CHECKPOINT_H

#include "train/snapshot.h"

/* A sound checkpoint, as it was found. */
typedef struct lk_stored {
    const lk_tensor_file *file;
    lk_attr *identity, *notes;
} lk_stored;

/* Not collective. Close it even after a failure. */
lk_status lk_stored_open(lk_stored *stored, const lk_tensor_file *file);
void lk_stored_close(lk_stored *stored);

typedef struct lk_checkpoints {
    lk_comm *comm;
    const char *folder;
    int64_t keep;
    int64_t step;            /* if not 0, that of the one to restore */
    const lk_attr *identity; /* all that the bits depend on */
    const lk_attr *notes;    /* stored beside it */
    const lk_log *log;

    /* On every rank, before anything is restored. Without it, any checkpoint that fits is taken. */
    lk_status (*judge)(void *user, const lk_stored *stored, lk_leniency *leniency);
    void *judge_user;
    /* On rank 0's writing thread, if it is not NULL: makes durable what no checkpoint may be ahead
     * of. */
    lk_status (*sync)(void *user);
    void *sync_user;
} lk_checkpoints;

/* Writes checkpoints beside the training, one at a time. */
typedef struct lk_checkpoint_writer lk_checkpoint_writer;

/* Waits for the one before, checks that the replicas are equal, and takes a copy of the registry. A
 * thread writes that, and then removes those beyond the newest `keep`. `*writer` starts as NULL,
 * and borrows `where`. */
lk_status lk_checkpoint_begin(const lk_checkpoints *where, const lk_registry *registry,
                              int64_t step, lk_checkpoint_writer **writer);

/* These take NULL. Only the second is collective: it waits until the checkpoint is on the disk. */
lk_status lk_checkpoint_failure(const lk_checkpoint_writer *writer);
lk_status lk_checkpoint_finish(lk_checkpoint_writer *writer);
void lk_checkpoint_writer_destroy(lk_checkpoint_writer *writer);

/* Restores the newest that is sound, if there is any; only damaged ones are an error. */
lk_status lk_checkpoint_restore(const lk_checkpoints *where, const lk_registry *registry);

typedef LK_LIST(int64_t) lk_stored_steps;

/* These two are not collective. The steps rise. */
lk_status lk_checkpoint_list(const char *folder, lk_stored_steps *steps);
lk_status lk_checkpoint_read(const char *folder, int64_t step, lk_tensor_file *file);

#endif
