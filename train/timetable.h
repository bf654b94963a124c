/* Which samples each step takes, and when training ends. It follows from a job's `training` and the
 * lengths in its data alone, so every rank knows it in advance. */
#ifndef LK_TRAIN_TIMETABLE_H
#define LK_TRAIN_TIMETABLE_H

#include "learners/flat.h"
#include "learners/schedule.h"
#include "readers/dealer.h"

/* Of the next step, from 0. */
typedef struct lk_position {
    int64_t steps, skipped_steps;
    int64_t epoch, place;
} lk_position;

/* Starts zeroed, but for what comes before `minibatch`, with the dealer's data and pool. */
typedef struct lk_timetable {
    lk_dealer dealer; /* its size is that of the largest minibatch */
    bool shuffled;
    uint64_t seed;

    const lk_attr *minibatch; /* a schedule */
    int64_t count;            /* of the samples in an epoch */
    int64_t epoch_limit, step_limit;
    int64_t steps;        /* all of them; only an estimate for minibatches of tokens */
    int64_t typical_size; /* of those, in sequences */
} lk_timetable;

/* Borrows `training`, and gives the schedules in it and in `learner` any missing length. Free it
 * even after a failure. */
lk_status lk_timetable_make(lk_timetable *table, lk_attr *training, lk_attr *learner);
void lk_timetable_free(lk_timetable *table);

/* Finds the end again, from a checkpoint's position: the steps before it may have had another
 * minibatch, or more data. Fails if the position is past the end. */
lk_status lk_timetable_resume(lk_timetable *table, const lk_attr *training, lk_position *at);

lk_moment lk_timetable_moment(const lk_timetable *table, const lk_position *at);

lk_order lk_timetable_order(const lk_timetable *table, int64_t epoch);
bool lk_timetable_is_over(const lk_timetable *table, const lk_position *at);

/* Gives the places in the epoch's order that the step at a position takes, and moves that on. */
lk_status lk_timetable_advance(lk_timetable *table, lk_position *at, lk_range *places);

/* The size for evaluation: training's first, after any warm-up. */
lk_batching lk_timetable_usual_minibatch(const lk_attr *training);

#endif
