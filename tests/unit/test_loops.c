/* What becomes of recurrences and sparse inputs: their plans, their memory, and the backward pass
 * of an executor. tests/graphs checks their values. */
#include "graph/op.h"
#include "graph/runner.h"
#include "tests/unit/support/nets.h"

#include <inttypes.h>

static lk_plan *compile_with_gradients(lk_var y)
{
    lk_var gradients[MAX_NET_LEAVES];
    lk_plan *plan;
    expect_ok(lk_var_status(y));
    const lk_vars *parameters = &y->graph->parameters;
    expect_ok(lk_gradients(y, parameters->items, parameters->count, gradients));
    expect_ok(lk_plan_compile(gradients, parameters->count, (lk_compile_options){0}, &plan));
    return plan;
}

static lk_var tagger(lk_graph *graph)
{
    static const layer layers[MAX_LAYERS] = {
        {"embedding", "units: 8"}, {"lstm", "units: 16"}, {"dense", "units: 4"}};
    return stack(lk_input(graph, "word", "classes: 1000, sequence: true"), layers);
}

static lk_value *words(const int64_t lengths[], size_t count)
{
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += lengths[i];
    int64_t *indices = new_array(total, sizeof *indices);
    for (int64_t i = 0; i < total; i++)
        indices[i] = 7 + i % 3 * 100;
    lk_value *value;
    expect_ok(lk_value_from_indices(1000, indices, (size_t)total, &value));
    expect_ok(lk_value_set_sequences(value, lengths, NULL, count));
    free(indices);
    return value;
}

static void only_the_cycle_runs_step_by_step(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_plan *plan = compile_with_gradients(tagger(graph));
    const lk_loop *loops = plan->graph->loops.items;
    expect_true(plan->graph->loops.count == 2 && !loops[0].backward && loops[1].backward);
    size_t products[3] = {0};
    for (size_t s = 0; s < plan->steps.count; s++) {
        const lk_node *host = lk_step_host(plan, &plan->steps.items[s]);
        products[host->loop] += host->op == &lk_op_matmul;
        expect(host->op != &lk_op_expand, "the one-hot input is made dense");
    }
    /* Outside: the input's product and its two gradients, the recurrent weight's, and dense's two.
     */
    expect(products[0] == 6 && products[1] == 1 && products[2] == 1, "%zu, %zu and %zu products",
           products[0], products[1], products[2]);
    /* Two delays and the product; the cell is one map forward, and two and a join backward. */
    size_t forward = loops[0].end_step - loops[0].first_step;
    size_t backward = loops[1].end_step - loops[1].first_step;
    expect(forward == 4 && backward <= 6, "%zu and %zu calls a step", forward, backward);
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
}

static int64_t arena_for(lk_runner *runner, const int64_t lengths[], size_t count)
{
    lk_value *value = words(lengths, count);
    const lk_value *given[MAX_NET_LEAVES];
    int64_t bytes;
    for (size_t i = 0; i < MAX_NET_LEAVES; i++)
        given[i] = value;
    expect_ok(lk_runner_estimate(runner, given, &bytes));
    lk_value_destroy(value);
    return bytes;
}

static void memory_follows_the_tokens(void **state)
{
    enum { COUNT = 64 };
    (void)state;
    int64_t uneven[COUNT], even[COUNT];
    for (int i = 0; i < COUNT; i++) { /* both have 5,063 tokens */
        uneven[i] = i == 9 ? 5000 : 1;
        even[i] = 79 + (i < 7);
    }
    lk_graph *graph = new_graph(NULL);
    lk_plan *plan = compile_with_gradients(tagger(graph));
    lk_runner *runner;
    expect_ok(lk_runner_create(plan, NULL, &runner));
    int64_t bytes = arena_for(runner, uneven, COUNT);
    expect_true(bytes == arena_for(runner, even, COUNT));
    int64_t one_padded_state = INT64_C(5000) * COUNT * (int64_t)sizeof(float[16]);
    expect(bytes < one_padded_state, "%" PRId64 " bytes", bytes);
    lk_runner_destroy(runner);
    lk_plan_destroy(plan);
    lk_graph_destroy(graph);
}

typedef struct lookup {
    lk_graph *graph;
    lk_var word, table;
    lk_value *words, *ones;
    lk_executor *executor;
} lookup;

/* Four tokens, of which two are the same. */
static lookup open_lookup(void)
{
    lookup l = {new_graph(NULL), .words = words((const int64_t[]){3, 1}, 2)};
    l.word = lk_input(l.graph, "word", "classes: 1000, sequence: true");
    lk_var y = lk_apply1("past_value", lk_apply1("embedding", l.word, "units: 2, name: e"), NULL);
    lk_var outputs[] = {lk_graph_find(l.graph, "e"), y};
    l.table = lk_graph_find(l.graph, "e.weight");
    expect_ok(lk_value_from_array(LK_FLOAT32, &(lk_shape){1, {2}},
                                  (const float[]){1, 1, 1, 1, 1, 1, 1, 1}, 4, &l.ones));
    expect_ok(lk_value_set_sequences(l.ones, (const int64_t[]){3, 1}, NULL, 2));
    expect_ok(
        lk_executor_create_with_gradients(outputs, 2, &l.table, 1, "device: strict", &l.executor));
    expect_ok(lk_executor_feed_value(l.executor, l.word, l.words));
    return l;
}

static void close_lookup(lookup *l)
{
    lk_executor_destroy(l->executor);
    lk_value_destroy(l->words);
    lk_value_destroy(l->ones);
    lk_graph_destroy(l->graph);
}

static void expect_rows(const lookup *l, const float want[3])
{
    lk_value *gradient;
    int32_t starts[2], places[6];
    float values[6];
    expect_ok(lk_executor_value(l->executor, 2, &gradient));
    expect_ok(lk_value_to_csc(gradient, starts, places, values, 6));
    for (int i = 0; i < 6; i++)
        expect(places[i] == (7 + i / 2 * 100) * 2 + i % 2 && values[i] == want[i / 2],
               "entry %d is %g at %d", i, values[i], places[i]);
    lk_value_destroy(gradient);
}

static void an_embeddings_gradient_is_its_rows_at_each_backward_pass(void **state)
{
    (void)state;
    lookup l = open_lookup();
    expect_ok(lk_executor_run(l.executor));
    expect_ok(lk_executor_backward(l.executor, (const lk_value *[]){l.ones, NULL}));
    expect_rows(&l, (const float[]){2, 1, 1});
    expect_ok(lk_executor_backward(l.executor, (const lk_value *[]){NULL, l.ones}));
    expect_rows(&l, (const float[]){1, 1, 0});
    close_lookup(&l);
}

static void misuse_of_an_executor_is_named(void **state)
{
    (void)state;
    lookup l = open_lookup();
    const lk_value *seeds[] = {l.ones, l.ones};
    static float table[2000];
    lk_value *none;
    expect_failure(lk_executor_backward(l.executor, seeds), LK_ERR_ARGUMENT, "needs a run");
    expect_ok(lk_executor_run(l.executor));
    expect_failure(lk_executor_value(l.executor, 2, &none), LK_ERR_ARGUMENT,
                   "lk_executor_backward");
    expect_ok(lk_value_set_sequences(l.ones, (const int64_t[]){2, 2}, NULL, 2));
    expect_failure(lk_executor_backward(l.executor, seeds), LK_ERR_SHAPE, "its output's lengths");
    expect_ok(lk_parameter_write(l.table, table, sizeof table));
    expect_failure(lk_executor_backward(l.executor, seeds), LK_ERR_ARGUMENT,
                   "'e.weight' has changed");
    expect_failure(lk_executor_feed(l.executor, l.word, table, sizeof table), LK_ERR_SHAPE,
                   "takes sequences");
    expect_failure(lk_executor_feed_value(l.executor, l.word, l.ones), LK_ERR_SHAPE,
                   "[1000], not [2]");
    expect_ok(lk_value_set_sequences(l.words, (const int64_t[]){2, 1, 1},
                                     (const bool[]){false, true, false}, 3));
    expect_ok(lk_executor_feed_value(l.executor, l.word, l.words));
    expect_failure(lk_executor_run(l.executor), LK_ERR_SHAPE, "sequence 2 of 'word' continues");
    close_lookup(&l);
}

static void a_refused_replacement_changes_nothing(void **state)
{
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 2, sequence: true"), h = lk_placeholder(x, NULL), none;
    lk_var sum = lk_apply2("add", x, lk_apply1("past_value", h, NULL), NULL);
    expect_failure(lk_gradients(sum, &x, 1, &none), LK_ERR_ARGUMENT, "still open");
    expect_failure(lk_replace_placeholder(h, h), LK_ERR_ARGUMENT, "no delay");
    expect_failure(lk_replace_placeholder(x, sum), LK_ERR_ARGUMENT, "not an open placeholder");
    expect_ok(lk_replace_placeholder(h, sum));
    expect_failure(lk_replace_placeholder(h, x), LK_ERR_ARGUMENT, "not an open placeholder");
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(only_the_cycle_runs_step_by_step),
        UNIT_TEST(memory_follows_the_tokens),
        UNIT_TEST(an_embeddings_gradient_is_its_rows_at_each_backward_pass),
        UNIT_TEST(misuse_of_an_executor_is_named),
        UNIT_TEST(a_refused_replacement_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
