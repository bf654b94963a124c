/* A strategy turns the workers' gradients into new parameters on every rank.
 *
 * A step calls ready() for each turn and bucket, then combine(), and once the ranks have voted on
 * the step, apply(). All of it is queued on the device. */
#ifndef LK_DISTRIBUTED_STRATEGY_H
#define LK_DISTRIBUTED_STRATEGY_H

#include "distributed/sum.h"

typedef struct lk_strategy lk_strategy;

/* Checks a job's `distributed`, and fills in its defaults, except for `workers`. */
lk_status lk_distributed_check(lk_attr *settings);

typedef struct lk_strategy_desc {
    const lk_attr *distributed, *learner; /* checked, with `workers` */
    lk_transport *transport;
    const lk_flat *flat;
    void *parameters;
    const lk_range *buckets;
    size_t bucket_count;
    lk_step_scalars scalars;
    double *non_finite; /* on the device: combine() sets a bucket's entry to 1 if it finds any */
    lk_registry *registry;
} lk_strategy_desc;

typedef struct lk_strategy_def {
    const char *name;
    /* The device memory that a rank needs beside the parameters, as a multiple of theirs. */
    double (*copies)(const lk_comm *comm, const lk_attr *distributed, const lk_attr *learner);
    /* The caller destroys `*out`, even after a failure. */
    lk_status (*create)(const lk_strategy_desc *desc, lk_strategy **out);
    void (*destroy)(lk_strategy *strategy);
    /* Where a turn's worker writes its flat gradient. */
    void *(*gradient)(const lk_strategy *strategy, int64_t turn);
    lk_status (*ready)(lk_strategy *strategy, int64_t turn, size_t bucket);
    lk_status (*combine)(lk_strategy *strategy);
    /* Changes nothing unless the step is accepted. */
    lk_status (*apply)(lk_strategy *strategy);
} lk_strategy_def;

const lk_strategy_def *lk_strategy_of(const lk_attr *distributed);

extern const lk_strategy_def lk_strategy_all_reduce;

#endif
