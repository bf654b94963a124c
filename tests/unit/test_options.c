/* Option tables, and comparing the trees that they leave. */
#include "base/json.h"
#include "base/options.h"
#include "base/yaml.h"
#include "tests/unit/support/check.h"

static void each_type_takes_its_values_and_no_others(void **state)
{
    static const struct {
        lk_option_type type;
        const char *good, *bad, *says; /* lists of values */
    } cases[] = {
        {LK_OPTION_BOOL, "[true, False, yes, OFF]", "[1, maybe]", "true or false"},
        {LK_OPTION_INT, "[-3, 0, 1e3, 2.0]", "[1.5, '3', true, 1e19, .nan]", "a whole number"},
        {LK_OPTION_WHOLE, "[0, 9223372036854775807]", "[-1, 9223372036854775808]", "0 or more"},
        {LK_OPTION_COUNT, "[1]", "[0, [1]]", "1 or more"},
        {LK_OPTION_REAL, "[-1, 1e-3]", "[.inf, .nan, 1e999, fast, true]", "a finite number"},
        {LK_OPTION_NON_NEGATIVE, "[0, 5.5]", "[-1e-9]", "0 or more"},
        {LK_OPTION_POSITIVE, "[1e-300]", "[0]", "above 0"},
        {LK_OPTION_FRACTION, "[0, 0.999]", "[1, -0.1]", "not including, 1"},
        {LK_OPTION_SHARE, "[0, 1]", "[1.001, -0.1]", "from 0 to 1"},
        {LK_OPTION_DURATION, "[90s, 1.5 h, 3]", "[0s, -1s, s, 5 weeks, infs, nans, true]", "90s"},
        {LK_OPTION_TEXT, "[abc, 007, 1.50]", "['', [a], {a: b}]", "must be text"},
        {LK_OPTION_MAP, "[{}, {a: 1}]", "[[], a]", "a mapping"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        const lk_option table[] = {{"x", cases[i].type}, {0}};
        for (int good = 0; good < 2; good++) {
            lk_attr *values;
            expect_ok(lk_yaml_parse_value(NULL, good ? cases[i].good : cases[i].bad, &values));
            for (size_t k = 0; k < lk_attr_count(values); k++) {
                set_row("%s: %s", cases[i].says, lk_attr_phrase(lk_attr_item(values, k)).text);
                lk_attr *map = lk_attr_new(LK_ATTR_MAP);
                expect_ok(lk_attr_put(map, "x", lk_attr_copy(lk_attr_item(values, k))));
                if (good)
                    expect_ok(lk_options_check(map, table, "it"));
                else
                    expect_failure(lk_options_check(map, table, "it"), LK_ERR_ARGUMENT,
                                   cases[i].says);
                lk_attr_free(map);
            }
            lk_attr_free(values);
        }
    }
}

static const lk_option learner[] = {
    {"rate", LK_OPTION_POSITIVE, NULL, "the step size", "auto", 2},
    {"steps", LK_OPTION_COUNT, "10"},
    {"mode", LK_OPTION_WORD, "ordered", NULL, "ordered native"},
    {"shuffle", LK_OPTION_BOOL, "null"},
    {"name", LK_OPTION_TEXT, "null"},
    {"every", LK_OPTION_DURATION, "null"},
    {0},
};

static void checked_options_have_one_form(void **state)
{
    static const struct {
        const char *options, *json;
    } cases[] = {
        {"rate: 1", "{\"rate\":1.0,\"steps\":10,\"mode\":\"ordered\"}"},
        {" {shuffle: null, steps: ~, rate: auto}",
         "{\"rate\":\"auto\",\"steps\":10,\"mode\":\"ordered\"}"},
        {"name: 007, shuffle: on, mode: native, steps: 1e2, rate: [2, 0.5] # note",
         "{\"rate\":[2.0,0.5],\"steps\":100,\"mode\":\"native\",\"shuffle\":true,\"name\":"
         "\"007\"}"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].options);
        lk_attr *map;
        lk_bytes json = {0};
        expect_ok(lk_options_read(cases[i].options, learner, "the learner", &map));
        expect_ok(lk_json_write(map, false, &json));
        expect_text(json.items, cases[i].json);
        lk_attr_free(map);
        free(json.items);
    }
}

static void a_mistake_gets_its_place_its_value_and_a_fix(void **state)
{
    static const struct {
        const char *yaml, *says;
    } cases[] = {
        {"steps: 1", "f:1: the learner needs 'rate': the step size"},
        {"rate: 1\nstpes: 2", "f:2: unknown key 'stpes' in the learner; did you mean 'steps'?"},
        {"learning_rate: 1", "did you mean 'rate'?"},
        {"colour: 1", "choose from rate, steps, mode, shuffle, name, every"},
        {"{rate:1}", "put a space after the colon"},
        {"rate: 1\nmode: natve",
         "f:2: 'mode' of the learner is 'natve', but must be one of ordered, native; did you mean "
         "'native'?"},
        {"rate:\n- 1\n- -2", "f:3: 'rate' of the learner is -2, but must be a number above 0, or"},
        {"rate: [1, 2, 3]", "is [1, 2, 3], but may have at most 2"},
        {"[1]", "the learner is [1], but must be a mapping"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_attr *map;
        expect_ok(lk_yaml_parse_file("f", cases[i].yaml, strlen(cases[i].yaml), &map));
        expect_failure(lk_options_check(map, learner, "the learner"), LK_ERR_ARGUMENT,
                       cases[i].says);
        lk_attr_free(map);
    }
}

static void durations_are_in_seconds(void **state)
{
    static const struct {
        const char *text;
        double seconds;
    } cases[] = {{"250ms", 0.25}, {"90s", 90},    {"5m", 300}, {"2 min", 120},
                 {"1.5h", 5400},  {"2d", 172800}, {"7", 7}};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].text);
        lk_attr *map;
        expect_ok(lk_options_read(lk_phrase_of("rate: 1, every: %s", cases[i].text).text, learner,
                                  "the learner", &map));
        expect_true(lk_get_seconds(map, "every") == cases[i].seconds);
        lk_attr_free(map);
    }
}

static void a_difference_is_found_and_named(void **state)
{
    static const struct {
        const char *was, *now, *where;
    } cases[] = {
        {"{a: 1, b: [x, .nan], c: null}", "{b: [x, .nan], a: 1.0}", NULL},
        {"{a: {b: [1, 2]}}", "{a: {b: [1, 3]}}", "a.b.1 was 2 and is now 3"},
        {"{a: [1]}", "{a: [1, 2]}", "a was [1] and is now [1, 2]"},
        {"{a: 1}", "{a: '1'}", "a was 1 and is now '1'"},
        {"{a: 1}", "{a: true}", "a was 1 and is now true"},
        {"{a: 1}", "{}", "a was 1 and is now nothing"},
        {"{}", "{a: {b: c}}", "a was nothing and is now {b: 'c'}"},
        {"{a: 9007199254740992}", "{a: 9007199254740993}",
         "a was 9007199254740992 and is now 9007199254740993"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s and %s", cases[i].was, cases[i].now);
        lk_attr *was, *now;
        lk_phrase where = {""};
        expect_ok(lk_yaml_parse_value(NULL, cases[i].was, &was));
        expect_ok(lk_yaml_parse_value(NULL, cases[i].now, &now));
        expect_true(lk_attr_differs(was, now, &where) == (cases[i].where != NULL));
        expect_text(where.text, cases[i].where ? cases[i].where : "");
        lk_attr_free(was);
        lk_attr_free(now);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(each_type_takes_its_values_and_no_others),
        UNIT_TEST(checked_options_have_one_form),
        UNIT_TEST(a_mistake_gets_its_place_its_value_and_a_fix),
        UNIT_TEST(durations_are_in_seconds),
        UNIT_TEST(a_difference_is_found_and_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
