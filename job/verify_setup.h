/* What differs between a run's set-up and its repeat's. */
#ifndef LK_JOB_VERIFY_SETUP_H
#define LK_JOB_VERIFY_SETUP_H

#include "job/verify_past.h"

/* Puts two lists of texts into the report: `setup`, which may change the bits, and `incidental`,
 * which must not. `*changed_at` is the last step after which the run went on with a changed job, or
 * 0. */
lk_status lk_setup_compare(const lk_past *past, const lk_identity *identity, lk_attr *report,
                           int64_t *changed_at);

#endif
