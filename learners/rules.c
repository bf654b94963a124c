/* The learners. Those with PyTorch's names have its formulas and defaults. */
#include "learners/rule.h"

enum { STEP_SIZE, FIRST_MASS, SECOND_MASS, SECOND_SCALE }; /* the scalars */

static void plain_step(lk_rule_step *s)
{
    lk_keep(s->map, &s->scalars[STEP_SIZE], LK_MAP(s->map, NEGATE, s->rate));
}

static void descend(lk_rule_element *e, int direction)
{
    lk_keep(e->map, &e->weight,
            LK_MAP(e->map, MULTIPLY_ADD, direction, e->scalars[STEP_SIZE], e->weight.value));
}

/* kept = decay * kept + addend */
static int decay_into(lk_map *map, lk_kept *kept, double decay, int addend)
{
    int factor = lk_map_constant(map, decay);
    return lk_keep(map, kept, LK_MAP(map, MULTIPLY_ADD, kept->value, factor, addend));
}

static void sgd_element(lk_rule_element *e)
{
    descend(e, e->gradient);
}

static void momentum_element(lk_rule_element *e)
{
    descend(e,
            decay_into(e->map, &e->states[0], lk_get_real(e->settings, "momentum"), e->gradient));
}

static double beta(const lk_attr *settings, size_t index)
{
    return lk_attr_item(lk_attr_get(settings, "betas"), index)->real;
}

static lk_status adam_check(const lk_attr *settings)
{
    const lk_attr *betas = lk_attr_get(settings, "betas");
    if (lk_attr_count(betas) == 2)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, betas->place,
                      "'betas' is %s, but must be two numbers, such as [0.9, 0.999]",
                      lk_attr_phrase(betas).text);
}

/* A mass is 1 - beta^t. Kept on the device, it counts only the steps that were accepted. */
static void adam_step(lk_rule_step *s)
{
    lk_map *map = s->map;
    int masses[2];
    for (size_t i = 0; i < 2; i++)
        masses[i] = decay_into(map, &s->scalars[FIRST_MASS + i], beta(s->settings, i),
                               lk_map_constant(map, 1 - beta(s->settings, i)));
    int one = lk_map_constant(map, 1), root = LK_MAP(map, SQRT, masses[1]);
    lk_keep(map, &s->scalars[SECOND_SCALE], LK_MAP(map, DIVIDE, one, root));
    lk_keep(map, &s->scalars[STEP_SIZE],
            LK_MAP(map, NEGATE, LK_MAP(map, DIVIDE, s->rate, masses[0])));
}

static void adam_element(lk_rule_element *e)
{
    lk_map *map = e->map;
    int g = e->gradient, eps = lk_map_constant(map, lk_get_real(e->settings, "eps"));
    double beta1 = beta(e->settings, 0), beta2 = beta(e->settings, 1);
    int first = decay_into(map, &e->states[0], beta1,
                           LK_MAP(map, MULTIPLY, g, lk_map_constant(map, 1 - beta1)));
    int square =
        LK_MAP(map, MULTIPLY, LK_MAP(map, MULTIPLY, g, lk_map_constant(map, 1 - beta2)), g);
    int second = decay_into(map, &e->states[1], beta2, square);
    int spread =
        LK_MAP(map, MULTIPLY_ADD, LK_MAP(map, SQRT, second), e->scalars[SECOND_SCALE], eps);
    descend(e, LK_MAP(map, DIVIDE, first, spread));
}

static const lk_option no_options[] = {{0}};

static const lk_option momentum_options[] = {
    {"momentum", LK_OPTION_FRACTION, "0.9", "the share of the velocity that stays"},
    {0},
};

static const lk_option adam_options[] = {
    {"betas", LK_OPTION_FRACTION, "[0.9, 0.999]", "the decay of the two moments", .list_limit = 2},
    {"eps", LK_OPTION_POSITIVE, "1e-8", "added to the root of the second moment"},
    {0},
};

static const lk_learner_rule rules[] = {
    {"sgd", no_options, NULL, {NULL}, 1, plain_step, sgd_element},
    {"momentum", momentum_options, NULL, {"velocity"}, 1, plain_step, momentum_element},
    {"adam",
     adam_options,
     adam_check,
     {"first_moment", "second_moment"},
     4,
     adam_step,
     adam_element},
};

size_t lk_learner_rule_count(void)
{
    return LK_COUNT(rules);
}

const lk_learner_rule *lk_learner_rule_at(size_t index)
{
    return &rules[index];
}
