/* What workers add up beside their gradients: losses, metrics, counts and batch statistics. They go
 * along the same tree, in float64, in which counts are exact. Every rank gets them all. */
#ifndef LK_TRAIN_TOTALS_H
#define LK_TRAIN_TOTALS_H

#include "distributed/sum.h"
#include "train/feed.h"
#include "train/replica.h"

enum { LK_MAX_METRICS = 16 };

typedef struct lk_tally {
    double sum, samples;
} lk_tally;

/* Not a number if there are no samples. */
static inline double lk_tally_mean(lk_tally tally)
{
    return tally.samples > 0 ? tally.sum / tally.samples : NAN;
}

typedef struct lk_scores {
    lk_tally loss, metrics[LK_MAX_METRICS];
} lk_scores;

/* Starts zeroed. It serves the plan's outputs from `first_port` on: a sum and a count for the loss
 * and for each metric, and then the plan's averages. */
typedef struct lk_totals {
    const lk_plan *plan;
    size_t first_port, metric_count;

    lk_device *device;
    int64_t *offsets; /* by port */
    int64_t size;
    lk_sum *sum;
    lk_program check, follow;
    lk_scores *arrived; /* pinned, for each lane */
} lk_totals;

lk_status lk_totals_allocate(lk_totals *totals, lk_transport *transport, int64_t workers,
                             int fan_in);
void lk_totals_free(lk_totals *totals);

/* Fills `check`, which flags a loss or a statistic that is not finite, and `follow`, which moves
 * the running statistics and what is assigned, if the step is accepted. */
lk_status lk_totals_plan_training(lk_totals *totals, const lk_replica *replica, double *flag,
                                  double *accepted);

/* Points the ports at a turn's slot, and returns it. */
double *lk_totals_attach(const lk_totals *totals, int64_t turn, void *ports[]);

/* A port's sum over all workers, on the device. */
double *lk_totals_at(const lk_totals *totals, size_t port);

/* The loss's samples in a turn's slot, until that is added to others. */
double *lk_totals_samples_in(double *slot);

/* The loss's samples over all workers, on the device. */
double *lk_totals_samples(const lk_totals *totals);

lk_status lk_totals_finish(lk_totals *totals);

/* Queues the finished scores' way to `arrived[lane]`. */
lk_status lk_totals_send(const lk_totals *totals, int lane);

#endif
