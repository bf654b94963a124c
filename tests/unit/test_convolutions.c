/* A library picks its float32 convolution code by the geometry, in more ways than a table can list.
 * So seeded random geometries are compared with float64, which the op harness vouches for. */
#include "tests/unit/support/nets.h"

static int draw(uint64_t *random, int least, int most)
{
    return least + (int)next_below(random, most - least + 1);
}

static int draw_channels(uint64_t *random)
{
    static const int counts[] = {1, 2, 3, 4, 7, 8, 15, 16, 17, 24, 32, 33, 48, 64};
    return counts[next_below(random, LK_COUNT(counts))];
}

typedef struct geometry {
    lk_phrase input, layer;
    int samples;
} geometry;

static geometry draw_geometry(uint64_t random)
{
    int side[2], kernel[2], stride[2], pad[2];
    for (int axis = 0; axis < 2; axis++) {
        kernel[axis] = draw(&random, 1, 5);
        stride[axis] = draw(&random, 1, 3);
        pad[axis] = draw(&random, 0, kernel[axis]);
        side[axis] = draw(&random, (int)lk_max(1, kernel[axis] - 2 * pad[axis]), 18);
    }
    geometry g = {.samples = draw(&random, 1, 9)};
    g.input = lk_phrase_of("shape: [%d, %d, %d]", draw_channels(&random), side[0], side[1]);
    g.layer = lk_phrase_of("filters: %d, kernel: [%d, %d], stride: [%d, %d], activation: tanh",
                           draw_channels(&random), kernel[0], kernel[1], stride[0], stride[1]);
    lk_phrase_add(&g.layer, draw(&random, 0, 2) ? ", pad: [%d, %d]" : ", pad: same", pad[0],
                  pad[1]);
    return g;
}

static void random_geometries_agree_in_both_precisions(void **state)
{
    static const char *const precisions[] = {"precision: float32", "precision: float64"};
    (void)state;
    for (unsigned seed = 0; seed < 150; seed++) {
        geometry g = draw_geometry(seed);
        set_row("%d samples of {%s}, {%s}", g.samples, g.input.text, g.layer.text);
        answer answers[2];
        for (size_t i = 0; i < 2; i++) {
            lk_graph *graph = new_graph(precisions[i]);
            problem p = pose(lk_apply1("conv", lk_input(graph, "x", g.input.text), g.layer.text),
                             g.samples);
            answers[i] = solve(&p, lk_phrase_of("device: %s", test_device()).text);
            problem_free(&p);
            lk_graph_destroy(graph);
        }
        for (size_t i = 0; i < answers[1].count; i++) {
            const tensor *want = &answers[1].outputs[i];
            expect_close(lk_phrase_of("output %zu", i).text, &answers[0].outputs[i], want,
                         1e-5 * tensor_largest(want));
        }
        answer_free(&answers[0]);
        answer_free(&answers[1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(random_geometries_agree_in_both_precisions)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
