/* A strategy turns the workers' gradients into new parameters on every rank.
 *
 * A step calls begin(), ready() for each turn and bucket, then combine(), and once the ranks have
 * voted on the step, apply(). All of it is queued on the device. */
#ifndef LK_DISTRIBUTED_STRATEGY_H
#define LK_DISTRIBUTED_STRATEGY_H

#include "base/options.h"
#include "distributed/rows.h"
#include "distributed/sum.h"

typedef struct lk_strategy lk_strategy;

/* Checks a job's `distributed`, and fills in its defaults, except for `workers`. */
lk_status lk_distributed_check(lk_attr *settings);

lk_variant lk_strategy_variant(size_t index);

typedef struct lk_strategy_desc {
    const lk_attr *distributed, *learner; /* checked, with `workers` */
    lk_transport *transport;
    const lk_flat *flat;
    void *parameters;
    const lk_range *buckets;
    size_t bucket_count;
    const lk_table_of_rows *tables; /* in the buckets' order; none without rows_of() */
    size_t table_count;
    int lanes; /* how many steps may be under way */
    lk_step_scalars scalars;
    /* These too are float64 on the device. */
    double *sequences;  /* of the whole minibatch; it is there before the first turn */
    double *running;    /* 0 once a step has failed, but not for one that is only skipped */
    double *non_finite; /* one for each bucket: combine() sets one above 0 if it finds any */
    lk_registry *registry;
    /* What the ranks have of that which sharing() wishes for. */
    const lk_commons *commons;
    bool parameters_are_common;
} lk_strategy_desc;

static inline lk_crew lk_crew_for(const lk_strategy_desc *desc)
{
    const lk_comm *comm = desc->transport->comm;
    int64_t workers = lk_get_int(desc->distributed, "workers");
    return (lk_crew){desc->transport,
                     desc->transport->device,
                     desc->flat,
                     desc->registry,
                     workers,
                     lk_own_workers(comm, workers),
                     lk_turns(comm, workers)};
}

/* Beside the parameters, as multiples of their memory. */
typedef struct lk_strategy_need {
    double held;  /* on this rank's device */
    double saved; /* in a checkpoint */
} lk_strategy_need;

/* What the ranks of a host had better have in memory that they all see. */
typedef struct lk_strategy_sharing {
    int64_t bytes;   /* this rank's part of the commons; 0 on all ranks, or on none */
    bool parameters; /* one copy serves: each has one writer, who waits for the vote */
} lk_strategy_sharing;

/* What a turn's worker uses, on the device. */
typedef struct lk_turn {
    void *gradient;   /* flat, and */
    int64_t length;   /* so long: it leaves out any tables at the end */
    void *parameters; /* flat; NULL for those of the replica */
    double *samples;  /* if not NULL, it gets the worker's count of the loss's samples */
    lk_sum *sum;      /* if not NULL, the worker may add its tensors to this tree itself */
} lk_turn;

typedef struct lk_strategy_def {
    const char *name;
    const lk_option *options;                       /* beside those of all strategies */
    lk_status (*check)(const lk_attr *distributed); /* beyond their types; may be NULL */
    /* These read nothing that lies on the device. The second may be NULL. */
    lk_strategy_need (*need)(const lk_strategy_desc *desc);
    lk_strategy_sharing (*sharing)(const lk_strategy_desc *desc);
    /* The caller destroys `*out` if it is not NULL, even after a failure. */
    lk_status (*create)(const lk_strategy_desc *desc, lk_strategy **out);
    void (*destroy)(lk_strategy *strategy);

    /* Where each turn puts a table's rows, with lk_rows_take(). May be NULL. */
    lk_rows *(*rows_of)(const lk_strategy *strategy, size_t table);

    /* `step` counts from 0. May be NULL. */
    void (*begin)(lk_strategy *strategy, int64_t step, bool ends_epoch);
    lk_turn (*turn_at)(const lk_strategy *strategy, int64_t turn);
    lk_status (*ready)(lk_strategy *strategy, int64_t turn, size_t bucket);
    lk_status (*combine)(lk_strategy *strategy);
    /* Takes nothing from the step unless it is accepted. */
    lk_status (*apply)(lk_strategy *strategy);
    /* Between steps: brings the replica up to date with all steps so far, and changes nothing that
     * later steps depend on. NULL if every step does that. */
    lk_status (*publish)(lk_strategy *strategy);
} lk_strategy_def;

const lk_strategy_def *lk_strategy_of(const lk_attr *distributed);

extern const lk_strategy_def lk_strategy_all_reduce, lk_strategy_quantized,
    lk_strategy_block_momentum;

#endif
