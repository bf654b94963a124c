/* A learner: a rule, and its state for the stripes of the parameters that this rank updates. */
#ifndef LK_LEARNERS_LEARNER_H
#define LK_LEARNERS_LEARNER_H

#include "base/attr.h"
#include "device/registry.h"
#include "learners/flat.h"

typedef struct lk_learner lk_learner;

/* Checks a job's `learner`, and fills in its defaults. The other calls take what it has passed. */
lk_status lk_learner_check(lk_attr *settings);

/* `epoch` counts from 0. */
double lk_learner_rate(const lk_attr *settings, int64_t epoch);

/* How many values it keeps for each value of the parameters. */
int lk_learner_state_count(const lk_attr *settings);

typedef struct lk_stripe {
    lk_range range; /* of the flat parameters; may be empty */
    void *sums;     /* over all workers, from the range's start */
} lk_stripe;

/* float64 scalars in device memory, so that the host need not know them to queue a step. */
typedef struct lk_step_scalars {
    double *rate;
    double *samples;  /* over all workers */
    double *accepted; /* if it is 0, nothing changes */
} lk_step_scalars;

typedef struct lk_learner_desc {
    const lk_attr *settings;
    lk_device *device;
    const lk_flat *flat;
    void *parameters;
    const lk_stripe *stripes;
    size_t stripe_count;
    lk_step_scalars scalars;
} lk_learner_desc;

/* Adds its state to the registry by tensor, so that any other ranks can take it over. The caller
 * destroys `*out`, even after a failure. */
lk_status lk_learner_create(const lk_learner_desc *desc, lk_registry *registry, lk_learner **out);
void lk_learner_destroy(lk_learner *learner);

/* Queues one update of the stripes. */
lk_status lk_learner_update(lk_learner *learner);

#endif
