/* A job's learners, with their state for the stripes of the parameters that this rank updates.
 *
 * `settings` is the job's `learner`: one mapping, or a list of them over disjoint parameters. One
 * lk_learner serves the whole list. */
#ifndef LK_LEARNERS_LEARNER_H
#define LK_LEARNERS_LEARNER_H

#include "device/registry.h"
#include "learners/flat.h"
#include "learners/schedule.h"
#include "lockstep/learner.h"

typedef struct lk_learner lk_learner;

enum { LK_MAX_LEARNERS = 16 };

/* Checks the settings, and fills in their defaults. The other calls take what it has passed. */
lk_status lk_learner_check(lk_attr *settings);

lk_variant lk_learner_variant(size_t index);

/* That of the values, if the key takes a schedule; otherwise LK_OPTION_ANY. */
lk_option_type lk_learner_scheduled_type(const char *key);

/* lk_schedule_complete(), for all their schedules. */
lk_status lk_learner_complete(lk_attr *settings, lk_moment end);

/* Whether a learner takes the parameter of this name. If none does, it stays frozen. */
bool lk_learner_covers(const lk_attr *settings, const char *name);

/* Fails if a pattern matches none of the tensors, or if two learners take the same one. */
lk_status lk_learner_check_patterns(const lk_attr *settings, const lk_flat *trainable);

/* How many values it keeps for each value of the parameters, at most. */
int lk_learner_state_count(const lk_attr *settings);

/* Whether each tensor must lie whole in one stripe. */
bool lk_learner_needs_whole(const lk_attr *settings);

/* What the host decides for each step. It travels to the device as it is. */
typedef struct lk_scheduled {
    double step; /* from 0 */
    struct lk_scheduled_values {
        double rate, momentum, variance_momentum, noise; /* a momentum may be a time constant */
    } learners[LK_MAX_LEARNERS];
} lk_scheduled;

lk_scheduled lk_learner_schedule(const lk_attr *settings, lk_moment moment);

typedef struct lk_named_rule {
    const char *name; /* in the settings */
    lk_rule_fn *update;
    void *user;
} lk_named_rule;

/* What learners need of the program that runs them. Starts zeroed, and ends with
 * free(rules.items). */
typedef struct lk_learner_host {
    uint64_t seed;
    LK_LIST(lk_named_rule) rules;
    lk_error failure; /* of a user's rule. It is no failure of the update, which peers wait for. */
} lk_learner_host;

lk_status lk_learner_set_rule(lk_learner_host *host, const lk_attr *settings, const char *name,
                              lk_rule_fn *update, void *user);
lk_status lk_learner_check_rules(const lk_learner_host *host, const lk_attr *settings);

/* The numbers are float64 in device memory, so that the host need not know them to queue a step. */
typedef struct lk_step_scalars {
    lk_scheduled *scheduled;
    double *samples;  /* those that the sums are over */
    double *accepted; /* if it is 0, nothing changes */
    lk_learner_host *host;
} lk_step_scalars;

typedef struct lk_stripe {
    lk_range range; /* of the flat parameters; may be empty */
    void *sums;     /* of gradients, from the range's start; the learner only reads them */
    /* For each span from there, 0 if its sums are all zero or the step is refused; or NULL. */
    double *touched;
} lk_stripe;

/* How ranks that hold different stripes complete their norms. Each writes the sums of its own spans
 * into `own`, and zeros elsewhere, so adding up the ranks' values is exact in any order. */
typedef struct lk_span_pool {
    double *own, *all; /* on the device; they may be the same */
    lk_status (*add_up)(void *context);
    void *context;
} lk_span_pool;

/* The values in a pool; 0 if these learners need none. */
int64_t lk_learner_pool_size(const lk_attr *settings, const lk_flat *flat);

typedef struct lk_learner_desc {
    const lk_attr *settings;
    lk_device *device;
    const lk_flat *flat;
    void *parameters;
    const lk_stripe *stripes;
    size_t stripe_count;
    lk_step_scalars scalars;

    /* Left zeroed if the stripes cover all the parameters. */
    lk_span_pool pool;
    /* Every rank makes the same update of all the parameters. */
    bool replicated;
} lk_learner_desc;

/* Adds its state to the registry by tensor, so that any other ranks can take it over. The caller
 * destroys `*out`, even after a failure. */
lk_status lk_learner_create(const lk_learner_desc *desc, lk_registry *registry, lk_learner **out);
void lk_learner_destroy(lk_learner *learner);

/* Queues one update of the stripes. With a pool it is collective. */
lk_status lk_learner_update(lk_learner *learner);

/* Adds calls that put all its state back to the start. `guard` may be NULL. */
lk_status lk_learner_plan_reset(const lk_learner *learner, lk_program *program, double *guard);

#endif
