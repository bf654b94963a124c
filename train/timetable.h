/* Which samples each step takes, and when training ends. It follows from a job's `training` and the
 * size of its data alone, so every rank knows it in advance. */
#ifndef LK_TRAIN_TIMETABLE_H
#define LK_TRAIN_TIMETABLE_H

#include "learners/flat.h"
#include "learners/schedule.h"

/* Of the next step, from 0. */
typedef struct lk_position {
    int64_t steps, skipped_steps;
    int64_t epoch, place;
} lk_position;

typedef struct lk_timetable {
    const lk_attr *minibatch; /* a schedule */
    int64_t count;            /* of the samples in an epoch */
    int64_t steps, largest;   /* of all steps, and their largest minibatch */
} lk_timetable;

/* Borrows `training`, and gives the schedules in it and in `learner` any missing length. */
lk_status lk_timetable_make(lk_timetable *table, lk_attr *training, lk_attr *learner,
                            int64_t count);

/* Finds the end again, from a checkpoint's position: the steps before it may have had another
 * minibatch, or more data. Fails if the position is past the end. */
lk_status lk_timetable_resume(lk_timetable *table, const lk_attr *training, lk_position *at);

lk_moment lk_timetable_moment(const lk_timetable *table, const lk_position *at);

/* Gives the places in the epoch's order that the step at a position takes, and moves that on. */
lk_range lk_timetable_advance(const lk_timetable *table, lk_position *at);

/* The size for evaluation: training's first, after any warm-up. */
int64_t lk_timetable_usual_minibatch(const lk_attr *training);

#endif
