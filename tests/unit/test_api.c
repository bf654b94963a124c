/* The graph and executor calls keep their headers' promises, and misuse gets a message. */
#include "tests/unit/support/nets.h"

static void a_bad_op_says_what_is_wrong(void **state)
{
    static const struct {
        const char *op, *options, *inputs[3];
        lk_status want;
        const char *says;
    } cases[] = {
        {"dens", NULL, {"vector"}, LK_ERR_ARGUMENT, "did you mean 'dense'?"},
        {NULL, NULL, {"vector"}, LK_ERR_ARGUMENT, "unknown op"},
        {"dense", NULL, {"vector"}, LK_ERR_ARGUMENT, "needs 'units'"},
        {"dense", "unit: 3", {"vector"}, LK_ERR_ARGUMENT, "did you mean 'units'?"},
        {"dense", "units: 0", {"vector"}, LK_ERR_ARGUMENT, "is 0"},
        {"dense", "units: [3", {"vector"}, LK_ERR_ARGUMENT, "not valid YAML"},
        {"dense", "units: 3", {"indices"}, LK_ERR_SHAPE, "'indices' [4] is int32"},
        {"dense",
         "units: 3, bias: no",
         {"vector", "weight", "weight"},
         LK_ERR_ARGUMENT,
         "and its weight,"},
        {"dense", "units: 2, bias: no", {"vector", "weight"}, LK_ERR_SHAPE, "[2, 4]"},
        {"dense", "units: 1, bias: no", {"vector", "vector"}, LK_ERR_SHAPE, "for each sample"},
        {"dense", "units: 3, name: vector", {"vector"}, LK_ERR_ARGUMENT, "'vector' is taken"},
        {"dense", "units: 9000000000000000000", {"vector"}, LK_ERR_NOMEM, "memory"},
        {"relu", "name: []", {"vector"}, LK_ERR_ARGUMENT, "must be text"},
        {"relu", "op: tanh", {"vector"}, LK_ERR_ARGUMENT, "'op'"},
        {"relu", NULL, {"vector", "vector"}, LK_ERR_ARGUMENT, "takes 1 input, but has 2"},
        {"input", "shape: 3", {"vector"}, LK_ERR_ARGUMENT, "takes 0 inputs"},
        {"add", NULL, {"vector"}, LK_ERR_ARGUMENT, "2 or more"},
        {"add", NULL, {"vector", "image"}, LK_ERR_SHAPE, "'vector' [4] and 'image' [2, 5, 5]"},
        {"add", NULL, {"vector", "indices"}, LK_ERR_SHAPE, "cast one of them"},
        {"add", NULL, {"vector", "vectr"}, LK_ERR_ARGUMENT, "did you mean 'vector'?"},
        {"exp", NULL, {"indices"}, LK_ERR_SHAPE, "cast it"},
        {"conv", "filters: 1, kernel: 3", {"vector"}, LK_ERR_SHAPE, "takes an image"},
        {"conv", "filters: 1, kernel: 6", {"image"}, LK_ERR_SHAPE, "does not fit"},
        {"conv", "filters: 1, kernel: []", {"image"}, LK_ERR_ARGUMENT, "[height, width]"},
        {"conv", "filters: 1, kernel: 1, pad: [same, 1, 1]", {"image"}, LK_ERR_ARGUMENT, "'pad'"},
        {"conv", "filters: 1, kernel: 1, pad: 1073741824", {"image"}, LK_ERR_NOMEM, "memory"},
        {"max_pool", "window: 2, pad: 2", {"image"}, LK_ERR_SHAPE, "less than the window"},
        {"global_average_pool", NULL, {"vector"}, LK_ERR_SHAPE, "no axes"},
        {"batch_norm", NULL, {"scalar"}, LK_ERR_SHAPE, "no channels"},
        {"batch_norm", NULL, {"vector", "weight"}, LK_ERR_ARGUMENT, "running_var"},
        {"residual_block", "filters: 2", {"vector"}, LK_ERR_SHAPE, "takes an image"},
        {"residual_block", "filters: 2, name: image", {"image"}, LK_ERR_ARGUMENT, "is taken"},
        {"dropout", "rate: 1", {"vector"}, LK_ERR_ARGUMENT, "not including, 1"},
        {"softmax", NULL, {"scalar"}, LK_ERR_SHAPE, "has 0 axes"},
        {"reduce_sum", "axes: [0, -3]", {"image"}, LK_ERR_SHAPE, "name each once"},
        {"argmax", "axis: 3", {"image"}, LK_ERR_SHAPE, "has 3 axes"},
        {"reshape", "shape: [3, -1]", {"vector"}, LK_ERR_SHAPE, "multiply to 4"},
        {"reshape", "shape: [-1, -1]", {"vector"}, LK_ERR_SHAPE, "one may be -1"},
        {"reshape", "shape: [0, -1]", {"vector"}, LK_ERR_SHAPE, "[0, -1]"},
        {"transpose", "axes: [0, 0, 1]", {"image"}, LK_ERR_SHAPE, "each of the 3 axes"},
        {"cast", "type: float16", {"vector"}, LK_ERR_ARGUMENT, "'bfloat16'"},
        {"squared_error", NULL, {"vector", "scalar"}, LK_ERR_SHAPE, "the same shape"},
        {"classification_error", NULL, {"image", "image"}, LK_ERR_SHAPE, "a vector of scores"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("row %zu, which says \"%s\"", i, cases[i].says);
        lk_graph *graph = new_graph(NULL);
        lk_input(graph, "scalar", "shape: []");
        lk_input(graph, "vector", "shape: 4");
        lk_input(graph, "indices", "shape: 4, type: int32");
        lk_input(graph, "image", "shape: [2, 5, 5]");
        lk_parameter(graph, "weight", "shape: [3, 4]");
        lk_var inputs[3] = {0};
        size_t count = 0;
        for (; count < 3 && cases[i].inputs[count]; count++)
            inputs[count] = lk_graph_find(graph, cases[i].inputs[count]);
        expect_failure(lk_var_status(lk_apply(cases[i].op, inputs, count, cases[i].options)),
                       cases[i].want, cases[i].says);
        expect(lk_graph_parameter_count(graph) == 1, "the failed layer left parameters behind");
        lk_graph_destroy(graph);
    }
}

static void a_failed_layer_can_be_tried_again(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 4, type: int32");
    const char *options = "name: head, units: 2";
    expect_failure(lk_var_status(lk_apply1("dense", x, options)), LK_ERR_SHAPE, "head: 'x'");
    expect_ok(lk_var_status(lk_apply1("dense", lk_apply1("cast", x, "type: float32"), options)));
    expect_true(lk_graph_parameter_count(graph) == 2);
    expect_true(lk_graph_find(graph, "head.bias") == lk_graph_parameter(graph, 1));
    expect_true(lk_graph_find(graph, "x") == x);
    lk_graph_destroy(graph);
}

static void poison_spreads_and_keeps_the_first_message(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 4");
    lk_var bad = lk_apply1("reshape", x, "shape: 5, name: first");
    expect_failure(lk_var_status(lk_apply1("nonsense", x, NULL)), LK_ERR_ARGUMENT, "nonsense");
    lk_var later = lk_apply2("add", x, lk_apply1("dense", bad, "units: -1"), NULL), gradient;
    lk_executor *executor = (lk_executor *)graph;
    const char *says = "first: 'x' [4] cannot become [5]";
    expect_failure(lk_var_status(later), LK_ERR_SHAPE, says);
    expect_failure(lk_var_type(later, NULL, NULL, NULL), LK_ERR_SHAPE, says);
    expect_failure(lk_gradients(later, &x, 1, &gradient), LK_ERR_SHAPE, says);
    expect_failure(lk_executor_create(&gradient, 1, NULL, &executor), LK_ERR_SHAPE, says);
    expect_true(!executor && !lk_var_name(later));
    expect_ok(lk_var_status(lk_apply1("relu", x, NULL)));
    lk_graph_destroy(graph);
}

static void misuse_of_a_graph_is_refused(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL), *other = new_graph(NULL), *none = graph;
    lk_var x = lk_input(graph, "x", "shape: 2"), p = lk_parameter(graph, "p", "shape: 2");
    lk_var whole = lk_input(graph, "whole", "shape: 2, type: int64");
    lk_var y = lk_apply1("relu", x, NULL), foreign = lk_input(other, "z", "shape: 2"), gradient;
    float values[2] = {0};
    expect_failure(lk_graph_create(NULL, NULL), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_graph_create("precision: half", &none), LK_ERR_ARGUMENT, "float32, float64");
    expect_true(!none && lk_graph_parameter_count(NULL) == 0 && !lk_var_name(y));
    lk_graph_destroy(NULL);
    const struct {
        lk_var var;
        lk_status want;
        const char *says;
    } cases[] = {
        {lk_input(NULL, "a", "shape: 1"), LK_ERR_ARGUMENT, "without a graph"},
        {lk_constant(NULL, 1), LK_ERR_ARGUMENT, "without a graph"},
        {lk_apply("relu", NULL, 1, NULL), LK_ERR_ARGUMENT, "NULL"},
        {lk_apply2("add", x, NULL, NULL), LK_ERR_ARGUMENT, "NULL"},
        {lk_input(graph, NULL, "shape: 1"), LK_ERR_ARGUMENT, "a name"},
        {lk_input(graph, "x", "shape: 1"), LK_ERR_ARGUMENT, "'x' is taken"},
        {lk_input(graph, "a", NULL), LK_ERR_ARGUMENT, "either 'shape' or 'classes'"},
        {lk_input(graph, "b", "shape: 2, classes: 2"), LK_ERR_ARGUMENT, "not both"},
        {lk_input(graph, "c", "shape: [1, 1, 1, 1, 1, 1, 1, 1, 1]"), LK_ERR_ARGUMENT, "at most 8"},
        {lk_parameter(graph, "d", "shape: [4294967296, 4294967296]"), LK_ERR_NOMEM, "memory"},
        {lk_constant(graph, NAN), LK_ERR_ARGUMENT, "finite"},
        {lk_apply2("add", whole, lk_constant(graph, 0.5), NULL), LK_ERR_SHAPE, "cannot hold 0.5"},
        {lk_apply2("add", x, foreign, NULL), LK_ERR_ARGUMENT, "different graphs"},
        {lk_graph_find(graph, NULL), LK_ERR_ARGUMENT, "a name"},
        {lk_graph_parameter(graph, 1), LK_ERR_ARGUMENT, "no parameter 1"},
    };
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("row %zu", i);
        expect_failure(lk_var_status(cases[i].var), cases[i].want, cases[i].says);
    }
    set_row("calls");
    expect_failure(lk_gradients(NULL, &x, 1, &gradient), LK_ERR_ARGUMENT, "NULL");
    gradient = x;
    expect_failure(lk_gradients(y, NULL, 1, &gradient), LK_ERR_ARGUMENT, "NULL");
    expect_true(lk_var_status(gradient) != LK_OK);
    expect_failure(lk_gradients(y, &x, 1, NULL), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_gradients(y, &y, 1, &gradient), LK_ERR_ARGUMENT, "is neither");
    expect_failure(lk_gradients(y, &whole, 1, &gradient), LK_ERR_SHAPE, "has no gradient");
    expect_failure(lk_gradients(y, &foreign, 1, &gradient), LK_ERR_ARGUMENT, "different graphs");
    expect_failure(lk_parameter_read(x, values, sizeof values), LK_ERR_ARGUMENT, "not a parameter");
    expect_failure(lk_parameter_read(p, NULL, sizeof values), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_parameter_write(p, values, 4), LK_ERR_SHAPE, "holds 8 bytes");
    lk_graph_destroy(graph);
    lk_graph_destroy(other);
}

static void misuse_of_an_executor_is_refused(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL), *other = new_graph(NULL);
    lk_var a = lk_input(graph, "a", "shape: 2"), b = lk_input(graph, "b", "shape: 2");
    lk_var y = lk_apply2("add", a, b, NULL), foreign = lk_input(other, "z", "shape: 2");
    float values[4] = {1, 2, 3, 4};
    lk_executor *e;
    expect_failure(lk_executor_create(&y, 1, NULL, NULL), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_executor_create(NULL, 1, NULL, &e), LK_ERR_ARGUMENT, "no variable");
    expect_failure(lk_executor_create(&y, 0, NULL, &e), LK_ERR_ARGUMENT, "no variable");
    expect_failure(lk_executor_create(&y, 1, "threads: 0", &e), LK_ERR_ARGUMENT, "1 or more");
    expect_failure(lk_executor_create((const lk_var[]){y, foreign}, 2, NULL, &e), LK_ERR_ARGUMENT,
                   "different graphs");
    expect_failure(lk_executor_run(NULL), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_executor_feed(NULL, a, values, 8), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_executor_fetch(NULL, 0, values, 8), LK_ERR_ARGUMENT, "NULL");
    lk_executor_destroy(NULL);

    e = open_executor(&y, 1, true, false);
    expect_failure(lk_executor_fetch(e, 0, values, 8), LK_ERR_ARGUMENT, "nothing to fetch");
    expect_failure(lk_executor_feed(e, a, NULL, 8), LK_ERR_ARGUMENT, "NULL");
    expect_failure(lk_executor_feed(e, y, values, 8), LK_ERR_ARGUMENT, "not an input");
    expect_failure(lk_executor_feed(e, foreign, values, 8), LK_ERR_ARGUMENT, "not an input");
    expect_failure(lk_executor_feed(e, a, values, 0), LK_ERR_SHAPE, "not 0 bytes");
    expect_failure(lk_executor_feed(e, a, values, 12), LK_ERR_SHAPE, "samples of 8 bytes");
    expect_ok(lk_executor_feed(e, a, values, 16));
    expect_failure(lk_executor_run(e), LK_ERR_ARGUMENT, "'b' has not been fed");
    expect_ok(lk_executor_feed(e, b, values, 8));
    expect_failure(lk_executor_run(e), LK_ERR_SHAPE, "'a' has 2 samples, but 'b' has 1");
    expect_ok(lk_executor_feed(e, b, values, 16));
    expect_ok(lk_executor_feed(e, lk_input(graph, "unused", "shape: 1"), values, 12));
    expect_ok(lk_executor_run(e));
    expect_failure(lk_executor_fetch(e, 1, values, 16), LK_ERR_ARGUMENT, "no output 1");
    expect_failure(lk_executor_fetch(e, 0, values, 8), LK_ERR_SHAPE, "16 bytes, not 8");
    expect_ok(lk_executor_fetch(e, 0, values, 16));
    expect_true(values[0] == 2 && values[3] == 8);
    lk_executor_destroy(e);
    lk_graph_destroy(graph);
    lk_graph_destroy(other);
}

static void what_no_memory_holds_fails_before_it_is_allocated(void **state)
{
    static const struct {
        const char *name;
        layer layers[MAX_LAYERS];
    } cases[] = {
        {"an output", {{"conv", "filters: 1, kernel: 1, pad: 9000000"}}},
        {"an activation", {{"conv", "filters: 1, kernel: 1, pad: 9000000"}, {"reduce_sum"}}},
        {"a parameter", {{"conv", "filters: 1, kernel: 9000001, pad: 4500000"}}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].name);
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", "shape: [1, 1, 1]"), y = stack(x, cases[i].layers);
        lk_executor *executor = open_executor(&y, 1, true, false);
        expect_ok(lk_executor_feed(executor, x, &(float){1}, sizeof(float)));
        expect_failure(lk_executor_run(executor), LK_ERR_NOMEM, "is free");
        lk_executor_destroy(executor);
        lk_graph_destroy(graph);
    }
}

/* The gradients of x + p read no value of x, but one counts its samples and one has as many. */
static void outputs_that_read_no_input_still_follow_the_batch(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var wrt[2] = {lk_input(graph, "x", "shape: []"), lk_parameter(graph, "p", "shape: []")};
    lk_var gradients[2];
    expect_ok(lk_gradients(lk_apply("add", wrt, 2, NULL), wrt, 2, gradients));
    for (int optimize = 0; optimize < 2; optimize++) {
        float values[3] = {7, 8, 9}, count;
        lk_executor *executor = open_executor(gradients, 2, optimize, false);
        expect_failure(lk_executor_run(executor), LK_ERR_ARGUMENT, "'x' has not been fed");
        expect_ok(lk_executor_feed(executor, wrt[0], values, sizeof values));
        expect_ok(lk_executor_run(executor));
        expect_ok(lk_executor_fetch(executor, 1, &count, sizeof count));
        expect(count == 3, "the gradient of p is %g", count);
        expect_ok(lk_executor_fetch(executor, 0, values, sizeof values));
        expect_true(values[0] == 1 && values[1] == 1 && values[2] == 1);
        lk_executor_destroy(executor);
    }
    lk_graph_destroy(graph);
}

/* More batch sizes than an executor keeps kernels for, and then the same again. */
static void an_executor_follows_batch_sizes_and_parameters(void **state)
{
    enum { SIZES = 12 };
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 70"), p = lk_parameter(graph, "p", "shape: []");
    lk_var y = lk_apply1("reduce_sum", lk_apply2("multiply", x, p, NULL), NULL);
    const lk_var outputs[] = {y, y, p};
    lk_executor *executor = open_executor(outputs, LK_COUNT(outputs), true, false);
    for (int run = 0; run < 2 * SIZES; run++) {
        set_row("run %d", run);
        tensor data = tensor_for(x, 1 + run * 5 % SIZES);
        for (int64_t i = 0; i < data.count; i++)
            data.values[i] = floor((double)i / 70) + 1;
        tensor_give(executor, x, &data);
        expect_ok(lk_parameter_write(p, &(float){(float)run}, sizeof(float)));
        expect_ok(lk_executor_run(executor));
        for (size_t k = 0; k < LK_COUNT(outputs); k++) {
            tensor got = tensor_fetch(executor, k, outputs[k], data.samples);
            for (int i = 0; i < got.count; i++)
                expect_true(got.values[i] == (outputs[k] == p ? run : 70 * (i + 1) * run));
            free(got.values);
        }
        free(data.values);
    }
    lk_executor_destroy(executor);
    lk_graph_destroy(graph);
}

static void layers_name_and_start_their_parameters_as_torch_does(void **state)
{
    static const struct {
        size_t index;
        const char *name, *shape;
        float start; /* NaN if it is random */
    } cases[] = {
        {0, "block.conv1.weight", "[1, 2, 3, 3]", NAN},
        {1, "block.bn1.weight", "[1]", 1},
        {2, "block.bn1.bias", "[1]", 0},
        {3, "block.bn1.running_mean", "[1]", 0},
        {4, "block.bn1.running_var", "[1]", 1},
        {5, "block.conv2.weight", "[1, 1, 3, 3]", NAN},
        {10, "block.downsample.0.weight", "[1, 2, 1, 1]", NAN},
        {11, "block.downsample.1.weight", "[1]", 1},
        {15, "head.weight", "[1, 12]", NAN},
        {16, "head.bias", "[1]", 0},
    };
    static const layer layers[MAX_LAYERS] = {{"residual_block", "name: block, filters: 1"},
                                             {"dense", "name: head, units: 1"}};
    (void)state;
    lk_graph *graph = new_graph(NULL);
    expect_text(lk_var_name(stack(lk_input(graph, "x", "shape: [2, 3, 4]"), layers)), "head");
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].name);
        lk_var parameter = lk_graph_parameter(graph, cases[i].index);
        lk_shape shape;
        float start;
        expect_ok(lk_var_type(parameter, NULL, &shape, NULL));
        expect_text(lk_var_name(parameter), cases[i].name);
        expect_text(lk_shape_text(&shape).text, cases[i].shape);
        if (isnan(cases[i].start))
            continue;
        expect_ok(lk_parameter_read(parameter, &start, sizeof start));
        expect_true(start == cases[i].start);
    }
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_bad_op_says_what_is_wrong),
        UNIT_TEST(a_failed_layer_can_be_tried_again),
        UNIT_TEST(poison_spreads_and_keeps_the_first_message),
        UNIT_TEST(misuse_of_a_graph_is_refused),
        UNIT_TEST(misuse_of_an_executor_is_refused),
        UNIT_TEST(what_no_memory_holds_fails_before_it_is_allocated),
        UNIT_TEST(outputs_that_read_no_input_still_follow_the_batch),
        UNIT_TEST(an_executor_follows_batch_sizes_and_parameters),
        UNIT_TEST(layers_name_and_start_their_parameters_as_torch_does),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
