/** Scores, as trainers, evaluators and sessions give them. */
#ifndef LOCKSTEP_REPORT_H
#define LOCKSTEP_REPORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** What the scores are over. Later releases may add values: ignore those that you do not know. */
typedef enum lk_report_kind {
    LK_REPORT_STEP = 0,       /**< One minibatch, before its update. */
    LK_REPORT_EPOCH = 1,      /**< The steps of an epoch that has just ended. */
    LK_REPORT_VALIDATION = 2, /**< The validation data. */
    LK_REPORT_TEST = 3        /**< The test data, or all that an evaluator has been given. */
} lk_report_kind;

/** It is the same on every rank. The library owns it, and later releases may add fields at the end.
 * A mean over no samples is NaN. */
typedef struct lk_report {
    size_t size; /**< Of this struct, in the library that made it. */
    lk_report_kind kind;
    int64_t step,
        epoch;       /**< Of the latest step, from 1; 0 before the first, and in an evaluator. */
    double rate;     /**< The first learner's at that step; NaN for a test. */
    int64_t samples; /**< Of the loss, over all ranks. */
    double loss;     /**< Its mean. */
    size_t metric_count;
    const double *metrics; /**< Each one's mean over its own samples. */
    bool skipped;          /**< A step that changed nothing, as it was not finite. */
    bool improved;         /**< A validation that is the best so far. */
} lk_report;

#endif
