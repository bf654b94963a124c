/* Assignments and statistics of the data, through the executor and the trainer. */
#include "lockstep/lockstep.h"
#include "tests/unit/support/nets.h"

static float value_of(lk_var parameter)
{
    float value;
    expect_ok(lk_parameter_read(parameter, &value, sizeof value));
    return value;
}

static float fetched(lk_executor *executor, size_t index)
{
    float value;
    expect_ok(lk_executor_fetch(executor, index, &value, sizeof value));
    return value;
}

/* Two parameters trade values, which works only if neither is written early. */
static void a_run_assigns_after_all_have_read(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var a = lk_parameter(graph, "a", "shape: [], init: 2"),
           b = lk_parameter(graph, "b", "shape: [], init: 7");
    const lk_var outputs[] = {lk_apply2("assign", a, b, NULL), lk_apply2("assign", b, a, NULL)};
    lk_executor *executor;
    expect_ok(lk_executor_create(outputs, 2, "device: strict", &executor));
    for (int run = 0; run < 3; run++) {
        float wanted = run % 2 ? 2 : 7;
        expect_ok(lk_executor_run(executor));
        expect_true(fetched(executor, 0) == wanted && fetched(executor, 1) == 9 - wanted);
        expect_true(value_of(a) == wanted && value_of(b) == 9 - wanted);
    }
    expect_failure(lk_executor_fetch(executor, 2, &(double){0}, sizeof(double)), LK_ERR_ARGUMENT,
                   "the executor has 2");
    lk_executor_destroy(executor);
    lk_graph_destroy(graph);
}

static void with_gradients_the_backward_pass_assigns(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var a = lk_parameter(graph, "a", "shape: [], init: 3");
    lk_var y = lk_apply2("assign", a, lk_apply2("multiply", a, a, NULL), NULL);
    lk_executor *executor;
    lk_value *one;
    expect_ok(lk_value_from_array(LK_FLOAT32, &(lk_shape){0}, &(float){1}, 1, &one));
    expect_ok(lk_executor_create_with_gradients(&y, 1, &a, 1, "device: strict", &executor));
    expect_ok(lk_executor_run(executor));
    expect_true(fetched(executor, 0) == 9 && value_of(a) == 3);
    expect_ok(lk_executor_backward(executor, (const lk_value *[]){one}));
    expect_true(fetched(executor, 1) == 6 && value_of(a) == 9);
    expect_failure(lk_executor_backward(executor, (const lk_value *[]){one}), LK_ERR_ARGUMENT,
                   "has changed");
    lk_executor_destroy(executor);
    lk_value_destroy(one);
    lk_graph_destroy(graph);
}

static void mistakes_are_named(void **state)
{
    static const struct {
        const char *op, *options, *inputs[6];
        lk_status want;
        const char *says;
    } cases[] = {
        {"assign", NULL, {"x", "p"}, LK_ERR_ARGUMENT, "writes to a parameter"},
        {"assign", NULL, {"p", "x"}, LK_ERR_SHAPE, "the same for all samples"},
        {"assign", NULL, {"p", "count"}, LK_ERR_SHAPE, "must be float32 [3]"},
        {"data_mean", NULL, {"p"}, LK_ERR_SHAPE, "the data say nothing"},
        {"data_mean", NULL, {"x", "p"}, LK_ERR_ARGUMENT, "its value and count"},
        {"data_mean", NULL, {"x", "x", "count"}, LK_ERR_ARGUMENT, "must be a parameter"},
        {"data_inverse_deviation", NULL, {"x", "p", "p"}, LK_ERR_ARGUMENT, "float64 parameter"},
        {"standardize", NULL, {"x", "p"}, LK_ERR_ARGUMENT, "its mean and inverse"},
        {"batch_norm",
         "time_constant: 9",
         {"x", "p", "p", "p", "p"},
         LK_ERR_ARGUMENT,
         "running_count"},
        {"batch_norm",
         "time_constant: 9",
         {"x", "p", "p", "p", "p", "x"},
         LK_ERR_ARGUMENT,
         "float64 parameter"},
    };
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_input(graph, "x", "shape: [3]");
    lk_parameter(graph, "p", "shape: [3]");
    lk_parameter(graph, "count", "shape: [], type: float64");
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        lk_var inputs[LK_COUNT(cases[i].inputs)];
        size_t count = 0;
        for (; count < LK_COUNT(inputs) && cases[i].inputs[count]; count++)
            inputs[count] = lk_graph_find(graph, cases[i].inputs[count]);
        set_row("case %zu", i);
        expect_failure(lk_var_status(lk_apply(cases[i].op, inputs, count, cases[i].options)),
                       cases[i].want, cases[i].says);
    }
    lk_graph_destroy(graph);
}

static void a_trainer_needs_the_statistics_written(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: [3]");
    lk_var centred = lk_apply2("subtract", x, lk_apply1("data_mean", x, "name: mean"), NULL);
    lk_var loss = lk_apply2("squared_error", lk_apply1("dense", centred, "units: 3"), x, NULL);
    const char *options = "learner: {type: sgd, rate: 0.1}, device: cpu";
    lk_comm *comm;
    lk_trainer *trainer;
    expect_ok(lk_comm_create(NULL, &comm));
    expect_failure(lk_trainer_create(comm, loss, NULL, 0, options, &trainer), LK_ERR_ARGUMENT,
                   "write 'mean.value' and 'mean.count' first");
    expect_ok(
        lk_parameter_write(lk_graph_find(graph, "mean.count"), &(double){50}, sizeof(double)));
    expect_ok(lk_trainer_create(comm, loss, NULL, 0, options, &trainer));
    lk_trainer_destroy(trainer);
    lk_comm_destroy(comm);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_run_assigns_after_all_have_read),
        UNIT_TEST(with_gradients_the_backward_pass_assigns),
        UNIT_TEST(mistakes_are_named),
        UNIT_TEST(a_trainer_needs_the_statistics_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
