#include "distributed/strategy.h"

static const lk_strategy_def *const strategies[] = {&lk_strategy_all_reduce, &lk_strategy_quantized,
                                                    &lk_strategy_block_momentum};

static const lk_option options[] = {
    {"strategy", LK_OPTION_WORD, "all_reduce", "how gradients are combined",
     "all_reduce quantized block_momentum"},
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

/* A key of another strategy would do nothing. A null one is dropped, so that --set can clear it. */
static lk_status check_foreign_keys(lk_attr *settings, const lk_strategy_def *own)
{
    for (size_t i = 0; i < LK_COUNT(strategies); i++) {
        for (const lk_option *option = strategies[i]->options; option->name; option++) {
            if (lk_options_have(own->options, option->name))
                continue;
            if (lk_attr_get(settings, option->name))
                return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(settings, option->name),
                                  "'%s' has no meaning under the strategy %s; remove it, or set "
                                  "distributed.strategy to %s",
                                  option->name, own->name, strategies[i]->name);
            lk_attr_remove(settings, option->name);
        }
    }
    return LK_OK;
}

static lk_status check_bits(const lk_attr *settings)
{
    const lk_attr *bits = lk_attr_get(settings, "bits");
    if (!bits || 8 % bits->integer == 0)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, bits->place, "'bits' is %s, but must be 1, 2, 4 or 8",
                      lk_attr_phrase(bits).text);
}

lk_variant lk_strategy_variant(size_t index)
{
    return index < LK_COUNT(strategies)
               ? (lk_variant){strategies[index]->name, {options, strategies[index]->options}}
               : (lk_variant){0};
}

lk_status lk_distributed_check(lk_attr *settings)
{
    const lk_strategy_def *strategy = lk_strategy_of(settings);
    const lk_option *tables[LK_COUNT(strategies) + 2] = {options, strategy->options};
    if (!lk_attr_get(settings, "strategy") || lk_text_is(settings, "strategy", strategy->name)) {
        LK_TRY(check_foreign_keys(settings, strategy));
    } else { /* the mistake to report is the strategy's name, and none of its keys */
        for (size_t i = 0; i < LK_COUNT(strategies); i++)
            tables[i + 1] = strategies[i]->options;
    }
    LK_TRY(lk_options_check_all(settings, tables, "distributed"));
    LK_TRY(check_bits(settings));
    if (strategy->check)
        LK_TRY(strategy->check(settings));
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
