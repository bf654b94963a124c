/* Values that random data never reach: infinities, NaNs, ties, and the ends of each range. */
#include "tests/unit/support/nets.h"

#include <float.h>

#define INF ((double)INFINITY)

enum { ROW = 6 };

static tensor evaluate(lk_var x, const tensor *data, lk_var y, bool optimize)
{
    lk_executor *executor = open_executor(&y, 1, optimize, false);
    tensor_give(executor, x, data);
    expect_ok(lk_executor_run(executor));
    tensor result = tensor_fetch(executor, 0, y, data->samples);
    lk_executor_destroy(executor);
    return result;
}

typedef struct known_answer {
    const char *name;
    layer layers[MAX_LAYERS];
    double x[ROW], want[ROW];
    enum { RESULT, GRADIENT } of;
    const char *type; /* of x; NULL for both precisions */
} known_answer;

#define AS_IMAGE                      \
    {                                 \
        "reshape", "shape: [1, 1, 6]" \
    }
#define AS_PAIRS                   \
    {                              \
        "reshape", "shape: [3, 2]" \
    }

static const known_answer known_answers[] = {
    {"exp", {{"exp"}}, {0, -INF, INF, NAN, 1e30, -1e30}, {1, 0, INF, NAN, INF, 0}},
    {"log", {{"log"}}, {1, 0, -0.0, -1, INF, NAN}, {0, -INF, -INF, NAN, INF, NAN}},
    {"tanh", {{"tanh"}}, {0, INF, -INF, NAN, 1e30, -100}, {0, 1, -1, NAN, 1, -1}},
    {"sigmoid", {{"sigmoid"}}, {0, INF, -INF, NAN, 1e30, -1e30}, {0.5, 1, 0, NAN, 1, 0}},
    {"sqrt", {{"sqrt"}}, {0, 4, -1, INF, -INF, NAN}, {0, 2, NAN, INF, NAN, NAN}},
    {"relu", {{"relu"}}, {0, -1, 2, INF, -INF, NAN}, {0, 0, 2, INF, 0, NAN}},
    {"relu at 0", {{"relu"}}, {0, -0.0, 1, -1, INF, -INF}, {0, 0, 1, 0, 1, 0}, GRADIENT},
    {"a masked softmax", {{"softmax"}}, {-INF, 1e30, -INF, 1e30, 0, -1e30}, {0, 0.5, 0, 0.5, 0, 0}},
    {"a maximum keeps NaN",
     {AS_PAIRS, {"reduce_max", "axes: 1"}},
     {NAN, 1, 1, NAN, -INF, -INF},
     {NAN, NAN, -INF}},
    {"the first NaN or maximum is the argmax",
     {AS_PAIRS, {"argmax", "axis: 1"}},
     {NAN, NAN, INF, NAN, 2, 2},
     {0, 1, 0}},
    {"all ties of a maximum", {{"reduce_max"}}, {1, 3, 3, 0, 3, 2}, {0, 1, 1, 0, 1, 0}, GRADIENT},
    {"pooling keeps NaN",
     {AS_IMAGE, {"max_pool", "window: [1, 2]"}},
     {NAN, 1, 1, NAN, -INF, -INF},
     {NAN, NAN, -INF}},
    {"padding never wins",
     {AS_IMAGE, {"max_pool", "window: [1, 2], pad: [0, 1]"}},
     {-INF, -1, -2, -4, -3, -5},
     {-INF, -1, -3, -5}},
    {"the first tie of a pool",
     {AS_IMAGE, {"max_pool", "window: [1, 3], stride: 1"}},
     {1, 3, 3, 0, 3, 2},
     {0, 2, 1, 0, 1, 0},
     GRADIENT},
    {"to bfloat16, ties to even",
     {{"cast", "type: bfloat16"}},
     {0x1.01p0, 0x1.03p0, 0x1.0101p0, FLT_MAX, -INF, NAN},
     {1, 0x1.04p0, 0x1.02p0, INF, -INF, NAN}},
    {"a cast there and back rounds",
     {{"cast", "type: float32"}, {"cast", "type: float64"}},
     {0x1.000001p0, 0x1.000003p0, 0x1.0000011p0, 1e300, -1e300, NAN},
     {1, 0x1.000004p0, 0x1.000002p0, INF, -INF, NAN},
     .type = "float64"},
    {"to int64",
     {{"cast", "type: int64"}},
     {-1.75, 0x1p62, -0x1p63, 0x1p63, INF, NAN},
     {-1, 0x1p62, -0x1p63, 0, 0, 0}},
    {"to bool", {{"cast", "type: bool"}}, {0, -0.0, 0.25, 256, -INF, NAN}, {0, 0, 1, 1, 1, 1}},
    {"int32 wraps",
     {{"negate"}, {"relu"}},
     {-0x1p31, -0x1p31 + 1, 1, -1, 0, -16777217},
     {0, 0x1p31 - 1, 0, 1, 0, 16777217},
     .type = "int32"},
    {"int64 to int32 keeps the low bits",
     {{"cast", "type: int32"}},
     {0x1p32 + 5, 0x1p31, -1, -0x1p32, 0x1p52 + 1, 7},
     {5, -0x1p31, -1, 0, 1, 7},
     .type = "int64"},
};

static void check_known_answer(const known_answer *c, const char *type, bool optimize)
{
    set_row("%s, %s, passes %s", c->name, type, optimize ? "on" : "off");
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", lk_phrase_of("shape: %d, type: %s", ROW, type).text);
    lk_var y = stack(x, c->layers);
    if (c->of == GRADIENT)
        expect_ok(lk_gradients(y, &x, 1, &y));
    tensor data = tensor_for(x, 1), want = tensor_for(y, 1);
    memcpy(data.values, c->x, sizeof c->x);
    memcpy(want.values, c->want, (size_t)want.count * sizeof(double));
    tensor got = evaluate(x, &data, y, optimize);
    expect_close("the result", &got, &want, 0);
    free(data.values);
    free(want.values);
    free(got.values);
    lk_graph_destroy(graph);
}

static void special_values_give_the_known_answers(void **state)
{
    (void)state;
    for (size_t i = 0; i < LK_COUNT(known_answers); i++) {
        const known_answer *c = &known_answers[i];
        for (int optimize = 0; optimize < 2; optimize++) {
            check_known_answer(c, c->type ? c->type : "float32", optimize);
            if (!c->type)
                check_known_answer(c, "float64", optimize);
        }
    }
}

/* A library's own ReLU may turn NaN into 0, and so hide a run that has diverged. */
static void a_fused_relu_keeps_nan(void **state)
{
    static const struct {
        const char *input;
        layer layers[MAX_LAYERS];
    } cases[] = {
        {"shape: 32", {{"dense", "units: 32, activation: relu"}}},
        {"shape: [1, 6, 6]", {{"conv", "filters: 16, kernel: 3, activation: relu"}}},
        {"shape: [16, 6, 6]", {{"conv", "filters: 32, kernel: 3, activation: relu"}}},
        {"shape: [16, 6, 6]", {{"conv", "filters: 16, kernel: 1, bias: false"}, {"relu"}}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s {%s} of %s", cases[i].layers[0].op, cases[i].layers[0].options, cases[i].input);
        lk_graph *graph = new_graph(NULL);
        lk_var x = lk_input(graph, "x", cases[i].input);
        tensor data = tensor_for(x, 2);
        for (int64_t k = 0; k < data.count; k++)
            data.values[k] = NAN;
        tensor got = evaluate(x, &data, stack(x, cases[i].layers), true);
        for (int64_t k = 0; k < got.count; k++)
            expect(isnan(got.values[k]), "a NaN became %g", got.values[k]);
        free(data.values);
        free(got.values);
        lk_graph_destroy(graph);
    }
}

static double logistic(double x)
{
    return 1 / (1 + exp(-x));
}

static void float32_functions_are_within_a_few_ulps(void **state)
{
    static const struct {
        const char *op;
        double (*exact)(double);
        double from, to, ulps; /* the arguments are spaced geometrically */
    } cases[] = {
        {"exp", exp, 1e-9, 88.72, 1.5},        {"exp", exp, -1e-9, -87.33, 1.5},
        {"log", log, FLT_MIN, FLT_MAX, 3},     {"log", log, 0.5, 2, 3},
        {"tanh", tanh, 1e-37, 20, 4},          {"tanh", tanh, -0.1, -10, 4},
        {"sigmoid", logistic, 1e-6, 100, 3},   {"sigmoid", logistic, -1e-6, -87, 3},
        {"sqrt", sqrt, FLT_MIN, FLT_MAX, 0.5},
    };
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: []");
    tensor data = tensor_for(x, 200000);
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("%s from %g to %g", cases[i].op, cases[i].from, cases[i].to);
        for (int64_t k = 0; k < data.count; k++)
            data.values[k] = (float)(cases[i].from * pow(cases[i].to / cases[i].from,
                                                         (double)k / (double)(data.count - 1)));
        tensor got = evaluate(x, &data, lk_apply1(cases[i].op, x, NULL), true);
        for (int64_t k = 0; k < data.count; k++) {
            double want = cases[i].exact(data.values[k]);
            double ulp = ldexp(FLT_EPSILON, ilogb(fmax(fabs(want), FLT_MIN)));
            double ulps = fabs(got.values[k] - want) / ulp;
            expect(ulps <= cases[i].ulps, "%.2f ulps off at %.9g", ulps, data.values[k]);
        }
        free(got.values);
    }
    free(data.values);
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(special_values_give_the_known_answers),
        UNIT_TEST(a_fused_relu_keeps_nan),
        UNIT_TEST(float32_functions_are_within_a_few_ulps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
