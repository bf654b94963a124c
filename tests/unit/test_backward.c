/* An executor's two passes: the forward one knows nothing of the root gradient that follows it. */
#include "tests/unit/support/run.h"

#include <math.h>

enum { SAMPLES = 3, WIDTH = 4, RUNS = 2 };

typedef struct passes {
    tensor x, root[RUNS], gradient[RUNS];
} passes;

/* Each run gets another root gradient. */
static passes run_twice(lk_var x, lk_var y, const char *options)
{
    passes p = {tensor_for(x, SAMPLES)};
    uint64_t random = 1;
    lk_executor *executor;
    tensor_draw(&p.x, &random, 0.1, 1);
    expect_ok(lk_executor_create_with_gradients(&y, 1, &x, 1, options, &executor));
    for (int run = 0; run < RUNS; run++) {
        lk_value *root;
        p.root[run] = tensor_for(y, SAMPLES);
        tensor_draw(&p.root[run], &random, -1, 1);
        expect_ok(
            lk_value_view(LK_FLOAT64, &p.root[run].shape, p.root[run].values, SAMPLES, &root));
        tensor_give(executor, x, &p.x);
        expect_ok(lk_executor_run(executor));
        expect_ok(lk_executor_backward(executor, (const lk_value *[]){root}));
        p.gradient[run] = tensor_fetch(executor, 1, x, SAMPLES);
        lk_value_destroy(root);
    }
    lk_executor_destroy(executor);
    return p;
}

static void passes_free(passes *p)
{
    free(p->x.values);
    for (int run = 0; run < RUNS; run++) {
        free(p->root[run].values);
        free(p->gradient[run].values);
    }
}

static void a_gradient_that_reads_its_output_follows_the_latest_root(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 4");
    passes p = run_twice(x, stack(x, (layer[MAX_LAYERS]){{"tanh"}}), "device: cpu");
    for (int run = 0; run < RUNS; run++) {
        for (int i = 0; i < SAMPLES * WIDTH; i++)
            p.root[run].values[i] /= pow(cosh(p.x.values[i]), 2);
        expect_close("tanh's gradient", &p.gradient[run], &p.root[run], 1e-6);
    }
    passes_free(&p);
    lk_graph_destroy(graph);
}

static void no_pass_moves_backward_work_forward(void **state)
{
    static const layer nets[][MAX_LAYERS] = {
        {{"sigmoid"}},
        {{"exp"}},
        {{"sqrt"}},
        {{"relu"}},
        {{"softmax"}},
        {{"log_softmax"}},
        {{"layer_norm"}, {"tanh"}},
        {{"dense", "units: 5, activation: relu"}},
        {{"dense", "units: 5"}, {"tanh"}, {"dense", "units: 5"}, {"tanh"}, {"sigmoid"}},
    };
    static const char *const ways[] = {"device: cpu", "device: cpu, recompute: auto",
                                       "device: strict"};
    (void)state;
    for (size_t n = 0; n < LK_COUNT(nets); n++) {
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", "shape: 4"), y = stack(x, nets[n]);
        passes plain = run_twice(x, y, "device: cpu, optimize: false");
        for (size_t way = 0; way < LK_COUNT(ways); way++) {
            passes p = run_twice(x, y, ways[way]);
            for (int run = 0; run < RUNS; run++)
                expect_close(nets[n][0].op, &p.gradient[run], &plain.gradient[run], 1e-5);
            passes_free(&p);
        }
        passes_free(&plain);
        lk_graph_destroy(graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_gradient_that_reads_its_output_follows_the_latest_root),
        UNIT_TEST(no_pass_moves_backward_work_forward),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
