/* job.yaml, in C. Its argument is the run's folder. */
#include <lockstep/lockstep.h>

#include <stdio.h>

static lk_status train(lk_comm *comm, lk_graph *graph, const char *folder)
{
    lk_var inputs[] = {lk_input(graph, "x", "shape: [16]"), lk_input(graph, "label", "classes: 4")};
    lk_var hidden = lk_apply1("dense", inputs[0], "units: 32, activation: relu, name: hidden");
    lk_var thinned = lk_apply1("dropout", hidden, "rate: 0.1, name: thinned");
    lk_var scores = lk_apply1("dense", thinned, "units: 4, name: scores");
    lk_var loss = lk_apply2("cross_entropy_with_softmax", scores, inputs[1], NULL);

    lk_data *data;
    lk_session *session = NULL;
    lk_status status = lk_data_create(inputs, 2, NULL, &data);
    if (status == LK_OK)
        status = lk_data_add_source(data, "format: synthetic, count: 512");
    if (status == LK_OK)
        status = lk_data_open(data, NULL);
    status = lk_comm_agree(comm, status);
    if (status == LK_OK)
        status = lk_session_create(comm, scores, loss, NULL, 0,
                                   "learner: {type: adam, rate: 0.01}, distributed: {workers: 4},"
                                   "training: {minibatch: 64, epochs: 2}",
                                   &session);
    if (status == LK_OK)
        status = lk_session_use_data(session, "train", data);
    if (status == LK_OK)
        status = lk_session_run(session, folder);
    lk_session_destroy(session);
    lk_data_destroy(data);
    return status;
}

int main(int argc, char **argv)
{
    lk_comm *comm;
    lk_graph *graph = NULL;
    lk_status status = lk_comm_create(NULL, &comm);
    if (status == LK_OK)
        status = lk_graph_create("seed: 1", &graph);
    if (status == LK_OK)
        status = train(comm, graph, argc > 1 ? argv[1] : NULL);
    if (status != LK_OK && lk_comm_rank(comm) == lk_comm_spokesman(comm))
        fprintf(stderr, "train: %s\n", lk_last_error());
    lk_graph_destroy(graph);
    lk_comm_destroy(comm);
    return status != LK_OK;
}
