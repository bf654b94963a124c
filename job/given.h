/* What a program gives in place of a job's model, loss and data: its own graph and values. */
#ifndef LK_JOB_GIVEN_H
#define LK_JOB_GIVEN_H

#include "base/options.h"
#include "job/job.h"
#include "lockstep/report.h"
#include "train/stepper.h"

/* Starts zeroed. */
typedef struct lk_given {
    lk_job *job; /* with no file; its settings are the options, and hashes of the graph */
    lk_objective objective;
    lk_vars inputs; /* those that it needs */
} lk_given;

typedef struct lk_given_desc {
    const char *owner; /* for messages */
    lk_var loss;
    const lk_var *metrics;
    size_t metric_count;
    const char *options;
    const char *const *keys; /* of a job, which the options may have; NULL after the last */
    const lk_option *more;   /* further options */
} lk_given_desc;

/* lk_job_check(), for some of a job's keys and some `more`. Of `data`, only the order is left. */
lk_status lk_job_check_part(lk_attr *settings, const char *const keys[], const lk_option *more,
                            const char *owner);

/* Collective. Checks it all, and that the ranks have the same. Free it even after a failure. */
lk_status lk_given_open(lk_given *given, lk_comm *comm, const lk_given_desc *desc);
void lk_given_free(lk_given *given);

/* Collective. The graph's parameters become rank 0's. */
lk_status lk_given_share_parameters(const lk_given *given);

/* Some of a program's values, as a dataset. Starts zeroed. */
typedef struct lk_given_data {
    LK_LIST(lk_field) fields;
    LK_LIST(const lk_value *) values;
    lk_dataset *dataset;
    bool is_borrowed; /* the dataset, from an lk_data */
} lk_given_data;

/* Replaces what `data` held, unless it fails. */
lk_status lk_given_data_open(lk_given_data *data, const lk_given *given, const lk_var inputs[],
                             const lk_value *const values[], size_t count);
void lk_given_data_free(lk_given_data *data);

/* A public report, with room for what it points at. */
typedef struct lk_held_report {
    lk_report report;
    double metrics[LK_MAX_METRICS];
} lk_held_report;

/* Fills in the kind and the scores, and leaves the rest as it is. */
const lk_report *lk_report_fill(lk_held_report *held, lk_report_kind kind, const lk_scores *scores,
                                size_t metric_count);

#endif
