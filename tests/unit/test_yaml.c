/* YAML and JSON, to attributes and back. Trees are compared as compact JSON. */
#include "base/json.h"
#include "base/yaml.h"
#include "tests/unit/support/check.h"

static lk_status parse(const char *text, lk_attr **out)
{
    return lk_yaml_parse_file("job.yaml", text, strlen(text), out);
}

static void expect_json(const lk_attr *attr, const char *want)
{
    lk_bytes json = {0};
    expect_ok(lk_json_write(attr, false, &json));
    expect_text(json.items, want);
    free(json.items);
}

static const struct {
    const char *name, *yaml, *json;
} documents[] = {
    {"block and flow", "a:\n  - 1\n  - {b: [2, c]}\n", "{\"a\":[1,{\"b\":[2,\"c\"]}]}"},
    {"keys keep their order", "{z: 1, a: 2}", "{\"z\":1,\"a\":2}"},
    {"nulls and bools", "[~, null, True, false, {a: }]", "[null,null,true,false,{\"a\":null}]"},
    {"whole numbers", "[-7, +7, 010, 0x1F, 0o17, 9223372036854775807]",
     "[-7,7,10,31,15,9223372036854775807]"},
    {"reals", "[.5, -2., 1e3, 25e-2, 1e22]", "[0.5,-2.0,1000.0,0.25,1e22]"},
    {"text like numbers", "[1e, 0x, 0o8, 0x1p3, 1.2.3, inf, nan, 90s, no, .]",
     "[\"1e\",\"0x\",\"0o8\",\"0x1p3\",\"1.2.3\",\"inf\",\"nan\",\"90s\",\"no\",\".\"]"},
    {"quotes and tags", "['1', \"true\", !!str 2.5, '', 'null']",
     "[\"1\",\"true\",\"2.5\",\"\",\"null\"]"},
    {"awkward text", "['a: b', '#c', ' d', \"e\\nf\", '*g', '[', é]",
     "[\"a: b\",\"#c\",\" d\",\"e\\nf\",\"*g\",\"[\",\"é\"]"},
    {"empty collections", "{a: [], b: {}}", "{\"a\":[],\"b\":{}}"},
    {"Windows line ends", "a: 1\r\nb: two\r\n", "{\"a\":1,\"b\":\"two\"}"},
    {"document markers", "%YAML 1.1\n---\na: 1\n...\n---\n", "{\"a\":1}"},
    {"aliases", "{a: &x [1, &y 2], b: *x, c: [*y]}", "{\"a\":[1,2],\"b\":[1,2],\"c\":[2]}"},
    {"an anchor set again", "[&x 1, *x, &x 2, *x]", "[1,1,2,2]"},
    {"own keys beat merged ones", "[&m {a: 1, b: 2}, {<<: *m, a: 3}]",
     "[{\"a\":1,\"b\":2},{\"a\":3,\"b\":2}]"},
    {"the first merged map wins", "{<<: [{a: 1}, {a: 2, b: 3}]}", "{\"a\":1,\"b\":3}"},
    {"a merge within a merge", "{<<: {<<: {a: 1}, b: 2}}", "{\"b\":2,\"a\":1}"},
};

static void documents_parse(void **state)
{
    (void)state;
    for (size_t i = 0; i < LK_COUNT(documents); i++) {
        set_row("%s", documents[i].name);
        lk_attr *attr;
        expect_ok(parse(documents[i].yaml, &attr));
        expect_json(attr, documents[i].json);
        lk_attr_free(attr);
    }
}

static void documents_survive_the_writer(void **state)
{
    (void)state;
    for (size_t i = 0; i < LK_COUNT(documents); i++) {
        set_row("%s", documents[i].name);
        lk_attr *attr, *again;
        lk_bytes text = {0};
        expect_ok(lk_json_parse(documents[i].json, strlen(documents[i].json), &attr));
        expect_ok(lk_yaml_write(attr, &text));
        expect_ok(parse(text.items, &again));
        expect_json(again, documents[i].json);
        lk_attr_free(attr);
        lk_attr_free(again);
        free(text.items);
    }
}

static void reals_are_written_short_and_read_back_exactly(void **state)
{
    static const struct {
        double value;
        const char *text;
    } cases[] = {
        {0.1, "[0.1]\n"},         {3, "[3.0]\n"},
        {1e-5, "[1.0e-05]\n"},    {0.1 + 0.2, "[0.30000000000000004]\n"},
        {-0.0, "[-0.0]\n"},       {0x1.fffffffffffffp1023, "[1.7976931348623157e+308]\n"},
        {-INFINITY, "[-.inf]\n"}, {NAN, "[.nan]\n"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%a", cases[i].value);
        lk_attr *list = lk_attr_new(LK_ATTR_LIST), *again;
        lk_bytes text = {0};
        expect_ok(lk_attr_append(list, lk_attr_real(cases[i].value)));
        expect_ok(lk_yaml_write(list, &text));
        expect_text(text.items, cases[i].text);
        expect_ok(parse(text.items, &again));
        const lk_attr *got = lk_attr_item(again, 0);
        expect_true(got->kind == LK_ATTR_REAL);
        expect_true(isnan(cases[i].value) ? isnan(got->real) : got->real == cases[i].value);
        if (!isfinite(cases[i].value))
            expect_json(list, "[null]");
        lk_attr_free(list);
        lk_attr_free(again);
        free(text.items);
    }
}

static void a_bad_document_gets_its_line_and_a_fix(void **state)
{
    static const struct {
        const char *yaml, *says;
    } cases[] = {
        {"a: 1\nb: 2\na: 3\n", "job.yaml:3: 'a' is given twice"},
        {"a:\n\tb: 1\n", "job.yaml:2: not valid YAML"},
        {"a:\n\tb: 1\n", "indent with spaces"},
        {"a: [1, 2\nb: 3\n", "from line 1"},
        {"a: 1\nb: \x01\n", "job.yaml:2: not valid YAML"},
        {"a: 1\nb: *x\n", "job.yaml:2: the alias *x"},
        {"&x [*x]", "no complete anchor"},
        {"a: 1\n<<: 5\n", "job.yaml:2: '<<' takes a mapping, not 5"},
        {"[1]: 2\n", "job.yaml:1: a key must be a plain name"},
        {"a: 1\n---\nb: 2\n", "job.yaml:3: a second document"},
        {"a: 1\nb: \"x\\0y\"\n", "job.yaml:2: text cannot hold a NUL"},
        {"\"a\\0b\": 1\n", "job.yaml:1: text cannot hold a NUL"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_attr *attr;
        expect_failure(parse(cases[i].yaml, &attr), LK_ERR_ARGUMENT, cases[i].says);
        expect_true(!attr);
    }
}

static void entries_remember_their_lines(void **state)
{
    (void)state;
    lk_attr *job;
    expect_ok(parse("# note\nmodel:\n  layers:\n    - a\n    - b\n", &job));
    const lk_attr *layers = lk_attr_get(lk_attr_get(job, "model"), "layers");
    expect_text(lk_place_of(job, "model"), "job.yaml:2");
    expect_text(lk_place_of(job, "absent"), "job.yaml:2");
    expect_text(layers->place, "job.yaml:3");
    expect_text(lk_attr_item(layers, 1)->place, "job.yaml:5");
    lk_attr_free(job);
    expect_ok(lk_yaml_parse_value("--set", "[1,\n2]", &job));
    expect_text(lk_attr_item(job, 1)->place, "--set");
    lk_attr_free(job);
    expect_ok(parse("# only a comment\n", &job));
    expect_true(job->kind == LK_ATTR_NULL);
    lk_attr_free(job);
}

static void add(lk_bytes *text, const char *piece, int times)
{
    for (int i = 0; i < times; i++)
        expect_ok(lk_bytes_append(text, piece, strlen(piece)));
}

static void add_nested(lk_bytes *text, int depth, const char *core)
{
    add(text, "[", depth);
    add(text, core, 1);
    add(text, "]", depth);
}

static void nesting_stops_at_64_levels(void **state)
{
    static const int depths[] = {64, 65, 1000};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(depths); i++) {
        set_row("%d levels", depths[i]);
        lk_bytes text = {0}, aliased = {0};
        add_nested(&text, depths[i], "1");
        add(&aliased, "[&x ", 1);
        add_nested(&aliased, 40, "1");
        add(&aliased, ", ", 1);
        add_nested(&aliased, depths[i] - 41, "*x");
        add(&aliased, "]", 1);
        lk_attr *trees[3] = {0};
        if (depths[i] == 64) {
            expect_ok(parse(text.items, &trees[0]));
            expect_ok(parse(aliased.items, &trees[1]));
            expect_ok(lk_json_parse(text.items, text.count, &trees[2]));
        } else {
            expect_failure(parse(text.items, &trees[0]), LK_ERR_ARGUMENT, "limit is 64");
            expect_failure(parse(aliased.items, &trees[1]), LK_ERR_ARGUMENT, "limit is 64");
            expect_failure(lk_json_parse(text.items, text.count, &trees[2]), LK_ERR_DATA, "64");
        }
        for (size_t k = 0; k < LK_COUNT(trees); k++)
            lk_attr_free(trees[k]);
        free(text.items);
        free(aliased.items);
    }
}

static void aliases_cannot_multiply_without_end(void **state)
{
    (void)state;
    lk_bytes text = {0};
    add(&text, "- &a0 ", 1);
    add(&text, "x", 4000);
    for (int level = 1; level < 12; level++) {
        add(&text, lk_phrase_of("\n- &a%d [", level).text, 1);
        add(&text, lk_phrase_of("*a%d, ", level - 1).text, 10);
        add(&text, "]", 1);
    }
    lk_attr *attr;
    expect_failure(parse(text.items, &attr), LK_ERR_ARGUMENT, "aliases expand too far");
    free(text.items);
}

static void bad_json_is_refused(void **state)
{
    static const char *const cases[] = {"", "{\"a\":1,\"a\":2}", "[1,]", "[1] x", "[\"\\u0000\"]"};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i]);
        lk_attr *attr;
        expect_failure(lk_json_parse(cases[i], strlen(cases[i]), &attr), LK_ERR_DATA, "JSON");
        expect_true(!attr);
    }
}

static void only_utf8_is_written(void **state)
{
    (void)state;
    lk_attr *map = lk_attr_new(LK_ATTR_MAP);
    lk_bytes text = {0};
    expect_ok(lk_attr_put(map, "path", lk_attr_text("caf\xe9")));
    expect_failure(lk_json_write(map, true, &text), LK_ERR_ARGUMENT, "not UTF-8");
    expect_failure(lk_yaml_write(map, &text), LK_ERR_ARGUMENT, "not UTF-8");
    lk_attr_free(map);
    free(text.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(documents_parse),
        UNIT_TEST(documents_survive_the_writer),
        UNIT_TEST(reals_are_written_short_and_read_back_exactly),
        UNIT_TEST(a_bad_document_gets_its_line_and_a_fix),
        UNIT_TEST(entries_remember_their_lines),
        UNIT_TEST(nesting_stops_at_64_levels),
        UNIT_TEST(aliases_cannot_multiply_without_end),
        UNIT_TEST(bad_json_is_refused),
        UNIT_TEST(only_utf8_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
