/* The terms and options that the rules share. Their formulas are in docs/training.md. Those with
 * PyTorch's names have its formulas and defaults. */
#ifndef LK_LEARNERS_RULE_TERMS_H
#define LK_LEARNERS_RULE_TERMS_H

#include "learners/rule.h"

enum { FIRST = LK_STATE, SECOND, THIRD };

static inline bool is_on(const lk_rule_map *m, const char *key)
{
    return lk_get_int(m->settings, key);
}

static inline int times(lk_rule_map *m, int value, int slot)
{
    return LK_DO(m, MULTIPLY, value, lk_rule_get(m, slot));
}

/* state = beta * state + addend */
static inline int decay_into(lk_rule_map *m, int state, int beta, int addend)
{
    int old = lk_rule_get(m, state);
    return lk_rule_set(m, state, LK_DO(m, MULTIPLY_ADD, old, lk_rule_get(m, beta), addend));
}

/* What a value adds to a running sum under the first beta. */
static inline int gained(lk_rule_map *m, int value)
{
    return is_on(m, "unit_gain") ? times(m, value, LK_GAIN1) : value;
}

static inline int average_square(lk_rule_map *m, int state, int value)
{
    return decay_into(m, state, LK_BETA2, LK_DO(m, MULTIPLY, times(m, value, LK_GAIN2), value));
}

static inline int plus_eps(lk_rule_map *m, int value)
{
    return LK_DO(m, ADD, value, lk_rule_option(m, "eps"));
}

static inline int descent(lk_rule_map *m, int divisor)
{
    return LK_DO(m, NEGATE, LK_DO(m, DIVIDE, lk_rule_get(m, LK_RATE), divisor));
}

/* In tables of options, one of any type is a schedule (learners/settings.c). */
extern const lk_option lk_momentum_options[], lk_variance_options[];

#define BETAS                                                                              \
    {                                                                                      \
        "betas", LK_OPTION_FRACTION, "[0.9, 0.999]", "of the two moments", .list_limit = 2 \
    }
#define EPS(value)                                                    \
    {                                                                 \
        "eps", LK_OPTION_POSITIVE, value, "keeps the divisor above 0" \
    }
#define UNIT_GAIN(value)                                                         \
    {                                                                            \
        "unit_gain", LK_OPTION_BOOL, value, "scales what is new by 1 - momentum" \
    }
#define CNTK_EPS                                                          \
    {                                                                     \
        "cntk_eps", LK_OPTION_BOOL, "false", "puts eps where CNTK has it" \
    }

extern const lk_learner_rule lk_rule_sgd, lk_rule_momentum, lk_rule_nesterov, lk_rule_muon;
extern const lk_learner_rule lk_rule_adam, lk_rule_adamw, lk_rule_adamax, lk_rule_lamb,
    lk_rule_fsadagrad;
extern const lk_learner_rule lk_rule_adagrad, lk_rule_rmsprop, lk_rule_rmsprop_cntk,
    lk_rule_adadelta;

#endif
