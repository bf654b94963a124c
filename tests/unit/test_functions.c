/* Users' functions. */
#include "tests/unit/support/run.h"

#include <unistd.h>

static size_t rows_of(const lk_invocation *call)
{
    return lk_value_samples(lk_invocation_input(call, 0));
}

/* Of scalars (x, w): factor * w * x, with one w for all. It saves factor * x. */
static lk_status scale_forward(lk_invocation *call, void *result, void *saved)
{
    const float *x = lk_invocation_data(call, 0), *w = lk_invocation_data(call, 1);
    for (size_t i = 0; i < rows_of(call); i++) {
        if (x[i] < 0)
            return lk_failure(LK_ERR_DATA, lk_invocation_user(call));
        ((float *)saved)[i] = (float)lk_invocation_number(call, "factor") * x[i];
        ((float *)result)[i] = *w * ((float *)saved)[i];
    }
    return LK_OK;
}

static lk_status scale_backward(lk_invocation *call, const void *result, const void *saved,
                                const void *result_gradient, void *const gradients[])
{
    (void)result;
    const float *w = lk_invocation_data(call, 1), *dy = result_gradient;
    for (size_t i = 0; i < rows_of(call); i++) {
        if (gradients[0])
            ((float *)gradients[0])[i] += dy[i] * *w * (float)lk_invocation_number(call, "factor");
        if (gradients[1])
            *(float *)gradients[1] += dy[i] * ((const float *)saved)[i];
    }
    return LK_OK;
}

static const lk_function scale = {sizeof scale,
                                  "user_scale",
                                  .inputs = 2,
                                  .attributes = "factor: 1",
                                  .forward = scale_forward,
                                  .backward = scale_backward,
                                  .user = (char[]){"it takes nothing negative"}};

static lk_status reverse_forward(lk_invocation *call, void *result, void *saved)
{
    (void)saved;
    const lk_value *input = lk_invocation_input(call, 0);
    const float *x = lk_invocation_data(call, 0);
    for (size_t i = 0, first = 0; i < lk_value_count(input); first += lk_value_length(input, i++))
        for (size_t t = 0, length = lk_value_length(input, i); t < length; t++)
            ((float *)result)[first + t] = x[first + length - 1 - t];
    return LK_OK;
}

static const lk_function reverse = {sizeof reverse, "user_reverse", .inputs = 1,
                                    .needs_sequences = true, .forward = reverse_forward};

static lk_var looped(lk_var x, const char *op, lk_var w, const char *options)
{
    lk_var h = lk_placeholder(x, NULL);
    const lk_var inputs[] = {lk_apply2("add", x, lk_apply1("past_value", h, NULL), NULL), w};
    lk_var y = lk_apply(op, inputs, w ? 2 : 1, options);
    expect_ok(lk_replace_placeholder(h, y));
    return y;
}

/* With a = 2 w, the steps are a, a + a^2 and a + a^2 + a^3. */
static void a_function_runs_on_a_cycle_forward_and_backward(void **state)
{
    static const char *const ways[] = {"device: cpu", "device: strict", "optimize: false"};
    (void)state;
    expect_ok(lk_register_function(&scale));
    lk_graph *graph = new_graph(NULL), *loaded;
    lk_var wrt[] = {lk_input(graph, "x", "shape: [], sequence: true"),
                    lk_parameter(graph, "w", "shape: [], init: 1.5")};
    lk_var y = looped(wrt[0], "user_scale", wrt[1], "factor: 2"), gradients[2];
    char path[] = "/tmp/lockstep-functions-XXXXXX";
    close(mkstemp(path));
    expect_ok(lk_model_save(&y, 1, path));
    expect_ok(lk_model_load(path, &loaded));
    expect_ok(lk_gradients(y, wrt, 2, gradients));
    for (size_t i = 0; i < LK_COUNT(ways); i++) {
        set_row("%s", ways[i]);
        expect_numbers(compute(lk_model_output(loaded, 0), NUMBERS(1, 1, 1), ways[i]), 3, 12, 39);
        expect_numbers(compute(gradients[0], NUMBERS(1, 1, 1), ways[i]), 39, 12, 3);
        expect_numbers(compute(gradients[1], NUMBERS(1, 1, 1), ways[i]), 2 * (3 + 4 * 3 + 3 * 9));
    }
    unlink(path);
    lk_graph_destroy(loaded);
    lk_graph_destroy(graph);
}

static void a_function_may_see_whole_sequences(void **state)
{
    (void)state;
    expect_ok(lk_register_function(&reverse));
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: [], sequence: true"),
           y = lk_apply1("user_reverse", x, NULL);
    lk_executor *executor, *none;
    lk_value *value;
    numbers got = NUMBERS(1, 2, 3, 4, 5);
    expect_ok(lk_value_view(LK_FLOAT32, &(lk_shape){0}, got.values, 5, &value));
    expect_ok(lk_value_set_sequences(value, (const int64_t[]){2, 3}, NULL, 2));
    expect_ok(lk_executor_create(&y, 1, NULL, &executor));
    expect_ok(lk_executor_feed_value(executor, x, value));
    expect_ok(lk_executor_run(executor));
    expect_ok(lk_executor_fetch(executor, 0, got.values, sizeof(float[5])));
    expect_numbers(got, 2, 1, 5, 4, 3);
    y = looped(x, "user_reverse", NULL, NULL);
    expect_failure(lk_executor_create(&y, 1, NULL, &none), LK_ERR_ARGUMENT,
                   "needs all steps at once");
    lk_value_destroy(value);
    lk_executor_destroy(executor);
    lk_graph_destroy(graph);
}

static lk_status no_shape(lk_invocation *call, lk_shape *result, lk_shape *saved)
{
    (void)saved;
    result->rank = 99;
    return lk_invocation_number(call, "refuses") != 0 ? LK_ERR_SHAPE : LK_OK;
}

static void mistakes_and_failures_are_named(void **state)
{
    static const struct {
        lk_function function;
        const char *says;
    } cases[] = {
        {{0, "a", .inputs = 1, .forward = scale_forward}, "sizeof"},
        {{sizeof(lk_function), "a b", .inputs = 1, .forward = scale_forward}, "letters"},
        {{sizeof(lk_function), "a", .inputs = 6, .forward = scale_forward}, "1 to 5 inputs"},
        {{sizeof(lk_function), "a", .inputs = 1}, "a forward rule"},
        {{sizeof(lk_function), "tanh", .inputs = 1, .forward = scale_forward}, "taken"},
        {{sizeof(lk_function), "a", .inputs = 1, .attributes = "b: 1, in: 2",
          .forward = scale_forward},
         "'in'"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++)
        expect_failure(lk_register_function(&cases[i].function), LK_ERR_ARGUMENT, cases[i].says);
    expect_failure(lk_load_plugin("/no/such.so"), LK_ERR_DATA, "/no/such.so");
    expect_ok(lk_register_function(&scale));
    expect_ok(lk_register_function(&(lk_function){sizeof scale, "shapeless", .inputs = 1,
                                                  .attributes = "refuses: false", .shape = no_shape,
                                                  .forward = reverse_forward}));
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: []"), one = lk_constant(graph, 1);
    expect_failure(lk_var_status(lk_apply1("shapeless", x, NULL)), LK_ERR_SHAPE, "positive sizes");
    expect_failure(lk_var_status(lk_apply1("shapeless", x, "refuses: true")), LK_ERR_SHAPE,
                   "shape rule failed");
    expect_failure(lk_var_status(lk_apply2("user_scale", x, one, "factor: big")), LK_ERR_ARGUMENT,
                   "factor");
    lk_var y = lk_apply2("user_scale", x, one, "name: mine");
    lk_executor *executor;
    expect_ok(lk_executor_create(&y, 1, NULL, &executor));
    expect_ok(lk_executor_feed(executor, x, &(float){-1}, sizeof(float)));
    expect_failure(lk_executor_run(executor), LK_ERR_DATA,
                   "'mine' (user_scale): it takes nothing negative");
    lk_executor_destroy(executor);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_function_runs_on_a_cycle_forward_and_backward),
        UNIT_TEST(a_function_may_see_whole_sequences),
        UNIT_TEST(mistakes_and_failures_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
