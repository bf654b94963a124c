#include "base/options.h"

#include "base/yaml.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static const char *const expectations[] = {
    [LK_OPTION_BOOL] = "true or false",
    [LK_OPTION_INT] = "a whole number",
    [LK_OPTION_WHOLE] = "a whole number, 0 or more",
    [LK_OPTION_COUNT] = "a whole number, 1 or more",
    [LK_OPTION_REAL] = "a finite number",
    [LK_OPTION_EXTENDED] = "a finite number, inf or -inf",
    [LK_OPTION_NON_NEGATIVE] = "a number, 0 or more",
    [LK_OPTION_POSITIVE] = "a number above 0",
    [LK_OPTION_FRACTION] = "a number from 0 up to, but not including, 1",
    [LK_OPTION_SHARE] = "a number from 0 to 1",
    [LK_OPTION_DURATION] = "a time such as 90s, 5m or 2h, or a number above 0",
    [LK_OPTION_TEXT] = "text",
    [LK_OPTION_MAP] = "a mapping of the form {key: value, ...}",
};

/* 0 if it is no duration. */
static double seconds_of(const lk_attr *value)
{
    static const struct {
        const char *suffix;
        double seconds;
    } units[] = {{"ms", 1e-3}, {"s", 1}, {"m", 60}, {"min", 60}, {"h", 3600}, {"d", 86400}};
    if (value->kind != LK_ATTR_TEXT)
        return lk_attr_is_number(value) ? value->real : 0;
    char *suffix;
    double number = lk_parse_real(value->text, &suffix);
    for (size_t i = 0; i < LK_COUNT(units); i++)
        if (strcmp(suffix + (*suffix == ' '), units[i].suffix) == 0)
            return number * units[i].seconds;
    return 0;
}

double lk_get_seconds(const lk_attr *map, const char *key)
{
    const lk_attr *value = lk_attr_get(map, key);
    return value ? seconds_of(value) : 0;
}

static bool accept_bool(lk_attr *value)
{
    const char *word = value->kind == LK_ATTR_TEXT ? value->text : "";
    bool yes = !strcasecmp(word, "yes") || !strcasecmp(word, "on");
    if (yes || !strcasecmp(word, "no") || !strcasecmp(word, "off")) {
        value->kind = LK_ATTR_BOOL;
        value->integer = yes;
    }
    return value->kind == LK_ATTR_BOOL;
}

static bool accept_whole(lk_attr *value, int64_t least)
{
    if (value->kind == LK_ATTR_REAL && fabs(value->real) < 0x1p53 &&
        value->real == floor(value->real)) {
        value->kind = LK_ATTR_INT;
        value->integer = (int64_t)value->real;
    }
    return value->kind == LK_ATTR_INT && value->integer >= least;
}

static bool accept_real(lk_attr *value)
{
    if (!lk_attr_is_number(value) || !isfinite(value->real))
        return false;
    value->kind = LK_ATTR_REAL;
    return true;
}

static bool accept_infinity(lk_attr *value)
{
    const char *word = value->kind == LK_ATTR_TEXT ? value->text : "";
    if (strcmp(word + (*word == '-'), "inf") == 0)
        value->real = *word == '-' ? -INFINITY : INFINITY;
    char *text = isinf(value->real) ? lk_format(value->real < 0 ? "-inf" : "inf") : NULL;
    if (!text)
        return false;
    free(value->text);
    value->text = text;
    value->kind = LK_ATTR_TEXT;
    return true;
}

static bool accept(lk_attr *value, lk_option_type type)
{
    switch (type) {
    case LK_OPTION_BOOL:
        return accept_bool(value);
    case LK_OPTION_INT:
        return accept_whole(value, INT64_MIN);
    case LK_OPTION_WHOLE:
        return accept_whole(value, 0);
    case LK_OPTION_COUNT:
        return accept_whole(value, 1);
    case LK_OPTION_REAL:
        return accept_real(value);
    case LK_OPTION_EXTENDED:
        return accept_real(value) || accept_infinity(value);
    case LK_OPTION_NON_NEGATIVE:
        return accept_real(value) && value->real >= 0;
    case LK_OPTION_POSITIVE:
        return accept_real(value) && value->real > 0;
    case LK_OPTION_FRACTION:
        return accept_real(value) && value->real >= 0 && value->real < 1;
    case LK_OPTION_SHARE:
        return accept_real(value) && value->real >= 0 && value->real <= 1;
    case LK_OPTION_DURATION:
        return seconds_of(value) > 0 && isfinite(seconds_of(value));
    case LK_OPTION_TEXT: /* a name or a path may look like a number */
        if (!value->text || !*value->text || value->kind == LK_ATTR_NULL)
            return false;
        value->kind = LK_ATTR_TEXT;
        return true;
    case LK_OPTION_MAP:
        return value->kind == LK_ATTR_MAP;
    default:
        return type == LK_OPTION_ANY;
    }
}

static bool is_quoted_number(const lk_attr *value)
{
    lk_attr *unquoted = value->kind == LK_ATTR_TEXT ? lk_yaml_plain_scalar(value->text) : NULL;
    bool is_number = unquoted && lk_attr_is_number(unquoted);
    lk_attr_free(unquoted);
    return is_number;
}

static lk_status check_scalar(lk_attr *value, const lk_option *option, const char *owner)
{
    lk_phrase words = lk_phrase_of("%s", option->words ? option->words : "");
    lk_hint hint = {.wrong = value->kind == LK_ATTR_TEXT ? value->text : ""};
    char *rest;
    for (char *word = strtok_r(words.text, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        if (strcmp(word, hint.wrong) == 0)
            return LK_OK;
        lk_hint_offer(&hint, word);
    }
    if (accept(value, option->type))
        return LK_OK;

    lk_phrase wanted = {""};
    if (option->type != LK_OPTION_WORD)
        lk_phrase_add(&wanted, "%s%s", expectations[option->type], hint.count ? ", or " : "");
    lk_phrase_add(&wanted, "%s%s", hint.count > 1 ? "one of " : "", hint.choices.text);
    if (option->list_limit)
        lk_phrase_add(&wanted, ", or a list of such");
    if (option->type >= LK_OPTION_INT && option->type <= LK_OPTION_COUNT &&
        fabs(value->real) >= 0x1p53)
        lk_phrase_add(&wanted, ", written out and below 2^63");
    if (is_quoted_number(value))
        lk_phrase_add(&wanted, "; remove the quotes");
    return lk_fail_at(LK_ERR_ARGUMENT, value->place, "'%s' of %s is %s, but must be %s%s%s",
                      option->name, owner, lk_attr_phrase(value).text, wanted.text,
                      hint.nearest ? "; " : "", hint.nearest ? lk_hint_text(&hint).text : "");
}

static lk_status check_value(lk_attr *value, const lk_option *option, const char *owner)
{
    if (value->kind != LK_ATTR_LIST || !option->list_limit)
        return check_scalar(value, option, owner);
    if (value->children.count > (size_t)option->list_limit)
        return lk_fail_at(LK_ERR_ARGUMENT, value->place,
                          "'%s' of %s is %s, but may have at most %d entries", option->name, owner,
                          lk_attr_phrase(value).text, option->list_limit);
    for (size_t i = 0; i < value->children.count; i++)
        LK_TRY(check_scalar(value->children.items[i], option, owner));
    return LK_OK;
}

bool lk_options_have(const lk_option *table, const char *name)
{
    for (const lk_option *option = table; option && option->name; option++)
        if (strcmp(option->name, name) == 0)
            return true;
    return false;
}

static lk_status check_key(const lk_attr *entry, const lk_option *const tables[], const char *owner)
{
    for (const lk_option *const *table = tables; *table; table++)
        if (lk_options_have(*table, entry->key))
            return LK_OK;
    lk_hint hint = {.wrong = entry->key};
    for (const lk_option *const *table = tables; *table; table++)
        for (const lk_option *option = *table; option->name; option++)
            lk_hint_offer(&hint, option->name);
    return lk_fail_at(
        LK_ERR_ARGUMENT, entry->place, "unknown key '%s' in %s; %s", entry->key, owner,
        strchr(entry->key, ':') ? "put a space after the colon" : lk_hint_text(&hint).text);
}

/* Leaves the option's entry at `*position`, which it advances, unless the option stays absent. */
static lk_status settle(lk_attr *map, const lk_option *option, const char *owner, size_t *position)
{
    lk_attr *value = lk_attr_get(map, option->name);
    if (!value && !option->fallback)
        return lk_fail_at(LK_ERR_ARGUMENT, map->place, "%s needs '%s': %s", owner, option->name,
                          option->doc);
    if (!value && strcmp(option->fallback, "null") == 0) {
        lk_attr_remove(map, option->name);
        return LK_OK;
    }
    if (!value) {
        LK_TRY(lk_yaml_parse_value(map->place, option->fallback, &value));
        value->is_default = true;
        LK_TRY(lk_attr_put(map, option->name, value));
    }
    lk_attr **entries = map->children.items;
    for (size_t i = *position; i < map->children.count; i++) {
        if (entries[i] == value) {
            entries[i] = entries[*position];
            entries[(*position)++] = value;
            break;
        }
    }
    return check_value(value, option, owner);
}

static lk_status require_map(const lk_attr *map, const char *owner)
{
    if (map->kind == LK_ATTR_MAP)
        return LK_OK;
    return lk_fail_at(LK_ERR_ARGUMENT, map->place, "%s is %s, but must be %s", owner,
                      lk_attr_phrase(map).text, expectations[LK_OPTION_MAP]);
}

lk_status lk_options_check_all(lk_attr *map, const lk_option *const tables[], const char *owner)
{
    LK_TRY(require_map(map, owner));
    for (size_t i = 0; i < map->children.count; i++)
        LK_TRY(check_key(map->children.items[i], tables, owner));
    size_t position = 0;
    for (const lk_option *const *table = tables; *table; table++)
        for (const lk_option *option = *table; option->name; option++)
            LK_TRY(settle(map, option, owner, &position));
    return LK_OK;
}

lk_status lk_options_check(lk_attr *map, const lk_option *table, const char *owner)
{
    return lk_options_check_all(map, (const lk_option *const[]){table, NULL}, owner);
}

lk_status lk_options_parse(const char *text, lk_attr **out)
{
    if (!text)
        return (*out = lk_attr_new(LK_ATTR_MAP)) ? LK_OK : LK_ERR_NOMEM;
    *out = NULL;
    char *braced = lk_format(text[strspn(text, " \t\r\n")] == '{' ? "%s" : "{%s\n}", text);
    lk_status status = braced ? lk_yaml_parse_value(NULL, braced, out) : LK_ERR_NOMEM;
    free(braced);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "options \"%s\"", text);
}

lk_status lk_options_read(const char *text, const lk_option *table, const char *owner,
                          lk_attr **out)
{
    LK_TRY(lk_options_parse(text, out));
    lk_status status = lk_options_check(*out, table, owner);
    if (status != LK_OK) {
        lk_attr_free(*out);
        *out = NULL;
    }
    return status;
}

lk_status lk_options_select(const lk_attr *map, const char *key, const char *noun,
                            const char *(*name_at)(size_t), size_t count, size_t *index)
{
    LK_TRY(require_map(map, lk_phrase_of("the %s", noun).text));
    for (*index = 0; *index < count; ++*index)
        if (lk_text_is(map, key, name_at(*index)))
            return LK_OK;
    const lk_attr *given = lk_attr_get(map, key);
    lk_hint hint = {.wrong = given && given->text ? given->text : ""};
    for (size_t i = 0; i < count; i++)
        lk_hint_offer(&hint, name_at(i));
    if (!given)
        return lk_fail_at(LK_ERR_ARGUMENT, map->place, "the %s %s needs '%s'; %s", noun,
                          lk_attr_phrase(map).text, key, lk_hint_text(&hint).text);
    return lk_fail_at(LK_ERR_ARGUMENT, given->place, "unknown %s %s for a %s; %s", key,
                      lk_attr_phrase(given).text, noun, lk_hint_text(&hint).text);
}
