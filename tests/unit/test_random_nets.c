/* Seeded random image nets, whose branches get in the way of the passes that fuse convolutions,
 * normalisation and pooling. */
#include "device/value.h"
#include "tests/unit/support/nets.h"

enum { LAYERS = 8, NETS = 200 };

#define ONE_OF(random, ...) \
    ((const int[]){__VA_ARGS__}[next_below(random, LK_COUNT(((int[]){__VA_ARGS__})))])

static lk_shape shape_of(lk_var x)
{
    lk_shape shape;
    expect_ok(lk_var_type(x, NULL, &shape, NULL));
    return shape;
}

static lk_var random_conv(lk_var x, uint64_t *random)
{
    int channels = (int)shape_of(x).dims[0], kernel = ONE_OF(random, 1, 3, 3, 5);
    int stride = ONE_OF(random, 1, 1, 1, 2), filters = ONE_OF(random, channels, 5, 16, 24, 32);
    bool depthwise = !next_below(random, 4), bias = next_below(random, 2);
    return lk_apply1("conv", x,
                     lk_phrase_of("filters: %d, kernel: %d, stride: %d, pad: %d, bias: %s%s",
                                  depthwise ? channels : filters, kernel, stride, kernel / 2,
                                  bias ? "true" : "false", depthwise ? ", groups: depthwise" : "")
                         .text);
}

static lk_var random_layer(const lk_var before[], int count, uint64_t *random)
{
    lk_var x = before[count - 1], other = before[next_below(random, count)];
    lk_shape own = shape_of(x), others = shape_of(other);
    switch (next_below(random, 9)) {
    case 0:
        return lk_apply1("batch_norm", x, NULL);
    case 1:
    case 2:
        return lk_apply1("batch_norm", x, "activation: relu");
    case 3:
        return lk_apply1("relu", x, NULL);
    case 4:
        return lk_apply1(next_below(random, 3) ? "max_pool" : "average_pool", x,
                         own.dims[1] % 2 || own.dims[2] % 2 ? "window: 3, stride: 2, pad: 1"
                                                            : "window: 2");
    case 5:
        if (lk_shape_equal(&own, &others))
            return lk_apply2("add", x, other, NULL);
        /* fall through */
    default:
        return random_conv(x, random);
    }
}

static lk_var loss_of(lk_graph *graph, lk_var x, const char *name)
{
    lk_shape shape = shape_of(x);
    lk_var target =
        lk_input(graph, name, lk_phrase_of("shape: %s", lk_shape_text(&shape).text).text);
    return lk_apply2("squared_error", x, target, NULL);
}

/* One inner value has a loss of its own, and another is asked for. */
static problem random_net(lk_graph *graph, uint64_t random)
{
    int channels = ONE_OF(&random, 3, 16, 20), height = ONE_OF(&random, 8, 13, 16);
    int width = ONE_OF(&random, 9, 12, 24);
    lk_var values[1 + LAYERS] = {
        lk_input(graph, "x", lk_phrase_of("shape: [%d, %d, %d]", channels, height, width).text)};
    for (int i = 1; i <= LAYERS; i++)
        values[i] = random_layer(values, i, &random);
    lk_var loss = loss_of(graph, values[LAYERS], "target");
    if (next_below(&random, 2))
        loss = lk_apply2("add", loss, loss_of(graph, values[next_below(&random, LAYERS)], "inner"),
                         NULL);
    problem p = pose(loss, ONE_OF(&random, 2, 3, 7));
    p.outputs[0] = values[1 + next_below(&random, LAYERS)];
    return p;
}

static answer solve_as(const problem *p, bool training, const char *how)
{
    return solve(
        p, lk_phrase_of("device: cpu, training: %s, %s", training ? "true" : "false", how).text);
}

static double distance(const tensor *a, const tensor *b)
{
    double most = 0;
    for (int64_t i = 0; i < a->count; i++) {
        expect_true(isfinite(a->values[i]) && isfinite(b->values[i]));
        most = fmax(most, fabs(a->values[i] - b->values[i]));
    }
    return most;
}

/* Some nets magnify rounding, as when they normalise a dead channel. Plain float32 shows how much.
 */
static bool is_as_accurate(const answer *got, const answer *plain, const answer *exact)
{
    bool is_close = true;
    for (size_t i = 0; i < got->count; i++) {
        const tensor *want = &exact->outputs[i];
        double noise = 1e-5 * fmax(1, tensor_largest(want)) + distance(&plain->outputs[i], want);
        is_close = is_close && distance(&got->outputs[i], want) <= 30 * noise;
    }
    return is_close;
}

static void the_passes_keep_their_values_and_gradients(void **state)
{
    (void)state;
    int kinks = 0;
    for (unsigned seed = 0; seed < NETS; seed++) {
        set_row("seed %u", seed);
        bool training = seed % 4;
        lk_graph *graph = new_graph(NULL), *wide_graph = new_graph("precision: float64");
        problem p = random_net(graph, seed), wide = random_net(wide_graph, seed);
        answer answers[] = {solve_as(&p, training, "threads: 1"),
                            solve_as(&p, training, "threads: 2, recompute: auto"),
                            solve_as(&p, training, "optimize: false"),
                            solve_as(&wide, training, "optimize: false")};
        for (size_t i = 0; i < answers[0].count; i++)
            expect_close("with threads, recomputed", &answers[1].outputs[i], &answers[0].outputs[i],
                         0);
        /* Rounding may tip a ReLU or a pool's winner in a rare net, which differs by processor. */
        kinks += !is_as_accurate(&answers[0], &answers[2], &answers[3]);
        expect(kinks <= 2, "this is the third net that is far from float64");
        for (size_t i = 0; i < LK_COUNT(answers); i++)
            answer_free(&answers[i]);
        problem_free(&p);
        problem_free(&wide);
        lk_graph_destroy(graph);
        lk_graph_destroy(wide_graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(the_passes_keep_their_values_and_gradients)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
