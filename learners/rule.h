/* An update rule is written as steps of fused maps, so one text serves every back end. */
#ifndef LK_LEARNERS_RULE_H
#define LK_LEARNERS_RULE_H

#include "base/options.h"
#include "device/bound_map.h"

enum { LK_MAX_RULE_STATES = 4, LK_MEASURES = 2 };

/* What a rule's maps read and write. All starts at 0. */
typedef enum lk_slot {
    /* float64 scalars that outlive the step. A mass is 1 - beta^updates, for any run of betas. */
    LK_UPDATES,
    LK_FIRST_MASS,
    LK_SECOND_MASS,
    LK_SMOOTHED_SAMPLES,
    LK_KEPT_SCALARS,
    /* float64 scalars of this step. A gain is the weight of what is new in a running sum. */
    LK_RATE = LK_KEPT_SCALARS,
    LK_SAMPLES,
    LK_PER_SAMPLE,
    LK_BETA1,
    LK_GAIN1,
    LK_BETA2,
    LK_GAIN2,
    LK_STEP_SIZE, /* the weight moves by this times the direction */
    LK_SECOND_SCALE,
    LK_SHRINK,       /* of the weight, by decoupled decay */
    LK_L1_THRESHOLD, /* by so much the weight moves towards 0 */
    LK_SCALARS,
    /* A value for each of the parameters'. */
    LK_WEIGHT = LK_SCALARS,
    LK_STATE, /* the first of them */
    LK_SLOTS = LK_STATE + LK_MAX_RULE_STATES
} lk_slot;

/* A map under construction. It loads a slot when that is first read. */
typedef struct lk_rule_map {
    lk_bound_map bound;
    const lk_attr *settings;
    bool writes_scalars;
    struct lk_rule_slot {
        void *memory;
        bool is_bound, is_known;
        int operand, value;
    } slots[LK_SLOTS];
} lk_rule_map;

int lk_rule_get(lk_rule_map *m, int slot);

/* Returns `value`. What the slot gave before may not be used after this. */
int lk_rule_set(lk_rule_map *m, int slot, int value);

/* Ends the map, and drops what no store needs, such as a gradient that the rule has ignored. */
void lk_rule_prune(lk_rule_map *m);

int lk_rule_number(lk_rule_map *m, double value);
int lk_rule_option(lk_rule_map *m, const char *key);
int lk_rule_least(lk_rule_map *m, int a, int b);
int lk_rule_greatest(lk_rule_map *m, int a, int b);

#define LK_DO(m, op, ...) LK_MAP(&(m)->bound.map, op, __VA_ARGS__)

typedef enum lk_decay_kind {
    LK_DECAY_COUPLED,   /* added to the gradient */
    LK_DECAY_DECOUPLED, /* shrinks the weight */
    LK_DECAY_BY_RULE,
} lk_decay_kind;

typedef enum lk_rule_reach {
    LK_RULE_ELEMENTS,
    LK_RULE_MATRICES, /* its direction is made orthogonal; vectors go to another rule */
    LK_RULE_HOST,     /* the user's function does it all */
} lk_rule_reach;

typedef struct lk_learner_rule {
    const char *name;
    const char *defaults;        /* of options that several rules share, as YAML */
    const lk_option *options[3]; /* tables; NULL after the last */
    const char *second_decay;    /* the option that is its beta2, if not `betas` */
    lk_decay_kind decay;
    lk_rule_reach reach;
    bool rests; /* a gradient of 0 changes neither the weight nor a state */

    /* The name of a state, or NULL if these settings have none at this index. */
    const char *(*state)(const lk_attr *settings, int index);

    /* Once a step, in float64. It returns the step size; without it, that is minus the rate. */
    int (*scalars)(lk_rule_map *m);

    /* For each value: `advance`, if any, moves the states on, and `direction` gives the update. */
    void (*advance)(lk_rule_map *m, int gradient);
    int (*direction)(lk_rule_map *m, int gradient);

    /* A rule that scales each tensor's direction gives two values to add up over the tensor, and
     * the factor that follows from their sums. Its `direction` changes no state. */
    bool (*is_scaled)(const lk_attr *settings);
    void (*measure)(lk_rule_map *m, int gradient, int measures[LK_MEASURES]);
    int (*factor)(lk_rule_map *m, const int sums[LK_MEASURES]);
} lk_learner_rule;

size_t lk_learner_rule_count(void);
const lk_learner_rule *lk_learner_rule_at(size_t index);

/* For one learner's checked settings. */
const lk_learner_rule *lk_rule_of(const lk_attr *settings);

/* What updates the vectors of a learner whose rule is for matrices. */
const lk_learner_rule *lk_rule_for_vectors(void);

/* Whether one learner's patterns take this parameter. */
bool lk_rule_takes(const lk_attr *settings, const char *name);

static inline bool lk_rule_is_scaled(const lk_learner_rule *rule, const lk_attr *settings)
{
    return rule->is_scaled && rule->is_scaled(settings);
}

static inline bool lk_rule_clips_by_norm(const lk_attr *settings)
{
    return lk_attr_get(settings, "clip_norm") || lk_attr_get(settings, "clip_global_norm");
}

#endif
