/* The statistics of the training data that a model asks for. */
#ifndef LK_TRAIN_PRECOMPUTE_H
#define LK_TRAIN_PRECOMPUTE_H

#include "train/training.h"

/* Collective. Computes those under the objective that the replica does not have yet. A request to
 * stop gives LK_INTERRUPTED. */
lk_status lk_precompute(const lk_training_desc *desc, lk_replica *replica);

/* For a trainer that has no data: fails if the graph lacks one of them. */
lk_status lk_check_precomputed(const lk_objective *objective);

#endif
