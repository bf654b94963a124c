/* An update rule is written as steps of a fused map, so one text serves every back end. */
#ifndef LK_LEARNERS_RULE_H
#define LK_LEARNERS_RULE_H

#include "base/options.h"
#include "device/map.h"

enum { LK_MAX_RULE_STATES = 2, LK_MAX_RULE_SCALARS = 4 };

/* Some values of a map, each with the operand that it is kept in. */
typedef struct lk_kept {
    int value, operand;
} lk_kept;

/* Replaces a kept value, in the map and in memory. */
static inline int lk_keep(lk_map *map, lk_kept *kept, int value)
{
    lk_map_store(map, kept->operand, value);
    return kept->value = value;
}

/* Once a step, in float64. The scalars start at 0, and stay from step to step. */
typedef struct lk_rule_step {
    lk_map *map;
    const lk_attr *settings;
    int rate;
    lk_kept scalars[LK_MAX_RULE_SCALARS];
} lk_rule_step;

/* For each value of the parameters. The states start at 0. */
typedef struct lk_rule_element {
    lk_map *map;
    const lk_attr *settings;
    int gradient; /* of the mean loss, with any weight decay */
    int scalars[LK_MAX_RULE_SCALARS];
    lk_kept weight, states[LK_MAX_RULE_STATES];
} lk_rule_element;

typedef struct lk_learner_rule {
    const char *name;
    const lk_option *options;
    lk_status (*check)(const lk_attr *settings); /* beyond the options' types; may be NULL */
    const char *states[LK_MAX_RULE_STATES];      /* their names; NULL after the last */
    int scalar_count;
    void (*step)(lk_rule_step *s);
    void (*element)(lk_rule_element *e);
} lk_learner_rule;

size_t lk_learner_rule_count(void);
const lk_learner_rule *lk_learner_rule_at(size_t index);

#endif
