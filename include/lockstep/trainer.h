/** Training and evaluating one minibatch at a time, in a loop of your own (docs/training.md).
 *
 * A minibatch is a value for each input. Every rank gives the same whole minibatch, and reads only
 * its own workers' parts of it; so the bits do not depend on the ranks.
 *
 * Calls are collective unless they say otherwise, and all ranks return the same status.
 */
#ifndef LOCKSTEP_TRAINER_H
#define LOCKSTEP_TRAINER_H

#include "lockstep/comm.h"
#include "lockstep/graph.h"
#include "lockstep/learner.h"
#include "lockstep/report.h"
#include "lockstep/value.h"

typedef struct lk_trainer lk_trainer;
typedef struct lk_evaluator lk_evaluator;

/** Creates a trainer that minimises `loss`, on its own copy of rank 0's parameters.
 *
 * Every rank gives the same graph and options.
 * Options, as in a job: `learner`, which is required; `distributed`, `device`, `exclude_gpus`,
 * `threads`; `recompute`; and `on_non_finite` (stop, or skip). A curve needs its `length`. With
 * `carry`, the most sequences that a minibatch will have, a value's sequences may continue those of
 * the step before.
 * Ownership: borrows `comm` and the graph, which must outlive it. Free `*out` with
 * lk_trainer_destroy().
 * Errors (`*out` is NULL): LK_ERR_ARGUMENT; LK_ERR_MISMATCH if the ranks' graphs or options differ;
 * LK_ERR_NOMEM; the status that poisoned a variable.
 */
LK_API lk_status lk_trainer_create(lk_comm *comm, lk_var loss, const lk_var metrics[],
                                   size_t metric_count, const char *options, lk_trainer **out);
LK_API void lk_trainer_destroy(lk_trainer *trainer);

/** Gives the custom learner of this name its rule. Not collective. */
LK_API lk_status lk_trainer_set_rule(lk_trainer *trainer, const char *name, lk_rule_fn *rule,
                                     void *user);

/** Makes one update, and waits for it. `report` may be NULL; `*report` lives until the next call.
 *
 * Errors: LK_ERR_ARGUMENT, LK_ERR_SHAPE or LK_ERR_DATA for a minibatch that does not suit the
 * graph, and LK_ERR_MISMATCH if the ranks' differ in size; nothing has changed then. After any
 * other, such as LK_ERR_NON_FINITE, the trainer makes no more steps, but lk_trainer_store() gives
 * the model before.
 */
LK_API lk_status lk_trainer_step(lk_trainer *trainer, const lk_var inputs[],
                                 const lk_value *const values[], size_t count,
                                 const lk_report **report);

/** Moves on the schedules that count epochs. To a trainer, an epoch has no fraction. */
LK_API lk_status lk_trainer_end_epoch(lk_trainer *trainer);

/** From the next step on, a rate takes the place of the schedule of the learner at this index. */
LK_API lk_status lk_trainer_set_rate(lk_trainer *trainer, size_t learner, double rate);

/** The steps made, the epochs ended, and the sequences of the present epoch: where to go on in the
 * data after lk_trainer_restore(). Any of the results may be NULL. Not collective. */
LK_API lk_status lk_trainer_position(const lk_trainer *trainer, int64_t *steps, int64_t *epochs,
                                     int64_t *place);

/** Copies the trained parameters into the graph, for an evaluator, an executor or a model file.
 * Training is not affected. */
LK_API lk_status lk_trainer_store(lk_trainer *trainer);

/** Writes a checkpoint of all its state into a folder, which only rank 0 needs to see. The newest
 * two stay.
 *
 * Errors: LK_ERR_MISMATCH if the folder has checkpoints that it has neither written nor restored.
 */
LK_API lk_status lk_trainer_save(lk_trainer *trainer, const char *folder);

/** Goes on from the folder's newest sound checkpoint, on any number of ranks. If it has none, or
 * does not exist, nothing changes.
 *
 * Errors: LK_ERR_MISMATCH, by name, if the graph or the options were others. Set
 * `distributed.workers` to resume on other ranks.
 */
LK_API lk_status lk_trainer_restore(lk_trainer *trainer, const char *folder);

/** Creates an evaluator, as lk_trainer_create() does a trainer. It takes no `learner` and no
 * `on_non_finite`. Free `*out` with lk_evaluator_destroy(). */
LK_API lk_status lk_evaluator_create(lk_comm *comm, lk_var loss, const lk_var metrics[],
                                     size_t metric_count, const char *options, lk_evaluator **out);
LK_API void lk_evaluator_destroy(lk_evaluator *evaluator);

/** Scores a minibatch, with the errors of lk_trainer_step(). The report is over all minibatches
 * since the evaluator was created or reset. */
LK_API lk_status lk_evaluator_step(lk_evaluator *evaluator, const lk_var inputs[],
                                   const lk_value *const values[], size_t count,
                                   const lk_report **report);

/** Forgets the scores, and takes the present parameters of rank 0's graph. */
LK_API lk_status lk_evaluator_reset(lk_evaluator *evaluator);

#endif
