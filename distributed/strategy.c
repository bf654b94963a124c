#include "distributed/strategy.h"

#include "base/options.h"

static const lk_strategy_def *const strategies[] = {&lk_strategy_all_reduce};

static const lk_option options[] = {
    {"strategy", LK_OPTION_WORD, "all_reduce", "how gradients are combined", "all_reduce"},
    {"workers", LK_OPTION_COUNT, "null", "by default the ranks of the first start"},
    {"summation", LK_OPTION_WORD, "ordered", "native gives up the same bits", "ordered native"},
    {"fan_in", LK_OPTION_COUNT, "8", "how many groups of ranks merge at each stage of a sum"},
    {"transport", LK_OPTION_WORD, "auto", "what carries the gradients", LK_TRANSPORT_WORDS},
    {"timeout", LK_OPTION_DURATION, "300s", "the deadline of every wait"},
    {0},
};

static lk_status check_range(const lk_attr *settings, const char *key, int least, int most)
{
    const lk_attr *value = lk_attr_get(settings, key);
    if (!value || (value->integer >= least && value->integer <= most))
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, value->place, "'%s' is %s, but must be from %d to %d", key,
                      lk_attr_phrase(value).text, least, most);
}

lk_status lk_distributed_check(lk_attr *settings)
{
    LK_TRY(lk_options_check(settings, options, "distributed"));
    LK_TRY(check_range(settings, "workers", 1, LK_MAX_WORKERS));
    return check_range(settings, "fan_in", 2, LK_MAX_WORKERS);
}

const lk_strategy_def *lk_strategy_of(const lk_attr *distributed)
{
    size_t i = LK_COUNT(strategies) - 1;
    while (i && !lk_text_is(distributed, "strategy", strategies[i]->name))
        i--;
    return strategies[i];
}
