#include "train/validation.h"

const lk_option lk_validation_options[] = {
    {"every", LK_OPTION_POSITIVE, "1", "the time between validations"},
    {"unit", LK_OPTION_WORD, "epochs", "of that time", "epochs steps samples"},
    {"watch", LK_OPTION_TEXT, "loss", "the score to judge: loss, metric, or a metric's name"},
    {"goal", LK_OPTION_WORD, "min", "which way is better", "min max"},
    {"min_change", LK_OPTION_NON_NEGATIVE, "0", "a smaller gain is no improvement"},
    {"keep_best", LK_OPTION_BOOL, "false", "the result is the best model, not the last"},
    {"stop_after", LK_OPTION_COUNT, "null", "so many validations in a row without improvement"},
    {"reduce_rate", LK_OPTION_MAP, "null", "what to do on a plateau"},
    {0},
};

const lk_option lk_plateau_options[] = {
    {"after", LK_OPTION_COUNT, NULL, "so many validations in a row without improvement"},
    {"factor", LK_OPTION_FRACTION, "0.1", "of all learners' rates"},
    {"min_rate", LK_OPTION_NON_NEGATIVE, "0", "no reduction goes below it"},
    {0},
};

lk_status lk_validation_check(lk_attr *settings)
{
    LK_TRY(lk_options_check(settings, lk_validation_options, "validation"));
    lk_attr *plateau = lk_attr_get(settings, "reduce_rate");
    return plateau ? lk_options_check(plateau, lk_plateau_options, "reduce_rate") : LK_OK;
}

bool lk_validation_steers(const lk_attr *settings)
{
    return lk_get_int(settings, "keep_best") || lk_attr_get(settings, "stop_after") ||
           lk_attr_get(settings, "reduce_rate");
}

bool lk_validation_is_due(const lk_attr *settings, lk_moment before, lk_moment after)
{
    double every = lk_get_real(settings, "every");
    return settings &&
           lk_moment_periods(settings, after, every) > lk_moment_periods(settings, before, every);
}

static lk_status find_watched(lk_validation *v)
{
    const lk_objective *objective = v->objective;
    const lk_attr *watch = lk_attr_get(v->settings, "watch");
    lk_hint hint = {.wrong = watch->text};
    lk_hint_offer(&hint, "loss");
    if (strcmp(watch->text, "loss") == 0)
        return LK_OK;
    for (size_t i = 0; i < objective->metric_count; i++) {
        const char *name = lk_var_name(objective->metrics[i]);
        v->watched = i + 1;
        if (strcmp(watch->text, "metric") == 0 || (name && strcmp(watch->text, name) == 0))
            return LK_OK;
        if (i == 0)
            lk_hint_offer(&hint, "metric");
        if (name)
            lk_hint_offer(&hint, name);
    }
    return lk_fail_at(LK_ERR_ARGUMENT, watch->place,
                      "validation watches '%s', but there is no such score; %s", watch->text,
                      lk_hint_text(&hint).text);
}

static lk_status register_best(lk_validation *v, lk_var parameter, lk_registry *registry)
{
    char *name = lk_format("best/%s", parameter->node->name);
    void *values = v->best_model + v->replica->offsets[parameter->node->id];
    lk_status status = name ? lk_registry_add_shared(registry, name, parameter->type.dtype,
                                                     &parameter->type.shape, NULL, values)
                            : LK_ERR_NOMEM;
    free(name);
    return status;
}

lk_status lk_validation_open(lk_validation *v, lk_registry *registry)
{
    LK_TRY(lk_registry_add_shared(registry, "progress/validation", LK_FLOAT64,
                                  &(lk_shape){1, {sizeof v->state / sizeof(double)}}, NULL,
                                  &v->state));
    if (v->settings)
        LK_TRY(find_watched(v));
    if (!lk_get_int(v->settings, "keep_best"))
        return LK_OK;
    const lk_vars *parameters = &v->replica->graph->parameters;
    LK_TRY(LK_NEW(v->best_model, v->replica->bytes));
    for (size_t i = 0; i < parameters->count; i++)
        LK_TRY(register_best(v, parameters->items[i], registry));
    return LK_OK;
}

void lk_validation_free(lk_validation *v)
{
    free(v->best_model);
}

static double latest_score(const lk_validation *v)
{
    const lk_scores *latest = &v->state.latest;
    return lk_tally_mean(v->watched ? latest->metrics[v->watched - 1] : latest->loss);
}

static bool latest_improves(const lk_validation *v)
{
    double score = latest_score(v);
    double gain =
        lk_text_is(v->settings, "goal", "max") ? score - v->state.best : v->state.best - score;
    return isfinite(score) &&
           (v->state.best_step == 0 || gain > lk_get_real(v->settings, "min_change"));
}

lk_status lk_validation_record(lk_validation *v, int64_t step, const lk_scores *scores, bool judged)
{
    v->state.latest_step = (double)step;
    v->state.latest = *scores;
    if (!judged)
        return LK_OK;
    if (latest_improves(v)) {
        v->state.best_step = (double)step;
        v->state.best = latest_score(v);
        v->state.stale = v->state.stale_at_this_rate = 0;
        return v->best_model ? lk_replica_read(v->replica, v->best_model) : LK_OK;
    }
    const lk_attr *plateau = lk_attr_get(v->settings, "reduce_rate");
    v->state.stale++;
    if (plateau && ++v->state.stale_at_this_rate >= lk_get_real(plateau, "after")) {
        v->state.reductions++;
        v->state.stale_at_this_rate = 0;
    }
    return LK_OK;
}

int64_t lk_validation_best(const lk_validation *v, double *score)
{
    bool is_latest = latest_improves(v);
    *score = is_latest ? latest_score(v) : v->state.best;
    return (int64_t)(is_latest ? v->state.latest_step : v->state.best_step);
}

bool lk_validation_gives_up(const lk_validation *v)
{
    const lk_attr *patience = lk_attr_get(v->settings, "stop_after");
    return patience && v->state.stale >= patience->real;
}

void lk_validation_lower_rates(const lk_validation *v, lk_scheduled *scheduled)
{
    const lk_attr *plateau = lk_attr_get(v->settings, "reduce_rate");
    for (size_t i = 0; plateau && i < LK_MAX_LEARNERS; i++) {
        double *rate = &scheduled->learners[i].rate;
        *rate = fmax(*rate * pow(lk_get_real(plateau, "factor"), v->state.reductions),
                     fmin(*rate, lk_get_real(plateau, "min_rate")));
    }
}

lk_status lk_validation_restore_best(const lk_validation *v)
{
    if (!v->best_model || v->state.best_step == 0 || latest_improves(v))
        return LK_OK;
    return lk_replica_write(v->replica, v->best_model);
}
