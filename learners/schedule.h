/* A setting that changes as training goes on: a number, a list by epoch whose last entry holds, or
 * a mapping with a `type` (docs/training.md). It is a function of the moment alone, and keeps no
 * state. */
#ifndef LK_LEARNERS_SCHEDULE_H
#define LK_LEARNERS_SCHEDULE_H

#include "base/options.h"

/* How much training came before a step, in each unit. Epochs have a fraction. */
typedef struct lk_moment {
    double epochs, steps, samples;
} lk_moment;

/* How many whole periods lie before a moment, in the `unit` of a mapping. */
double lk_moment_periods(const lk_attr *map, lk_moment moment, double period);

/* In its tables, LK_OPTION_ANY stands for the type of the scheduled setting. */
lk_variant lk_schedule_variant(size_t index);

/* Checks the entry `key` of a mapping, if it is there. Its values must be of `type`. */
lk_status lk_schedule_check(lk_attr *map, const char *key, lk_option_type type, const char *owner);

/* Gives a curve without a `length` that of the training. It fails if the curve's unit is 0 in
 * `end`, which stands for unknown. `schedule` may be NULL. */
lk_status lk_schedule_complete(lk_attr *schedule, lk_moment end);

/* 0 for NULL. */
double lk_schedule_at(const lk_attr *schedule, lk_moment moment);

/* True only if the value never changes after this moment. */
bool lk_schedule_has_settled(const lk_attr *schedule, lk_moment moment);

#endif
