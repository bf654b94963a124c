/* What the passes do to products and their weights, and what a runner keeps between workers. */
#include "graph/op.h"
#include "graph/runner.h"
#include "tests/unit/support/nets.h"

typedef struct census {
    int in_loops, packs, packed, masked, summing, steady_packs;
} census;

static census count_products(lk_var y, lk_compile_options options)
{
    lk_var gradients[MAX_NET_LEAVES];
    lk_plan *plan;
    lk_sizes sizes = {0};
    expect_ok(lk_var_status(y));
    const lk_vars *parameters = &y->graph->parameters;
    expect_ok(lk_gradients(y, parameters->items, parameters->count, gradients));
    expect_ok(lk_plan_compile(gradients, parameters->count, options, &plan));
    expect_ok(lk_sizes_assume(&plan->graph->terms, 2, &sizes));
    census found = {0};
    for (size_t s = 0; s < plan->steps.count; s++) {
        const lk_step *step = &plan->steps.items[s];
        lk_kernel_desc desc;
        lk_step_describe(plan, step, &sizes, &desc);
        if (desc.kind != LK_KERNEL_MATMUL)
            continue;
        found.in_loops += lk_step_loop(plan, step) != NULL;
        found.packs += desc.matmul.only_packs;
        found.packed += desc.matmul.packed_b;
        found.masked += desc.matmul.masked;
        found.summing += desc.matmul.row_sums;
        found.steady_packs += step->is_steady;
    }
    free(sizes.items);
    lk_plan_destroy(plan);
    return found;
}

static lk_var perceptron(lk_graph *graph)
{
    static const layer layers[MAX_LAYERS] = {{"dense", "units: 7, activation: relu"},
                                             {"dense", "units: 9, activation: relu"},
                                             {"dense", "units: 4, activation: tanh"}};
    return stack(lk_input(graph, "x", "shape: 5"), layers);
}

/* Three gates, of two sizes, read the state. */
static lk_var gated_cell(lk_graph *graph)
{
    lk_var x = lk_input(graph, "x", "shape: 5, sequence: true"), h = lk_placeholder(x, NULL);
    lk_var before = lk_apply1("past_value", h, NULL), next = x;
    static const char *const gates[] = {"units: 5", "units: 1", "units: 5"};
    for (size_t i = 0; i < LK_COUNT(gates); i++)
        next = lk_apply1("tanh", lk_apply2("add", next, lk_apply1("dense", before, gates[i]), NULL),
                         NULL);
    expect_ok(lk_replace_placeholder(h, next));
    return next;
}

static void products_take_the_forms_that_the_device_has(void **state)
{
    static const struct {
        const char *name;
        lk_var (*build)(lk_graph *);
        lk_compile_options options;
        census want;
    } cases[] = {
        {"layers", perceptron, {0}, {0}},
        {"layers, own products", perceptron, {.own_products = true}, {.masked = 2, .summing = 3}},
        {"cell, no passes", gated_cell, {.unoptimized = true, .own_products = true}, {6}},
        {"cell", gated_cell, {0}, {2}},
        {"cell, own products", gated_cell, {.own_products = true}, {2, 2, 2}},
        {"cell, several workers",
         gated_cell,
         {.own_products = true, .shares_weights = true},
         {2, 2, 2, .steady_packs = 2}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].name);
        lk_graph *graph = new_graph(NULL);
        census got = count_products(cases[i].build(graph), cases[i].options);
        lk_graph_destroy(graph);
        expect(memcmp(&got, &cases[i].want, sizeof got) == 0, "the counts are %d %d %d %d %d %d",
               got.in_loops, got.packs, got.packed, got.masked, got.summing, got.steady_packs);
    }
}

/* y = |x (-p)| + x, where x is 1. A stale -p shows that it was not made again. */
static void a_result_of_the_parameters_is_kept_only_when_asked_and_still_there(void **state)
{
    enum { MOST = 4096 };
    static const struct {
        int64_t samples;
        bool reuses;
        float p, y;
    } runs[] = {{2, false, 1, 2}, {3, true, 5, 2},    {1, true, 5, 2},
                {2, false, 5, 6}, {MOST, true, 7, 8}, {9, true, 1, 8}};
    static float x[MOST], y[MOST];
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var input = lk_input(graph, "x", "shape: 1");
    lk_var weight = lk_apply1("negate", lk_parameter(graph, "p", "shape: [1, 1]"), NULL);
    lk_var size = lk_apply1("abs", lk_apply2("matmul", input, weight, NULL), NULL);
    lk_var sum = lk_apply2("add", size, input, NULL);
    lk_plan *plan;
    lk_device *device;
    lk_runner *runner;
    expect_ok(lk_plan_compile(&sum, 1, (lk_compile_options){.shares_weights = true}, &plan));
    expect_ok(lk_device_open(&(lk_device_request){"cpu", 1}, &device));
    expect_ok(lk_runner_create(plan, device, &runner));
    for (int i = 0; i < MOST; i++)
        x[i] = 1;
    for (size_t i = 0; i < LK_COUNT(runs); i++) {
        float p = runs[i].p;
        const lk_value samples = {.rows = runs[i].samples}, *given[MAX_NET_LEAVES] = {0};
        void *ports[MAX_NET_LEAVES] = {y};
        for (size_t port = 1; port < plan->ports.count; port++) {
            ports[port] = plan->ports.items[port].kind == LK_PORT_INPUT ? x : &p;
            given[port] = &samples;
        }
        expect_ok(lk_runner_bind(runner, given, ports));
        if (runs[i].reuses)
            lk_runner_reuse_weights(runner);
        expect_ok(lk_runner_run(runner, ports, 0, plan->steps.count));
        expect(y[runs[i].samples - 1] == runs[i].y, "run %zu gives %g", i, y[runs[i].samples - 1]);
    }
    lk_runner_destroy(runner);
    lk_device_close(device);
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(products_take_the_forms_that_the_device_has),
        UNIT_TEST(a_result_of_the_parameters_is_kept_only_when_asked_and_still_there),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
