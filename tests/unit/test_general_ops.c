/* What tests/graphs cannot show of the general ops: initial values, constants, the edges of the
 * number line, aliases, and mistakes. */
#include "base/file.h"
#include "device/value.h"
#include "lockstep/lockstep.h"
#include "tests/unit/support/check.h"

#include <unistd.h>

static lk_graph *new_graph(const char *options)
{
    lk_graph *graph;
    expect_ok(lk_graph_create(options, &graph));
    return graph;
}

static void evaluate(lk_var y, void *values, size_t bytes)
{
    lk_executor *executor;
    lk_value *value;
    expect_ok(lk_executor_create(&y, 1, NULL, &executor));
    expect_ok(lk_executor_run(executor));
    expect_ok(lk_executor_value(executor, 0, &value));
    expect_ok(lk_value_to_array(value, values, bytes));
    lk_value_destroy(value);
    lk_executor_destroy(executor);
}

/* The weight is [50, 20, 5]: fan_in is 100, and fan_out 250. */
static void initial_values_have_their_spread_and_their_bounds(void **state)
{
    enum { COUNT = 5000 };
    const struct {
        const char *init;
        double variance, bound; /* 0 for a normal distribution */
    } cases[] = {
        {"uniform", 1.0 / 3, 1},
        {"uniform, init_scale: 0.05", 0.0025 / 3, 0.05},
        {"normal", 1},
        {"truncated_normal", 0.7737, 2},
        {"xavier", 0.01, sqrt(0.03)},
        {"glorot_uniform", 2.0 / 350, sqrt(6.0 / 350)},
        {"glorot_normal", 2.0 / 350},
        {"glorot_normal, fan_in: 3, fan_out: 5", 0.25},
        {"he_uniform", 0.02, sqrt(0.06)},
        {"he_normal, init_scale: 2", 0.08},
        {"gaussian", 0.0004},
    };
    (void)state;
    double *values = new_array(COUNT, sizeof *values);
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].init);
        lk_graph *graph = new_graph("precision: float64");
        lk_var w = lk_parameter(graph, "w",
                                lk_phrase_of("shape: [50, 20, 5], init: %s", cases[i].init).text);
        expect_ok(lk_parameter_read(w, values, COUNT * sizeof *values));
        double mean = 0, variance = 0, largest = 0, deviation = sqrt(cases[i].variance);
        for (int k = 0; k < COUNT; k++) {
            mean += values[k] / COUNT;
            variance += values[k] * values[k] / COUNT;
            largest = fmax(largest, fabs(values[k]));
        }
        expect_true(fabs(mean) < 4 * deviation / sqrt(COUNT));
        expect_true(fabs(variance / cases[i].variance - 1) < 4 * sqrt(2.0 / COUNT));
        expect_true(cases[i].bound ? largest <= cases[i].bound && largest > 0.98 * cases[i].bound
                                   : largest > 3 * deviation);
        lk_graph_destroy(graph);
    }
    free(values);
}

static void bilinear_is_a_tent_on_matching_channels(void **state)
{
    static const float rows[] = {0.25F, 0.75F, 0.75F, 0.25F}, columns[] = {0.5F, 1, 0.5F};
    (void)state;
    float values[48];
    lk_graph *graph = new_graph(NULL);
    expect_ok(lk_parameter_read(lk_parameter(graph, "w", "shape: [2, 2, 4, 3], init: bilinear"),
                                values, sizeof values));
    for (int i = 0; i < 48; i++)
        expect_true(values[i] == (i < 12 || i >= 36 ? rows[i / 3 % 4] * columns[i % 3] : 0));
    lk_graph_destroy(graph);
}

static void a_layer_passes_init_to_its_weights_alone(void **state)
{
    static const char *const cases[][2] = {{"dense", "units: 2"},
                                           {"embedding", "units: 2"},
                                           {"lstm", "units: 2"},
                                           {"conv", "filters: 2, kernel: 1"}};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i][0]);
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", "shape: [2, 1, 1], sequence: true");
        expect_ok(lk_var_status(
            lk_apply1(cases[i][0], x, lk_phrase_of("%s, init: 3", cases[i][1]).text)));
        for (size_t k = 0; k < lk_graph_parameter_count(graph); k++) {
            lk_var parameter = lk_graph_parameter(graph, k);
            float values[16];
            lk_shape shape;
            expect_ok(lk_var_type(parameter, NULL, &shape, NULL));
            expect_ok(lk_parameter_read(parameter, values,
                                        (size_t)lk_shape_count(&shape) * sizeof *values));
            expect_true(values[1] == (strstr(lk_var_name(parameter), "weight") ? 3 : 0));
        }
        lk_graph_destroy(graph);
    }
}

static void constants_and_aliases_survive_a_model_file(void **state)
{
    (void)state;
    char path[] = "/tmp/lockstep-constants-XXXXXX";
    expect_true(close(mkstemp(path)) == 0);
    lk_graph *graph = new_graph(NULL);
    lk_var table = lk_apply0("constant", graph, "value: [1, 0, -.inf, 4], shape: [2, 2]");
    lk_var y =
        lk_apply("ElementSelect", (lk_var[]){table, table, lk_constant(graph, INFINITY)}, 3, NULL);
    y = lk_apply2("Plus", y, lk_apply0("constant", graph, "value: 10, shape: 2"), NULL);
    expect_ok(lk_model_save(&y, 1, path));
    lk_graph_destroy(graph);

    lk_bytes file = {0};
    expect_ok(lk_file_read(path, SIZE_MAX, &file));
    expect_true(memmem(file.items, file.count, "where", 5) &&
                !memmem(file.items, file.count, "Select", 6));
    free(file.items);
    float values[4];
    expect_ok(lk_model_load(path, &graph));
    evaluate(lk_model_output(graph, 0), values, sizeof values);
    expect_true(values[0] == 11 && values[1] == INFINITY && values[2] == -INFINITY &&
                values[3] == 14);
    lk_graph_destroy(graph);
    unlink(path);
}

static void the_edges_are_ieee(void **state)
{
    static const struct {
        const char *op, *a, *b;
        float want;
    } cases[] = {
        {"reciprocal", "0", NULL, INFINITY},
        {"round", "0.49999997", NULL, 0},
        {"round", "8388609", NULL, 8388609},
        {"round", "-inf", NULL, -INFINITY},
        {"log1p", "-1", NULL, -INFINITY},
        {"log1p", "inf", NULL, INFINITY},
        {"log1p", "-2", NULL, NAN},
        {"expm1", "-inf", NULL, -1},
        {"gelu", "inf", NULL, INFINITY},
        {"softplus", "-inf", NULL, 0},
        {"softplus", "inf", NULL, INFINITY},
        {"reduce_log_sum_exp", "-inf, -inf", NULL, -INFINITY},
        {"reduce_log_sum_exp", "inf, 1", NULL, INFINITY},
        {"log_add_exp", "-inf", "-inf", -INFINITY},
        {"pow", "0", "-1", INFINITY},
        {"pow", "-2", "3", -8},
        {"pow", "-2", "0.5", NAN},
        {"cosine_similarity", "0, 0", "1, 2", 0},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s of %s", cases[i].op, cases[i].a);
        lk_graph *graph = new_graph(NULL);
        const lk_var inputs[] = {
            lk_apply0("constant", graph, lk_phrase_of("value: [%s]", cases[i].a).text),
            lk_apply0("constant", graph,
                      lk_phrase_of("value: [%s]", cases[i].b ? cases[i].b : "0").text)};
        float got;
        evaluate(lk_apply(cases[i].op, inputs, cases[i].b ? 2 : 1, NULL), &got, sizeof got);
        expect(isnan(cases[i].want) ? isnan(got) : got == cases[i].want, "got %g", got);
        lk_graph_destroy(graph);
    }
}

#define HUGE_COUNT "9223372036854775807"

/* The inputs are by letter: x is [2, 3] and s a sequence of [3], i an int32 [], w a lone [4], and e
 * has eight axes. */
static void mistakes_are_refused(void **state)
{
    static const struct {
        const char *op, *inputs, *options, *says;
    } cases[] = {
        {"matmul", "xx", NULL, "cannot be multiplied"},
        {"matmul", "xs", NULL, "sequence_broadcast_as"},
        {"matmul", "xi", NULL, "cast it"},
        {"matmul", "xw", "output_rank: " HUGE_COUNT, "must end with"},
        {"matmul", "xx", "output_rank: 1, transpose_a: true", "not both"},
        {"quantized_matmul", "ww", "shift_a: " HUGE_COUNT, "no bits"},
        {"lookup_table", "xi", NULL, "must be [classes, units]"},
        {"cosine_similarity", "xw", NULL, "same shape"},
        {"cosine_similarity", "ii", NULL, "cast it"},
        {"cosine_similarity_with_negatives", "ww", "negatives: 1", "no others"},
        {"cosine_similarity_with_negatives", "xx", "negatives: " HUGE_COUNT, "no memory"},
        {"top_k", "x", "k: 4", "fewer values"},
        {"cumsum", "x", "axis: 2", "has 2 axes"},
        {"reduce_min", "x", "axes: [0, 5]", "has 2 axes"},
        {"sum_all", "i", NULL, "cast it"},
        {"gelu", "i", NULL, "cast it"},
        {"gather", "ii", NULL, "has 0 axes"},
        {"gather", "ex", NULL, "more than 8 axes"},
        {"gather", "xs", NULL, "sequence_broadcast_as"},
        {"one_hot", "e", "classes: 2", "no room"},
        {"one_hot", "i", "classes: " HUGE_COUNT, "no memory"},
        {"diagonal", "x", NULL, "square"},
        {"tile", "x", "copies: " HUGE_COUNT, "no memory"},
        {"pad", "x", "before: 1, after: 1", "each of the 2 axes"},
        {"pad", "w", "before: 4, after: 0, mode: reflect", "only 3 values"},
        {"pad", "w", "before: 1, after: 0, mode: reflect, value: 1", "mode: constant"},
        {"pad", "w", "before: " HUGE_COUNT ", after: " HUGE_COUNT, "no memory"},
        {"swap_axes", "x", "axes: [0, 2]", "two axes"},
        {"swap_axes", "x", "axes: [0, -9]", "two axes"},
        {"slice", "x", "stride: 0", "may not be 0"},
        {"slice", "x", "axis: [0, 1], begin: [1]", "names 2"},
        {"reshape", "x", "shape: 6, begin_axis: 2, end_axis: 1", "in order"},
        {"reshape", "e", "shape: [1, 1], end_axis: 1", "at most 8"},
        {"concat", "xw", "axis: 0", "differ only along"},
        {"concat", "xx", "axis: -9", "count them"},
        {"sequence_reshape", "s", "size: 2", "must divide"},
        {"sequence_reshape", "x", "size: 2", "not a sequence"},
        {"random_uniform_like", "x", "low: 2", "above 'high'"},
        {"random_normal", "x", "shape: 2", "takes 0 inputs"},
        {"random_sample", "x", "count: 1", "must be a vector"},
        {"random_sample", "w", "count: 4, duplicates: false", "fewer classes"},
        {"random_sample", "w", "count: " HUGE_COUNT, "no memory"},
        {"constant", "", "value: [1, 2], shape: 3", "2 are listed"},
        {"constant", "", "value: []", "1 or more"},
        {"constant", "", "value: .nan", "inf or -inf"},
        {"parameter", "", "shape: 2, init: [1, normal]", "only numbers"},
        {"parameter", "", "shape: [2, 2], init: bilinear", "window"},
        {"parameter", "", "shape: 2, init: 1, init_scale: 2", "only with a random"},
        {"dense", "x", "units: 2, init: he", "he_normal"},
        {"Combine", "x", NULL, "lk_combine()"},
    };
    static const char letters[] = "xsiwe";
    (void)state;
    lk_graph *graph = new_graph(NULL);
    const lk_var all[] = {
        lk_input(graph, "x", "shape: [2, 3]"), lk_input(graph, "s", "shape: 3, sequence: true"),
        lk_input(graph, "i", "shape: [], type: int32"), lk_parameter(graph, "w", "shape: 4"),
        lk_input(graph, "e", "shape: [1, 1, 1, 1, 1, 1, 1, 2]")};
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s: %s", cases[i].op, cases[i].says);
        lk_var inputs[2] = {0};
        size_t count = strlen(cases[i].inputs);
        for (size_t k = 0; k < count; k++)
            inputs[k] = all[strchr(letters, cases[i].inputs[k]) - letters];
        lk_var y = count ? lk_apply(cases[i].op, inputs, count, cases[i].options)
                         : lk_apply0(cases[i].op, graph, cases[i].options);
        expect_true(lk_var_status(y) != LK_OK);
        expect(strstr(lk_last_error(), cases[i].says), "it says: %s", lk_last_error());
    }
    expect_true(lk_apply0("constant", NULL, "value: 1") == NULL);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(initial_values_have_their_spread_and_their_bounds),
        UNIT_TEST(bilinear_is_a_tent_on_matching_channels),
        UNIT_TEST(a_layer_passes_init_to_its_weights_alone),
        UNIT_TEST(constants_and_aliases_survive_a_model_file),
        UNIT_TEST(the_edges_are_ieee),
        UNIT_TEST(mistakes_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
