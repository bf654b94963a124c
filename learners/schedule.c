#include "learners/schedule.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* In these tables LK_OPTION_ANY stands for the type of the scheduled setting. */
static const lk_option common_options[] = {
    {"type", LK_OPTION_TEXT, NULL, "the curve"},
    {"unit", LK_OPTION_WORD, "epochs", "of its times", "epochs steps samples"},
    {"warmup", LK_OPTION_NON_NEGATIVE, "0", "so long, it rises in a line to the curve"},
    {"warmup_from", LK_OPTION_ANY, "null", "where that line starts; by default at 0"},
    {0},
};

static const lk_option constant_options[] = {{"value", LK_OPTION_ANY, NULL, "the value"}, {0}};

static const lk_option piecewise_options[] = {
    {"values", LK_OPTION_ANY, NULL, "one after the other", .list_limit = LK_ANY_LENGTH},
    {"at", LK_OPTION_POSITIVE, NULL, "when each next value starts", .list_limit = LK_ANY_LENGTH},
    {0},
};

static const lk_option steps_options[] = {
    {"value", LK_OPTION_ANY, NULL, "the first value"},
    {"factor", LK_OPTION_POSITIVE, "0.1", "of each change"},
    {"every", LK_OPTION_POSITIVE, "null", "the time between changes"},
    {"at", LK_OPTION_POSITIVE, "null", "the times of the changes", .list_limit = LK_ANY_LENGTH},
    {"final", LK_OPTION_ANY, "null", "the value at which the changes end"},
    {0},
};

static const lk_option glide_options[] = {
    {"value", LK_OPTION_ANY, NULL, "the first value"},
    {"final", LK_OPTION_ANY, "0", "the last value, which holds"},
    {"length", LK_OPTION_POSITIVE, "null", "when it is reached; by default at the training's end"},
    {0},
};

/* A period such as 0.1 has no exact float, and its third end must not come a step late. */
static double periods_in(double time, double period)
{
    return floor(time / period * (1 + 4 * DBL_EPSILON));
}

static double changes_before(const lk_attr *schedule, double time)
{
    const lk_attr *at = lk_attr_get(schedule, "at");
    if (!at)
        return periods_in(time, lk_get_real(schedule, "every"));
    size_t count = 0;
    while (count < lk_attr_count(at) && lk_attr_item(at, count)->real <= time)
        count++;
    return (double)count;
}

static double constant_at(const lk_attr *schedule, double time)
{
    (void)time;
    return lk_get_real(schedule, "value");
}

static double piecewise_at(const lk_attr *schedule, double time)
{
    const lk_attr *values = lk_attr_get(schedule, "values");
    return lk_attr_item(values, (size_t)changes_before(schedule, time))->real;
}

static double steps_at(const lk_attr *schedule, double time)
{
    double factor = lk_get_real(schedule, "factor");
    double value = lk_get_real(schedule, "value") * pow(factor, changes_before(schedule, time));
    const lk_attr *final = lk_attr_get(schedule, "final");
    return !final ? value : factor > 1 ? fmin(value, final->real) : fmax(value, final->real);
}

/* From 0 at the end of the warm-up to 1. */
static double share_done(const lk_attr *schedule, double time)
{
    double warmup = lk_get_real(schedule, "warmup"), length = lk_get_real(schedule, "length");
    return time <= warmup ? 0 : time >= length ? 1 : (time - warmup) / (length - warmup);
}

static double between(double first, double last, double share)
{
    return first * (1 - share) + last * share;
}

static double linear_at(const lk_attr *schedule, double time)
{
    return between(lk_get_real(schedule, "value"), lk_get_real(schedule, "final"),
                   share_done(schedule, time));
}

static double cosine_at(const lk_attr *schedule, double time)
{
    return between(lk_get_real(schedule, "value"), lk_get_real(schedule, "final"),
                   (1 - cos(M_PI * share_done(schedule, time))) / 2);
}

static const struct curve {
    const char *name;
    const lk_option *options;
    double (*at)(const lk_attr *schedule, double time);
} curves[] = {
    {"constant", constant_options, constant_at}, {"piecewise", piecewise_options, piecewise_at},
    {"steps", steps_options, steps_at},          {"linear", glide_options, linear_at},
    {"cosine", glide_options, cosine_at},
};

static const char *name_at(size_t index)
{
    return curves[index].name;
}

static const struct curve *curve_of(const lk_attr *schedule)
{
    size_t index = 0;
    while (index + 1 < LK_COUNT(curves) && !lk_text_is(schedule, "type", name_at(index)))
        index++;
    return &curves[index];
}

lk_variant lk_schedule_variant(size_t index)
{
    return index < LK_COUNT(curves)
               ? (lk_variant){name_at(index), {common_options, curves[index].options}}
               : (lk_variant){0};
}

enum { TABLE_SIZE = LK_COUNT(steps_options) };

static const lk_option *typed(const lk_option *table, lk_option_type type,
                              lk_option copy[TABLE_SIZE])
{
    for (int i = 0; table[i].name; i++) {
        copy[i] = table[i];
        copy[i].type = table[i].type == LK_OPTION_ANY ? type : table[i].type;
        /* A count cannot glide to the default of 0. */
        if (type == LK_OPTION_COUNT && table == glide_options && table[i].type == LK_OPTION_ANY)
            copy[i].fallback = NULL;
    }
    return copy;
}

static lk_status check_times(const lk_attr *schedule, const char *owner)
{
    const lk_attr *at = lk_attr_get(schedule, "at"), *values = lk_attr_get(schedule, "values");
    const lk_attr *length = lk_attr_get(schedule, "length");
    for (size_t i = 1; i < lk_attr_count(at); i++)
        if (lk_attr_item(at, i)->real <= lk_attr_item(at, i - 1)->real)
            return lk_fail_at(LK_ERR_ARGUMENT, at->place, "'at' of %s is %s, but must rise", owner,
                              lk_attr_phrase(at).text);
    if (values && lk_attr_count(values) != lk_attr_count(at) + 1)
        return lk_fail_at(LK_ERR_ARGUMENT, values->place,
                          "%s has %zu 'values' and %zu times 'at', but needs one value more than "
                          "times",
                          owner, lk_attr_count(values), lk_attr_count(at));
    if (length && length->real <= lk_get_real(schedule, "warmup"))
        return lk_fail_at(LK_ERR_ARGUMENT, length->place,
                          "'length' of %s is %s, but includes the warm-up, so must be longer",
                          owner, lk_attr_phrase(length).text);
    return LK_OK;
}

static lk_status check_steps(const lk_attr *schedule, lk_option_type type, const char *owner)
{
    const lk_attr *final = lk_attr_get(schedule, "final");
    double factor = lk_get_real(schedule, "factor");
    if (!lk_attr_get(schedule, "at") == !lk_attr_get(schedule, "every"))
        return lk_fail_at(LK_ERR_ARGUMENT, schedule->place,
                          "%s needs either 'every' or 'at', to know when to change", owner);
    if (type == LK_OPTION_FRACTION && factor > 1 && !final)
        return lk_fail_at(LK_ERR_ARGUMENT, schedule->place,
                          "%s grows, so it needs a 'final' value to keep it below 1", owner);
    if (final && (final->real - lk_get_real(schedule, "value")) * (factor - 1) < 0)
        return lk_fail_at(LK_ERR_ARGUMENT, final->place,
                          "'final' of %s is %s, but a 'factor' of %s leads away from it", owner,
                          lk_attr_phrase(final).text, lk_real_text(factor).text);
    return LK_OK;
}

static lk_status check_curve(lk_attr *schedule, lk_option_type type, const char *owner)
{
    size_t index;
    lk_option common[TABLE_SIZE] = {{0}}, own[TABLE_SIZE] = {{0}};
    LK_TRY(lk_options_select(schedule, "type", "schedule", name_at, LK_COUNT(curves), &index));
    const lk_option *const tables[] = {typed(common_options, type, common),
                                       typed(curves[index].options, type, own), NULL};
    LK_TRY(lk_options_check_all(schedule, tables, owner));
    LK_TRY(check_times(schedule, owner));
    return curves[index].at == steps_at ? check_steps(schedule, type, owner) : LK_OK;
}

lk_status lk_schedule_check(lk_attr *map, const char *key, lk_option_type type, const char *owner)
{
    lk_attr *schedule = lk_attr_get(map, key);
    if (!schedule)
        return LK_OK;
    if (schedule->kind == LK_ATTR_MAP)
        return check_curve(schedule, type, lk_phrase_of("the schedule of '%s'", key).text);
    if (!lk_attr_count(schedule))
        return lk_fail_at(LK_ERR_ARGUMENT, schedule->place,
                          "'%s' is [], but must have a value for at least the first epoch", key);
    lk_attr alone = {.kind = LK_ATTR_MAP, .children = {&schedule, 1, 1}};
    const lk_option table[] = {{key, type, .list_limit = LK_ANY_LENGTH}, {0}};
    return lk_options_check(&alone, table, owner);
}

static double time_of(const lk_attr *schedule, lk_moment moment)
{
    return lk_text_is(schedule, "unit", "steps")     ? moment.steps
           : lk_text_is(schedule, "unit", "samples") ? moment.samples
                                                     : moment.epochs;
}

double lk_moment_periods(const lk_attr *map, lk_moment moment, double period)
{
    return periods_in(time_of(map, moment), period);
}

lk_status lk_schedule_complete(lk_attr *schedule, lk_moment end)
{
    if (!schedule || schedule->kind != LK_ATTR_MAP ||
        curve_of(schedule)->options != glide_options || lk_attr_get(schedule, "length"))
        return LK_OK;
    double length = time_of(schedule, end);
    const char *unit = lk_get_text(schedule, "unit");
    if (length == 0)
        return lk_fail_at(LK_ERR_ARGUMENT, schedule->place,
                          "the schedule of '%s' needs a 'length', since the number of %s to train "
                          "is not known",
                          schedule->key, unit);
    if (length <= lk_get_real(schedule, "warmup"))
        return lk_fail_at(LK_ERR_ARGUMENT, schedule->place,
                          "the schedule of '%s' warms up for %s %s, but training ends after %s; "
                          "check its 'unit', or give it a 'length'",
                          schedule->key, lk_real_text(lk_get_real(schedule, "warmup")).text, unit,
                          lk_real_text(length).text);
    return lk_attr_put(schedule, "length", lk_attr_real(length));
}

double lk_schedule_at(const lk_attr *schedule, lk_moment moment)
{
    if (!schedule)
        return 0;
    if (schedule->kind != LK_ATTR_MAP) {
        double last = (double)lk_attr_count(schedule) - 1;
        return lk_attr_item(schedule, (size_t)fmin(moment.epochs, last))->real;
    }
    double time = time_of(schedule, moment), warmup = lk_get_real(schedule, "warmup");
    double value = curve_of(schedule)->at(schedule, time);
    return time < warmup ? between(lk_get_real(schedule, "warmup_from"), value, time / warmup)
                         : value;
}

bool lk_schedule_has_settled(const lk_attr *schedule, lk_moment moment)
{
    if (schedule->kind != LK_ATTR_MAP)
        return moment.epochs + 1 >= (double)lk_attr_count(schedule);
    double time = time_of(schedule, moment);
    const lk_attr *at = lk_attr_get(schedule, "at"), *final = lk_attr_get(schedule, "final");
    if (time < fmax(lk_get_real(schedule, "warmup"), lk_get_real(schedule, "length")))
        return false;
    if (lk_attr_get(schedule, "every"))
        return final && steps_at(schedule, time) == final->real;
    return !at || changes_before(schedule, time) == (double)lk_attr_count(at);
}
