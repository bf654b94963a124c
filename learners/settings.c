/* A job's `learner`: its checks, the parameters that each learner takes, and its schedules. */
#include "learners/learner.h"
#include "learners/rule.h"

#include <fnmatch.h>

enum { MAX_ITERATIONS = 100 };

static const lk_option common_options[] = {
    {"type", LK_OPTION_TEXT, NULL, "the rule"},
    {"parameters", LK_OPTION_TEXT, "null", "patterns of the names that it takes",
     .list_limit = LK_ANY_LENGTH},
    {"except", LK_OPTION_TEXT, "null", "patterns of those that it leaves",
     .list_limit = LK_ANY_LENGTH},
    {"rate", LK_OPTION_ANY, "0.001", "the size of a step"},
    {"rate_per_sample", LK_OPTION_BOOL, "false", "the rule sees the sum of the gradients"},
    {"weight_decay", LK_OPTION_NON_NEGATIVE, "0", "L2 regularisation"},
    {"l1", LK_OPTION_NON_NEGATIVE, "0", "L1 regularisation"},
    {"noise", LK_OPTION_ANY, "null", "the deviation of Gaussian noise on the weights"},
    {"clip_global_norm", LK_OPTION_POSITIVE, "null", "the limit of all gradients' norm"},
    {"clip_norm", LK_OPTION_POSITIVE, "null", "the limit of each gradient's norm"},
    {"clip_value", LK_OPTION_POSITIVE, "null", "the limit of each value of a gradient"},
    {0},
};

/* A setting and its rival say the same in two ways. */
static const struct {
    const char *key;
    lk_option_type type;
    const char *rival;
} schedules[] = {
    {"rate", LK_OPTION_NON_NEGATIVE},
    {"noise", LK_OPTION_NON_NEGATIVE},
    {"momentum", LK_OPTION_FRACTION, "momentum_time_constant"},
    {"momentum_time_constant", LK_OPTION_NON_NEGATIVE, "momentum"},
    {"variance_momentum", LK_OPTION_FRACTION, "variance_time_constant"},
    {"variance_time_constant", LK_OPTION_NON_NEGATIVE, "variance_momentum"},
};

static const lk_attr *rival_of(const lk_attr *settings, const char *key)
{
    for (size_t i = 0; i < LK_COUNT(schedules); i++)
        if (schedules[i].rival && strcmp(schedules[i].key, key) == 0)
            return lk_attr_get(settings, schedules[i].rival);
    return NULL;
}

static lk_status fill_in(lk_attr *settings, const lk_learner_rule *rule)
{
    lk_attr *defaults;
    lk_status status = lk_options_parse(rule->defaults, &defaults);
    for (size_t i = 0; status == LK_OK && i < defaults->children.count; i++) {
        lk_attr *entry = defaults->children.items[i];
        entry->is_default = true;
        if (!lk_attr_get(settings, entry->key) && !rival_of(settings, entry->key))
            status = lk_attr_put(settings, entry->key, lk_attr_copy(entry));
    }
    lk_attr_free(defaults);
    return status;
}

static lk_status require(bool holds, const lk_attr *settings, const char *key, const char *must)
{
    const lk_attr *value = lk_attr_get(settings, key);
    if (holds || !value)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(settings, key), "'%s' is %s, but must %s", key,
                      lk_attr_phrase(value).text, must);
}

static lk_status check_ranges(const lk_attr *settings)
{
    LK_TRY(require(lk_attr_count(lk_attr_get(settings, "betas")) == 2, settings, "betas",
                   "be two numbers, such as [0.9, 0.999]"));
    LK_TRY(require(lk_attr_count(lk_attr_get(settings, "parameters")), settings, "parameters",
                   "have a pattern"));
    LK_TRY(require(lk_get_real(settings, "increase") > 1, settings, "increase", "be above 1"));
    LK_TRY(require(lk_get_real(settings, "min_gain") < lk_get_real(settings, "max_gain"), settings,
                   "min_gain", "be below 'max_gain'"));
    LK_TRY(require(lk_get_int(settings, "iterations") <= MAX_ITERATIONS, settings, "iterations",
                   lk_phrase_of("be at most %d", MAX_ITERATIONS).text));
    return require(lk_get_int(settings, "states") <= LK_MAX_RULE_STATES, settings, "states",
                   lk_phrase_of("be at most %d", LK_MAX_RULE_STATES).text);
}

static const char *name_at(size_t index)
{
    return lk_learner_rule_at(index)->name;
}

lk_variant lk_learner_variant(size_t index)
{
    if (index >= lk_learner_rule_count())
        return (lk_variant){0};
    const lk_option *const *own = lk_learner_rule_at(index)->options;
    return (lk_variant){name_at(index), {common_options, own[0], own[1], own[2]}};
}

lk_option_type lk_learner_scheduled_type(const char *key)
{
    for (size_t i = 0; i < LK_COUNT(schedules); i++)
        if (strcmp(schedules[i].key, key) == 0)
            return schedules[i].type;
    return LK_OPTION_ANY;
}

static lk_status check_one(lk_attr *settings)
{
    size_t index;
    LK_TRY(
        lk_options_select(settings, "type", "learner", name_at, lk_learner_rule_count(), &index));
    const lk_learner_rule *rule = lk_learner_rule_at(index);
    lk_variant variant = lk_learner_variant(index);
    lk_phrase owner = lk_phrase_of("the %s learner", rule->name);
    LK_TRY(fill_in(settings, rule));
    LK_TRY(lk_options_check_all(settings, variant.tables, owner.text));
    for (size_t i = 0; i < LK_COUNT(schedules); i++) {
        const char *key = schedules[i].key;
        LK_TRY(lk_schedule_check(settings, key, schedules[i].type, owner.text));
        if (lk_attr_get(settings, key) && rival_of(settings, key))
            return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(settings, key),
                              "%s has both '%s' and '%s'; remove one, or set it to null",
                              owner.text, key, schedules[i].rival);
    }
    return check_ranges(settings);
}

lk_status lk_learner_check(lk_attr *settings)
{
    size_t count = lk_attr_count(settings);
    if (!count || count > LK_MAX_LEARNERS)
        return lk_fail_at(LK_ERR_ARGUMENT, settings->place,
                          "there are %zu learners, but there must be from 1 to %d", count,
                          LK_MAX_LEARNERS);
    for (size_t i = 0; i < count; i++)
        LK_TRY(check_one(lk_attr_item(settings, i)));
    return LK_OK;
}

lk_status lk_learner_complete(lk_attr *settings, lk_moment end)
{
    for (size_t i = 0; i < lk_attr_count(settings); i++)
        for (size_t k = 0; k < LK_COUNT(schedules); k++)
            LK_TRY(lk_schedule_complete(lk_attr_get(lk_attr_item(settings, i), schedules[k].key),
                                        end));
    return LK_OK;
}

static bool matches(const lk_attr *patterns, const char *name)
{
    for (size_t i = 0; i < lk_attr_count(patterns); i++)
        if (fnmatch(lk_attr_item(patterns, i)->text, name, 0) == 0)
            return true;
    return false;
}

bool lk_rule_takes(const lk_attr *settings, const char *name)
{
    const lk_attr *patterns = lk_attr_get(settings, "parameters");
    return (!patterns || matches(patterns, name)) &&
           !matches(lk_attr_get(settings, "except"), name);
}

bool lk_learner_covers(const lk_attr *settings, const char *name)
{
    for (size_t i = 0; i < lk_attr_count(settings); i++)
        if (lk_rule_takes(lk_attr_item(settings, i), name))
            return true;
    return false;
}

static lk_status check_pattern(const lk_attr *pattern, const lk_flat *flat)
{
    lk_hint hint = {.wrong = pattern->text};
    for (size_t i = 0; i < flat->tensors.count; i++) {
        if (matches(pattern, flat->tensors.items[i].name))
            return LK_OK;
        lk_hint_offer(&hint, flat->tensors.items[i].name);
    }
    return lk_fail_at(LK_ERR_ARGUMENT, pattern->place,
                      "the learner's pattern '%s' matches no trainable parameter; %s",
                      pattern->text, lk_hint_text(&hint).text);
}

static lk_status check_one_owner(const lk_attr *settings, const char *name)
{
    size_t owner = SIZE_MAX;
    for (size_t i = 0; i < lk_attr_count(settings); i++) {
        const lk_attr *learner = lk_attr_item(settings, i);
        if (!lk_rule_takes(learner, name))
            continue;
        if (owner != SIZE_MAX)
            return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(learner, "parameters"),
                              "learners %zu and %zu both take '%s'; narrow their 'parameters', or "
                              "name it in one's 'except'",
                              owner, i, name);
        owner = i;
    }
    return LK_OK;
}

lk_status lk_learner_check_patterns(const lk_attr *settings, const lk_flat *trainable)
{
    static const char *const keys[] = {"parameters", "except"};
    for (size_t i = 0; i < lk_attr_count(settings) * LK_COUNT(keys); i++) {
        const lk_attr *patterns =
            lk_attr_get(lk_attr_item(settings, i / LK_COUNT(keys)), keys[i % LK_COUNT(keys)]);
        for (size_t k = 0; k < lk_attr_count(patterns); k++)
            LK_TRY(check_pattern(lk_attr_item(patterns, k), trainable));
    }
    for (size_t i = 0; i < trainable->tensors.count; i++)
        LK_TRY(check_one_owner(settings, trainable->tensors.items[i].name));
    return LK_OK;
}

int lk_learner_state_count(const lk_attr *settings)
{
    int most = 0;
    for (size_t i = 0; i < lk_attr_count(settings); i++) {
        const lk_attr *learner = lk_attr_item(settings, i);
        int count = 0;
        for (int k = 0; k < LK_MAX_RULE_STATES; k++)
            count += lk_rule_of(learner)->state(learner, k) != NULL;
        most = count > most ? count : most;
    }
    return most;
}

bool lk_learner_needs_whole(const lk_attr *settings)
{
    for (size_t i = 0; i < lk_attr_count(settings); i++)
        if (lk_rule_of(lk_attr_item(settings, i))->reach != LK_RULE_ELEMENTS)
            return true;
    return false;
}

/* The schedule under `key` or its rival, or else an entry of `betas`. */
static double decay_at(const lk_attr *settings, const char *key, size_t beta, lk_moment moment)
{
    const lk_attr *schedule = lk_attr_get(settings, key), *betas = lk_attr_get(settings, "betas");
    schedule = schedule ? schedule : rival_of(settings, key);
    return !schedule && betas ? lk_attr_item(betas, beta)->real : lk_schedule_at(schedule, moment);
}

lk_scheduled lk_learner_schedule(const lk_attr *settings, lk_moment moment)
{
    lk_scheduled scheduled = {.step = moment.steps};
    for (size_t i = 0; i < lk_attr_count(settings); i++) {
        const lk_attr *learner = lk_attr_item(settings, i);
        const char *second = lk_rule_of(learner)->second_decay;
        scheduled.learners[i] = (struct lk_scheduled_values){
            lk_schedule_at(lk_attr_get(learner, "rate"), moment),
            decay_at(learner, "momentum", 0, moment),
            decay_at(learner, second ? second : "variance_momentum", 1, moment),
            lk_schedule_at(lk_attr_get(learner, "noise"), moment),
        };
    }
    return scheduled;
}
