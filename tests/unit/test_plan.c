/* What the compiler makes of a graph: its steps, its arena and its symbolic sizes. */
#include "graph/arena.h"
#include "graph/op.h"
#include "graph/runner.h"
#include "tests/unit/support/nets.h"

#include <inttypes.h>

static const layer convnet[MAX_LAYERS] = {
    {"conv", "filters: 8, kernel: 3, pad: 1"},
    {"batch_norm"},
    {"relu"},
    {"conv", "filters: 6, kernel: 3, activation: relu"},
    {"max_pool", "window: 2"},
    {"residual_block", "filters: 4"},
    {"global_average_pool"},
    {"dense", "units: 3"},
};

static lk_plan *compile(const lk_var outputs[], size_t count, lk_compile_options options)
{
    lk_plan *plan;
    expect_ok(lk_plan_compile(outputs, count, options, &plan));
    return plan;
}

static lk_plan *compile_with_gradients(lk_var y, lk_compile_options options)
{
    lk_var outputs[1 + MAX_NET_LEAVES] = {y};
    expect_ok(lk_var_status(y));
    const lk_vars *parameters = &y->graph->parameters;
    expect_true(parameters->count <= MAX_NET_LEAVES);
    expect_ok(lk_gradients(y, parameters->items, parameters->count, outputs + 1));
    return compile(outputs, 1 + parameters->count, options);
}

/* The primitives of each step: "a+b | c". */
static lk_phrase outline(const lk_plan *plan)
{
    lk_phrase text = {""};
    for (size_t s = 0; s < plan->steps.count; s++) {
        const lk_step *step = &plan->steps.items[s];
        for (size_t i = 0; i < step->node_count; i++) {
            const lk_node *node = plan->members.items[step->first_node + i];
            const char *between_steps = s ? " | " : "";
            lk_phrase_add(&text, "%s%s%s%s", i ? "+" : between_steps, node->op->name,
                          node->args.epilogue.bias ? ",bias" : "",
                          node->args.epilogue.relu ? ",relu" : "");
        }
    }
    return text;
}

static void expect_outline(lk_var y, bool optimize, const char *want)
{
    lk_plan *plan = compile(&y, 1, (lk_compile_options){.unoptimized = !optimize});
    expect_text(outline(plan).text, want);
    lk_plan_destroy(plan);
}

static void layers_become_few_steps(void **state)
{
    static const struct {
        const char *name, *input;
        layer layers[MAX_LAYERS];
        const char *steps;
    } cases[] = {
        {"a chain fuses", "shape: 4", {{"tanh"}, {"negate"}, {"exp"}}, "tanh+negate+exp"},
        {"a rounding cast ends a map",
         "shape: 4",
         {{"tanh"}, {"cast", "type: bfloat16"}, {"cast", "type: float32"}},
         "tanh+cast | cast"},
        {"a product takes its bias and ReLU",
         "shape: [2, 3]",
         {{"dense", "units: 5"}, {"relu"}, {"dense", "units: 2"}},
         "matmul,bias,relu | matmul,bias"},
        {"transposes cancel",
         "shape: [2, 3]",
         {{"transpose"}, {"tanh"}, {"transpose"}, {"exp"}},
         "tanh+exp"},
        {"moving an axis of 1 is free",
         "shape: [1, 3]",
         {{"transpose"}, {"reshape", "shape: 3"}, {"exp"}},
         "exp"},
        {"inference has no dropout", "shape: 4", {{"dropout"}, {"exp"}}, "exp"},
        {"pooling goes before ReLU",
         "shape: [1, 4, 4]",
         {{"conv", "filters: 2, kernel: 1, activation: relu"}, {"max_pool", "window: 2"}},
         "conv_forward,bias | max_pool_forward | relu | permute"},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].name);
        lk_graph *graph = new_graph(NULL);
        expect_outline(stack(lk_input(graph, "x", cases[i].input), cases[i].layers), true,
                       cases[i].steps);
        lk_graph_destroy(graph);
    }
}

static void the_cpu_fuses_normalisation_into_its_neighbours(void **state)
{
    static const layer layers[MAX_LAYERS] = {{"conv", "filters: 4, kernel: 3"},
                                             {"batch_norm", "activation: relu"},
                                             {"conv", "filters: 2, kernel: 3"}};
    (void)state;
    lk_device *cpu;
    expect_ok(lk_device_open(&(lk_device_request){"cpu", 1}, &cpu));
    lk_graph *graph = new_graph(NULL);
    lk_plan *plan = compile_with_gradients(
        stack(lk_input(graph, "x", "shape: [3, 6, 6]"), layers),
        (lk_compile_options){.training = true, .own_convolutions = cpu->own_convolutions});
    lk_sizes sizes = {0};
    expect_ok(lk_sizes_assume(&plan->graph->terms, 2, &sizes));
    int rectified = 0, measuring = 0;
    for (size_t s = 0; s < plan->steps.count; s++) {
        lk_kernel_desc desc;
        lk_step_describe(plan, &plan->steps.items[s], &sizes, &desc);
        expect_true(desc.kind != LK_KERNEL_MOMENTS);
        expect_true(lk_step_host(plan, &plan->steps.items[s])->op != &lk_op_formulas[LK_MAP_RELU]);
        rectified += desc.rectified;
        measuring += desc.moments;
    }
    expect_true(rectified == 3 &&
                measuring == 1); /* the convolution, its weight's gradient, the sums */
    free(sizes.items);
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
    lk_device_close(cpu);
}

static void repeats_merge_constants_fold_and_dead_nodes_drop(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 4");
    lk_var twice = lk_apply2("add", lk_apply1("tanh", x, NULL), lk_apply1("tanh", x, NULL), NULL);
    expect_outline(twice, false, "tanh | tanh | add");
    expect_outline(twice, true, "tanh+add");

    lk_var root = lk_apply1("sqrt", lk_constant(graph, 4), NULL);
    expect_outline(lk_apply2("add", x, root, NULL), false, "sqrt | add");
    expect_outline(lk_apply2("add", x, root, NULL), true, "add");
    lk_var one = lk_apply2("subtract", root, lk_constant(graph, 1), NULL);
    expect_outline(lk_apply1("exp", lk_apply2("multiply", x, one, NULL), NULL), true, "exp");
    lk_graph_destroy(graph);
}

static void a_product_takes_in_only_its_own_bias(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 4"), bias = lk_parameter(graph, "bias", "shape: 4");
    lk_var product = lk_apply1("dense", x, "units: 4, bias: false");
    lk_var biased = lk_apply2("add", bias, product, NULL);
    expect_outline(biased, true, "matmul,bias");
    expect_outline(lk_apply2("add", biased, bias, NULL), true, "matmul,bias | add");
    expect_outline(lk_apply2("add", lk_apply1("relu", product, NULL), bias, NULL), true,
                   "matmul,relu | add");
    expect_outline(lk_apply2("add", product, x, NULL), true, "matmul | add");
    expect_outline(lk_apply2("multiply", biased, product, NULL), true, "matmul | add+multiply");
    lk_graph_destroy(graph);
}

static size_t count_batched_transposes(const lk_plan *plan)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->members.count; i++) {
        const lk_node *node = plan->members.items[i];
        count += node->op == &lk_op_permute && node->outputs[0].type.rows;
    }
    return count;
}

/* Only the input itself is transposed, in the forward and the backward pass together. */
static void images_stay_channels_last(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var y = stack(lk_input(graph, "x", "shape: [3, 10, 10]"), convnet);
    for (int variant = 0; variant < 4; variant++) {
        lk_compile_options options = {.training = variant % 2, .unoptimized = variant / 2};
        lk_plan *plan = compile_with_gradients(y, options);
        size_t count = count_batched_transposes(plan);
        expect(options.unoptimized ? count > 10 : count == 1, "variant %d has %zu transposes",
               variant, count);
        lk_plan_destroy(plan);
    }
    lk_graph_destroy(graph);
}

/* A buffer's place in the arena, and the steps that use it. */
typedef struct tenancy {
    int64_t start, end;
    size_t first_step, last_step;
} tenancy;

static tenancy *tenancies_of(const lk_plan *plan, int64_t samples, int64_t *arena_bytes)
{
    lk_sizes sizes = {0};
    lk_arena arena = {0};
    tenancy *all = new_array((int64_t)plan->buffers.count, sizeof *all);
    expect_ok(lk_sizes_bind(&plan->graph->terms, &samples, &sizes));
    expect_ok(lk_arena_lay_out(&arena, plan, &sizes, &sizes));
    *arena_bytes = arena.peak;
    for (size_t s = 0; s < plan->steps.count; s++) {
        for (size_t i = 0; i < plan->steps.items[s].use_count; i++) {
            size_t b = plan->uses.items[plan->steps.items[s].first_use + i];
            const lk_buffer *buffer = &plan->buffers.items[b];
            int64_t offset = arena.held.items[b].offset;
            if (buffer->port == LK_NONE && !all[b].end)
                all[b] = (tenancy){offset, offset + lk_type_bytes(buffer->type, &sizes), s};
            all[b].last_step = s;
        }
    }
    free(sizes.items);
    lk_arena_free(&arena);
    return all;
}

/* Only a map may write over what it reads, and only exactly. */
static bool may_share(const lk_plan *plan, const tenancy *earlier, const tenancy *later)
{
    const lk_step *step = &plan->steps.items[later->first_step];
    return earlier->last_step < later->first_step ||
           (earlier->last_step == later->first_step && earlier->start == later->start &&
            earlier->end == later->end &&
            plan->members.items[step->first_node]->op->lowering == LK_LOWER_MAP);
}

static void expect_sound_arena(const lk_plan *plan, int64_t samples)
{
    int64_t arena_bytes, total = 0;
    tenancy *all = tenancies_of(plan, samples, &arena_bytes);
    for (size_t b = 0; b < plan->buffers.count; b++) {
        expect_true(all[b].start % 256 == 0 && all[b].end <= arena_bytes);
        total += lk_round_up(all[b].end - all[b].start, 256);
        for (size_t a = 0; a < b; a++)
            expect(all[a].end <= all[b].start || all[b].end <= all[a].start ||
                       may_share(plan, &all[a], &all[b]),
                   "the live buffers %zu and %zu overlap", a, b);
    }
    expect(2 * arena_bytes < total, "an arena of %" PRId64 " bytes for %" PRId64, arena_bytes,
           total);
    free(all);
}

static void the_arena_reuses_memory_but_never_a_live_buffer(void **state)
{
    static const int64_t batches[] = {1, 7, 256};
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var y = stack(lk_input(graph, "x", "shape: [3, 10, 10]"), convnet);
    for (int unoptimized = 0; unoptimized < 2; unoptimized++) {
        lk_plan *plan = compile_with_gradients(
            y,
            (lk_compile_options){.training = true, .averages = true, .unoptimized = unoptimized});
        for (size_t i = 0; i < LK_COUNT(batches); i++) {
            set_row("passes %s, %" PRId64 " samples", unoptimized ? "off" : "on", batches[i]);
            expect_sound_arena(plan, batches[i]);
        }
        lk_plan_destroy(plan);
    }
    lk_graph_destroy(graph);
}

static void a_long_chain_fills_its_maps_and_runs_in_place(void **state)
{
    enum { LENGTH = 1000, SAMPLE_BYTES = 256 };
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var y = lk_input(graph, "x", "shape: 64");
    for (int i = 0; i < LENGTH; i++)
        y = lk_apply1("tanh", y, NULL);
    lk_plan *plan = compile(&y, 1, (lk_compile_options){0});
    int64_t samples = 10, bytes;
    free(tenancies_of(plan, samples, &bytes));
    expect_true(bytes == samples * SAMPLE_BYTES);
    /* A load and a store take two of a map's steps. */
    expect_true((int64_t)plan->steps.count == lk_ceil_div(LENGTH, LK_MAP_MAX_STEPS - 2));
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
}

/* Runs a plan whose one input is `x`, and whose parameters are zeros. */
static void run_on_host(const lk_plan *plan, const tensor *x, double memory[][8])
{
    lk_device *device;
    lk_runner *runner;
    void *ports[16] = {0};
    const lk_value samples = {.rows = x->samples}, *given[16] = {0};
    expect_true(plan->ports.count <= LK_COUNT(ports));
    for (size_t i = 0; i < plan->ports.count; i++) {
        const lk_node *leaf = plan->ports.items[i].leaf;
        ports[i] = leaf && leaf->op == &lk_op_input ? x->values : memory[i];
        given[i] = &samples;
    }
    expect_ok(lk_device_open(&(lk_device_request){"cpu", 1}, &device));
    expect_ok(lk_runner_create(plan, device, &runner));
    expect_ok(lk_runner_bind(runner, given, ports));
    expect_ok(lk_runner_run(runner, ports, 0, plan->steps.count));
    lk_runner_destroy(runner);
    lk_device_close(device);
}

static void running_statistics_weigh_a_worker_by_its_values(void **state)
{
    static const struct {
        int64_t samples;
        double values[4], weight, mean, unbiased_variance;
    } cases[] = {{4, {1, 2, 3, 10}, 4, 4, 50.0 / 3}, {2, {-1, 3}, 2, 1, 8}, {1, {5}, 0, 0, 0}};
    (void)state;
    lk_graph *graph = new_graph("precision: float64");
    lk_var y = lk_apply1("batch_norm", lk_input(graph, "x", "shape: 1"), "name: n, momentum: 0.25");
    lk_plan *plan = compile(&y, 1, (lk_compile_options){.training = true, .averages = true});
    expect_true(plan->averages.count == 2);
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%" PRId64 " samples", cases[i].samples);
        double memory[16][8] = {{0}};
        run_on_host(plan, &(tensor){cases[i].samples, .values = (double *)cases[i].values}, memory);
        for (size_t k = 0; k < 2; k++) {
            const lk_plan_average *average = &plan->averages.items[k];
            double want = cases[i].weight * (k ? cases[i].unbiased_variance : cases[i].mean);
            expect_text(average->state->name, k ? "n.running_var" : "n.running_mean");
            expect_true(average->how.rate == 0.25 && memory[average->weight][0] == cases[i].weight);
            expect_true(fabs(memory[average->weighted][0] - want) <= 1e-13);
        }
    }
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
}

static lk_dim times(lk_terms *terms, lk_dim a, lk_dim b)
{
    lk_dim product;
    expect_ok(lk_dim_product(terms, a, b, &product));
    return product;
}

static void equal_dimensions_compare_equal_and_bind(void **state)
{
    (void)state;
    lk_terms terms = {0};
    lk_dim n, t;
    expect_ok(lk_dim_symbol(&terms, &n));
    expect_ok(lk_dim_symbol(&terms, &t));
    expect_true(n == LK_BATCH && t != n);
    lk_dim six_n_t = times(&terms, times(&terms, 2, n), times(&terms, t, 3));
    lk_dim n_t = times(&terms, n, t), n_t_t = times(&terms, n_t, t), n_n = times(&terms, n, n);
    expect_true(times(&terms, 6, 7) == 42 && times(&terms, n, 1) == n && times(&terms, 0, n) == 0);
    expect_true(times(&terms, t, n) == n_t && times(&terms, n_t, 6) == six_n_t && n_n != n_t);
    expect_true(times(&terms, n, times(&terms, t, t)) == n_t_t);
    expect_true(times(&terms, n_t, n_t) == times(&terms, n_n, times(&terms, t, t)));

    lk_sizes sizes = {0};
    expect_ok(lk_sizes_bind(&terms, (const int64_t[]){5, 11}, &sizes));
    expect_true(lk_size_of(&sizes, six_n_t) == 330 && lk_size_of(&sizes, n_t_t) == 605);
    expect_true(lk_size_of(&sizes, n_n) == 25 && lk_size_of(&sizes, 9) == 9);
    expect_ok(lk_sizes_bind(&terms, (const int64_t[]){INT64_C(1) << 40, INT64_C(1) << 40}, &sizes));
    expect_true(lk_size_of(&sizes, six_n_t) == LK_TOO_LARGE);
    free(sizes.items);
    free(terms.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(layers_become_few_steps),
        UNIT_TEST(the_cpu_fuses_normalisation_into_its_neighbours),
        UNIT_TEST(repeats_merge_constants_fold_and_dead_nodes_drop),
        UNIT_TEST(a_product_takes_in_only_its_own_bias),
        UNIT_TEST(images_stay_channels_last),
        UNIT_TEST(the_arena_reuses_memory_but_never_a_live_buffer),
        UNIT_TEST(a_long_chain_fills_its_maps_and_runs_in_place),
        UNIT_TEST(running_statistics_weigh_a_worker_by_its_values),
        UNIT_TEST(equal_dimensions_compare_equal_and_bind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
