/* Sessions of a program's graph, and of a job. CTest also runs it on several ranks. */
#include "tests/unit/support/regression.h"

#include <stdio.h>

enum { TRAIN = 17, MINIBATCH = 7, VALIDATION = REGRESSION_SAMPLES - TRAIN, MOST_REPORTS = 64 };

#define PLAIN                                                                \
    "learner: {type: sgd, rate: 0.1}, training: {minibatch: 7, epochs: 3}, " \
    "data: {shuffle: false}, "

static lk_comm *comm;

typedef struct listener {
    lk_session *session;
    int64_t acts_at; /* a step, on the last rank only */
    enum { FINISHES, FAILS, STOPS } action;
    size_t count;
    lk_report reports[MOST_REPORTS];
} listener;

static lk_status listen_to(void *user, const lk_report *report)
{
    listener *self = user;
    expect_true(self->count < MOST_REPORTS && report->size == sizeof *report);
    self->reports[self->count++] = *report;
    if (report->kind != LK_REPORT_STEP || report->step != self->acts_at ||
        lk_comm_rank(comm) != lk_comm_size(comm) - 1)
        return LK_OK;
    if (self->action == STOPS)
        lk_session_stop(self->session);
    return self->action == FINISHES ? lk_session_finish(self->session)
           : self->action == FAILS  ? LK_ERR_DATA
                                    : LK_OK;
}

static int64_t last_step(const listener *heard)
{
    return heard->count ? heard->reports[heard->count - 1].step : 0;
}

static lk_session *new_session(regression *r, const char *options)
{
    lk_session *session;
    expect_ok(lk_session_create(comm, r->output, r->loss, &r->metric, 1, options, &session));
    minibatch train = regression_samples(r, 0, TRAIN),
              rest = regression_samples(r, TRAIN, VALIDATION);
    expect_ok(lk_session_set_data(session, "train", r->inputs, train.values, 2));
    expect_ok(lk_session_set_data(session, "validation", r->inputs, rest.values, 2));
    expect_ok(lk_session_set_data(session, "test", r->inputs, train.values, 2));
    return session;
}

static const lk_report *expect_report(const lk_report **next, lk_report_kind kind, int64_t step,
                                      size_t samples, double loss)
{
    const lk_report *report = (*next)++;
    set_row("report %d of step %d", kind, (int)step);
    expect_true(report->kind == kind && report->step == step && report->epoch == (step + 2) / 3);
    expect_true(report->samples == (int64_t)samples);
    expect_near(report->loss, loss);
    return report;
}

/* Checks what was heard against plain loops, and gives their weights. */
static weights expect_reports(const listener *heard, weights w)
{
    const lk_report *next = heard->reports;
    double best = INFINITY;
    for (int64_t step = 0; step < 9;) {
        double total = 0;
        for (size_t first = 0; first < TRAIN; first += MINIBATCH) {
            size_t count = (size_t)lk_min(MINIBATCH, (int64_t)(TRAIN - first));
            weights gradient;
            double loss = regression_loss(&w, first, count, &gradient, NULL);
            expect_report(&next, LK_REPORT_STEP, ++step, count, loss);
            total += loss * (double)count;
            for (int k = 0; k < REGRESSION_SIZE; k++)
                w.values[k] -= 0.1 * gradient.values[k];
        }
        double loss = regression_loss(&w, TRAIN, VALIDATION, NULL, NULL);
        expect_report(&next, LK_REPORT_EPOCH, step, TRAIN, total / TRAIN);
        expect_true(expect_report(&next, LK_REPORT_VALIDATION, step, VALIDATION, loss)->improved ==
                    (loss < best));
        best = fmin(best, loss);
    }
    expect_report(&next, LK_REPORT_TEST, 9, TRAIN, regression_loss(&w, 0, TRAIN, NULL, NULL));
    expect_true(next == heard->reports + heard->count);
    return w;
}

static void callbacks_and_writers_hear_what_plain_loops_give(void **state)
{
    (void)state;
    for (int is_writer = 0; is_writer < 2; is_writer++) {
        regression r = regression_new();
        weights start = regression_weights(&r);
        listener heard = {new_session(&r, PLAIN "distributed: {workers: 4}, device: strict")};
        expect_ok((is_writer ? lk_session_add_writer : lk_session_add_callback)(heard.session,
                                                                                listen_to, &heard));
        expect_ok(lk_session_run(heard.session, NULL));
        expect_true(strstr(lk_session_result(heard.session), "\"finished\""));
        if (is_writer) {
            expect_true(lk_comm_rank(comm) == 0 || heard.count == 0);
            expect_ok(lk_collective_broadcast(comm, 0, &heard.count, sizeof heard.count));
            expect_ok(lk_collective_broadcast(comm, 0, heard.reports, sizeof heard.reports));
        }
        weights expected = expect_reports(&heard, start), result = regression_weights(&r);
        expect_weights(&result, &expected, 1e-12);
        lk_session_destroy(heard.session);
        regression_free(&r);
    }
}

static void metrics_without_names_go_by_their_places(void **state)
{
    (void)state;
    regression r = regression_new();
    lk_session *session;
    lk_var metrics[] = {lk_apply1("abs", r.output, NULL), r.output,
                        lk_apply1("exp", r.output, NULL)};
    expect_ok(lk_session_create(comm, r.output, r.loss, metrics, 3, PLAIN, &session));
    minibatch all = regression_samples(&r, 0, TRAIN);
    expect_ok(lk_session_set_data(session, "train", r.inputs, all.values, 2));
    expect_ok(lk_session_set_data(session, "test", r.inputs, all.values, 2));
    expect_ok(lk_session_run(session, NULL));
    const char *summary = lk_session_result(session);
    expect(strstr(summary, "\"metric_0\"") && strstr(summary, "\"line\"") &&
               strstr(summary, "\"metric_2\""),
           "%s", summary);
    lk_session_destroy(session);
    regression_free(&r);
}

static weights run_with(listener *heard, const char *options, const char *folder, lk_status status)
{
    regression r = regression_new();
    heard->session = new_session(&r, options);
    expect_ok(lk_session_add_callback(heard->session, listen_to, heard));
    lk_status got = lk_session_run(heard->session, folder);
    expect(got == status, "the status is %d: %s", got, lk_last_error());
    weights result = regression_weights(&r);
    lk_session_destroy(heard->session);
    regression_free(&r);
    return result;
}

static void one_ranks_callback_acts_at_the_same_step_on_all(void **state)
{
    (void)state;
    static const char *const strategies[] = {"all_reduce", "quantized, bits: 1",
                                             "block_momentum, block: 2"};
    for (size_t i = 0; i < LK_COUNT(strategies); i++) {
        set_row("%s", strategies[i]);
        lk_phrase common = lk_phrase_of(
            "learner: {type: adam}, distributed: {workers: 4, strategy: %s}", strategies[i]);
        lk_phrase four = lk_phrase_of("%s, training: {minibatch: 7, steps: 4}", common.text);
        lk_phrase nine = lk_phrase_of("%s, training: {minibatch: 7, steps: 9}", common.text);
        lk_phrase folder = make_folder(comm);
        weights expected = run_with(&(listener){0}, four.text, NULL, LK_OK);

        listener stopper = {.acts_at = 1, .action = STOPS}, finisher = {.acts_at = 4}, later = {0};
        run_with(&stopper, nine.text, folder.text, LK_INTERRUPTED);
        expect_true(last_step(&stopper) == 2);
        weights finished = run_with(&finisher, nine.text, folder.text, LK_OK);
        expect_true(finisher.reports[0].step == 3 && last_step(&finisher) == 4);
        expect_weights(&finished, &expected, 0);
        finished = run_with(&later, nine.text, folder.text, LK_OK);
        expect_true(later.count == 1 && later.reports[0].kind == LK_REPORT_TEST);
        expect_weights(&finished, &expected, 0);
        remove_folder(comm, folder.text);
    }
}

static void a_failing_callback_ends_all_and_leaves_the_graph(void **state)
{
    (void)state;
    regression r = regression_new();
    listener heard = {.acts_at = 2, .action = FAILS};
    weights start = regression_weights(&r), after = run_with(&heard, PLAIN, NULL, LK_ERR_DATA);
    expect_true(last_step(&heard) == 2 && strstr(lk_last_error(), "callback failed after step 2"));
    expect_weights(&after, &start, 0);
    regression_free(&r);
}

static lk_status halve(void *user, const lk_rule_update *update)
{
    *(int64_t *)user = update->updates;
    for (int64_t i = 0; i < update->count; i++)
        ((float *)update->weights)[i] /= 2;
    return LK_OK;
}

static void a_job_takes_a_rule_and_a_callback(void **state)
{
    (void)state;
    lk_phrase folder = make_folder(comm), path = lk_phrase_of("%s/job.yaml", folder.text);
    if (lk_comm_rank(comm) == 0) {
        FILE *file = fopen(path.text, "w");
        expect_true(file);
        fputs("inputs: {x: {shape: 3}, y: {shape: 1}}\n"
              "data: {train: {format: synthetic, count: 20}}\n"
              "model: {layers: [{op: dense, in: x, units: 1, name: line}]}\n"
              "loss: {op: squared_error, in: [line, y]}\n"
              "learner: {type: custom, name: halve}\n"
              "training: {minibatch: 4, epochs: 9}\n",
              file);
        expect_true(fclose(file) == 0);
    }
    lk_job *job;
    listener heard = {.acts_at = 3};
    int64_t updates = 0;
    expect_ok(lk_job_load(comm, path.text, NULL, 0, &job));
    expect_ok(lk_session_of_job(job, &heard.session));
    expect_failure(lk_session_set_data(heard.session, "train", NULL, NULL, 0), LK_ERR_ARGUMENT,
                   "reads that job's data");
    expect_ok(lk_session_set_rule(heard.session, "halve", halve, &updates));
    expect_ok(lk_session_add_callback(heard.session, listen_to, &heard));
    expect_ok(lk_session_run(heard.session, NULL));
    expect_true(updates == 3 && strstr(lk_job_result(job), "\"ended_early\": true"));
    lk_session_destroy(heard.session);
    lk_job_destroy(job);
    remove_folder(comm, folder.text);
}

static void mistakes(void **state)
{
    (void)state;
    regression r = regression_new();
    minibatch some = regression_samples(&r, 0, 5);
    lk_session *s;
    expect_failure(lk_session_create(comm, r.output, r.loss, NULL, 0, PLAIN "seed: 1", &s),
                   LK_ERR_ARGUMENT, "unknown key 'seed' in a session");
    expect_failure(lk_session_create(comm, r.output, r.loss, NULL, 0, "learner: {type: sgd}", &s),
                   LK_ERR_ARGUMENT, "'training'");
    expect_ok(lk_session_create(comm, r.output, r.loss, NULL, 0, PLAIN "validation: {}", &s));
    expect_failure(lk_session_run(s, NULL), LK_ERR_ARGUMENT, "\"train\"");
    expect_failure(lk_session_set_data(s, "trian", r.inputs, some.values, 2), LK_ERR_ARGUMENT,
                   "did you mean 'train'");
    expect_ok(lk_session_set_data(s, "train", r.inputs, some.values, 2));
    expect_failure(lk_session_run(s, NULL), LK_ERR_ARGUMENT, "\"validation\"");
    expect_failure(lk_session_finish(s), LK_ERR_ARGUMENT, "only a callback");
    some = regression_samples(&r, (size_t)lk_comm_rank(comm), 5);
    expect_ok(lk_session_set_data(s, "validation", r.inputs, some.values, 2));
    if (lk_comm_size(comm) > 1)
        expect_failure(lk_session_run(s, NULL), LK_ERR_MISMATCH, "data.validation");
    lk_session_destroy(s);
    regression_free(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(callbacks_and_writers_hear_what_plain_loops_give),
        UNIT_TEST(metrics_without_names_go_by_their_places),
        UNIT_TEST(one_ranks_callback_acts_at_the_same_step_on_all),
        UNIT_TEST(a_failing_callback_ends_all_and_leaves_the_graph),
        UNIT_TEST(a_job_takes_a_rule_and_a_callback),
        UNIT_TEST(mistakes),
    };
    expect_ok(lk_comm_create("timeout: 60s", &comm));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lk_comm_destroy(comm);
    return failures;
}
