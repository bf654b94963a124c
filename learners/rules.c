/* The list of the rules. */
#include "learners/rule_terms.h"

const lk_option lk_momentum_options[] = {
    {"momentum", LK_OPTION_ANY, "null", "the share of the first moment that stays"},
    {"momentum_time_constant", LK_OPTION_ANY, "null", "or the samples in which it falls to 1/e"},
    {0},
};

const lk_option lk_variance_options[] = {
    {"variance_momentum", LK_OPTION_ANY, "null", "the share of the second moment that stays"},
    {"variance_time_constant", LK_OPTION_ANY, "null", "or the samples in which it falls to 1/e"},
    {0},
};

static const char *custom_state(const lk_attr *settings, int index)
{
    static const char *const names[LK_MAX_RULE_STATES] = {"state0", "state1", "state2", "state3"};
    return index < lk_get_int(settings, "states") ? names[index] : NULL;
}

static const lk_option custom_options[] = {
    {"name", LK_OPTION_TEXT, NULL, "under which the program sets the rule"},
    {"states", LK_OPTION_WHOLE, "0", "the arrays that it keeps for each parameter"},
    {0},
};

static const lk_learner_rule custom = {
    "custom",
    "",
    {custom_options, lk_momentum_options},
    .reach = LK_RULE_HOST,
    .state = custom_state,
};

static const lk_learner_rule *const rules[] = {&lk_rule_adamw,    &lk_rule_adam,
                                               &lk_rule_adamax,   &lk_rule_sgd,
                                               &lk_rule_momentum, &lk_rule_nesterov,
                                               &lk_rule_adagrad,  &lk_rule_fsadagrad,
                                               &lk_rule_rmsprop,  &lk_rule_rmsprop_cntk,
                                               &lk_rule_adadelta, &lk_rule_lamb,
                                               &lk_rule_muon,     &custom};

size_t lk_learner_rule_count(void)
{
    return LK_COUNT(rules);
}

const lk_learner_rule *lk_learner_rule_at(size_t index)
{
    return rules[index];
}

const lk_learner_rule *lk_rule_for_vectors(void)
{
    return &lk_rule_adamw;
}

const lk_learner_rule *lk_rule_of(const lk_attr *settings)
{
    size_t index = 0;
    while (index + 1 < LK_COUNT(rules) && !lk_text_is(settings, "type", rules[index]->name))
        index++;
    return rules[index];
}
