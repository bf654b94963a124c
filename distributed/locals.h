/* Workers that train alone: each has its own parameters, gradient and learner. */
#ifndef LK_DISTRIBUTED_LOCALS_H
#define LK_DISTRIBUTED_LOCALS_H

#include "distributed/crew.h"
#include "distributed/strategy.h"

/* Starts zeroed. The arrays are by turn, and point to the device. */
typedef struct lk_locals {
    lk_crew *crew;
    void **parameters, **gradients;
    void **samples; /* float64: those of the step, which the stepper writes */
    void **updates; /* float64: whether the worker's learner acts */
    lk_learner **learners;
    lk_registry *states; /* of each learner */
    lk_program check, alone, together;
} lk_locals;

/* All start from `desc->parameters`. The caller frees `locals`, even after a failure. */
lk_status lk_locals_create(lk_locals *locals, lk_crew *crew, const lk_strategy_desc *desc);
void lk_locals_free(lk_locals *locals);

/* Flags a gradient that is not finite, in the strategy's first flag. */
lk_status lk_locals_check(lk_locals *locals);

/* If the step is accepted, each worker that had samples descends its own mean loss. */
lk_status lk_locals_update_alone(lk_locals *locals);

/* Likewise, but all take the first turn's gradient, as a sum over all workers. */
lk_status lk_locals_update_together(lk_locals *locals);

/* Adds calls that give all workers these parameters, and if `fresh` also new learners. */
lk_status lk_locals_plan_restart(const lk_locals *locals, lk_program *program, void *parameters,
                                 bool fresh, double *guard);

#endif
