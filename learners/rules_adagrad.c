/* The rules that divide the gradient by the root of its past squares. */
#include "learners/rule_terms.h"

/* The average multiplier. A value that never had a gradient does not count, since its multiplier
 * is huge, and would stop all the others. */

static bool is_averaged(const lk_attr *settings)
{
    return lk_get_int(settings, "average_multiplier");
}

static void measure_multiplier(lk_rule_map *m, int multiplier, int measures[LK_MEASURES])
{
    int squares = lk_rule_get(m, FIRST);
    measures[0] = LK_DO(m, IF_POSITIVE, squares, multiplier);
    measures[1] = LK_DO(m, IF_POSITIVE, squares, lk_rule_number(m, 1));
}

static int over_mean_multiplier(lk_rule_map *m, const int sums[LK_MEASURES])
{
    return LK_DO(m, IF_POSITIVE, sums[0], LK_DO(m, DIVIDE, sums[1], sums[0]));
}

/* AdaGrad */

static const char *adagrad_state(const lk_attr *settings, int index)
{
    (void)settings;
    return index ? NULL : "sum_of_squares";
}

static int adagrad_scalars(lk_rule_map *m)
{
    int one = lk_rule_number(m, 1), before = LK_DO(m, SUBTRACT, lk_rule_get(m, LK_UPDATES), one);
    return descent(m, LK_DO(m, MULTIPLY_ADD, before, lk_rule_option(m, "rate_decay"), one));
}

static void adagrad_advance(lk_rule_map *m, int g)
{
    lk_rule_set(m, FIRST, LK_DO(m, MULTIPLY_ADD, g, g, lk_rule_get(m, FIRST)));
}

static int adagrad_direction(lk_rule_map *m, int g)
{
    int sum = lk_rule_get(m, FIRST);
    if (lk_get_real(m->settings, "initial_accumulator") != 0)
        sum = LK_DO(m, ADD, sum, lk_rule_option(m, "initial_accumulator"));
    return LK_DO(m, DIVIDE, g,
                 is_on(m, "cntk_eps") ? LK_DO(m, SQRT, plus_eps(m, sum))
                                      : plus_eps(m, LK_DO(m, SQRT, sum)));
}

static void adagrad_measure(lk_rule_map *m, int g, int measures[LK_MEASURES])
{
    (void)g;
    measure_multiplier(m, adagrad_direction(m, lk_rule_number(m, 1)), measures);
}

/* RMSProp */

static const char *rmsprop_state(const lk_attr *settings, int index)
{
    bool moves =
        lk_attr_get(settings, "momentum") || lk_attr_get(settings, "momentum_time_constant");
    return (const char *const[LK_MAX_RULE_STATES]){"mean_square",
                                                   lk_get_int(settings, "centered") ? "mean" : NULL,
                                                   moves ? "velocity" : NULL}[index];
}

static int rmsprop_direction(lk_rule_map *m, int g)
{
    int variance = average_square(m, FIRST, g);
    if (is_on(m, "centered")) {
        int mean = decay_into(m, SECOND, LK_BETA2, times(m, g, LK_GAIN2));
        /* Rounding may leave the difference below 0. */
        variance = LK_DO(m, RELU, LK_DO(m, SUBTRACT, variance, LK_DO(m, MULTIPLY, mean, mean)));
    }
    int scaled = LK_DO(m, DIVIDE, g, plus_eps(m, LK_DO(m, SQRT, variance)));
    return rmsprop_state(m->settings, THIRD - FIRST) ? decay_into(m, THIRD, LK_BETA1, scaled)
                                                     : scaled;
}

static const char *cntk_rmsprop_state(const lk_attr *settings, int index)
{
    (void)settings;
    return (const char *const[LK_MAX_RULE_STATES]){"mean_square", "sign", "gain"}[index];
}

/* The first step takes its square whole. */
static int cntk_rmsprop_scalars(lk_rule_map *m)
{
    int one = lk_rule_number(m, 1), later = LK_DO(m, LESS, one, lk_rule_get(m, LK_UPDATES));
    lk_rule_set(m, LK_GAIN2, LK_DO(m, WHERE, later, lk_rule_get(m, LK_GAIN2), one));
    return LK_DO(m, NEGATE, lk_rule_get(m, LK_RATE));
}

/* A gain is never 0, except before the first step. */
static void cntk_rmsprop_advance(lk_rule_map *m, int g)
{
    average_square(m, FIRST, g);
    int zero = lk_rule_number(m, 0), gain = lk_rule_get(m, THIRD);
    int sign = LK_DO(m, SUBTRACT, LK_DO(m, LESS, zero, g), LK_DO(m, LESS, g, zero));
    int agrees = LK_DO(m, LESS, zero, times(m, sign, SECOND));
    lk_rule_set(m, SECOND, sign);
    gain = LK_DO(m, WHERE, gain, gain, lk_rule_number(m, 0.02));
    int raised = LK_DO(m, MULTIPLY, gain, lk_rule_option(m, "increase"));
    int lowered = LK_DO(m, MULTIPLY, gain, lk_rule_option(m, "decrease"));
    raised = lk_rule_least(m, raised, lk_rule_option(m, "max_gain"));
    lowered = lk_rule_greatest(m, lowered, lk_rule_option(m, "min_gain"));
    lk_rule_set(m, THIRD, LK_DO(m, WHERE, agrees, raised, lowered));
}

static int cntk_rmsprop_direction(lk_rule_map *m, int g)
{
    int root = LK_DO(m, SQRT, plus_eps(m, lk_rule_get(m, FIRST)));
    return LK_DO(m, DIVIDE, times(m, g, THIRD), root);
}

static void cntk_rmsprop_measure(lk_rule_map *m, int g, int measures[LK_MEASURES])
{
    (void)g;
    measure_multiplier(m, cntk_rmsprop_direction(m, lk_rule_number(m, 1)), measures);
}

/* AdaDelta */

static const char *adadelta_state(const lk_attr *settings, int index)
{
    (void)settings;
    return (const char *const[LK_MAX_RULE_STATES]){"mean_square", "mean_square_change"}[index];
}

static int adadelta_direction(lk_rule_map *m, int g)
{
    int spread = LK_DO(m, SQRT, plus_eps(m, average_square(m, FIRST, g)));
    int pace = LK_DO(m, SQRT, plus_eps(m, lk_rule_get(m, SECOND)));
    int change = LK_DO(m, MULTIPLY, LK_DO(m, DIVIDE, pace, spread), g);
    average_square(m, SECOND, change);
    return change;
}

#define AVERAGE(value)                                                            \
    {                                                                             \
        "average_multiplier", LK_OPTION_BOOL, value, "divides by a tensor's mean" \
    }

static const lk_option adagrad_options[] = {
    EPS("1e-10"),
    {"rate_decay", LK_OPTION_NON_NEGATIVE, "0", "divides the rate by 1 + this times the updates"},
    {"initial_accumulator", LK_OPTION_NON_NEGATIVE, "0", "added to the sum of squares"},
    CNTK_EPS,
    AVERAGE("false"),
    {0},
};

static const lk_option rmsprop_options[] = {
    {"alpha", LK_OPTION_FRACTION, "0.99", "the share of the mean square that stays"},
    EPS("1e-8"),
    {"centered", LK_OPTION_BOOL, "false", "divides by the deviation from the mean"},
    {0},
};

static const lk_option cntk_rmsprop_options[] = {
    {"gamma", LK_OPTION_FRACTION, "0.99", "the share of the mean square that stays"},
    {"increase", LK_OPTION_POSITIVE, "1.2", "of the gain, while the gradient keeps its sign"},
    {"decrease", LK_OPTION_FRACTION, "0.75", "of the gain, otherwise"},
    {"max_gain", LK_OPTION_POSITIVE, "10", "the greatest gain"},
    {"min_gain", LK_OPTION_POSITIVE, "0.1", "the least gain"},
    EPS("1e-6"),
    AVERAGE("true"),
    {0},
};

static const lk_option adadelta_options[] = {
    {"rho", LK_OPTION_FRACTION, "0.9", "the share of the mean squares that stays"},
    EPS("1e-6"),
    {0},
};

const lk_learner_rule lk_rule_adagrad = {
    "adagrad",
    "rate: 0.01",
    {adagrad_options},
    .rests = true,
    .state = adagrad_state,
    .scalars = adagrad_scalars,
    .advance = adagrad_advance,
    .direction = adagrad_direction,
    .is_scaled = is_averaged,
    .measure = adagrad_measure,
    .factor = over_mean_multiplier,
};

const lk_learner_rule lk_rule_rmsprop = {
    "rmsprop", "rate: 0.01",           {rmsprop_options, lk_momentum_options},
    "alpha",   .state = rmsprop_state, .direction = rmsprop_direction,
};

const lk_learner_rule lk_rule_rmsprop_cntk = {
    "rmsprop_cntk",
    "",
    {cntk_rmsprop_options},
    "gamma",
    .state = cntk_rmsprop_state,
    .scalars = cntk_rmsprop_scalars,
    .advance = cntk_rmsprop_advance,
    .direction = cntk_rmsprop_direction,
    .is_scaled = is_averaged,
    .measure = cntk_rmsprop_measure,
    .factor = over_mean_multiplier,
};

const lk_learner_rule lk_rule_adadelta = {
    "adadelta",
    "rate: 1",
    {adadelta_options},
    "rho",
    .state = adadelta_state,
    .direction = adadelta_direction,
};
