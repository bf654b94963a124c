/* The op harness. Each case runs in float64 and float32, with and without the passes, and over
 * several batch sizes on one executor. Values are compared with the reference's. The first float64
 * gradients are compared with the reference's central differences, and all others with those.
 *
 * An argument, such as 'conv: *', picks the cases to run. */
#include "base/hash.h"
#include "base/options.h"
#include "base/philox.h"
#include "device/value.h"
#include "tests/unit/ops/cases.h"
#include "tests/unit/ops/reference.h"

#include <inttypes.h>

enum {
    MAX_LEAVES = 16,
    SEED = 7,
    FULL_CHECK_LIMIT = 20000, /* an operand's values times the result's */
    SPOT_CHECKS = 3,
};

/* Errors, as shares of a tensor's largest value. */
static const double FLOAT64_ERROR = 1e-12, FLOAT32_ERROR = 1e-5, DIFFERENCE_ERROR = 1e-7;
static const double DIFFERENCE_STEP = 0x1p-20;

/* A case as a graph. Its leaves are the operands, then the parameters that a layer made. */
typedef struct subject {
    lk_graph *graph;
    size_t leaf_count, gradient_count;
    lk_var leaves[MAX_LEAVES];
    size_t leaf_of_gradient[MAX_LEAVES];
    lk_var weights;                 /* of the result's values, in the sum that is differentiated */
    lk_var outputs[1 + MAX_LEAVES]; /* the result, then the gradients */
} subject;

/* The data of one batch size, which all runs of a case share. */
typedef struct trial {
    int64_t samples;
    reference_call call;
    tensor leaves[MAX_LEAVES], weights, result;
    tensor gradients[MAX_LEAVES]; /* once the differences have confirmed them */
} trial;

static lk_dtype dtype_of(lk_var var)
{
    lk_dtype dtype;
    expect_ok(lk_var_type(var, &dtype, NULL, NULL));
    return dtype;
}

static lk_var declare(lk_graph *graph, const operand *wanted, size_t index)
{
    if (wanted->role == A_CONSTANT)
        return lk_constant(graph, wanted->constant);
    lk_phrase name = lk_phrase_of("operand_%zu", index);
    lk_phrase options =
        lk_phrase_of("shape: [%s], type: %s", wanted->shape, wanted->type ? wanted->type : "null");
    return (wanted->role == AN_INPUT ? lk_input : lk_parameter)(graph, name.text, options.text);
}

static bool is_constant(const op_case *c, size_t leaf)
{
    return leaf < MAX_OPERANDS && c->operands[leaf].role == A_CONSTANT;
}

static void add_gradients(const op_case *c, subject *s)
{
    lk_dtype dtype;
    lk_shape shape;
    bool batched;
    expect_ok(lk_var_type(s->outputs[0], &dtype, &shape, &batched));
    lk_phrase options =
        lk_phrase_of("shape: %s, type: %s", lk_shape_text(&shape).text, lk_dtype_name(dtype));
    s->weights = (batched ? lk_input : lk_parameter)(s->graph, "weights", options.text);
    if (!lk_dtype_is_real(dtype))
        return;
    lk_var wrt[MAX_LEAVES] = {0};
    for (size_t i = 0; i < s->leaf_count; i++) {
        if (!is_constant(c, i) && lk_dtype_is_real(dtype_of(s->leaves[i]))) {
            s->leaf_of_gradient[s->gradient_count] = i;
            wrt[s->gradient_count++] = s->leaves[i];
        }
    }
    expect_ok(lk_gradients(lk_apply2("multiply", s->outputs[0], s->weights, NULL), wrt,
                           s->gradient_count, s->outputs + 1));
}

static subject build(const op_case *c, const char *precision)
{
    subject s = {0};
    expect_ok(
        lk_graph_create(lk_phrase_of("seed: %d, precision: %s", SEED, precision).text, &s.graph));
    for (; s.leaf_count < MAX_OPERANDS && c->operands[s.leaf_count].role; s.leaf_count++)
        s.leaves[s.leaf_count] = declare(s.graph, &c->operands[s.leaf_count], s.leaf_count);
    size_t declared = lk_graph_parameter_count(s.graph);
    bool is_leaf = strstr("input parameter constant", c->op);
    lk_phrase options = lk_phrase_of("name: subject, %s", c->options ? c->options : "");
    s.outputs[0] = is_leaf ? s.leaves[0] : lk_apply(c->op, s.leaves, s.leaf_count, options.text);
    expect_text(lk_dtype_name(dtype_of(s.outputs[0])), c->type ? c->type : precision);
    for (size_t i = declared; i < lk_graph_parameter_count(s.graph); i++) {
        expect_true(s.leaf_count < MAX_LEAVES);
        s.leaves[s.leaf_count++] = lk_graph_parameter(s.graph, i);
    }
    add_gradients(c, &s);
    return s;
}

static void draw(tensor *t, fill how, uint64_t *random)
{
    for (int64_t i = 0; i < t->count; i++) {
        double *value = &t->values[i];
        if (how == SIGNED) {
            *value = next_real(random, 0.1, 1.5);
            *value *= next_below(random, 2) ? 1 : -1;
        } else if (how == POSITIVE) {
            *value = next_real(random, 0.3, 2);
        } else if (how == SPREAD) {
            *value = next_real(random, -200, 200);
        } else if (how == OFF_CENTER) {
            *value = next_real(random, 9, 11);
        } else if (how == DISTINCT) {
            double *other = &t->values[next_below(random, i + 1)];
            *value = *other;
            *other = (float)(2 * (double)i / (double)t->count - 1.5);
        } else if (how == WHOLE) {
            *value = (double)next_below(random, 7) - 3;
        } else if (how == BINARY) {
            *value = (double)next_below(random, 2);
        } else if (i % t->width == 0) {
            value[next_below(random, t->width)] = 1;
        }
    }
}

static tensor draw_leaf(const op_case *c, const subject *s, size_t leaf, int64_t samples,
                        uint64_t *random)
{
    lk_var var = s->leaves[leaf];
    tensor t = tensor_for(var, samples);
    if (is_constant(c, leaf))
        t.values[0] = c->operands[leaf].constant;
    else if (leaf < MAX_OPERANDS && c->operands[leaf].role)
        draw(&t, c->operands[leaf].fill, random);
    else
        draw(&t, strstr(lk_var_name(var), "running_var") ? POSITIVE : SIGNED, random);
    for (int64_t i = 0; dtype_of(var) == LK_BFLOAT16 && i < t.count; i++)
        t.values[i] = round_to_bfloat16(t.values[i]);
    return t;
}

static void prepare(trial *t, const op_case *c, const subject *s, uint64_t *random)
{
    for (size_t i = 0; i < s->leaf_count; i++)
        t->leaves[i] = draw_leaf(c, s, i, t->samples, random);
    t->call.in = t->leaves;
    t->call.count = s->leaf_count;
    t->result = reference_apply(&t->call);
    t->weights = tensor_like(&t->result);
    draw(&t->weights, SIGNED, random);
    for (int64_t i = 0; i < t->result.count; i++) {
        t->weights.values[i] = round_to_bfloat16(t->weights.values[i]); /* every type holds it */
        if (dtype_of(s->outputs[0]) == LK_BFLOAT16)
            t->result.values[i] = round_to_bfloat16(t->result.values[i]);
    }
}

/* The slope of the reference's weighted sum as one leaf moves along `direction`. */
static double central_difference(trial *t, size_t leaf, const tensor *direction)
{
    tensor original = t->leaves[leaf], moved = tensor_like(&original), ends[2];
    expect_true(original.values && moved.count == direction->count);
    t->leaves[leaf] = moved;
    for (int side = 0; side < 2; side++) {
        double step = side ? DIFFERENCE_STEP : -DIFFERENCE_STEP;
        for (int64_t i = 0; i < moved.count; i++)
            moved.values[i] = original.values[i] + step * direction->values[i];
        ends[side] = reference_apply(&t->call);
    }
    t->leaves[leaf] = original;
    double rise = 0;
    for (int64_t i = 0; i < t->weights.count; i++)
        rise += t->weights.values[i] * (ends[1].values[i] - ends[0].values[i]);
    free(ends[0].values);
    free(ends[1].values);
    free(moved.values);
    return rise / (2 * DIFFERENCE_STEP);
}

/* A small gradient is checked value by value. A large one is checked at a few places, and along a
 * random direction, where a fault in any one value shows. */
static void check_by_differences(trial *t, size_t leaf, const tensor *gradient, double scale,
                                 uint64_t *random)
{
    tensor direction = tensor_like(gradient);
    bool full = gradient->count * t->result.count <= FULL_CHECK_LIMIT;
    for (int64_t k = 0; k < (full ? gradient->count : SPOT_CHECKS); k++) {
        int64_t at = full ? k : next_below(random, gradient->count);
        direction.values[at] = 1;
        double slope = central_difference(t, leaf, &direction);
        direction.values[at] = 0;
        expect(fabs(gradient->values[at] - slope) <= DIFFERENCE_ERROR * scale,
               "gradient %" PRId64 " of leaf %zu is %.12g, but the differences give %.12g", at,
               leaf, gradient->values[at], slope);
    }
    draw(&direction, SIGNED, random);
    double along = 0, slope = central_difference(t, leaf, &direction);
    for (int64_t i = 0; i < gradient->count; i++)
        along += gradient->values[i] * direction.values[i];
    expect(fabs(along - slope) <= DIFFERENCE_ERROR * scale * sqrt((double)gradient->count),
           "the gradient of leaf %zu has the slope %.12g, but the differences give %.12g", leaf,
           along, slope);
    free(direction.values);
}

/* A gradient that is 0 by cancellation has the rounding errors of its larger neighbours. */
static double gradient_scale(const trial *t, const subject *s, size_t index)
{
    double scale = tensor_largest(&t->gradients[index]);
    for (size_t i = 0; i < s->gradient_count; i++)
        scale = fmax(scale, 0.1 * tensor_largest(&t->gradients[i]));
    return scale;
}

static void confirm_gradients(trial *t, const op_case *c, const subject *s, lk_executor *executor,
                              uint64_t *random)
{
    for (size_t i = 0; i < s->gradient_count; i++)
        t->gradients[i] = tensor_fetch(executor, 1 + i, s->outputs[1 + i], t->samples);
    for (size_t i = 0; i < s->gradient_count; i++) {
        size_t leaf = s->leaf_of_gradient[i];
        expect_true(t->gradients[i].count == t->leaves[leaf].count);
        if (c->detached >> leaf & 1)
            expect(tensor_largest(&t->gradients[i]) == 0, "leaf %zu has a gradient", leaf);
        else
            check_by_differences(t, leaf, &t->gradients[i], gradient_scale(t, s, i), random);
    }
}

static void run_and_compare(trial *t, const op_case *c, const subject *s, lk_executor *executor,
                            double error, uint64_t *random)
{
    for (size_t i = 0; i < s->leaf_count; i++)
        if (!is_constant(c, i))
            tensor_give(executor, s->leaves[i], &t->leaves[i]);
    if (s->gradient_count)
        tensor_give(executor, s->weights, &t->weights);
    expect_ok(lk_executor_run(executor));
    tensor got = tensor_fetch(executor, 0, s->outputs[0], t->samples);
    expect_close("the result", &got, &t->result, c->type ? 0 : error * tensor_largest(&t->result));
    free(got.values);
    if (!t->gradients[0].values)
        confirm_gradients(t, c, s, executor, random);
    for (size_t i = 0; i < s->gradient_count; i++) {
        got = tensor_fetch(executor, 1 + i, s->outputs[1 + i], t->samples);
        expect_close(lk_var_name(s->leaves[s->leaf_of_gradient[i]]), &got, &t->gradients[i],
                     error * gradient_scale(t, s, i));
        free(got.values);
    }
}

static void free_trial(trial *t)
{
    for (size_t i = 0; i < MAX_LEAVES; i++) {
        free(t->leaves[i].values);
        free(t->gradients[i].values);
    }
    free(t->weights.values);
    free(t->result.values);
}

static void run_case(void **state)
{
    static const int64_t usual_batches[MAX_BATCHES] = {3, 1, 5};
    const op_case *c = *state;
    const int64_t *batches = c->batches[0] ? c->batches : usual_batches;
    uint64_t random = SEED;
    trial trials[MAX_BATCHES] = {{0}};
    lk_attr *options;
    expect_ok(lk_options_parse(c->options, &options));
    for (int variant = 0; variant < 4; variant++) {
        bool wide = variant < 2, optimize = variant % 2;
        const char *precision = wide ? "float64" : "float32";
        lk_phrase row = lk_phrase_of("%s: %s, %s, passes %s", c->op, c->name, precision,
                                     optimize ? "on" : "off");
        set_row("%s", row.text);
        subject s = build(c, precision);
        lk_executor *executor =
            open_executor(s.outputs, 1 + s.gradient_count, optimize, c->training);
        for (size_t step = 0; step < MAX_BATCHES && batches[step]; step++) {
            trial *t = &trials[step];
            set_row("%s, %" PRId64 " samples", row.text, batches[step]);
            if (!t->samples) {
                *t = (trial){batches[step],
                             {c->op, options, .training = c->training,
                              .random_key = lk_random_key(SEED, "op", "subject"), .step = step}};
                prepare(t, c, &s, &random);
            }
            run_and_compare(t, c, &s, executor, wide ? FLOAT64_ERROR : FLOAT32_ERROR, &random);
        }
        lk_executor_destroy(executor);
        lk_graph_destroy(s.graph);
    }
    for (size_t i = 0; i < MAX_BATCHES; i++)
        free_trial(&trials[i]);
    lk_attr_free(options);
}

/* The vectors are those of Random123's tests/kat_vectors. */
static void philox_gives_the_published_answers(void **state)
{
    static const struct {
        uint32_t counter[4], key[2], want[4];
    } cases[] = {
        {{0, 0, 0, 0}, {0, 0}, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
        {{~0U, ~0U, ~0U, ~0U}, {~0U, ~0U}, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
        {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
         {0xa4093822, 0x299f31d0},
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}},
    };
    (void)state;
    for (size_t i = 0; i < LK_COUNT(cases); i++) {
        set_row("vector %zu", i);
        const uint32_t *c = cases[i].counter, *key = cases[i].key;
        uint32_t block[4] = {c[0], c[1], c[2], c[3]};
        reference_philox(block, key);
        lk_random_bits bits = lk_philox((uint64_t)key[1] << 32 | key[0], c[0], c[1], c[2], c[3]);
        expect_true(memcmp(block, cases[i].want, sizeof block) == 0);
        expect_true(memcmp(bits.word, cases[i].want, sizeof block) == 0);
    }
}

int main(int argc, char **argv)
{
    struct CMUnitTest *tests = new_array((int64_t)op_case_count + 1, sizeof *tests);
    lk_phrase *names = new_array((int64_t)op_case_count, sizeof *names);
    tests[0] = (struct CMUnitTest)UNIT_TEST(philox_gives_the_published_answers);
    for (size_t i = 0; i < op_case_count; i++) {
        names[i] = lk_phrase_of("%s: %s", op_cases[i].op, op_cases[i].name);
        tests[1 + i] =
            (struct CMUnitTest){names[i].text, run_case, clear_row, NULL, (void *)&op_cases[i]};
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests("ops", tests, op_case_count + 1, NULL, NULL);
    free(names);
    free(tests);
    return failures != 0;
}
