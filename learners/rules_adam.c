/* The rules that keep two moments. */
#include "learners/rule_terms.h"

static const char *moment_state(const lk_attr *settings, int index)
{
    (void)settings;
    return (const char *const[LK_MAX_RULE_STATES]){"first_moment", "second_moment"}[index];
}

/* FSAdaGrad */

static int fsadagrad_scalars(lk_rule_map *m)
{
    decay_into(m, LK_SMOOTHED_SAMPLES, LK_BETA2, times(m, lk_rule_get(m, LK_SAMPLES), LK_GAIN2));
    return LK_DO(m, NEGATE, lk_rule_get(m, LK_RATE));
}

static int fsadagrad_direction(lk_rule_map *m, int g)
{
    int square = average_square(m, SECOND, g);
    int wanted = LK_DO(m, SQRT, LK_DO(m, DIVIDE, lk_rule_get(m, LK_SMOOTHED_SAMPLES), square));
    int scaled = LK_DO(m, MULTIPLY, g, lk_rule_least(m, lk_rule_number(m, 10), wanted));
    return decay_into(m, FIRST, LK_BETA1, gained(m, LK_DO(m, WHERE, square, scaled, g)));
}

/* Adam, AdamW, Adamax and LAMB */

static int correct_second_moment(lk_rule_map *m)
{
    int root = LK_DO(m, SQRT, lk_rule_get(m, LK_SECOND_MASS));
    lk_rule_set(m, LK_SECOND_SCALE, LK_DO(m, DIVIDE, lk_rule_number(m, 1), root));
    return root;
}

static int adam_scalars(lk_rule_map *m)
{
    int root = correct_second_moment(m), size = descent(m, lk_rule_get(m, LK_FIRST_MASS));
    return is_on(m, "cntk_eps") ? LK_DO(m, MULTIPLY, size, root) : size;
}

/* The gain is 1 - beta unless `unit_gain` is there, and off. */
static void advance_first_moment(lk_rule_map *m, int g)
{
    decay_into(m, FIRST, LK_BETA1,
               lk_attr_get(m->settings, "unit_gain") ? gained(m, g) : times(m, g, LK_GAIN1));
}

static void adam_advance(lk_rule_map *m, int g)
{
    advance_first_moment(m, g);
    average_square(m, SECOND, g);
}

static int adam_direction(lk_rule_map *m, int g)
{
    (void)g;
    int root = LK_DO(m, SQRT, lk_rule_get(m, SECOND));
    int spread = is_on(m, "cntk_eps")
                     ? plus_eps(m, root)
                     : LK_DO(m, MULTIPLY_ADD, root, lk_rule_get(m, LK_SECOND_SCALE),
                             lk_rule_option(m, "eps"));
    return LK_DO(m, DIVIDE, lk_rule_get(m, FIRST), spread);
}

static const char *adamax_state(const lk_attr *settings, int index)
{
    return index == 1 ? "peak" : moment_state(settings, index);
}

static int adamax_scalars(lk_rule_map *m)
{
    return descent(m, lk_rule_get(m, LK_FIRST_MASS));
}

static int adamax_direction(lk_rule_map *m, int g)
{
    bool eps_outside = is_on(m, "cntk_eps");
    advance_first_moment(m, g);
    int size = lk_rule_greatest(m, g, LK_DO(m, NEGATE, g));
    int faded = times(m, lk_rule_get(m, SECOND), LK_BETA2);
    int peak =
        lk_rule_set(m, SECOND, lk_rule_greatest(m, faded, eps_outside ? size : plus_eps(m, size)));
    return LK_DO(m, DIVIDE, lk_rule_get(m, FIRST), eps_outside ? plus_eps(m, peak) : peak);
}

static int lamb_scalars(lk_rule_map *m)
{
    correct_second_moment(m);
    return LK_DO(m, NEGATE, lk_rule_get(m, LK_RATE));
}

static int lamb_direction(lk_rule_map *m, int g)
{
    int adam = LK_DO(m, DIVIDE, adam_direction(m, g), lk_rule_get(m, LK_FIRST_MASS));
    int weight = lk_rule_get(m, LK_WEIGHT);
    return LK_DO(m, MULTIPLY_ADD, weight, lk_rule_option(m, "weight_decay"), adam);
}

static bool always(const lk_attr *settings)
{
    (void)settings;
    return true;
}

static void lamb_measure(lk_rule_map *m, int g, int measures[LK_MEASURES])
{
    int direction = lamb_direction(m, g), weight = lk_rule_get(m, LK_WEIGHT);
    measures[0] = LK_DO(m, MULTIPLY, weight, weight);
    measures[1] = LK_DO(m, MULTIPLY, direction, direction);
}

static int trust_ratio(lk_rule_map *m, const int sums[LK_MEASURES])
{
    int ratio = LK_DO(m, SQRT, LK_DO(m, DIVIDE, sums[0], sums[1]));
    return LK_DO(m, WHERE, lk_rule_least(m, sums[0], sums[1]), ratio, lk_rule_number(m, 1));
}

static const lk_option fsadagrad_options[] = {UNIT_GAIN("true"), {0}};

static const lk_option adam_options[] = {BETAS, EPS("1e-8"), UNIT_GAIN("true"), CNTK_EPS, {0}};

static const lk_option lamb_options[] = {BETAS, EPS("1e-6"), {0}};

const lk_learner_rule lk_rule_fsadagrad = {
    "fsadagrad",
    "momentum: 0.9, variance_time_constant: 720000",
    {lk_momentum_options, lk_variance_options, fsadagrad_options},
    .state = moment_state,
    .scalars = fsadagrad_scalars,
    .direction = fsadagrad_direction,
};

const lk_learner_rule lk_rule_adam = {
    "adam",
    "",
    {adam_options, lk_momentum_options, lk_variance_options},
    .state = moment_state,
    .scalars = adam_scalars,
    .advance = adam_advance,
    .direction = adam_direction,
};

const lk_learner_rule lk_rule_adamw = {
    "adamw",
    "weight_decay: 0.01",
    {adam_options, lk_momentum_options, lk_variance_options},
    .decay = LK_DECAY_DECOUPLED,
    .state = moment_state,
    .scalars = adam_scalars,
    .advance = adam_advance,
    .direction = adam_direction,
};

const lk_learner_rule lk_rule_adamax = {
    "adamax",
    "rate: 0.002",
    {adam_options, lk_momentum_options, lk_variance_options},
    .state = adamax_state,
    .scalars = adamax_scalars,
    .direction = adamax_direction,
};

const lk_learner_rule lk_rule_lamb = {
    "lamb",
    "weight_decay: 0.01",
    {lamb_options, lk_momentum_options, lk_variance_options},
    .decay = LK_DECAY_BY_RULE,
    .state = moment_state,
    .scalars = lamb_scalars,
    .advance = adam_advance,
    .direction = lamb_direction,
    .is_scaled = always,
    .measure = lamb_measure,
    .factor = trust_ratio,
};
