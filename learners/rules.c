/* The rules, whose formulas are in docs/training.md. Those with PyTorch's names have its formulas
 * and defaults. In the tables, an option of any type is a schedule (learners/settings.c). */
#include "learners/rule.h"

enum { FIRST = LK_STATE, SECOND, THIRD };

static bool is_on(const lk_rule_map *m, const char *key)
{
    return lk_get_int(m->settings, key);
}

static int times(lk_rule_map *m, int value, int slot)
{
    return LK_DO(m, MULTIPLY, value, lk_rule_get(m, slot));
}

/* state = beta * state + addend */
static int decay_into(lk_rule_map *m, int state, int beta, int addend)
{
    int old = lk_rule_get(m, state);
    return lk_rule_set(m, state, LK_DO(m, MULTIPLY_ADD, old, lk_rule_get(m, beta), addend));
}

/* What a value adds to a running sum under the first beta. */
static int gained(lk_rule_map *m, int value)
{
    return is_on(m, "unit_gain") ? times(m, value, LK_GAIN1) : value;
}

static int average_square(lk_rule_map *m, int state, int value)
{
    return decay_into(m, state, LK_BETA2, LK_DO(m, MULTIPLY, times(m, value, LK_GAIN2), value));
}

static int plus_eps(lk_rule_map *m, int value)
{
    return LK_DO(m, ADD, value, lk_rule_option(m, "eps"));
}

static int descent(lk_rule_map *m, int divisor)
{
    return LK_DO(m, NEGATE, LK_DO(m, DIVIDE, lk_rule_get(m, LK_RATE), divisor));
}

/* SGD, momentum and Nesterov */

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

/* FSAdaGrad */

static const char *moment_state(const lk_attr *settings, int index)
{
    (void)settings;
    return (const char *const[LK_MAX_RULE_STATES]){"first_moment", "second_moment"}[index];
}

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

static const char *custom_state(const lk_attr *settings, int index)
{
    static const char *const names[LK_MAX_RULE_STATES] = {"state0", "state1", "state2", "state3"};
    return index < lk_get_int(settings, "states") ? names[index] : NULL;
}

static const char *no_state(const lk_attr *settings, int index)
{
    (void)settings;
    (void)index;
    return NULL;
}

static const lk_option momentum_options[] = {
    {"momentum", LK_OPTION_ANY, "null", "the share of the first moment that stays"},
    {"momentum_time_constant", LK_OPTION_ANY, "null", "or the samples in which it falls to 1/e"},
    {0},
};

static const lk_option variance_options[] = {
    {"variance_momentum", LK_OPTION_ANY, "null", "the share of the second moment that stays"},
    {"variance_time_constant", LK_OPTION_ANY, "null", "or the samples in which it falls to 1/e"},
    {0},
};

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
#define AVERAGE(value)                                                            \
    {                                                                             \
        "average_multiplier", LK_OPTION_BOOL, value, "divides by a tensor's mean" \
    }

static const lk_option velocity_options[] = {
    UNIT_GAIN("false"),
    {"rate_in_velocity", LK_OPTION_BOOL, "false", "a gradient keeps the rate of its own step"},
    {0},
};

static const lk_option adagrad_options[] = {
    EPS("1e-10"),
    {"rate_decay", LK_OPTION_NON_NEGATIVE, "0", "divides the rate by 1 + this times the updates"},
    {"initial_accumulator", LK_OPTION_NON_NEGATIVE, "0", "added to the sum of squares"},
    CNTK_EPS,
    AVERAGE("false"),
    {0},
};

static const lk_option fsadagrad_options[] = {UNIT_GAIN("true"), {0}};
static const lk_option adam_options[] = {BETAS, EPS("1e-8"), UNIT_GAIN("true"), CNTK_EPS, {0}};
static const lk_option lamb_options[] = {BETAS, EPS("1e-6"), {0}};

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

static const lk_option muon_options[] = {
    {"nesterov", LK_OPTION_BOOL, "true", "whether the momentum looks ahead"},
    {"iterations", LK_OPTION_COUNT, "5", "of Newton and Schulz"},
    {"adjust_rate", LK_OPTION_WORD, "original", "to a matrix's shape", "original match_rms_adamw"},
    BETAS,
    EPS("1e-8"),
    {0},
};

static const lk_option custom_options[] = {
    {"name", LK_OPTION_TEXT, NULL, "under which the program sets the rule"},
    {"states", LK_OPTION_WHOLE, "0", "the arrays that it keeps for each parameter"},
    {0},
};

enum { ADAMW }; /* its place below */

static const lk_learner_rule rules[] = {
    [ADAMW] = {"adamw",
               "weight_decay: 0.01",
               {adam_options, momentum_options, variance_options},
               .decay = LK_DECAY_DECOUPLED,
               .state = moment_state,
               .scalars = adam_scalars,
               .advance = adam_advance,
               .direction = adam_direction},
    {"adam",
     "",
     {adam_options, momentum_options, variance_options},
     .state = moment_state,
     .scalars = adam_scalars,
     .advance = adam_advance,
     .direction = adam_direction},
    {"adamax",
     "rate: 0.002",
     {adam_options, momentum_options, variance_options},
     .state = adamax_state,
     .scalars = adamax_scalars,
     .direction = adamax_direction},
    {"sgd", "", .rests = true, .state = no_state, .direction = sgd_direction},
    {"momentum",
     "momentum: 0.9",
     {momentum_options, velocity_options},
     .state = velocity_state,
     .scalars = momentum_scalars,
     .direction = momentum_direction},
    {"nesterov",
     "momentum: 0.9",
     {momentum_options, velocity_options},
     .state = velocity_state,
     .scalars = momentum_scalars,
     .direction = nesterov_direction},
    {"adagrad",
     "rate: 0.01",
     {adagrad_options},
     .rests = true,
     .state = adagrad_state,
     .scalars = adagrad_scalars,
     .advance = adagrad_advance,
     .direction = adagrad_direction,
     .is_scaled = is_averaged,
     .measure = adagrad_measure,
     .factor = over_mean_multiplier},
    {"fsadagrad",
     "momentum: 0.9, variance_time_constant: 720000",
     {momentum_options, variance_options, fsadagrad_options},
     .state = moment_state,
     .scalars = fsadagrad_scalars,
     .direction = fsadagrad_direction},
    {"rmsprop",
     "rate: 0.01",
     {rmsprop_options, momentum_options},
     "alpha",
     .state = rmsprop_state,
     .direction = rmsprop_direction},
    {"rmsprop_cntk",
     "",
     {cntk_rmsprop_options},
     "gamma",
     .state = cntk_rmsprop_state,
     .scalars = cntk_rmsprop_scalars,
     .advance = cntk_rmsprop_advance,
     .direction = cntk_rmsprop_direction,
     .is_scaled = is_averaged,
     .measure = cntk_rmsprop_measure,
     .factor = over_mean_multiplier},
    {"adadelta",
     "rate: 1",
     {adadelta_options},
     "rho",
     .state = adadelta_state,
     .direction = adadelta_direction},
    {"lamb",
     "weight_decay: 0.01",
     {lamb_options, momentum_options, variance_options},
     .decay = LK_DECAY_BY_RULE,
     .state = moment_state,
     .scalars = lamb_scalars,
     .advance = adam_advance,
     .direction = lamb_direction,
     .is_scaled = always,
     .measure = lamb_measure,
     .factor = trust_ratio},
    {"muon",
     "weight_decay: 0.1, momentum: 0.95",
     {momentum_options, muon_options},
     .decay = LK_DECAY_DECOUPLED,
     .reach = LK_RULE_MATRICES,
     .state = velocity_state,
     .direction = muon_direction},
    {"custom",
     "",
     {custom_options, momentum_options},
     .reach = LK_RULE_HOST,
     .state = custom_state},
};

size_t lk_learner_rule_count(void)
{
    return LK_COUNT(rules);
}

const lk_learner_rule *lk_learner_rule_at(size_t index)
{
    return &rules[index];
}

const lk_learner_rule *lk_rule_for_vectors(void)
{
    return &rules[ADAMW];
}

const lk_learner_rule *lk_rule_of(const lk_attr *settings)
{
    size_t index = 0;
    while (index + 1 < LK_COUNT(rules) && !lk_text_is(settings, "type", rules[index].name))
        index++;
    return &rules[index];
}
