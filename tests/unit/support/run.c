#include "tests/unit/support/run.h"

#include "device/value.h"

void set_parameter(lk_graph *graph, const char *name, numbers values)
{
    expect_ok(lk_parameter_write(lk_graph_find(graph, name), values.values,
                                 values.count * sizeof(float)));
}

numbers compute(lk_var y, numbers x, const char *options)
{
    lk_executor *executor;
    lk_value *value;
    lk_shape shape;
    expect_ok(lk_executor_create(&y, 1, options, &executor));
    lk_var input = lk_graph_find(lk_var_graph(y), "x");
    expect_ok(lk_var_type(input, NULL, &shape, NULL));
    int64_t samples = (int64_t)x.count / lk_shape_count(&shape);
    expect_ok(lk_value_view(LK_FLOAT32, &shape, x.values, (size_t)samples, &value));
    if (lk_var_is_sequence(input))
        expect_ok(lk_value_set_sequences(value, &samples, NULL, 1));
    expect_ok(lk_executor_feed_value(executor, input, value));
    lk_value_destroy(value);
    expect_ok(lk_executor_run(executor));
    expect_ok(lk_executor_value(executor, 0, &value));
    expect_ok(lk_value_type(value, NULL, &shape, NULL));
    numbers result = {lk_value_samples(value) * (size_t)lk_shape_count(&shape)};
    expect_true(result.count <= LK_COUNT(result.values));
    expect_ok(lk_value_to_array(value, result.values, result.count * sizeof(float)));
    lk_value_destroy(value);
    lk_executor_destroy(executor);
    return result;
}

void check_numbers(const char *file, int line, numbers got, numbers want)
{
    if (got.count != want.count)
        fail_row(file, line, "there are %zu values, not %zu", got.count, want.count);
    for (size_t i = 0; i < want.count; i++)
        if (got.values[i] != want.values[i])
            fail_row(file, line, "value %zu is %g, not %g", i, got.values[i], want.values[i]);
}
