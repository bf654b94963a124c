/* Tells two spirals apart, on any number of ranks: first with a trainer in a loop of its own, and
 * then with a session that validates, and ends itself once the model is good enough. */
#include <lockstep/lockstep.h>

#include <math.h>
#include <stdio.h>

enum { TRAIN = 512, VALIDATION = 128, POINTS = TRAIN + VALIDATION, MINIBATCH = 64, INPUTS = 2 };

#define TRY(call)                  \
    do {                           \
        lk_status status = (call); \
        if (status != LK_OK)       \
            return status;         \
    } while (0)

typedef struct example {
    lk_comm *comm;
    lk_graph *graph;
    lk_var inputs[INPUTS], scores, loss, error;
    lk_value *all[INPUTS], *first[INPUTS], *second[INPUTS];
    lk_trainer *trainer;
    lk_session *session;
} example;

static lk_status make_data(example *e)
{
    static float points[POINTS][2];
    static int64_t labels[POINTS];
    for (int i = 0; i < POINTS; i++) {
        double radius = 0.2 + fmod(i * 0.618034, 1), angle = 6 * radius + 3.141593 * (i % 2);
        points[i][0] = (float)(radius * cos(angle));
        points[i][1] = (float)(radius * sin(angle));
        labels[i] = i % 2;
    }
    TRY(lk_value_view(LK_FLOAT32, &(lk_shape){1, {2}}, points, POINTS, &e->all[0]));
    return lk_value_from_indices(2, labels, POINTS, &e->all[1]);
}

static lk_status make_model(example *e)
{
    TRY(lk_graph_create("seed: 1", &e->graph));
    lk_var x = e->inputs[0] = lk_input(e->graph, "point", "shape: [2]");
    e->inputs[1] = lk_input(e->graph, "label", "classes: 2");
    for (int layer = 0; layer < 2; layer++)
        x = lk_apply1("dense", x, "units: 32, activation: tanh");
    e->scores = lk_apply1("dense", x, "units: 2");
    e->loss = lk_apply2("cross_entropy_with_softmax", e->scores, e->inputs[1], NULL);
    e->error = lk_apply2("classification_error", e->scores, e->inputs[1], NULL);
    return lk_var_status(e->error);
}

static lk_status slice(const example *e, size_t first, size_t count, lk_value *part[INPUTS])
{
    for (int i = 0; i < INPUTS; i++) {
        lk_value_destroy(part[i]);
        TRY(lk_value_slice(e->all[i], first, count, &part[i]));
    }
    return LK_OK;
}

static lk_status train_one_epoch(example *e)
{
    TRY(lk_trainer_create(e->comm, e->loss, &e->error, 1,
                          "learner: {type: adam, rate: 0.01}, distributed: {workers: 4}",
                          &e->trainer));
    for (size_t first = 0; first < TRAIN; first += MINIBATCH) {
        const lk_report *report;
        TRY(slice(e, first, MINIBATCH, e->first));
        TRY(lk_trainer_step(e->trainer, e->inputs, (const lk_value *const *)e->first, INPUTS,
                            &report));
        if (lk_comm_rank(e->comm) == 0)
            printf("step %d: loss %.4f\n", (int)report->step, report->loss);
    }
    return lk_trainer_store(e->trainer);
}

static lk_status finish_when_perfect(void *user, const lk_report *report)
{
    const example *e = user;
    if (report->kind != LK_REPORT_VALIDATION || report->metrics[0] > 0)
        return LK_OK;
    if (lk_comm_rank(e->comm) == 0)
        printf("no validation errors after epoch %d\n", (int)report->epoch);
    return lk_session_finish(e->session);
}

static lk_status train_to_the_end(example *e, const char *folder)
{
    TRY(lk_session_create(e->comm, e->scores, e->loss, &e->error, 1,
                          "learner: {type: adamw, rate: {type: cosine, value: 0.02}},"
                          "training: {minibatch: 64, epochs: 200}, distributed: {workers: 4}",
                          &e->session));
    TRY(slice(e, 0, TRAIN, e->first));
    TRY(slice(e, TRAIN, VALIDATION, e->second));
    TRY(lk_session_set_data(e->session, "train", e->inputs, (const lk_value *const *)e->first,
                            INPUTS));
    TRY(lk_session_set_data(e->session, "validation", e->inputs, (const lk_value *const *)e->second,
                            INPUTS));
    TRY(lk_session_add_callback(e->session, finish_when_perfect, e));
    return lk_session_run(e->session, folder);
}

static lk_status run(example *e, const char *folder)
{
    TRY(lk_comm_create(NULL, &e->comm));
    TRY(make_data(e));
    TRY(make_model(e));
    TRY(train_one_epoch(e));
    return train_to_the_end(e, folder);
}

int main(int argc, char **argv)
{
    example e = {0};
    lk_status status = run(&e, argc > 1 ? argv[1] : NULL);
    if (status != LK_OK && lk_comm_rank(e.comm) == lk_comm_spokesman(e.comm))
        fprintf(stderr, "train_spiral: %s\n", lk_last_error());
    lk_session_destroy(e.session);
    lk_trainer_destroy(e.trainer);
    for (int i = 0; i < INPUTS; i++) {
        lk_value_destroy(e.first[i]);
        lk_value_destroy(e.second[i]);
        lk_value_destroy(e.all[i]);
    }
    lk_graph_destroy(e.graph);
    lk_comm_destroy(e.comm);
    return status != LK_OK;
}
