/* What a run's checkpoints record of it, so that a resume gives the undisturbed run's bits. */
#ifndef LK_JOB_IDENTITY_H
#define LK_JOB_IDENTITY_H

#include "job/rig.h"

/* As in lk_checkpoints. The caller frees both, even after a failure. */
lk_status lk_identity_describe(const lk_rig *rig, lk_attr **identity, lk_attr **notes);

/* Judges the notes of the checkpoint that the rig's session has resumed from. */
lk_status lk_identity_check_notes(const lk_rig *rig, const lk_attr *stored, const lk_attr *notes);

#endif
