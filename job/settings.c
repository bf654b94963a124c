/* The keys of a job. Each room checks its own section. */
#include "distributed/strategy.h"
#include "job/given.h"
#include "job/network.h"
#include "job/splits.h"
#include "train/training.h"

const lk_option lk_job_options[] = {
    {"seed", LK_OPTION_WHOLE, "0", "of initial values, the order of the data, and random ops"},
    {"device", LK_OPTION_WORD, "auto", "where to compute", LK_DEVICE_WORDS},
    {"exclude_gpus", LK_OPTION_WHOLE, "[]", "cards to leave alone", .list_limit = LK_ANY_LENGTH},
    {"precision", LK_OPTION_WORD, "float32", "of parameters and arithmetic",
     "float32 float64 tf32 bfloat16"},
    {"threads", LK_OPTION_COUNT, "auto", "of each rank; by default its cores", "auto"},
    {"inputs", LK_OPTION_MAP, NULL, "the name and shape of each input"},
    {"data", LK_OPTION_MAP, NULL, "the sources of the inputs"},
    {"plugins", LK_OPTION_TEXT, "null", "shared libraries that bring ops of their own",
     .list_limit = LK_ANY_LENGTH},
    {"model", LK_OPTION_MAP, "null", "its layers"},
    {"loss", LK_OPTION_MAP, "null", "the layer to minimise"},
    {"metric", LK_OPTION_MAP, "null", "layers to report", .list_limit = LK_MAX_METRICS},
    {"learner", LK_OPTION_MAP, "null", "the update rule", .list_limit = LK_MAX_LEARNERS},
    {"training", LK_OPTION_MAP, "null", "the minibatch, and when to end"},
    {"validation", LK_OPTION_MAP, "null", "when to validate, and what that decides"},
    {"distributed", LK_OPTION_MAP, "{}", "how the ranks work together"},
    {"checkpoint", LK_OPTION_MAP, "{}", "when to save"},
    {0},
};

static lk_status check_sections(lk_attr *settings)
{
    static const struct {
        const char *key;
        lk_status (*check)(lk_attr *section);
    } sections[] = {
        {"learner", lk_learner_check},       {"training", lk_training_check},
        {"validation", lk_validation_check}, {"distributed", lk_distributed_check},
        {"checkpoint", lk_checkpoint_check},
    };
    LK_TRY(lk_threads_check(settings));
    for (size_t i = 0; i < LK_COUNT(sections); i++) {
        lk_attr *section = lk_attr_get(settings, sections[i].key);
        if (section)
            LK_TRY(sections[i].check(section));
    }
    return LK_OK;
}

lk_status lk_job_check(lk_attr *settings, const char *folder)
{
    LK_TRY(lk_options_check(settings, lk_job_options, "the job"));
    LK_TRY(lk_network_check(settings, folder));
    LK_TRY(lk_data_check(lk_attr_get(settings, "data"), folder));
    return check_sections(settings);
}

static const lk_option *option_named(const lk_option *table, const char *key)
{
    while (strcmp(table->name, key) != 0)
        table++;
    return table;
}

lk_status lk_job_check_part(lk_attr *settings, const char *const keys[], const lk_option *more,
                            const char *owner)
{
    lk_option part[LK_COUNT(lk_job_options)] = {{0}};
    for (size_t i = 0; keys[i]; i++)
        part[i] = *option_named(lk_job_options, keys[i]);
    LK_TRY(lk_options_check_all(settings, (const lk_option *const[]){part, more, NULL}, owner));
    if (lk_attr_get(settings, "data"))
        LK_TRY(lk_options_check(lk_attr_get(settings, "data"), lk_order_options, "data"));
    return check_sections(settings);
}

lk_status lk_job_require(const lk_attr *settings, const char *section, const char *key,
                         const char *command)
{
    const lk_attr *map = section ? lk_attr_get(settings, section) : settings;
    lk_split split;
    if (section && lk_split_named(key, &split) == LK_OK ? lk_has_split(map, split)
                                                        : lk_attr_count(lk_attr_get(map, key)))
        return LK_OK;
    const lk_option *option = option_named(section ? lk_split_options : lk_job_options, key);
    return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(map, key), "to %s, the job needs '%s%s%s': %s",
                      command, section ? section : "", section ? "." : "", key, option->doc);
}
