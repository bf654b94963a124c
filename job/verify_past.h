/* What a run's folder holds of its past, and how a repeat compares with that. Only rank 0 has one.
 * It opens nothing for writing, and takes no lock. */
#ifndef LK_JOB_VERIFY_PAST_H
#define LK_JOB_VERIFY_PAST_H

#include "job/identity.h"

#include <stdio.h>

/* Starts zeroed. */
typedef struct lk_past {
    char *checkpoints, *model;
    lk_stored_steps stored; /* the checkpoints' */
    lk_attr *summary;       /* NULL if the latest start has not come to its end */
    FILE *metrics;          /* NULL if there are none */
    lk_attr *step;          /* the line that was last looked for, if it was found */
    char *line;
    size_t line_capacity;
} lk_past;

/* Close it even after a failure. */
lk_status lk_past_open(lk_past *past, const char *folder);
void lk_past_close(lk_past *past);

/* The last step of a run that has finished, and whose model is there; otherwise -1. */
int64_t lk_past_end(const lk_past *past);

bool lk_past_has_checkpoint(const lk_past *past, int64_t step);

/* Goes on to a step's line of the metrics. The steps must rise. */
void lk_past_find_step(lk_past *past, int64_t step);
bool lk_past_has_fingerprints(const lk_past *past);

/* These give `*difference`, a mapping for the report, or leave it NULL. */

/* Compares with the step's line, which must have been found. */
lk_status lk_past_compare_step(const lk_past *past, const lk_step_report *report,
                               lk_attr **difference);

/* Compares a repeat's state with that line's fingerprints. */
lk_status lk_past_compare_fingerprints(const lk_past *past, const lk_tensor_file *state,
                                       lk_attr **difference);

/* Compares a repeat's state with the checkpoint of a step. */
lk_status lk_past_compare_state(const lk_past *past, int64_t step, const lk_tensor_file *state,
                                lk_attr **difference);

/* Compares the parameters in a repeat's state with the model. */
lk_status lk_past_compare_model(const lk_past *past, const lk_tensor_file *state,
                                lk_attr **difference);

#endif
