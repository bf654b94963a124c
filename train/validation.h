/* What validation decides: the best model, a lower rate, and an early end. All ranks judge the same
 * scores, so they decide alike with no further message. */
#ifndef LK_TRAIN_VALIDATION_H
#define LK_TRAIN_VALIDATION_H

#include "train/stepper.h"

extern const lk_option lk_validation_options[], lk_plateau_options[];

/* Checks a job's `validation`, and fills in its defaults. */
lk_status lk_validation_check(lk_attr *settings);

/* Whether its scores can change the model. `settings` may be NULL, here and below. */
bool lk_validation_steers(const lk_attr *settings);

/* Whether a period ends between the two moments. */
bool lk_validation_is_due(const lk_attr *settings, lk_moment before, lk_moment after);

/* Starts zeroed, except for the first three. */
typedef struct lk_validation {
    const lk_attr *settings;
    const lk_objective *objective;
    const lk_replica *replica;

    size_t watched; /* 0 for the loss, and then the metrics */
    struct {
        double best_step, best; /* the step is 0 before the first finite score */
        double stale, stale_at_this_rate, reductions;
        double latest_step;
        lk_scores latest;
    } state;
    char *best_model; /* on the host, laid out like the replica */
} lk_validation;

lk_status lk_validation_open(lk_validation *validation, lk_registry *registry);
void lk_validation_free(lk_validation *validation);

/* Takes in the scores of the model that the replica holds. The validation that only closes a run,
 * inside a period, is not `judged`: a longer run would not have had it. */
lk_status lk_validation_record(lk_validation *validation, int64_t step, const lk_scores *scores,
                               bool judged);

/* The step with the best score, which may be the closing one; 0 if there is none. */
int64_t lk_validation_best(const lk_validation *validation, double *score);

bool lk_validation_gives_up(const lk_validation *validation);
void lk_validation_lower_rates(const lk_validation *validation, lk_scheduled *scheduled);

/* After the last step: puts the best model into the replica, if it is kept. */
lk_status lk_validation_restore_best(const lk_validation *validation);

#endif
