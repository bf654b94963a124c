/* The passes change no value and no gradient, and gradients add up over a whole graph. */
#include "tests/unit/support/nets.h"

static answer solve_with(const problem *p, bool optimize, bool training)
{
    return solve(p, lk_phrase_of("device: %s, optimize: %s, training: %s", test_device(),
                                 optimize ? "true" : "false", training ? "true" : "false")
                        .text);
}

static void expect_passes_change_nothing(const problem *p, bool training, double error)
{
    answer plain = solve_with(p, false, training), optimized = solve_with(p, true, training);
    for (size_t i = 0; i < plain.count; i++)
        expect_close(i ? lk_var_name(p->leaves[i - 1]) : "the result", &optimized.outputs[i],
                     &plain.outputs[i], error * fmax(1, tensor_largest(&plain.outputs[i])));
    answer_free(&plain);
    answer_free(&optimized);
}

/* Moves all leaves along one seeded direction. Returns the slope that the gradients predict. */
static double move_leaves(problem *p, const answer *at_start, double step)
{
    uint64_t random = 2;
    double slope = 0;
    for (size_t leaf = 0; leaf < p->leaf_count; leaf++) {
        for (int64_t i = 0; i < p->data[leaf].count; i++) {
            double direction = next_real(&random, -1, 1);
            p->data[leaf].values[i] += step * direction;
            slope += at_start->outputs[1 + leaf].values[i] * direction;
        }
    }
    return slope;
}

static void expect_slope_of_differences(problem *p, bool training)
{
    const double step = 0x1p-22;
    answer middle = solve_with(p, true, training);
    double predicted = move_leaves(p, &middle, step), rise = 0;
    answer above = solve_with(p, false, training);
    move_leaves(p, &middle, -2 * step);
    answer below = solve_with(p, false, training);
    for (int64_t i = 0; i < above.outputs[0].count; i++)
        rise += above.outputs[0].values[i] - below.outputs[0].values[i];
    expect(fabs(rise / (2 * step) - predicted) <= 1e-6 * fmax(1, fabs(predicted)),
           "the gradients give the slope %.12g, but the differences %.12g", predicted,
           rise / (2 * step));
    answer_free(&middle);
    answer_free(&above);
    answer_free(&below);
}

static void nets_keep_their_values_and_gradients(void **state)
{
    static const struct {
        const char *name, *input;
        layer layers[MAX_LAYERS];
    } cases[] = {
        {"perceptron",
         "shape: [3, 5]",
         {{"dense", "units: 20, activation: relu"},
          {"dropout", "rate: 0.25"},
          {"dense", "units: 9"},
          {"relu"},
          {"batch_norm"},
          {"tanh"}}},
        {"convolutional",
         "shape: [2, 9, 8]",
         {{"conv", "filters: 6, kernel: 3, pad: same"},
          {"batch_norm", "activation: relu"},
          {"conv", "filters: 5, kernel: 2, activation: relu"},
          {"max_pool", "window: 3, stride: 2, pad: 1"},
          {"dropout"},
          {"dense", "units: 7, activation: tanh"}}},
        {"residual",
         "shape: [3, 6, 6]",
         {{"conv", "filters: 4, kernel: 3, pad: 1, bias: false"},
          {"residual_block", "filters: 4"},
          {"residual_block", "filters: 8, stride: 2"},
          {"global_average_pool"},
          {"dense", "units: 3"}}},
        {"separable",
         "shape: [3, 9, 10]",
         {{"conv", "filters: 18, kernel: 3"},
          {"max_pool", "window: 2, stride: 1"},
          {"batch_norm", "activation: relu"},
          {"conv", "filters: 18, groups: depthwise, kernel: 3, stride: 2, pad: 1"},
          {"batch_norm", "activation: relu"},
          {"conv", "filters: 5, kernel: 1, activation: relu"},
          {"batch_norm", "activation: relu"},
          {"conv", "filters: 2, kernel: 2, dilation: 2"}}},
        {"transposes and views",
         "shape: [4, 4, 4]",
         {{"transpose", "axes: [1, 2, 0]"},
          {"tanh"},
          {"conv", "filters: 4, kernel: 1"},
          {"dropout"},
          {"transpose"},
          {"batch_norm"},
          {"reshape", "shape: [1, 8, 8]"},
          {"max_pool", "window: 2"},
          {"softmax", "axis: 1"}}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        for (int variant = 0; variant < 4; variant++) {
            bool wide = variant / 2, training = variant % 2;
            set_row("%s, float%d, %s", cases[i].name, wide ? 64 : 32,
                    training ? "training" : "inference");
            lk_graph *graph = new_graph(wide ? "precision: float64" : NULL);
            lk_var y = stack(lk_input(graph, "x", cases[i].input), cases[i].layers);
            lk_shape shape;
            expect_ok(lk_var_type(y, NULL, &shape, NULL));
            lk_var target = lk_input(graph, "target",
                                     lk_phrase_of("shape: %s", lk_shape_text(&shape).text).text);
            problem p = pose(lk_apply2("squared_error", y, target, NULL), 5);
            expect_passes_change_nothing(&p, training, wide ? 1e-12 : 1e-5);
            if (wide)
                expect_slope_of_differences(&p, training);
            problem_free(&p);
            lk_graph_destroy(graph);
        }
    }
}

/* Every axis is 3 or 1, so any two values broadcast, however they were transposed. The last few ops
 * have no derivative that differences could confirm. */
static lk_var random_node(lk_graph *graph, const lk_var picks[3], bool smooth, uint64_t *random)
{
    static const char *const unary[] = {"tanh", "sigmoid", "relu", "negate", "transpose"};
    static const char *const binary[] = {"add", "subtract", "multiply"};
    lk_var a = picks[0], b = picks[1];
    lk_shape shape;
    expect_ok(lk_var_type(a, NULL, &shape, NULL));
    switch (next_below(random, smooth ? 9 : 13)) {
    case 0:
    case 1:
        return lk_apply1(unary[next_below(random, LK_COUNT(unary))], a, NULL);
    case 2:
    case 3:
        return lk_apply2(binary[next_below(random, LK_COUNT(binary))], a, b, NULL);
    case 4:
        return lk_apply2("divide", a, lk_apply1("exp", lk_apply1("tanh", b, NULL), NULL), NULL);
    case 5:
        return lk_apply2("multiply", lk_constant(graph, next_below(random, 2) ? 1 : -0.5), a, NULL);
    case 6:
        return lk_apply1("transpose", a, shape.rank == 3 ? "axes: [1, 2, 0]" : NULL);
    case 7:
        return lk_apply1("reduce_mean", a, shape.rank ? "axes: -1, keep_dims: true" : NULL);
    case 8:
        for (int i = 1; i < shape.rank; i++) {
            int64_t first = shape.dims[0];
            shape.dims[0] = shape.dims[i];
            shape.dims[i] = first;
        }
        return lk_apply1("reshape", a, lk_phrase_of("shape: %s", lk_shape_text(&shape).text).text);
    case 9:
        return lk_apply("where", (const lk_var[]){lk_apply2("less", a, b, NULL), picks[2], a}, 3,
                        NULL);
    case 10:
        return lk_apply1("stop_gradient", a, NULL);
    case 11:
        return lk_apply1("cast", lk_apply2("less", a, b, NULL), "type: float64");
    default:
        return lk_apply1("cast", lk_apply1("cast", a, "type: int32"), "type: float64");
    }
}

static lk_var random_graph(lk_graph *graph, bool smooth, uint64_t random)
{
    enum { LEAVES = 7, NODES = 40, RECENT = 6 };
    lk_var pool[LEAVES + NODES] = {
        lk_constant(graph, 0.75),
        lk_parameter(graph, "column", "shape: [3, 1]"),
        lk_parameter(graph, "cube", "shape: [3, 3, 3]"),
        lk_input(graph, "scalar", "shape: []"),
        lk_input(graph, "row", "shape: 3"),
        lk_input(graph, "slab", "shape: [3, 1, 3]"),
        lk_input(graph, "block", "shape: [3, 3, 3]"),
    };
    for (int64_t n = LEAVES; n < LEAVES + NODES; n++) {
        lk_var picks[3] = {pool[n - 1 - next_below(&random, RECENT)]};
        picks[1] = pool[next_below(&random, n)];
        picks[2] = pool[next_below(&random, n)];
        pool[n] = random_node(graph, picks, smooth, &random);
    }
    return lk_apply("add", pool + LEAVES + NODES - RECENT, RECENT, NULL);
}

static void random_graphs_keep_their_values_and_gradients(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 400; seed++) {
        set_row("seed %u", seed);
        lk_graph *graph = new_graph("precision: float64");
        problem p = pose(random_graph(graph, seed % 2, seed), seed % 5 ? 2 : 41);
        expect_passes_change_nothing(&p, false, 1e-12);
        if (seed % 2)
            expect_slope_of_differences(&p, false);
        problem_free(&p);
        lk_graph_destroy(graph);
    }
}

/* y = x + p + p + ..., whose maps fill up with steps, and whose gradient is as long again. */
static void a_chain_of_20000_nodes_is_differentiated(void **state)
{
    enum { LENGTH = 20000, SAMPLES = 3 };
    (void)state;
    lk_graph *graph = new_graph("precision: float64");
    lk_var y = lk_input(graph, "x", "shape: 2"), step = lk_parameter(graph, "p", "shape: 2");
    for (int i = 0; i < LENGTH; i++)
        y = lk_apply2("add", y, step, NULL);
    problem p = pose(y, SAMPLES);
    answer a = solve_with(&p, true, false);
    for (int64_t i = 0; i < a.outputs[0].count; i++) {
        double want = p.data[0].values[i] + LENGTH * p.data[1].values[i % 2];
        expect_true(fabs(a.outputs[0].values[i] - want) <= 1e-12 * LENGTH);
        expect_true(a.outputs[1].values[i] == 1);
        expect_true(a.outputs[2].values[i % 2] == LENGTH * SAMPLES);
    }
    answer_free(&a);
    problem_free(&p);
    lk_graph_destroy(graph);
}

static void a_sum_of_more_terms_than_a_map_has_operands_is_right(void **state)
{
    enum { TERMS = 40 };
    (void)state;
    lk_graph *graph = new_graph("precision: float64");
    lk_var squares[TERMS];
    for (int k = 0; k < TERMS; k++) {
        lk_var x = lk_input(graph, lk_phrase_of("x%d", k).text, "shape: 5");
        squares[k] = lk_apply2("multiply", x, x, NULL);
    }
    problem p = pose(lk_apply("add", squares, TERMS, NULL), 2);
    answer a = solve_with(&p, true, false);
    for (int64_t i = 0; i < a.outputs[0].count; i++) {
        double sum = 0;
        for (int k = 0; k < TERMS; k++) {
            sum += p.data[k].values[i] * p.data[k].values[i];
            expect_true(a.outputs[1 + k].values[i] == 2 * p.data[k].values[i]);
        }
        expect_true(a.outputs[0].values[i] == sum);
    }
    answer_free(&a);
    problem_free(&p);
    lk_graph_destroy(graph);
}

/* The second derivative of x^3 is 6x. */
static void a_gradient_is_differentiated_again(void **state)
{
    (void)state;
    lk_graph *graph = new_graph("precision: float64");
    lk_var x = lk_input(graph, "x", "shape: 4"), slope;
    expect_ok(
        lk_gradients(lk_apply("multiply", (const lk_var[]){x, x, x}, 3, NULL), &x, 1, &slope));
    problem p = pose(slope, 3);
    answer a = solve_with(&p, true, false);
    for (int64_t i = 0; i < p.data[0].count; i++)
        expect_true(fabs(a.outputs[1].values[i] - 6 * p.data[0].values[i]) <= 1e-15);
    answer_free(&a);
    problem_free(&p);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(nets_keep_their_values_and_gradients),
        UNIT_TEST(random_graphs_keep_their_values_and_gradients),
        UNIT_TEST(a_chain_of_20000_nodes_is_differentiated),
        UNIT_TEST(a_sum_of_more_terms_than_a_map_has_operands_is_right),
        UNIT_TEST(a_gradient_is_differentiated_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
