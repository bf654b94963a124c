/* What a run's checkpoints record of it, so that a resume gives the undisturbed run's bits. */
#ifndef LK_JOB_IDENTITY_H
#define LK_JOB_IDENTITY_H

#include "job/rig.h"

/* Starts zeroed. */
typedef struct lk_identity {
    const lk_rig *rig;
    bool allows_changes;
    lk_attr *settings, *notes; /* as in lk_checkpoints */
    lk_attr *changes;          /* among the notes: those that were allowed, over the whole run */
} lk_identity;

/* The keys of the notes that the bits depend on. */
enum { LK_SURROUNDINGS = 3 };
extern const char *const lk_surroundings[LK_SURROUNDINGS];

/* Collective. Free it even after a failure. */
lk_status lk_identity_describe(lk_identity *self, const lk_rig *rig);
void lk_identity_free(lk_identity *self);

/* Appends a text for each setting that is not as the checkpoint has it. */
lk_status lk_identity_compare(const lk_identity *self, const lk_stored *stored,
                              lk_attr *differences);

/* The judge of lk_checkpoints, on an lk_identity. */
lk_status lk_identity_judge(void *identity, const lk_stored *stored, lk_leniency *leniency);

#endif
