/* What stepper.c sets up, and stepper_steps.c runs. */
#ifndef LK_TRAIN_STEPPER_STATE_H
#define LK_TRAIN_STEPPER_STATE_H

#include "graph/runner.h"
#include "train/buckets.h"
#include "train/carried.h"
#include "train/stepper.h"

/* What the host knows of a step, and the device needs. */
typedef struct lk_step_facts {
    lk_scheduled scheduled;
    double sequences;
} lk_step_facts;

struct lk_stepper {
    lk_stepper_desc desc;
    lk_device *device;
    int64_t turns, largest_part;
    size_t gradient_count; /* 0 in an evaluator */

    lk_vars outputs; /* the gradients, in the flat order, and then the totals */
    lk_plan *plan;
    int64_t arena_bytes;
    lk_buckets buckets;
    lk_runner *runner;
    void **ports;
    bool has_run;       /* for some worker in this step, */
    const void *run_on; /* and the last time on these parameters */

    lk_feed feed;
    const lk_value *const *longest; /* a worker's largest part, until the first step */
    lk_carried carried;
    lk_totals totals;
    lk_ballot *ballot;
    const lk_strategy_def *strategy_def;
    lk_strategy *strategy;
    lk_commons *commons;
    lk_step_facts *facts, *staged_facts;

    lk_event *done[LK_LANES];
    int64_t submitted, collected;
    lk_error failure;
    int64_t non_finite_steps;
    lk_phrase culprit;
};

lk_compile_options lk_stepper_options(const lk_stepper *s, bool touched_rows);

#endif
