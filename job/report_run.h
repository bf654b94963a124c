/* A run's folder, as the report reads it. The run may be going on. */
#ifndef LK_JOB_REPORT_RUN_H
#define LK_JOB_REPORT_RUN_H

#include "base/attr.h"

/* Of neighbouring steps. */
typedef struct lk_curve_point {
    double count, step, mean, low, high;
} lk_curve_point;

enum { LK_CURVE_POINTS = 200 };

/* Whenever it is full, its points merge in pairs. So a run of any length takes the same room. */
typedef struct lk_curve {
    const char *key; /* in metrics.jsonl */
    size_t index;    /* in that entry's list */
    bool of_validation;
    lk_phrase title;
    double steps_per_point, first_value;
    size_t count;
    lk_curve_point points[LK_CURVE_POINTS];
} lk_curve;

/* Starts zeroed. */
typedef struct lk_run_record {
    const char *name;
    lk_bytes job_text;
    lk_attr *job;
    lk_attr *summary; /* NULL until a start has ended */
    int64_t steps;    /* in the metrics */
    LK_LIST(lk_curve) curves;
} lk_run_record;

/* Borrows `folder`. Free the record even after a failure. */
lk_status lk_run_record_read(lk_run_record *run, const char *folder);
void lk_run_record_free(lk_run_record *run);

/* NULL if the run has no such curve, or no finite value of it. */
const lk_curve *lk_run_curve(const lk_run_record *run, const char *title);

/* The number under a key, or NaN. */
double lk_number_in(const lk_attr *map, const char *key);

#endif
