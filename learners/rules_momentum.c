/* The rules that follow the gradient, or its running sum: SGD, momentum, Nesterov and Muon. */
#include "learners/rule_terms.h"

static const char *no_state(const lk_attr *settings, int index)
{
    (void)settings;
    (void)index;
    return NULL;
}

static int sgd_direction(lk_rule_map *m, int g)
{
    (void)m;
    return g;
}

static const char *velocity_state(const lk_attr *settings, int index)
{
    (void)settings;
    return index ? NULL : "velocity";
}

static int momentum_scalars(lk_rule_map *m)
{
    return is_on(m, "rate_in_velocity") ? lk_rule_number(m, -1)
                                        : LK_DO(m, NEGATE, lk_rule_get(m, LK_RATE));
}

static int push_of(lk_rule_map *m, int g)
{
    return gained(m, is_on(m, "rate_in_velocity") ? times(m, g, LK_RATE) : g);
}

static int momentum_direction(lk_rule_map *m, int g)
{
    return decay_into(m, FIRST, LK_BETA1, push_of(m, g));
}

static int nesterov_direction(lk_rule_map *m, int g)
{
    int push = push_of(m, g), velocity = decay_into(m, FIRST, LK_BETA1, push);
    return LK_DO(m, MULTIPLY_ADD, velocity, lk_rule_get(m, LK_BETA1), push);
}

/* Its direction is normalised, so a gain would change nothing. */
static int muon_direction(lk_rule_map *m, int g)
{
    return is_on(m, "nesterov") ? nesterov_direction(m, g) : momentum_direction(m, g);
}

static const lk_option velocity_options[] = {
    UNIT_GAIN("false"),
    {"rate_in_velocity", LK_OPTION_BOOL, "false", "a gradient keeps the rate of its own step"},
    {0},
};

static const lk_option muon_options[] = {
    {"nesterov", LK_OPTION_BOOL, "true", "whether the momentum looks ahead"},
    {"iterations", LK_OPTION_COUNT, "5", "of Newton and Schulz"},
    {"adjust_rate", LK_OPTION_WORD, "original", "to a matrix's shape", "original match_rms_adamw"},
    BETAS,
    EPS("1e-8"),
    {0},
};

const lk_learner_rule lk_rule_sgd = {
    "sgd", "", .rests = true, .state = no_state, .direction = sgd_direction,
};

const lk_learner_rule lk_rule_momentum = {
    "momentum",
    "momentum: 0.9",
    {lk_momentum_options, velocity_options},
    .state = velocity_state,
    .scalars = momentum_scalars,
    .direction = momentum_direction,
};

const lk_learner_rule lk_rule_nesterov = {
    "nesterov",
    "momentum: 0.9",
    {lk_momentum_options, velocity_options},
    .state = velocity_state,
    .scalars = momentum_scalars,
    .direction = nesterov_direction,
};

const lk_learner_rule lk_rule_muon = {
    "muon",
    "weight_decay: 0.1, momentum: 0.95",
    {lk_momentum_options, muon_options},
    .decay = LK_DECAY_DECOUPLED,
    .reach = LK_RULE_MATRICES,
    .state = velocity_state,
    .direction = muon_direction,
};
