/* Where the row kernels and tiled attention take the place of their compositions. Their values are
 * checked against PyTorch in tests/graphs. */
#include "graph/arena.h"
#include "graph/flops.h"
#include "graph/op.h"
#include "tests/unit/support/nets.h"

#include <inttypes.h>

/* `y`, and its gradient for the graph's input `x`. */
static lk_plan *compile_with_gradient(lk_var y, bool optimize)
{
    lk_var outputs[] = {y, NULL}, x = lk_graph_find(y->graph, "x");
    expect_ok(lk_gradients(y, &x, 1, &outputs[1]));
    lk_plan *plan;
    lk_compile_options options = {.training = true, .unoptimized = !optimize};
    expect_ok(lk_plan_compile(outputs, 2, options, &plan));
    return plan;
}

static void a_loss_with_its_gradient_or_an_error_is_one_kernel(void **state)
{
    static const char *const labels[] = {"classes: 9304", "shape: 9304"};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(labels); i++) {
        set_row("%s", labels[i]);
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", "shape: 9304"), label = lk_input(graph, "label", labels[i]);
        lk_plan *plan = compile_with_gradient(
            lk_apply2("cross_entropy_with_softmax", x, label, "label_smoothing: 0.1"), true);
        expect(plan->steps.count == 1, "there are %zu steps", plan->steps.count);
        lk_plan_destroy(plan);
        lk_var error = lk_apply2("classification_error", x, label, NULL);
        expect_ok(lk_plan_compile(&error, 1, (lk_compile_options){0}, &plan));
        expect(plan->steps.count == 1, "the error has %zu steps", plan->steps.count);
        lk_plan_destroy(plan);
        lk_graph_destroy(graph);
    }
}

/* For one sequence, on every axis. */
static int64_t arena_bytes(const lk_plan *plan, int64_t steps)
{
    int64_t *symbols = new_array((int64_t)plan->graph->axes.count, sizeof *symbols);
    for (size_t i = 0; i < plan->graph->axes.count; i++)
        symbols[i] = i ? steps : 1;
    lk_sizes sizes = {0};
    lk_arena arena = {0};
    expect_ok(lk_sizes_bind(&plan->graph->terms, symbols, &sizes));
    expect_ok(lk_arena_lay_out(&arena, plan, &sizes, &sizes));
    int64_t bytes = arena.peak;
    lk_arena_free(&arena);
    free(sizes.items);
    free(symbols);
    return bytes;
}

static void attention_takes_memory_in_proportion_to_the_length(void **state)
{
    static const struct {
        const char *op, *options;
        size_t inputs; /* of x, memory, memory, mask */
    } cases[] = {
        {"transformer_block", "heads: 2, causal: true", 1},
        {"transformer_block", "heads: 2, rotary: true, dropout: 0.1", 2},
        {"multi_head_attention", "heads: 4", 4},
    };
    (void)state;
    for (size_t i = 0; i < 2 * LK_COUNT(cases); i++) {
        bool optimize = i % 2;
        set_row("%s, %s, passes %s", cases[i / 2].op, cases[i / 2].options,
                optimize ? "on" : "off");
        lk_graph *graph = new_graph(NULL);
        lk_var memory = lk_input(graph, "memory", "shape: 32, sequence: other");
        const lk_var inputs[] = {lk_input(graph, "x", "shape: 32, sequence: true"), memory, memory,
                                 lk_input(graph, "mask", "shape: [], sequence: other")};
        lk_plan *plan = compile_with_gradient(
            lk_apply(cases[i / 2].op, inputs, cases[i / 2].inputs, cases[i / 2].options), optimize);
        int64_t shorter = arena_bytes(plan, 1024), longer = arena_bytes(plan, 16384);
        expect(optimize ? longer <= 16 * shorter : longer > 128 * shorter,
               "%" PRId64 " bytes become %" PRId64, shorter, longer);
        lk_plan_destroy(plan);
        lk_graph_destroy(graph);
    }
}

static void hidden_pairs_count_no_flops(void **state)
{
    (void)state;
    for (int causal = 0; causal < 2; causal++) {
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", "shape: [5, 8]"),
               keys = lk_input(graph, "k", "shape: [3, 8]");
        lk_plan *plan = compile_with_gradient(
            lk_apply("scaled_dot_product_attention", (const lk_var[]){x, keys, keys}, 3,
                     causal ? "heads: 2, causal: true" : "heads: 2"),
            true);
        lk_sizes sizes = {0};
        expect_ok(lk_sizes_bind(&plan->graph->terms, &(int64_t){1}, &sizes));
        /* Two products forward and four backward, each 8 multiply-adds a pair. */
        int64_t pairs = causal ? 1 + 2 + 3 + 3 + 3 : 5 * 3;
        assert_int_equal(lk_plan_flops(plan, &sizes, NULL), pairs * 6 * 8 * 2);
        free(sizes.items);
        lk_plan_destroy(plan);
        lk_graph_destroy(graph);
    }
}

static void expect_same_as_composed(lk_var y, void (*change)(tensor *x))
{
    problem p = pose(y, 3);
    if (change)
        change(&p.data[0]);
    answer composed = solve(&p, lk_phrase_of("device: %s, optimize: false", test_device()).text);
    answer fused = solve(&p, lk_phrase_of("device: %s", test_device()).text);
    for (size_t i = 0; i < fused.count; i++) {
        const tensor *want = &composed.outputs[i];
        double largest = 1; /* of those that are not NaN */
        for (int64_t k = 0; k < want->count; k++)
            largest = fmax(largest, fabs(want->values[k]));
        expect_close(i ? lk_var_name(p.leaves[i - 1]) : "the result", &fused.outputs[i], want,
                     2e-5 * largest);
    }
    answer_free(&composed);
    answer_free(&fused);
    problem_free(&p);
}

static const layer fused_layers[] = {{"softmax"},
                                     {"log_softmax"},
                                     {"gelu"},
                                     {"softmax", "axis: [0, 1]"},
                                     {"layer_norm", "axis: 0"},
                                     {"rms_norm", "affine: false"},
                                     {"multi_head_attention", "heads: 5"}};

/* The first sample has a NaN, and the second is far from 0. */
static void make_awkward(tensor *x)
{
    x->values[17] = NAN;
    for (int64_t i = 0; i < x->width; i++)
        x->values[x->width + i] += 2 * (double)(i % 7) + 3;
}

static void values_and_second_derivatives_are_the_compositions(void **state)
{
    (void)state;
    for (size_t i = 0; i < 3 * LK_COUNT(fused_layers); i++) {
        const layer *own = &fused_layers[i / 3];
        set_row("%s, %s, variant %zu", own->op, own->options ? own->options : "", i % 3);
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", "shape: [3, 35]");
        lk_var y = lk_apply1("sin", lk_apply1(own->op, x, own->options), NULL);
        if (i % 3 == 2)
            expect_ok(lk_gradients(y, &x, 1, &y));
        expect_same_as_composed(y, i % 3 == 1 ? make_awkward : NULL);
        lk_graph_destroy(graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_loss_with_its_gradient_or_an_error_is_one_kernel),
        UNIT_TEST(attention_takes_memory_in_proportion_to_the_length),
        UNIT_TEST(hidden_pairs_count_no_flops),
        UNIT_TEST(values_and_second_derivatives_are_the_compositions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
