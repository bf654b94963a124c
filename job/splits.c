#include "job/splits.h"

#include "device/device.h"
#include "job/job.h"
#include "readers/formats.h"

#include <string.h>

const lk_option lk_order_options[] = {
    {"shuffle", LK_OPTION_BOOL, "true", "whether each epoch has a new order"},
    {"truncate", LK_OPTION_COUNT, "null", "the steps of a sequence that one training step takes"},
    {"bucket", LK_OPTION_COUNT, "null", "so many minibatches are sorted by length together"},
    {0},
};

const lk_option lk_reading_options[] = {
    {"root", LK_OPTION_TEXT, ".", "the folder of the sources' paths"},
    {"window", LK_OPTION_COUNT, "null", "so many sequences are shuffled together"},
    {"join", LK_OPTION_WORD, "null", "by default by key, where two sources have keys",
     "key position"},
    {"max_errors", LK_OPTION_WHOLE, "null", "so many bad records of each source are skipped"},
    {"threads", LK_OPTION_WHOLE, "null", "that decode ahead, on each rank"},
    {0},
};

const lk_option lk_split_options[] = {
    {"holdout", LK_OPTION_FRACTION, "null", "the share of the training data to validate on"},
    {"train", LK_OPTION_MAP, "null", "sources to train on", .list_limit = LK_ANY_LENGTH},
    {"validation", LK_OPTION_MAP, "null", "sources to validate on, while training",
     .list_limit = LK_ANY_LENGTH},
    {"test", LK_OPTION_MAP, "null", "sources to test on, at the end", .list_limit = LK_ANY_LENGTH},
    {0},
};

const char *lk_split_name(int split)
{
    return (const char *const[]){"train", "validation", "test"}[split];
}

lk_status lk_split_named(const char *name, lk_split *split)
{
    lk_hint hint = {.wrong = name ? name : ""};
    for (*split = 0; *split < LK_SPLITS; ++*split) {
        if (strcmp(hint.wrong, lk_split_name(*split)) == 0)
            return LK_OK;
        lk_hint_offer(&hint, lk_split_name(*split));
    }
    return lk_fail(LK_ERR_ARGUMENT, "unknown split '%s'; %s", hint.wrong, lk_hint_text(&hint).text);
}

static const lk_attr *sources_of(const lk_attr *data, lk_split split)
{
    const lk_attr *sources = lk_attr_get(data, lk_split_name(split));
    return lk_attr_count(sources) ? sources : NULL;
}

static bool holds_out(const lk_attr *data)
{
    return lk_get_real(data, "holdout") > 0;
}

lk_status lk_threads_check(const lk_attr *section)
{
    if (lk_get_int(section, "threads") <= LK_MAX_THREADS)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(section, "threads"),
                      "'threads' is %s, but the limit is %d",
                      lk_attr_phrase(lk_attr_get(section, "threads")).text, LK_MAX_THREADS);
}

lk_status lk_data_check(lk_attr *data, const char *folder)
{
    const lk_option *const tables[] = {lk_reading_options, lk_order_options, lk_split_options,
                                       NULL};
    LK_TRY(lk_options_check_all(data, tables, "data"));
    LK_TRY(lk_threads_check(data));
    for (int split = 0; split < LK_SPLITS; split++)
        LK_TRY(lk_sources_check(lk_attr_get(data, lk_split_name(split))));
    if (holds_out(data) && sources_of(data, LK_VALIDATION))
        return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(data, "holdout"),
                          "'holdout' makes the validation split, but data.validation is one too; "
                          "remove either");
    return lk_path_resolve(lk_attr_get(data, "root"), folder);
}

bool lk_has_split(const lk_attr *data, lk_split split)
{
    return sources_of(data, split) ||
           (split == LK_VALIDATION && holds_out(data) && sources_of(data, LK_TRAIN));
}

static bool has_a_legend(const lk_attr *sources)
{
    for (size_t i = 0; i < lk_attr_count(sources); i++) {
        const lk_format_def *format;
        if (lk_format_of(lk_attr_item(sources, i), &format) == LK_OK && format->learn)
            return true;
    }
    return false;
}

static lk_status open_listed(lk_dataset *splits[], const lk_dataset_desc *common, lk_split split)
{
    lk_dataset_desc desc = *common;
    desc.split = lk_split_name(split);
    desc.sources = sources_of(desc.settings, split);
    if (splits[split] || !desc.sources)
        return LK_OK;
    if (splits[LK_TRAIN] && lk_facts_of(splits[LK_TRAIN])->legend)
        desc.legend = lk_facts_of(splits[LK_TRAIN])->legend;
    LK_TRY(lk_dataset_open(&desc, &splits[split]));
    if (split != LK_TRAIN || !holds_out(desc.settings))
        return LK_OK;
    lk_status status = lk_dataset_hold_out(splits[LK_TRAIN], lk_get_real(desc.settings, "holdout"),
                                           &splits[LK_VALIDATION]);
    return status == LK_OK
               ? LK_OK
               : lk_fail_context_at(status, lk_place_of(desc.settings, "holdout"), "data.holdout");
}

lk_dataset_desc lk_splits_describe(const lk_attr *job_settings, const lk_field fields[],
                                   size_t field_count, int cores, const lk_log *log)
{
    return (lk_dataset_desc){
        .settings = lk_attr_get(job_settings, "data"),
        .fields = fields,
        .field_count = field_count,
        .seed = (uint64_t)lk_get_int(job_settings, "seed"),
        .cores = cores,
        .log = log,
    };
}

lk_status lk_splits_open(lk_dataset *splits[LK_SPLITS], const lk_dataset_desc *common,
                         lk_split split)
{
    if ((split == LK_VALIDATION && holds_out(common->settings)) ||
        (!common->legend && has_a_legend(sources_of(common->settings, split))))
        LK_TRY(open_listed(splits, common, LK_TRAIN));
    return open_listed(splits, common, split);
}

void lk_splits_close(lk_dataset *splits[LK_SPLITS])
{
    for (int split = LK_SPLITS; split-- > 0;)
        lk_dataset_close(splits[split]);
}
