/* Recomputing activations: the same bits, from a smaller arena. */
#include "graph/arena.h"
#include "graph/flops.h"
#include "graph/op.h"
#include "tests/unit/support/nets.h"

#include <inttypes.h>

enum { SAMPLES = 8, WIDTH = 64, LAYER_BYTES = SAMPLES * WIDTH * 4, DEPTH = 100 };

typedef struct cost {
    int64_t bytes, flops;
} cost;

/* Of the gradients of `y`. `setting` may be NULL. */
static cost cost_of(lk_var y, const char *setting)
{
    const lk_vars *parameters = &y->graph->parameters;
    lk_var *gradients = new_array((int64_t)parameters->count, sizeof(lk_var));
    lk_attr *settings;
    lk_plan *plan;
    lk_sizes sizes = {0};
    lk_arena arena = {0};
    expect_ok(lk_options_parse(setting, &settings));
    expect_ok(lk_gradients(y, parameters->items, parameters->count, gradients));
    lk_compile_options how = {.training = true, .recompute = lk_attr_get(settings, "recompute")};
    expect_ok(lk_plan_compile(gradients, parameters->count, how, &plan));
    expect_ok(lk_sizes_assume(&plan->graph->terms, SAMPLES, &sizes));
    expect_ok(lk_arena_lay_out(&arena, plan, &sizes, &sizes));
    cost found = {arena.peak, lk_plan_flops(plan, &sizes, NULL)};
    lk_arena_free(&arena);
    free(sizes.items);
    lk_plan_destroy(plan);
    lk_attr_free(settings);
    free(gradients);
    return found;
}

/* Layers `low.0`... and then `high.0`..., each of which leaves one activation to the backward pass.
 */
static lk_var deep_chain(lk_graph *graph)
{
    lk_var y = lk_input(graph, "x", "shape: 64");
    for (int i = 0; i < DEPTH; i++)
        y = lk_apply1("dense", y,
                      lk_phrase_of("name: %s.%d, units: 64, bias: false, activation: tanh",
                                   i < DEPTH / 2 ? "low" : "high", i % (DEPTH / 2))
                          .text);
    return y;
}

/* Segments of k, k - 1, ... layers hold k activations at any time, so 100 layers need 14. The
 * backward pass has up to three more of its own. */
static void the_arena_shrinks_to_the_root_of_the_depth(void **state)
{
    static const struct {
        const char *setting;
        int64_t kept, most_repeated; /* in layers */
    } cases[] = {
        {NULL, DEPTH, 0},
        {"recompute: []", DEPTH, 0},
        {"recompute: auto", 14, DEPTH - 14},
        {"recompute: [low, 'high.*']", 14, DEPTH - 14},
        {"recompute: low", DEPTH / 2, DEPTH / 2},
        {"recompute: high", DEPTH / 2 + 10, DEPTH / 2},
        {"recompute: 'low.1?'", DEPTH - 10, 10},
    };
    const int64_t product_flops = 2LL * SAMPLES * WIDTH * WIDTH;
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var y = deep_chain(graph);
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].setting ? cases[i].setting : "no setting");
        cost got = cost_of(y, cases[i].setting);
        int64_t layers = got.bytes / LAYER_BYTES;
        int64_t repeated = got.flops / product_flops - (3 * DEPTH - 1);
        expect(cases[i].kept <= layers && layers <= cases[i].kept + 3,
               "the arena holds %" PRId64 " activations", layers);
        expect(repeated >= 0 && repeated <= cases[i].most_repeated,
               "%" PRId64 " products are repeated", repeated);
    }
    lk_graph_destroy(graph);
}

static void expect_same_answers(lk_var y, bool optimize)
{
    lk_phrase options = lk_phrase_of("device: %s, training: true, optimize: %s", test_device(),
                                     optimize ? "true" : "false");
    problem p = pose(y, 5);
    answer want = solve(&p, options.text);
    lk_phrase_add(&options, ", recompute: auto");
    answer got = solve(&p, options.text);
    for (size_t i = 0; i < want.count; i++)
        expect_close("an output", &got.outputs[i], &want.outputs[i], 0);
    answer_free(&got);
    answer_free(&want);
    problem_free(&p);
}

static void the_bits_stay(void **state)
{
    static const struct {
        const char *name, *input;
        layer layers[MAX_LAYERS];
    } cases[] = {
        {"dropout",
         "shape: 40",
         {{"dense", "units: 50, activation: gelu"},
          {"dropout", "rate: 0.3"},
          {"dense", "units: 50, activation: tanh"},
          {"dropout", "rate: 0.5"},
          {"layer_norm"},
          {"dense", "units: 50, activation: silu"},
          {"dense", "units: 50, activation: relu"},
          {"dense", "units: 3"},
          {"log_softmax"}}},
        {"images",
         "shape: [3, 12, 12]",
         {{"conv", "filters: 16, kernel: 3, pad: 1, activation: relu"},
          {"max_pool", "window: 3, stride: 1"},
          {"residual_block", "filters: 16"},
          {"residual_block", "filters: 16"},
          {"conv", "filters: 16, kernel: 1, activation: tanh"},
          {"average_pool", "window: 2"},
          {"dense", "units: 3"}}},
    };
    static const char *const precisions[] = {"precision: float32", "precision: bfloat16"};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        for (int variant = 0; variant < 4; variant++) {
            set_row("%s, %s, passes %d", cases[i].name, precisions[variant / 2], variant % 2);
            lk_graph *graph = new_graph(precisions[variant / 2]);
            lk_var y = stack(lk_input(graph, "x", cases[i].input), cases[i].layers);
            expect_same_answers(y, variant % 2);
            expect_true(cost_of(y, "recompute: auto").flops > cost_of(y, NULL).flops);
            lk_graph_destroy(graph);
        }
    }
}

static void an_unknown_layer_is_refused(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var y = lk_apply1("dense", lk_input(graph, "x", "shape: 2"), "name: hidden, units: 2");
    lk_executor *executor;
    expect_failure(lk_executor_create(&y, 1, "recompute: [hidden, hiden]", &executor),
                   LK_ERR_ARGUMENT, "'hiden', which matches no layer; did you mean 'hidden'");
    expect_failure(lk_executor_create(&y, 1, "recompute: hidden.weight", &executor),
                   LK_ERR_ARGUMENT, "matches no layer");
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(the_arena_shrinks_to_the_root_of_the_depth),
        UNIT_TEST(the_bits_stay),
        UNIT_TEST(an_unknown_layer_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
