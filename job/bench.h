/* Inside `lockstep bench` (docs/tools.md). Each part is collective, and adds to the report. */
#ifndef LK_JOB_BENCH_H
#define LK_JOB_BENCH_H

#include "job/rig.h"

/* As lk_job_bench() describes them. Those that were left out are 0. */
typedef struct lk_bench_options {
    int64_t warm_up, repeats, steps;
    double seconds, latency, bandwidth;
} lk_bench_options;

/* One rank's step. The times are those of the rank that waits least. */
typedef struct lk_step_load {
    double work, compute; /* the first is all but communication */
    double samples, bytes, parameter_bytes;
    size_t buckets;
    bool gradients_are_common, parameters_are_common;
} lk_step_load;

/* From each rank to another, all at once. */
typedef struct lk_link_costs {
    double latency, message; /* of a round, and of each further message in it */
    double bandwidth;
} lk_link_costs;

typedef struct lk_bench {
    lk_rig rig;
    lk_learner_host host;
    lk_comm *comm;
    lk_bench_options options;
    lk_event *event;
    lk_attr *report;
    lk_step_load load;
    lk_link_costs link;
} lk_bench;

/* It settles options.steps, and frees the training at its end. */
lk_status lk_bench_steps(lk_bench *b);
lk_status lk_bench_peak(lk_bench *b);
lk_status lk_bench_links(lk_bench *b);

/* These two are not collective. */
lk_status lk_bench_predict(const lk_bench *b);
void lk_bench_print(const lk_attr *report, const lk_log *out);

typedef struct lk_spread {
    double middle, least, most;
} lk_spread;

/* Around their median. It sorts the values. */
lk_spread lk_spread_of(double values[], size_t count);

/* Collective. The seconds that `round` takes on the slowest rank, until the device is done. */
typedef lk_status lk_round_fn(void *context);
lk_status lk_bench_time(const lk_bench *b, lk_round_fn *round, void *context, lk_spread *seconds);

/* Whether a measurement that grows in size can stop. */
static inline bool lk_bench_is_long_enough(const lk_bench *b, double seconds)
{
    return seconds >= b->options.seconds / 10;
}

/* A list of them ends with a zeroed one. */
typedef struct lk_finding {
    const char *key;
    double value;
    bool is_count;
} lk_finding;

lk_status lk_findings_put(lk_attr *map, const lk_finding figures[]);

/* A new mapping of them, or NULL. */
lk_attr *lk_findings(const lk_finding figures[]);

#endif
