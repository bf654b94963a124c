/* Stored models, through the public API. */
#include "base/file.h"
#include "base/half.h"
#include "lockstep/lockstep.h"
#include "tests/unit/support/check.h"

#include <stdio.h>

static const char PATH[] = "test_models.file";
static const float WEIGHT[] = {1, 2, 3, 4};

/* relu(weight x + bias), with the layer's name. */
static lk_var layer_named(const char *name, lk_graph **graph)
{
    expect_ok(lk_graph_create(NULL, graph));
    lk_var x = lk_input(*graph, "x", "shape: 2");
    return lk_apply1("relu", lk_apply1("dense", x, lk_phrase_of("units: 2, name: %s", name).text),
                     NULL);
}

static void expect_output(lk_graph *model, float first, float second)
{
    lk_executor *executor;
    lk_var y = lk_model_output(model, 0);
    float got[2];
    expect_ok(lk_executor_create(&y, 1, "device: cpu", &executor));
    expect_ok(
        lk_executor_feed(executor, lk_model_input(model, 0), (float[]){2, -1.25F}, sizeof got));
    expect_ok(lk_executor_run(executor));
    expect_ok(lk_executor_fetch(executor, 0, got, sizeof got));
    expect(got[0] == first && got[1] == second, "got %g and %g", got[0], got[1]);
    lk_executor_destroy(executor);
}

static void either_format_loads_from_memory_by_its_content(void **state)
{
    (void)state;
    lk_graph *graph, *whole, *cut;
    lk_var y = layer_named("fc", &graph);
    expect_ok(lk_parameter_write(lk_graph_find(graph, "fc.weight"), WEIGHT, sizeof WEIGHT));
    for (int is_onnx = 0; is_onnx < 2; is_onnx++) {
        set_row(is_onnx ? "ONNX" : "native");
        lk_bytes bytes = {0};
        expect_ok(is_onnx ? lk_model_export(&y, 1, PATH, NULL) : lk_model_save(&y, 1, PATH));
        expect_ok(lk_file_read(PATH, SIZE_MAX, &bytes));
        expect_failure(lk_model_load_memory(bytes.items, bytes.count / 2, &whole), LK_ERR_DATA,
                       "truncated");
        expect_failure(
            lk_model_load_memory_with(bytes.items, bytes.count, "shapes: {y: [-1, 2]}", &cut),
            LK_ERR_ARGUMENT, "no input 'y'");
        expect_true(!whole && !cut);
        expect_ok(lk_model_load_memory(bytes.items, bytes.count, &whole));
        expect_ok(lk_model_load_memory_with(bytes.items, bytes.count, "outputs: fc", &cut));
        free(bytes.items);
        expect_true(lk_model_input_count(whole) == 1);
        expect_text(lk_var_name(lk_model_input(whole, 0)), "x");
        expect_failure(lk_var_status(lk_model_input(whole, 1)), LK_ERR_ARGUMENT, "no input 1");
        expect_output(whole, 0, 1);
        expect_output(cut, -0.5F, 1);
        lk_graph_destroy(whole);
        lk_graph_destroy(cut);
    }
    lk_graph_destroy(graph);
    remove(PATH);
}

static void keep_line(void *phrase, const char *line)
{
    *(lk_phrase *)phrase = lk_phrase_of("%s", line);
}

static void weights_go_by_name_or_change_nothing(void **state)
{
    (void)state;
    lk_graph *from, *into;
    lk_var source = layer_named("fc", &from), target = layer_named("head", &into);
    lk_var weight = lk_graph_find(into, "head.weight");
    float before[4], after[4];
    lk_phrase warning = {""};
    expect_ok(lk_parameter_write(lk_graph_find(from, "fc.weight"), WEIGHT, sizeof WEIGHT));
    expect_ok(lk_model_save_weights(&source, 1, PATH, "rename: {net.: ''}"));
    expect_ok(lk_parameter_read(weight, before, sizeof before));

    const char *one = "rename: {net.fc.weight: head.weight}";
    expect_failure(lk_model_load_weights(&target, 1, PATH, one, NULL, NULL), LK_ERR_MISMATCH,
                   "missing: head.bias; unexpected: net.fc.bias");
    expect_ok(lk_parameter_read(weight, after, sizeof after));
    assert_memory_equal(before, after, sizeof after);

    expect_ok(lk_model_load_weights(&target, 1, PATH, lk_phrase_of("%s, strict: false", one).text,
                                    keep_line, &warning));
    expect_true(strstr(warning.text, "missing: head.bias"));
    expect_ok(lk_parameter_read(weight, after, sizeof after));
    assert_memory_equal(WEIGHT, after, sizeof after);
    expect_ok(lk_model_load_weights(&target, 1, PATH, "rename: {net.fc: head}", NULL, NULL));
    lk_graph_destroy(from);
    lk_graph_destroy(into);
    remove(PATH);
}

static void halves_round_to_the_nearest_even(void **state)
{
    (void)state;
    enum { INFINITE = 0x7c00, SIGN = 0x8000 };
    expect_true(lk_from_half(0x3c00) == 1 && lk_from_half(1) == 0x1p-24);
    for (int bits = 0; bits < INFINITE; bits++) {
        set_row("%04x", bits);
        double value = lk_from_half((uint16_t)bits);
        double tie =
            (value + (bits + 1 < INFINITE ? lk_from_half((uint16_t)(bits + 1)) : 65536)) / 2;
        expect_true(lk_to_half(value) == bits && lk_to_half(-value) == (bits | SIGN));
        expect_true(lk_to_half(tie) == bits + bits % 2);
        expect_true(lk_to_half(nextafter(tie, 0)) == bits);
        expect_true(lk_to_half(nextafter(tie, INFINITY)) == bits + 1);
    }
    expect_true(isnan(lk_from_half(lk_to_half(NAN))));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(either_format_loads_from_memory_by_its_content),
        UNIT_TEST(weights_go_by_name_or_change_nothing),
        UNIT_TEST(halves_round_to_the_nearest_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
