/* Fine-tuning. A net learns which of eight slices of a disc a point lies in. Then a frozen copy of
 * its trunk gets a new head, which learns from a few points whether their slice is odd or even. */
#include <lockstep/lockstep.h>

#include <math.h>
#include <stdio.h>

enum { POINTS = 512, FEW = 48, SLICES = 8, STEPS = 300 };

static float points[POINTS][2];
static int64_t slices[POINTS], parities[POINTS];

static void make_data(void)
{
    for (int i = 0; i < POINTS; i++) {
        double turn = fmod(i * 0.618034, 1), radius = 0.5 + fmod(i * 0.414214, 0.5);
        points[i][0] = (float)(radius * cos(6.283185 * turn));
        points[i][1] = (float)(radius * sin(6.283185 * turn));
        slices[i] = (int64_t)(turn * SLICES);
        parities[i] = slices[i] % 2;
    }
}

/* Adds a head to the features, and trains on the first `count` points. */
static lk_status train_head(lk_comm *comm, lk_var features, const int64_t labels[], int classes,
                            size_t count, double *error)
{
    char options[32];
    lk_graph *graph = lk_var_graph(features);
    snprintf(options, sizeof options, "units: %d", classes);
    lk_var scores = lk_apply1("dense", features, options);
    snprintf(options, sizeof options, "classes: %d", classes);
    const lk_var inputs[] = {lk_graph_find(graph, "point"), lk_input(graph, "label", options)};
    lk_var loss = lk_apply2("cross_entropy_with_softmax", scores, inputs[1], NULL);
    lk_var metric = lk_apply2("classification_error", scores, inputs[1], NULL);

    lk_value *values[2] = {0};
    lk_trainer *trainer = NULL;
    const lk_report *report = NULL;
    lk_status status = lk_value_view(LK_FLOAT32, &(lk_shape){1, {2}}, points, count, &values[0]);
    if (status == LK_OK)
        status = lk_value_from_indices(classes, labels, count, &values[1]);
    if (status == LK_OK)
        status = lk_trainer_create(comm, loss, &metric, 1, "learner: {type: adam, rate: 0.05}",
                                   &trainer);
    for (int step = 0; status == LK_OK && step < STEPS; step++)
        status = lk_trainer_step(trainer, inputs, (const lk_value *const *)values, 2, &report);
    if (status == LK_OK) {
        *error = report->metrics[0];
        status = lk_trainer_store(trainer);
    }
    lk_trainer_destroy(trainer);
    lk_value_destroy(values[0]);
    lk_value_destroy(values[1]);
    return status;
}

static bool same_bias(lk_graph *a, lk_graph *b)
{
    float biases[2][32];
    bool same =
        lk_parameter_read(lk_graph_find(a, "trunk.bias"), biases[0], sizeof biases[0]) == LK_OK &&
        lk_parameter_read(lk_graph_find(b, "trunk.bias"), biases[1], sizeof biases[1]) == LK_OK;
    for (int i = 0; same && i < 32; i++)
        same = biases[0][i] == biases[1][i];
    return same;
}

static lk_status run(lk_comm *comm, lk_graph *first, lk_graph *second)
{
    double errors[2] = {0};
    lk_var hidden =
        lk_apply1("dense", lk_input(first, "point", "shape: 2"), "units: 32, activation: relu");
    lk_var trunk = lk_apply1("dense", hidden, "units: 32, activation: tanh, name: trunk"), frozen;
    lk_status status = train_head(comm, trunk, slices, SLICES, POINTS, &errors[0]);
    if (status == LK_OK)
        status = lk_clone(&trunk, 1, NULL, NULL, 0, second, "parameters: freeze", &frozen);
    if (status == LK_OK)
        status = train_head(comm, frozen, parities, 2, FEW, &errors[1]);
    if (status == LK_OK && lk_comm_rank(comm) == 0)
        printf("training errors: %.1f%% of slices, then %.1f%% of parities; the trunk %s\n",
               100 * errors[0], 100 * errors[1],
               same_bias(first, second) ? "is unchanged" : "has changed");
    return status;
}

int main(void)
{
    lk_comm *comm = NULL;
    lk_graph *first = NULL, *second = NULL;
    make_data();
    lk_status status = lk_comm_create(NULL, &comm);
    if (status == LK_OK)
        status = lk_graph_create("seed: 1", &first);
    if (status == LK_OK)
        status = lk_graph_create("seed: 2", &second);
    if (status == LK_OK)
        status = run(comm, first, second);
    if (status != LK_OK)
        fprintf(stderr, "fine_tune: %s\n", lk_last_error());
    lk_graph_destroy(first);
    lk_graph_destroy(second);
    lk_comm_destroy(comm);
    return status != LK_OK;
}
