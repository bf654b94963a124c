/* The public lk_data: sources, values and callbacks. CTest also runs it on several ranks. */
#include "base/file.h"
#include "comm/comm.h"
#include "job/data.h"
#include "tests/unit/support/regression.h"

#include <stdatomic.h>

enum { COUNT = 23, EPOCHS = 2 };

static lk_comm *comm;

/* Sequence i has 1 + i % 3 steps, which all hold i. Its label is i % 2. */
typedef struct made_up {
    atomic_int reads[EPOCHS][COUNT];
    int64_t fails_at, lies_at; /* or -1 */
    bool adds_noise;
} made_up;

static int64_t length_of(void *user, int64_t index, size_t input)
{
    (void)user;
    expect_true(input == 1);
    return 1 + index % 3;
}

static lk_status make_up(void *user, const lk_data_request *request, lk_value *values[])
{
    made_up *self = user;
    int64_t index = request->index;
    float value = (float)index + (self->adds_noise ? (float)(request->key % 100) / 100 : 0);
    atomic_fetch_add(&self->reads[request->epoch][index], 1);
    LK_TRY(lk_value_from_indices(2, &(int64_t){index % 2}, 1, &values[0]));
    if (index == self->fails_at)
        return LK_ERR_IO;
    return lk_value_from_array(LK_FLOAT32, &(lk_shape){0}, (float[]){value, value, value, value},
                               (size_t)(1 + index % 3 + (index == self->lies_at)), &values[1]);
}

typedef struct scene {
    lk_graph *graph;
    lk_var inputs[2], scores, loss;
    made_up source;
    lk_data *data;
} scene;

static void set_scene(scene *s, const char *options)
{
    *s = (scene){.source = {.fails_at = -1, .lies_at = -1}};
    expect_ok(lk_graph_create("seed: 4", &s->graph));
    s->inputs[0] = lk_input(s->graph, "x", "shape: 1, sequence: true");
    s->inputs[1] = lk_input(s->graph, "label", "classes: 2");
    s->scores =
        lk_apply1("dense", lk_apply1("sequence_last", s->inputs[0], NULL), "units: 2, name: y");
    s->loss = lk_apply2("cross_entropy_with_softmax", s->scores, s->inputs[1], NULL);
    expect_ok(lk_var_status(s->loss));
    expect_ok(lk_data_create(s->inputs, 2, options, &s->data));
}

static void open_callback(scene *s, bool is_thread_safe)
{
    lk_data_callback callback = {sizeof callback, COUNT, &s->source,    make_up,
                                 length_of,       "1",   is_thread_safe};
    expect_ok(lk_data_add_callback(s->data, (lk_var[]){s->inputs[1], s->inputs[0]}, 2, &callback));
    expect_ok(lk_data_open(s->data, NULL));
}

static void clear_scene(scene *s)
{
    lk_data_destroy(s->data);
    lk_graph_destroy(s->graph);
}

/* Marks the sequences of an epoch in `seen`, and returns the first. */
static int read_epoch(lk_data *data, int64_t epoch, int seen[COUNT])
{
    lk_value *values[2];
    float steps[3 * COUNT];
    int64_t labels[COUNT];
    size_t count = (size_t)lk_data_count(data), row = 0;
    expect_ok(lk_data_read(data, epoch, 0, (int64_t)count, values));
    expect_ok(lk_value_to_array(values[0], steps, lk_value_samples(values[0]) * sizeof(float)));
    expect_ok(lk_value_to_indices(values[1], labels, count));
    for (size_t i = 0; i < count; row += lk_value_length(values[0], i++)) {
        int index = (int)steps[row];
        expect_true(labels[i] == index % 2 && (int)lk_value_length(values[0], i) == 1 + index % 3);
        seen[index]++;
    }
    lk_value_destroy(values[0]);
    lk_value_destroy(values[1]);
    return (int)steps[0];
}

static void a_callback_is_read_shuffled_and_divided(void **state)
{
    (void)state;
    scene s;
    lk_data *held;
    int seen[COUNT] = {0};
    set_scene(&s, "threads: 3");
    open_callback(&s, true);
    expect_true(read_epoch(s.data, LK_UNSHUFFLED, seen) == 0);
    expect_true(read_epoch(s.data, 0, seen) != read_epoch(s.data, 1, seen));
    const char *summary;
    expect_ok(lk_data_summary(s.data, &summary));
    expect(strstr(summary, "\"samples\": 45") && strstr(summary, "\"0\": 12"), "%s", summary);
    expect_ok(lk_data_hold_out(s.data, 0.25, &held));
    expect_true(lk_data_count(held) == 6 && lk_data_count(s.data) == 17);
    read_epoch(held, 0, seen);
    read_epoch(s.data, 0, seen);
    for (int i = 0; i < COUNT; i++)
        expect(seen[i] == 4, "sequence %d came %d times", i, seen[i]);
    lk_data_destroy(held);
    clear_scene(&s);
}

static lk_status train_on(scene *s, lk_comm *ranks, const char *folder, float trained[2])
{
    lk_session *session;
    expect_ok(lk_session_create(ranks, s->scores, s->loss, NULL, 0,
                                "learner: {type: sgd, rate: 0.01}, distributed: {workers: 4}, "
                                "training: {minibatch: 5, epochs: 2}",
                                &session));
    expect_ok(lk_session_use_data(session, "train", s->data));
    lk_error outcome;
    lk_error_keep(&outcome, lk_session_run(session, folder));
    lk_session_destroy(session);
    expect_ok(lk_parameter_read(lk_graph_find(s->graph, "y.weight"), trained, 2 * sizeof(float)));
    return lk_error_raise(&outcome);
}

static void each_sequence_is_decoded_once_an_epoch_by_one_rank(void **state)
{
    (void)state;
    float trained[2][2];
    for (int threaded = 0; threaded < 2; threaded++) {
        scene s;
        set_scene(&s, "threads: 2");
        s.source.adds_noise = true;
        open_callback(&s, threaded);
        expect_ok(train_on(&s, comm, NULL, trained[threaded]));
        for (int i = 0; i < EPOCHS * COUNT; i++) {
            int64_t reads = s.source.reads[i / COUNT][i % COUNT];
            expect_ok(lk_comm_add_up(comm, &reads));
            expect(reads == 1, "sequence %d was read %d times", i % COUNT, (int)reads);
        }
        clear_scene(&s);
    }
    expect_true(trained[0][0] == trained[1][0] && trained[0][1] == trained[1][1]);
}

static void a_session_decodes_on_its_own_threads(void **state)
{
    (void)state;
    scene s;
    lk_session *session;
    set_scene(&s, NULL);
    open_callback(&s, true);
    expect_ok(lk_session_create(comm, s.scores, s.loss, NULL, 0,
                                "learner: {type: sgd, rate: 0.01}, threads: 5, "
                                "training: {minibatch: 5, steps: 1}",
                                &session));
    expect_ok(lk_session_use_data(session, "train", s.data));
    expect_ok(lk_session_run(session, NULL));
    expect_true(lk_facts_of(s.data->dataset)->threads == 5);
    lk_session_destroy(session);
    clear_scene(&s);
}

static void a_failure_on_one_rank_ends_all(void **state)
{
    (void)state;
    float trained[2];
    scene s;
    set_scene(&s, "threads: 2");
    open_callback(&s, true);
    s.source.fails_at = 11;
    expect_failure(train_on(&s, comm, NULL, trained), LK_ERR_IO, "callback, at sequence 11");
    s.source = (made_up){.fails_at = -1, .lies_at = 7};
    expect_failure(train_on(&s, comm, NULL, trained), LK_ERR_DATA,
                   "record 7 has 3 samples of 'x', but was said to have 2");
    clear_scene(&s);
}

static void a_file_joins_a_value_and_its_names_reach_the_model(void **state)
{
    (void)state;
    static const char table[] = "kind\ndog\ncat\ndog\n";
    lk_phrase folder = make_folder(comm);
    lk_phrase path = lk_phrase_of("%s/kinds-%d.csv", folder.text, lk_comm_rank(comm));
    expect_ok(lk_file_replace(path.text, table, strlen(table)));
    scene s;
    lk_value *x, *values[2];
    set_scene(&s, NULL);
    expect_ok(lk_value_from_array(LK_FLOAT64, &(lk_shape){0}, (double[]){1, 2, 3, 4}, 4, &x));
    expect_ok(lk_value_set_sequences(x, (int64_t[]){1, 2, 1}, NULL, 3));
    expect_ok(lk_data_add_source(
        s.data, lk_phrase_of("format: csv, path: %s, columns: {label: kind}", path.text).text));
    expect_failure(lk_data_open(s.data, NULL), LK_ERR_ARGUMENT, "feeds the input 'x'");
    expect_ok(lk_data_add_value(s.data, s.inputs[0], x));
    expect_ok(lk_data_open(s.data, NULL));
    float steps[3], trained[2];
    int64_t labels[2];
    expect_ok(lk_data_read(s.data, LK_UNSHUFFLED, 1, 2, values));
    expect_ok(lk_value_to_array(values[0], steps, sizeof steps));
    expect_ok(lk_value_to_indices(values[1], labels, 2));
    expect_true(steps[0] == 2 && steps[2] == 4 && labels[0] == 0 && labels[1] == 1);

    lk_bytes model = {0};
    expect_ok(train_on(&s, comm, lk_phrase_of("%s/run", folder.text).text, trained));
    expect_ok(
        lk_file_read(lk_phrase_of("%s/run/model.safetensors", folder.text).text, SIZE_MAX, &model));
    expect_true(memmem(model.items, model.count, "dog", 3));
    free(model.items);
    lk_value_destroy(values[0]);
    lk_value_destroy(values[1]);
    clear_scene(&s);
    lk_value_destroy(x);
    remove_folder(comm, folder.text);
}

static void mistakes(void **state)
{
    (void)state;
    scene s;
    lk_data *other;
    lk_value *values[2];
    set_scene(&s, NULL);
    lk_data_callback callback = {sizeof callback, COUNT, &s.source, make_up};
    expect_failure(lk_data_create(&s.loss, 1, NULL, &other), LK_ERR_ARGUMENT, "no input");
    expect_failure(lk_data_create(s.inputs, 2, "windw: 3", &other), LK_ERR_ARGUMENT, "'window'");
    expect_failure(lk_data_add_source(s.data, "format: nyp"), LK_ERR_ARGUMENT, "'npy'");
    expect_failure(lk_data_add_value(s.data, s.loss, NULL), LK_ERR_ARGUMENT, "none of the data's");
    expect_failure(lk_data_add_callback(s.data, s.inputs, 2, &(lk_data_callback){0}),
                   LK_ERR_ARGUMENT, "`size`");
    expect_failure(lk_data_add_callback(s.data, (lk_var[]){s.inputs[0], s.inputs[0]}, 2, &callback),
                   LK_ERR_ARGUMENT, "already has a source");
    expect_failure(lk_data_read(s.data, 0, 0, 1, values), LK_ERR_ARGUMENT, "lk_data_open()");
    open_callback(&s, false);
    expect_failure(lk_data_add_source(s.data, "format: npy"), LK_ERR_ARGUMENT, "open already");
    expect_failure(lk_data_read(s.data, 0, 20, 4, values), LK_ERR_ARGUMENT, "the data have 23");
    expect_true(!values[0] && !values[1]);
    expect_failure(lk_data_hold_out(s.data, 0.001, &other), LK_ERR_ARGUMENT, "none to validate on");
    expect_ok(lk_data_create(s.inputs, 2, NULL, &other));
    expect_ok(lk_data_add_callback(other, s.inputs, 2, &callback));
    expect_failure(lk_data_open(other, NULL), LK_ERR_ARGUMENT, "needs a `length`");
    lk_data_destroy(other);
    clear_scene(&s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_callback_is_read_shuffled_and_divided),
        UNIT_TEST(each_sequence_is_decoded_once_an_epoch_by_one_rank),
        UNIT_TEST(a_session_decodes_on_its_own_threads),
        UNIT_TEST(a_failure_on_one_rank_ends_all),
        UNIT_TEST(a_file_joins_a_value_and_its_names_reach_the_model),
        UNIT_TEST(mistakes),
    };
    expect_ok(lk_comm_create("timeout: 60s", &comm));
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    lk_comm_destroy(comm);
    return failures;
}
