/* A result's bits depend on neither threads nor device manners nor the caller's settings. */
#include "tests/unit/support/nets.h"

#include <fenv.h>
#include <float.h>

static void expect_same_bits(const problem *p, const answer *want, const char *options)
{
    answer got = solve(p, lk_phrase_of("training: true, %s", options).text);
    for (size_t i = 0; i < got.count; i++)
        expect(memcmp(got.outputs[i].values, want->outputs[i].values,
                      (size_t)got.outputs[i].count * sizeof(double)) == 0,
               "%s differs with {%s}", i ? lk_var_name(p->leaves[i - 1]) : "the result", options);
    answer_free(&got);
}

/* Large enough that each kind of kernel has several tasks, and shares them out. */
static problem pose_net(lk_graph *graph, int64_t samples)
{
    static const layer layers[MAX_LAYERS] = {
        {"conv", "filters: 16, kernel: 3, pad: same, activation: relu"},
        {"conv", "filters: 17, kernel: 3, pad: same"},
        {"batch_norm", "activation: relu"},
        {"max_pool", "window: 2"},
        {"dropout", "rate: 0.25"},
        {"dense", "units: 400, activation: tanh"},
        {"dense", "units: 10"},
    };
    lk_var scores = stack(lk_input(graph, "x", "shape: [3, 16, 16]"), layers);
    lk_var label = lk_input(graph, "label", "classes: 10");
    return pose(lk_apply2("cross_entropy_with_softmax", scores, label, NULL), samples);
}

static void threads_and_the_strict_device_change_no_bit(void **state)
{
    static const char *const precisions[] = {"precision: float32", "precision: float64"};
    static const char *const others[] = {"device: cpu, threads: 2", "device: cpu, threads: 3",
                                         "device: strict", "device: strict, threads: 2"};
    (void)state;
    for (size_t i = 0; i < LK_COUNT(precisions); i++) {
        set_row("%s", precisions[i]);
        lk_graph *graph = new_graph(precisions[i]);
        problem p = pose_net(graph, 37);
        answer want = solve(&p, "training: true, device: cpu");
        expect_true(tensor_largest(&want.outputs[1]) > 0);
        for (size_t k = 0; k < LK_COUNT(others); k++)
            expect_same_bits(&p, &want, others[k]);
        answer_free(&want);
        problem_free(&p);
        lk_graph_destroy(graph);
    }
}

/* Absent from a build without oneDNN. */
void omp_set_num_threads(int count) __attribute__((weak));
int omp_get_max_threads(void) __attribute__((weak));

static void the_callers_openmp_setting_is_ignored_and_restored(void **state)
{
    (void)state;
    if (!omp_set_num_threads || !omp_get_max_threads) {
        print_message("this build has no OpenMP\n");
        skip();
        return;
    }
    lk_graph *graph = new_graph(NULL);
    problem p = pose_net(graph, 37);
    omp_set_num_threads(1);
    answer want = solve(&p, "training: true, device: cpu");
    omp_set_num_threads(4);
    expect_same_bits(&p, &want, "device: cpu");
    expect_true(omp_get_max_threads() == 4);
    answer_free(&want);
    problem_free(&p);
    lk_graph_destroy(graph);
}

static void the_callers_floating_point_mode_is_ignored_and_restored(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    problem p = pose_net(graph, 5);
    answer want = solve(&p, "training: true, device: cpu");
    expect_true(fesetround(FE_UPWARD) == 0);
    expect_same_bits(&p, &want, "device: cpu, threads: 2");
    volatile float one = 1, least_normal = FLT_MIN;
    volatile float sum = one + least_normal, subnormal = least_normal / 4;
    fesetround(FE_TONEAREST);
    expect(sum > 1, "the rounding mode was lost");
    expect(subnormal * 4 == FLT_MIN, "subnormal numbers are still flushed");
    answer_free(&want);
    problem_free(&p);
    lk_graph_destroy(graph);
}

static tensor initial_values(const char *graph_options, const char *name, bool after_another)
{
    lk_graph *graph = new_graph(graph_options);
    if (after_another)
        expect_ok(lk_var_status(lk_parameter(graph, "other", "shape: 3")));
    lk_var weight = lk_parameter(graph, name, "shape: [30, 20, 3, 2], type: float64");
    tensor t = tensor_for(weight, 1);
    expect_ok(lk_parameter_read(weight, t.values, (size_t)t.count * sizeof(double)));
    lk_graph_destroy(graph);
    return t;
}

static void initial_values_are_glorot_uniform_by_seed_and_name(void **state)
{
    static const struct {
        const char *name, *graph, *parameter;
        bool after_another, same;
    } cases[] = {{"built later", "seed: 1", "w", true, true},
                 {"another seed", "seed: 2", "w"},
                 {"another name", "seed: 1", "v"}};
    (void)state;
    tensor first = initial_values("seed: 1", "w", false);
    double limit = sqrt(6.0 / (30 * 6 + 20 * 6)), mean = 0, square = 0;
    for (int64_t i = 0; i < first.count; i++) {
        mean += first.values[i] / limit / (double)first.count;
        square += pow(first.values[i] / limit, 2) / (double)first.count;
    }
    /* Four standard errors of 3,600 values. */
    expect_true(fabs(mean) < 0.04 && fabs(square - 1.0 / 3) < 0.02);
    expect_true(tensor_largest(&first) <= limit && tensor_largest(&first) > 0.99 * limit);
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s", cases[i].name);
        tensor other = initial_values(cases[i].graph, cases[i].parameter, cases[i].after_another);
        int64_t equal = 0;
        for (int64_t k = 0; k < first.count; k++)
            equal += first.values[k] == other.values[k];
        expect_true(equal == (cases[i].same ? first.count : 0));
        free(other.values);
    }
    free(first.values);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(threads_and_the_strict_device_change_no_bit),
        UNIT_TEST(the_callers_openmp_setting_is_ignored_and_restored),
        UNIT_TEST(the_callers_floating_point_mode_is_ignored_and_restored),
        UNIT_TEST(initial_values_are_glorot_uniform_by_seed_and_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
