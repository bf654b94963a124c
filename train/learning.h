/* Setting a model up to learn, and finding the mistakes that would train to the end without a word.
 */
#ifndef LK_TRAIN_LEARNING_H
#define LK_TRAIN_LEARNING_H

#include "base/log.h"
#include "train/stepper.h"

/* Lays the replica out for the parameters that the learners take, and creates the stepper. The
 * caller destroys `*out`, even after a failure. */
lk_status lk_learning_compile(const lk_stepper_desc *desc, const lk_log *log, lk_stepper **out);

#endif
