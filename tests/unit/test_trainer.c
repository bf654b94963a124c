/* The trainer and the evaluator. CTest also runs it on several ranks. */
#include "tests/unit/support/regression.h"

#include <mpi.h>

static lk_comm *comm;

/* NULL on the other ranks. */
static lk_comm *first_rank_alone(void)
{
    lk_comm *alone = lk_comm_size(comm) == 1 ? comm : NULL;
    if (!alone && lk_comm_rank(comm) == 0)
        expect_ok(lk_comm_adopt(MPI_Comm_c2f(MPI_COMM_SELF), NULL, &alone));
    return alone;
}

static lk_trainer *new_trainer(regression *r, const char *options)
{
    lk_trainer *trainer;
    expect_ok(lk_trainer_create(comm, r->loss, &r->metric, 1, options, &trainer));
    return trainer;
}

static const lk_report *step(lk_trainer *trainer, regression *r, size_t first, size_t count)
{
    const lk_report *report;
    minibatch samples = regression_samples(r, first, count);
    expect_ok(lk_trainer_step(trainer, r->inputs, samples.values, 2, &report));
    return report;
}

static weights trained(lk_trainer *trainer, const regression *r)
{
    expect_ok(lk_trainer_store(trainer));
    return regression_weights(r);
}

/* The minibatches grow, and some leave workers empty. */
static void steps_follow_plain_loops(void **state)
{
    (void)state;
    static const struct {
        size_t first, count;
        double rate;
    } steps[] = {{0, 2, 0.1}, {2, 7, 0.1}, {0, 23, 0.05}, {22, 1, 0.05}, {3, 9, 0.2}};
    regression r = regression_new();
    weights w = regression_weights(&r), gradient;
    double bias = lk_comm_rank(comm); /* rank 0's counts */
    expect_ok(lk_parameter_write(lk_graph_find(r.graph, "line.bias"), &bias, sizeof bias));
    lk_trainer *trainer = new_trainer(
        &r, "learner: {type: sgd, rate: [0.1, 0.05]}, distributed: {workers: 4}, device: strict");
    expect_ok(lk_var_status(lk_apply1("dense", r.output, "units: 3"))); /* the graph may grow */
    for (size_t i = 0; i < LK_COUNT(steps); i++) {
        set_row("step %zu", i);
        if (i == 2)
            expect_ok(lk_trainer_end_epoch(trainer));
        if (i == 4)
            expect_ok(lk_trainer_set_rate(trainer, 0, 0.2));
        const lk_report *report = step(trainer, &r, steps[i].first, steps[i].count);
        double output,
            loss = regression_loss(&w, steps[i].first, steps[i].count, &gradient, &output);
        expect_near(report->loss, loss);
        expect_near(report->metrics[0], output);
        expect_true(report->step == (int64_t)i + 1 && report->epoch == 1 + (i >= 2));
        expect_true(report->samples == (int64_t)steps[i].count && report->rate == steps[i].rate);
        for (int k = 0; k < REGRESSION_SIZE; k++)
            w.values[k] -= steps[i].rate * gradient.values[k];
    }
    weights result = trained(trainer, &r);
    expect_weights(&result, &w, 1e-12);
    lk_trainer_destroy(trainer);
    regression_free(&r);
}

/* Moves by a running sum, and by its sign. With `calls`, it soon fails on the last rank. */
static lk_status sign_rule(void *calls, const lk_rule_update *update)
{
    double *w = update->weights, *sum = update->states[0];
    const double *g = update->gradient;
    expect_true(update->dtype == LK_FLOAT64 && update->size == sizeof *update);
    expect_true(update->count == (strcmp(update->name, "line.bias") ? REGRESSION_WIDTH : 1));
    for (int64_t i = 0; i < update->count; i++) {
        sum[i] = update->momentum * sum[i] + g[i];
        w[i] -= copysign(update->rate / (double)update->updates, sum[i]) + 0.1 * sum[i];
    }
    return calls && ++*(int *)calls > 2 && lk_comm_rank(comm) == lk_comm_size(comm) - 1
               ? LK_ERR_DATA
               : LK_OK;
}

#define SIGN_LEARNER \
    "learner: {type: custom, name: sign, states: 1, rate: 0.01, momentum: 0.5, clip_value: 0.02}"

static void a_rule_of_ones_own_follows_plain_loops(void **state)
{
    (void)state;
    regression r = regression_new();
    weights w = regression_weights(&r), sum = {{0}}, gradient;
    lk_trainer *trainer = new_trainer(&r, SIGN_LEARNER ", device: strict");
    expect_failure(lk_trainer_step(trainer, r.inputs, regression_samples(&r, 0, 5).values, 2, NULL),
                   LK_ERR_ARGUMENT, "'sign' has no rule");
    expect_failure(lk_trainer_set_rule(trainer, "sine", sign_rule, NULL), LK_ERR_ARGUMENT, "sine");
    expect_ok(lk_trainer_set_rule(trainer, "sign", sign_rule, NULL));
    for (size_t t = 1; t <= 100; t++) {
        step(trainer, &r, t % 15, 8);
        regression_loss(&w, t % 15, 8, &gradient, NULL);
        for (int k = 0; k < REGRESSION_SIZE; k++) {
            sum.values[k] = 0.5 * sum.values[k] + fmax(-0.02, fmin(0.02, gradient.values[k]));
            w.values[k] -= copysign(0.01 / (double)t, sum.values[k]) + 0.1 * sum.values[k];
        }
    }
    weights result = trained(trainer, &r);
    expect_weights(&result, &w, 1e-12);

    int calls = 0;
    expect_ok(lk_trainer_set_rule(trainer, "sign", sign_rule, &calls));
    step(trainer, &r, 0, 5);
    for (int again = 0; again < 2; again++)
        expect_failure(
            lk_trainer_step(trainer, r.inputs, regression_samples(&r, 0, 5).values, 2, NULL),
            LK_ERR_DATA, "the rule 'sign' failed");
    lk_trainer_destroy(trainer);
    regression_free(&r);
}

/* Makes the steps that the folder's checkpoint lacks, up to `end`, and saves. */
static weights go_on(lk_comm *ranks, const char *options, const char *folder, int64_t end)
{
    regression r = regression_new();
    lk_trainer *trainer;
    int64_t done, epochs, place;
    expect_ok(lk_trainer_create(ranks, r.loss, NULL, 0, options, &trainer));
    expect_ok(lk_trainer_set_rule(trainer, "sign", sign_rule, NULL));
    expect_ok(lk_trainer_restore(trainer, folder));
    expect_ok(lk_trainer_position(trainer, &done, &epochs, &place));
    expect_true(epochs == done / 3 && place == done % 3 * 7);
    for (; done < end; done++) {
        step(trainer, &r, (size_t)done % 3 * 7, 7);
        if (done == 1)
            expect_ok(lk_trainer_set_rate(trainer, 0, 0.003));
        if (done % 3 == 2)
            expect_ok(lk_trainer_end_epoch(trainer));
    }
    expect_ok(lk_trainer_save(trainer, folder));
    weights result = trained(trainer, &r);
    lk_trainer_destroy(trainer);
    regression_free(&r);
    return result;
}

static void a_restored_trainer_gives_the_same_bits(void **state)
{
    (void)state;
    static const char *const strategies[] = {"all_reduce", "quantized, bits: 1",
                                             "block_momentum, block: 3"};
    lk_comm *alone = first_rank_alone();
    for (size_t i = 0; i < LK_COUNT(strategies); i++) {
        set_row("%s", strategies[i]);
        lk_phrase folder = make_folder(comm), stopped = lk_phrase_of("%s/stopped", folder.text);
        lk_phrase options =
            lk_phrase_of(SIGN_LEARNER ", distributed: {workers: 4, strategy: %s}", strategies[i]);
        weights unbroken = go_on(comm, options.text, folder.text, 8);
        if (alone)
            go_on(alone, options.text, stopped.text, 4);
        weights resumed = go_on(comm, options.text, stopped.text, 8);
        expect_weights(&resumed, &unbroken, 0);
        remove_folder(comm, folder.text);
    }
    if (alone != comm)
        lk_comm_destroy(alone);
}

static void a_folder_of_another_trainer_is_left_alone(void **state)
{
    (void)state;
    lk_phrase folder = make_folder(comm);
    go_on(comm, SIGN_LEARNER, folder.text, 2);
    regression r = regression_new();
    lk_trainer *trainer = new_trainer(&r, "learner: {type: adam}");
    expect_failure(lk_trainer_restore(trainer, folder.text), LK_ERR_MISMATCH, "learner.type");
    expect_failure(lk_trainer_save(trainer, folder.text), LK_ERR_MISMATCH, "has not restored");
    lk_trainer_destroy(trainer);
    regression_free(&r);
    remove_folder(comm, folder.text);
}

static void an_evaluator_counts_every_sample_once(void **state)
{
    (void)state;
    regression r = regression_new();
    lk_evaluator *evaluator;
    expect_ok(lk_evaluator_create(comm, r.loss, &r.metric, 1, "device: strict", &evaluator));
    lk_trainer *trainer = new_trainer(&r, "learner: {type: sgd, rate: 0.1}");
    weights w = regression_weights(&r);
    for (int round = 0; round < 2; round++) {
        const lk_report *report;
        for (size_t first = 0, count = 1; first < 15; first += count, count *= 2)
            expect_ok(lk_evaluator_step(evaluator, r.inputs,
                                        regression_samples(&r, first, count).values, 2, &report));
        double output, loss = regression_loss(&w, 0, 15, NULL, &output);
        expect_true(report->samples == 15 && report->metric_count == 1);
        expect_near(report->loss, loss);
        expect_near(report->metrics[0], output);
        step(trainer, &r, 0, 9);
        w = trained(trainer, &r);
        expect_ok(lk_evaluator_reset(evaluator));
    }
    lk_evaluator_destroy(evaluator);
    lk_trainer_destroy(trainer);
    regression_free(&r);
}

static void sequences_may_continue(void **state)
{
    (void)state;
    lk_graph *graph;
    lk_evaluator *evaluator;
    const lk_report *report;
    expect_ok(lk_graph_create(NULL, &graph));
    lk_var x = lk_input(graph, "x", "shape: 1, sequence: true");
    expect_ok(lk_evaluator_create(comm, lk_apply1("past_value", x, NULL), NULL, 0, "carry: 2",
                                  &evaluator));
    for (int part = 0; part < 2; part++) {
        lk_value *value;
        expect_ok(
            lk_value_from_array(LK_FLOAT32, &(lk_shape){1, {1}}, (float[]){1, 2, 40}, 3, &value));
        expect_ok(lk_value_set_sequences(value, (int64_t[]){2, 1}, (bool[]){true, !part}, 2));
        expect_ok(lk_evaluator_step(evaluator, &x, (const lk_value *[]){value}, 1, &report));
        expect_ok(lk_value_set_sequences(value, (int64_t[]){1, 1, 1}, NULL, 3));
        expect_failure(lk_evaluator_step(evaluator, &x, (const lk_value *[]){value}, 1, NULL),
                       LK_ERR_SHAPE, "'carry' is 2");
        lk_value_destroy(value);
    }
    expect_true(report->samples == 6);
    expect_near(report->loss, (1 + 1 + 40) / 6.0);
    lk_evaluator_destroy(evaluator);
    lk_graph_destroy(graph);
}

enum { WORDS = 3000, EMBEDDED = 4 };

/* A session sizes its buffers by its data, and a trainer as the minibatches come. */
static void train_tagger(bool by_session, float table[WORDS * EMBEDDED])
{
    static const int64_t words[] = {5, 2999, 5, 700, 1, 2, 3, 1500, 5}, lengths[] = {1, 2, 4, 2};
    static const int64_t tags[] = {0, 1, 0, 1, 1, 0, 0, 1, 0};
    const char *common =
        "learner: {type: adagrad, clip_global_norm: 0.1}, distributed: {workers: 2}";
    lk_graph *graph;
    lk_value *all[2];
    expect_ok(lk_graph_create(NULL, &graph));
    lk_var inputs[] = {lk_input(graph, "word", "classes: 3000, sparse: true, sequence: true"),
                       lk_input(graph, "tag", "classes: 2, sequence: true")};
    lk_var scores =
        lk_apply1("lstm", lk_apply1("embedding", inputs[0], "units: 4, name: table"), "units: 2");
    lk_var loss = lk_apply2("cross_entropy_with_softmax", scores, inputs[1], NULL);
    for (int i = 0; i < 2; i++) {
        expect_ok(lk_value_from_indices(i ? 2 : WORDS, i ? tags : words, LK_COUNT(words), &all[i]));
        expect_ok(lk_value_set_sequences(all[i], lengths, NULL, LK_COUNT(lengths)));
    }
    if (by_session) {
        lk_session *session;
        lk_phrase options =
            lk_phrase_of("%s, training: {minibatch: 2, epochs: 1}, data: {shuffle: false}", common);
        expect_ok(lk_session_create(comm, scores, loss, NULL, 0, options.text, &session));
        expect_ok(lk_session_set_data(session, "train", inputs, (const lk_value *const *)all, 2));
        expect_ok(lk_session_run(session, NULL));
        lk_session_destroy(session);
    } else {
        lk_trainer *trainer;
        expect_ok(lk_trainer_create(comm, loss, NULL, 0, common, &trainer));
        for (size_t first = 0; first < LK_COUNT(lengths); first += 2) {
            lk_value *part[2];
            const lk_report *report;
            for (int i = 0; i < 2; i++)
                expect_ok(lk_value_slice(all[i], first, 2, &part[i]));
            expect_ok(lk_trainer_step(trainer, inputs, (const lk_value *const *)part, 2, &report));
            expect_true(report->samples == lengths[first] + lengths[first + 1]);
            lk_value_destroy(part[0]);
            lk_value_destroy(part[1]);
        }
        expect_ok(lk_trainer_store(trainer));
        lk_trainer_destroy(trainer);
    }
    expect_ok(lk_parameter_read(lk_graph_find(graph, "table.weight"), table,
                                sizeof(float[WORDS * EMBEDDED])));
    lk_value_destroy(all[0]);
    lk_value_destroy(all[1]);
    lk_graph_destroy(graph);
}

static void a_trainer_and_a_session_agree_on_sparse_sequences(void **state)
{
    (void)state;
    static float tables[2][WORDS * EMBEDDED];
    train_tagger(false, tables[0]);
    train_tagger(true, tables[1]);
    assert_memory_equal(tables[0], tables[1], sizeof tables[0]);
}

static void a_step_that_is_not_finite_changes_nothing(void **state)
{
    (void)state;
    for (int skips = 0; skips < 2; skips++) {
        regression r = regression_new();
        lk_trainer *trainer = new_trainer(&r, skips ? "learner: {type: lamb}, on_non_finite: skip"
                                                    : "learner: {type: lamb}");
        step(trainer, &r, 0, 5);
        weights before = trained(trainer, &r);
        minibatch bad = regression_samples(&r, 0, 2);
        lk_value *targets;
        expect_ok(
            lk_value_from_array(LK_FLOAT64, &(lk_shape){1, {1}}, (double[]){1, NAN}, 2, &targets));
        bad.values[1] = targets;
        const lk_report *report;
        lk_status status = lk_trainer_step(trainer, r.inputs, bad.values, 2, &report);
        expect_true(skips ? status == LK_OK && report->skipped : status == LK_ERR_NON_FINITE);
        weights after = trained(trainer, &r);
        expect_weights(&after, &before, 0);
        lk_value_destroy(targets);
        lk_trainer_destroy(trainer);
        regression_free(&r);
    }
}

static void one_ranks_mistake_fails_on_all(void **state)
{
    (void)state;
    bool errs = lk_comm_rank(comm) == lk_comm_size(comm) - 1;
    const char *sgd = "learner: {type: sgd}";
    regression r = regression_new();
    lk_trainer *t;
    expect_failure(lk_trainer_create(comm, r.loss, NULL, 0, NULL, &t), LK_ERR_ARGUMENT,
                   "'learner'");
    expect_failure(lk_trainer_create(comm, errs ? NULL : r.loss, NULL, 0, sgd, &t), LK_ERR_ARGUMENT,
                   "NULL");
    expect_failure(lk_trainer_create(comm, r.loss, NULL, 0,
                                     "learner: {type: sgd, rate: {type: cosine, value: 1}}", &t),
                   LK_ERR_ARGUMENT, "needs a 'length'");
    if (lk_comm_size(comm) > 1)
        expect_failure(lk_trainer_create(comm, r.loss, NULL, 0,
                                         errs ? "learner: {type: sgd, rate: 1}" : sgd, &t),
                       LK_ERR_MISMATCH, "learner.rate");
    t = new_trainer(&r, sgd);
    minibatch five = regression_samples(&r, 0, 5), six = regression_samples(&r, 0, 6);
    minibatch uneven = {{five.values[0], six.values[1]}},
              swapped = {{five.values[1], five.values[0]}};
    expect_failure(lk_trainer_step(t, r.inputs, five.values, errs ? 1 : 2, NULL), LK_ERR_ARGUMENT,
                   "'y' has no value");
    expect_failure(lk_trainer_step(t, r.inputs, errs ? uneven.values : five.values, 2, NULL),
                   LK_ERR_DATA, "'y' has 6");
    expect_failure(lk_trainer_step(t, r.inputs, swapped.values, 2, NULL), LK_ERR_SHAPE, "'x'");
    expect_failure(lk_trainer_step(t, (lk_var[]){r.loss, r.inputs[1]}, five.values, 2, NULL),
                   LK_ERR_ARGUMENT, "no input");
    expect_failure(lk_trainer_set_rate(t, 1, 0.1), LK_ERR_ARGUMENT, "no learner 1");
    if (lk_comm_size(comm) > 1) {
        expect_failure(lk_trainer_step(t, r.inputs, errs ? six.values : five.values, 2, NULL),
                       LK_ERR_MISMATCH, "from 5 to 6");
        expect_failure(lk_trainer_set_rate(t, 0, errs), LK_ERR_MISMATCH, "differ");
    }
    expect_true(step(t, &r, 0, 5)->step == 1);
    lk_trainer_destroy(t);
    regression_free(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(steps_follow_plain_loops),
        UNIT_TEST(a_rule_of_ones_own_follows_plain_loops),
        UNIT_TEST(a_restored_trainer_gives_the_same_bits),
        UNIT_TEST(a_folder_of_another_trainer_is_left_alone),
        UNIT_TEST(an_evaluator_counts_every_sample_once),
        UNIT_TEST(sequences_may_continue),
        UNIT_TEST(a_trainer_and_a_session_agree_on_sparse_sequences),
        UNIT_TEST(a_step_that_is_not_finite_changes_nothing),
        UNIT_TEST(one_ranks_mistake_fails_on_all),
    };
    expect_ok(lk_comm_create("timeout: 60s", &comm));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lk_comm_destroy(comm);
    return failures;
}
