/** A learner whose rule is your own C function (docs/training.md).
 *
 * The learner `{type: custom, name: NAME, states: N}` calls the function that lk_trainer_set_rule()
 * or lk_session_set_rule() was given under that name. Schedules, clipping, regularisation and
 * checkpoints work as for any other learner.
 */
#ifndef LOCKSTEP_LEARNER_H
#define LOCKSTEP_LEARNER_H

#include "lockstep/status.h"
#include "lockstep/types.h"

#include <stddef.h>

/** One whole parameter, in host memory that lives until the rule returns. Later releases may add
 * fields at the end. */
typedef struct lk_rule_update {
    size_t size;      /**< Of this struct, in the library that made it. */
    const char *name; /**< The parameter's. */
    lk_dtype dtype;   /**< Of all the arrays: float32 or float64. */
    lk_shape shape;
    int64_t count;        /**< The values in each array. */
    void *weights;        /**< To change. */
    const void *gradient; /**< Of the mean loss, clipped, and with any weight decay. */
    void *const *states;  /**< The rule's own arrays, to change. They start at 0. */
    double rate;          /**< From the learner's schedule. */
    double momentum;      /**< Likewise; 0 if the learner has none. */
    int64_t updates;      /**< How many the learner has made, this one included. */
    size_t state_count;   /**< How many `states` there are. */
} lk_rule_update;

/** Called for each of the learner's parameters at every accepted step, on every rank that holds the
 * learner. The result must depend on `update` alone: a checkpoint holds nothing else, and the
 * replicas would part. Any status but LK_OK ends training on all ranks. */
typedef lk_status lk_rule_fn(void *user, const lk_rule_update *update);

#endif
