/* The geometry picks the code of a float32 convolution, in more ways than a table can list.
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
    bool transposed;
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

static void add_entry(lk_phrase *list, int value)
{
    lk_phrase_add(list, "%s%d", *list->text ? ", " : "", value);
}

/* With one to three axes, groups, dilation and uneven padding, either way round. */
static geometry draw_other_form(uint64_t random)
{
    static const int largest_sides[] = {40, 12, 6}, group_counts[] = {1, 1, 2, 3, 16, 19};
    int axes = draw(&random, 1, 3),
        groups = group_counts[next_below(&random, LK_COUNT(group_counts))];
    bool depthwise = groups > 3;
    geometry g = {.samples = draw(&random, 1, 4), .transposed = draw(&random, 0, 1)};
    lk_phrase sides = {""}, kernels = {""}, strides = {""}, dilations = {""},
              pads[2] = {{""}, {""}};
    for (int axis = 0; axis < axes; axis++) {
        int kernel = draw(&random, 1, 3), dilation = draw(&random, 1, 2),
            reach = (kernel - 1) * dilation;
        add_entry(&sides, draw(&random, reach + 1, largest_sides[axes - 1]));
        add_entry(&kernels, kernel);
        add_entry(&strides, draw(&random, 1, 2));
        add_entry(&dilations, dilation);
        add_entry(&pads[0], draw(&random, 0, reach));
        add_entry(&pads[1], draw(&random, 0, reach));
    }
    int channels = depthwise ? 1 : (int)lk_min(draw_channels(&random), 17);
    int filters = depthwise ? 1 : (int)lk_min(draw_channels(&random), 16);
    g.input = lk_phrase_of("shape: [%d, %s]", groups * channels, sides.text);
    g.layer = lk_phrase_of("filters: %d, groups: %d, kernel: [%s], stride: [%s], dilation: [%s], "
                           "pad: [%s], pad_end: [%s], activation: tanh",
                           groups * filters, groups, kernels.text, strides.text, dilations.text,
                           pads[0].text, pads[1].text);
    return g;
}

static void compare_precisions(geometry g)
{
    static const char *const precisions[] = {"precision: float32", "precision: float64"};
    const char *op = g.transposed ? "conv_transpose" : "conv";
    set_row("%d samples of {%s}, %s {%s}", g.samples, g.input.text, op, g.layer.text);
    answer answers[2];
    for (size_t i = 0; i < 2; i++) {
        lk_graph *graph = new_graph(precisions[i]);
        problem p =
            pose(lk_apply1(op, lk_input(graph, "x", g.input.text), g.layer.text), g.samples);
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

static void random_geometries_agree_in_both_precisions(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 150; seed++)
        compare_precisions(draw_geometry(seed));
}

static void the_other_forms_agree_too(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < 60; seed++)
        compare_precisions(draw_other_form(seed));
}

/* Only the first two suit it. */
static void forms_near_winograds_agree(void **state)
{
    static const char *const forms[] = {"pad: [0, 3], pad_end: [2, 1]", "pad: 1",
                                        "dilation: [1, 2]", "groups: 2"};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(forms); i++)
        compare_precisions(
            (geometry){{"shape: [16, 18, 21]"},
                       lk_phrase_of("filters: 16, kernel: 3, activation: tanh, %s", forms[i]),
                       4,
                       i == 1});
}

/* One position's fans are 2 * 9 and 4 * 9. */
static void unshared_weights_start_like_shared_ones(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_apply1("conv", lk_input(graph, "x", "shape: [2, 7, 7]"),
              "name: c, filters: 4, kernel: 3, shared: false");
    float weights[5 * 5 * 4 * 2 * 9], largest = 0;
    expect_ok(lk_parameter_read(lk_graph_find(graph, "c.weight"), weights, sizeof weights));
    for (size_t i = 0; i < LK_COUNT(weights); i++)
        largest = fmaxf(largest, fabsf(weights[i]));
    expect_true(largest > 0.33 && largest <= sqrt(6.0 / 54));
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(random_geometries_agree_in_both_precisions), UNIT_TEST(the_other_forms_agree_too),
        UNIT_TEST(forms_near_winograds_agree), UNIT_TEST(unshared_weights_start_like_shared_ones)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
