/* One pass over a dataset, in which every sample counts once. */
#ifndef LK_TRAIN_EVALUATION_H
#define LK_TRAIN_EVALUATION_H

#include "train/stepper.h"

#include <stdatomic.h>

void lk_scores_add(lk_scores *total, const lk_scores *more);

/* Collective. `stop` may be NULL; if any rank sets it, all return LK_INTERRUPTED. */
lk_status lk_evaluate(lk_stepper *evaluator, int64_t count, atomic_bool *stop, lk_scores *scores);

#endif
