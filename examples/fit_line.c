/* Fits y = 3x - 1 by gradient descent through the C API, and saves the model. */
#include <lockstep/lockstep.h>

#include <stdio.h>

enum { SAMPLES = 4, PARAMETERS = 2, STEPS = 200 };

static const float xs[SAMPLES] = {-1, 0, 1, 2}, ys[SAMPLES] = {-4, -1, 2, 5};

static lk_status descend(lk_executor *executor, const lk_var parameters[], float values[])
{
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < PARAMETERS; i++)
        status = lk_parameter_write(parameters[i], &values[i], sizeof values[i]);
    if (status == LK_OK)
        status = lk_executor_run(executor);
    for (size_t i = 0; status == LK_OK && i < PARAMETERS; i++) {
        float gradient = 0; /* of the loss summed over the samples */
        status = lk_executor_fetch(executor, i, &gradient, sizeof gradient);
        values[i] -= 0.1F * gradient / SAMPLES;
    }
    return status;
}

static lk_status fit(lk_graph *graph, const char *path)
{
    lk_var x = lk_input(graph, "x", "shape: [1]"), y = lk_input(graph, "y", "shape: [1]");
    lk_var line = lk_apply1("dense", x, "units: 1, name: line");
    lk_var loss = lk_apply2("squared_error", line, y, NULL);
    lk_var parameters[] = {lk_graph_find(graph, "line.weight"), lk_graph_find(graph, "line.bias")};

    /* Any mistake above shows here, with its own message. */
    lk_var gradients[PARAMETERS];
    lk_executor *executor = NULL;
    lk_status status = lk_gradients(loss, parameters, PARAMETERS, gradients);
    if (status == LK_OK)
        status = lk_executor_create(gradients, PARAMETERS, NULL, &executor);
    if (status == LK_OK)
        status = lk_executor_feed(executor, x, xs, sizeof xs);
    if (status == LK_OK)
        status = lk_executor_feed(executor, y, ys, sizeof ys);
    float values[PARAMETERS] = {0};
    for (int step = 0; status == LK_OK && step < STEPS; step++)
        status = descend(executor, parameters, values);
    lk_executor_destroy(executor);
    if (status == LK_OK)
        status = lk_model_save(&line, 1, path);
    if (status == LK_OK)
        printf("weight %.3f, bias %.3f\n", values[0], values[1]);
    return status;
}

int main(int argc, char *argv[])
{
    lk_graph *graph;
    lk_status status = lk_graph_create(NULL, &graph);
    if (status == LK_OK)
        status = fit(graph, argc > 1 ? argv[1] : "line.safetensors");
    if (status != LK_OK)
        fprintf(stderr, "%s\n", lk_last_error());
    lk_graph_destroy(graph);
    return status != LK_OK;
}
