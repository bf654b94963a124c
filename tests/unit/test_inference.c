/* What a graph may leave open: unknown placeholders, inferred sizes and free axes. */
#include "tests/unit/support/run.h"

#include <unistd.h>

static void expect_shape(lk_var var, const char *want)
{
    lk_shape shape;
    expect_ok(lk_var_type(var, NULL, &shape, NULL));
    expect_text(lk_shape_text(&shape).text, want);
}

static void ops_wait_for_an_unknown_placeholder(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL), *loaded;
    lk_var a = lk_unknown(graph, "a"), b = lk_unknown(graph, "b");
    lk_var dense = lk_apply1("dense", a, "units: 1, name: layer"),
           y = lk_apply2("add", dense, b, NULL);
    lk_executor *none;
    expect_failure(lk_executor_create(&y, 1, NULL, &none), LK_ERR_ARGUMENT, "waits for an unknown");
    expect_failure(lk_var_status(lk_apply1("dense", a, "unit: 1")), LK_ERR_ARGUMENT, "units");

    lk_var x = lk_input(graph, "x", "shape: 2");
    expect_ok(lk_replace_placeholder(a, x));
    expect_shape(lk_graph_find(graph, "layer.weight"), "[1, 2]");
    expect_failure(lk_var_type(y, NULL, NULL, NULL), LK_ERR_ARGUMENT, "waits");
    expect_failure(lk_replace_placeholder(b, lk_apply1("cast", x, "type: int32")), LK_ERR_SHAPE,
                   "cast one");
    expect_ok(lk_replace_placeholder(b, x));
    expect_failure(lk_replace_placeholder(b, x), LK_ERR_ARGUMENT, "not an open placeholder");
    set_parameter(graph, "layer.weight", NUMBERS(10, 100));
    expect_numbers(compute(y, NUMBERS(1, 2), NULL), 211, 212);

    char path[] = "/tmp/lockstep-inference-XXXXXX";
    close(mkstemp(path));
    expect_ok(lk_model_save(&y, 1, path));
    expect_ok(lk_model_load(path, &loaded));
    expect_numbers(compute(lk_model_output(loaded, 0), NUMBERS(1, 2), NULL), 211, 212);
    unlink(path);
    lk_graph_destroy(loaded);
    lk_graph_destroy(graph);
}

static void a_cycle_finds_its_own_shapes(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 2, sequence: true"), gradient;
    lk_var h = lk_unknown(graph, "h"), c = lk_unknown(graph, "c");
    lk_var sum = lk_apply2("add", lk_apply1("past_value", c, NULL), x, NULL);
    lk_var y = lk_apply2("add", lk_apply1("past_value", h, NULL), sum, NULL);
    expect_ok(lk_replace_placeholder(h, y));
    expect_ok(lk_replace_placeholder(c, sum));
    expect_numbers(compute(y, NUMBERS(1, 0, 1, 0, 1, 5), NULL), 1, 0, 3, 0, 6, 5);
    expect_ok(lk_gradients(y, &x, 1, &gradient));
    expect_numbers(compute(gradient, NUMBERS(0, 0, 0, 0, 0, 0), NULL), 6, 6, 3, 3, 1, 1);

    h = lk_unknown(graph, NULL);
    y = lk_apply2("gru_cell", x, lk_apply1("past_value", h, NULL), "units: 5, name: cell");
    expect_ok(lk_replace_placeholder(h, y));
    expect_shape(h, "[5]");
    expect_shape(lk_graph_find(graph, "cell.weight_hh"), "[15, 5]");
    lk_graph_destroy(graph);
}

static void a_cycle_that_cannot_be_changes_nothing(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 2, sequence: true"), h = lk_unknown(graph, "h");
    lk_var growing = lk_apply2("concat", x, lk_apply1("past_value", h, NULL), NULL);
    expect_failure(lk_replace_placeholder(h, growing), LK_ERR_SHAPE, "never settles");
    lk_var prompt = lk_apply1("dense", lk_apply2("add", x, h, NULL), "units: 2, name: prompt");

    expect_failure(lk_replace_placeholder(h, prompt), LK_ERR_ARGUMENT, "no delay");
    expect_true(lk_graph_parameter_count(graph) == 0);
    expect_ok(lk_replace_placeholder(h, x));
    expect_shape(growing, "[4]");
    lk_graph_destroy(graph);
}

static void a_first_use_decides_a_parameters_sizes(void **state)
{
    static const struct {
        const char *op, *options, *input, *shape, *want;
    } cases[] = {
        {"add", NULL, "[3, 4]", "[-1]", "[4]"},
        {"multiply", NULL, "[3, 4]", "[-1, -1]", "[3, 4]"},
        {"dense", "units: 5, bias: false", "[3, 4]", "[5, -1]", "[5, 12]"},
        {"embedding", "units: 5", "[7]", "[-1, -1]", "[7, 5]"},
        {"conv", "filters: 2, kernel: 3, bias: false", "[4, 8, 8]", "[2, -1, 3, 3]",
         "[2, 4, 3, 3]"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].op);
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", lk_phrase_of("shape: %s", cases[i].input).text);
        lk_var w = lk_parameter(graph, "w", lk_phrase_of("shape: %s", cases[i].shape).text);
        expect_shape(w, cases[i].shape);
        expect_failure(lk_parameter_read(w, &(float){0}, sizeof(float)), LK_ERR_SHAPE, "first use");
        expect_true(lk_var_status(lk_apply2("conv", x, w, "filters: 9, kernel: 99")) != LK_OK);
        expect_ok(lk_var_status(lk_apply2(cases[i].op, x, w, cases[i].options)));
        expect_shape(w, cases[i].want);
        lk_graph_destroy(graph);
    }
}

static lk_status run_on(lk_executor *executor, lk_var x, const lk_shape *shape, lk_var other)
{
    static const float values[] = {1, 2, 3, 4, 5, 6};
    lk_value *value;
    expect_ok(lk_value_view(LK_FLOAT32, shape, values, 1, &value));
    lk_status status = lk_executor_feed_value(executor, x, value);
    if (other)
        expect_ok(lk_executor_feed_value(executor, other, value));
    lk_value_destroy(value);
    return status == LK_OK ? lk_executor_run(executor) : status;
}

static void each_run_decides_a_free_axis(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: [-1, 2]"), z = lk_input(graph, "z", "shape: [-1, 2]");
    lk_var y = lk_apply1("reduce_mean", lk_apply2("add", x, z, NULL), "axes: 0");
    lk_executor *executor;
    numbers got = {2};
    expect_shape(x, "[-1, 2]");
    expect_ok(lk_executor_create(&y, 1, NULL, &executor));
    expect_ok(run_on(executor, x, &(lk_shape){2, {3, 2}}, z));
    expect_ok(lk_executor_fetch(executor, 0, got.values, sizeof(float[2])));
    expect_numbers(got, 6, 8);
    expect_failure(run_on(executor, x, &(lk_shape){2, {2, 2}}, NULL), LK_ERR_SHAPE,
                   "sizes 2 and 3");
    expect_failure(run_on(executor, x, &(lk_shape){2, {2, 3}}, NULL), LK_ERR_SHAPE, "not [2, 3]");
    expect_ok(run_on(executor, x, &(lk_shape){2, {2, 2}}, z));
    expect_ok(lk_executor_fetch(executor, 0, got.values, sizeof(float[2])));
    expect_numbers(got, 4, 6);
    lk_executor_destroy(executor);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(ops_wait_for_an_unknown_placeholder),
        UNIT_TEST(a_cycle_finds_its_own_shapes),
        UNIT_TEST(a_cycle_that_cannot_be_changes_nothing),
        UNIT_TEST(a_first_use_decides_a_parameters_sizes),
        UNIT_TEST(each_run_decides_a_free_axis),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
