/* Clones that share parameters, evaluated on several threads at once. CI also runs it under TSan.
 */
#include "tests/unit/support/run.h"

#include <pthread.h>

enum { THREADS = 4, RUNS = 20, STEPS = 6, WIDTH = 3, UNITS = 5 };

typedef struct task {
    lk_var input, output, parameter;
    float values[STEPS * WIDTH];
    float results[2][UNITS]; /* the output, and the bias's gradient */
    lk_status status;
} task;

/* CMocka's checks are for the main thread alone. */
static lk_status evaluate(task *t, lk_value *x, lk_value *seed, lk_executor **executor)
{
    LK_TRY(lk_value_set_sequences(x, (const int64_t[]){STEPS}, NULL, 1));
    LK_TRY(lk_executor_create_with_gradients(&t->output, 1, &t->parameter, 1,
                                             "device: cpu, threads: 2", executor));
    for (int run = 0; run < RUNS; run++) {
        LK_TRY(lk_executor_feed_value(*executor, t->input, x));
        LK_TRY(lk_executor_run(*executor));
        LK_TRY(lk_executor_backward(*executor, (const lk_value *[]){seed}));
        for (size_t i = 0; i < 2; i++)
            LK_TRY(lk_executor_fetch(*executor, i, t->results[i], sizeof t->results[i]));
    }
    return LK_OK;
}

static void *work(void *argument)
{
    task *t = argument;
    lk_value *x = NULL, *seed = NULL;
    lk_executor *executor = NULL;
    t->status = lk_value_view(LK_FLOAT32, &(lk_shape){1, {WIDTH}}, t->values, STEPS, &x);
    if (t->status == LK_OK)
        t->status = lk_value_view(LK_FLOAT32, &(lk_shape){1, {UNITS}}, t->values, 1, &seed);
    if (t->status == LK_OK)
        t->status = evaluate(t, x, seed, &executor);
    lk_executor_destroy(executor);
    lk_value_destroy(x);
    lk_value_destroy(seed);
    return NULL;
}

static void threads_give_what_one_gives(void **state)
{
    static const layer layers[MAX_LAYERS] = {{"lstm", "units: 7"},
                                             {"sequence_last"},
                                             {"dense", "units: 5, activation: tanh, name: top"}};
    (void)state;
    lk_graph *graph = new_graph(NULL);
    lk_var x = lk_input(graph, "x", "shape: 3, sequence: true"), y = stack(x, layers);
    task tasks[THREADS];
    pthread_t threads[THREADS];
    uint64_t random = 1;
    for (int i = 0; i < THREADS; i++) {
        tasks[i] = (task){x, .parameter = lk_graph_find(graph, "top.bias")};
        expect_ok(lk_clone(&y, 1, NULL, NULL, 0, graph, "parameters: share", &tasks[i].output));
        for (int k = 0; k < STEPS * WIDTH; k++)
            tasks[i].values[k] = (float)next_real(&random, -1, 1);
    }
    for (int i = 0; i < THREADS; i++)
        expect_true(pthread_create(&threads[i], NULL, work, &tasks[i]) == 0);
    for (int i = 0; i < THREADS; i++)
        expect_true(pthread_join(threads[i], NULL) == 0);
    for (int i = 0; i < THREADS; i++) {
        task alone = tasks[i];
        alone.output = y;
        work(&alone);
        expect_true(tasks[i].status == LK_OK && alone.status == LK_OK);
        for (int k = 0; k < 2 * UNITS; k++)
            expect(alone.results[k / UNITS][k % UNITS] == tasks[i].results[k / UNITS][k % UNITS] &&
                       alone.results[k / UNITS][k % UNITS] != 0,
                   "value %d of thread %d differs, or is 0", k, i);
    }
    lk_graph_destroy(graph);
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT_TEST(threads_give_what_one_gives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
