#include "tests/unit/support/regression.h"

#include <ftw.h>
#include <stdio.h>

static double xs[REGRESSION_SAMPLES][REGRESSION_WIDTH], ys[REGRESSION_SAMPLES];

regression regression_new(void)
{
    uint64_t state = 7;
    for (int s = 0; s < REGRESSION_SAMPLES; s++) {
        for (int i = 0; i < REGRESSION_WIDTH; i++)
            xs[s][i] = next_real(&state, -0.1, 0.1);
        ys[s] = next_real(&state, -1, 1);
    }
    regression r = {0};
    expect_ok(lk_graph_create("precision: float64", &r.graph));
    r.inputs[0] = lk_input(r.graph, "x", lk_phrase_of("shape: %d", REGRESSION_WIDTH).text);
    r.inputs[1] = lk_input(r.graph, "y", "shape: 1");
    r.metric = r.output = lk_apply1("dense", r.inputs[0], "units: 1, name: line");
    r.loss = lk_apply2("squared_error", r.output, r.inputs[1], NULL);
    expect_ok(lk_var_status(r.loss));
    return r;
}

void regression_free(regression *r)
{
    for (size_t i = 0; i < r->owned.count; i++)
        lk_value_destroy(r->owned.items[i]);
    free(r->owned.items);
    lk_graph_destroy(r->graph);
}

minibatch regression_samples(regression *r, size_t first, size_t count)
{
    lk_value *x, *y;
    expect_ok(lk_value_view(LK_FLOAT64, &(lk_shape){1, {REGRESSION_WIDTH}}, xs[first], count, &x));
    expect_ok(lk_value_view(LK_FLOAT64, &(lk_shape){1, {1}}, &ys[first], count, &y));
    expect_ok(LK_PUSH(r->owned, x));
    expect_ok(LK_PUSH(r->owned, y));
    return (minibatch){{x, y}};
}

weights regression_weights(const regression *r)
{
    weights w;
    expect_ok(lk_parameter_read(lk_graph_find(r->graph, "line.weight"), w.values,
                                REGRESSION_WIDTH * sizeof(double)));
    expect_ok(lk_parameter_read(lk_graph_find(r->graph, "line.bias"), &w.values[REGRESSION_WIDTH],
                                sizeof(double)));
    return w;
}

double regression_loss(const weights *w, size_t first, size_t count, weights *gradient,
                       double *mean_output)
{
    weights slope = {{0}};
    double loss = 0, outputs = 0;
    for (size_t s = first; s < first + count; s++) {
        double y = w->values[REGRESSION_WIDTH];
        for (int i = 0; i < REGRESSION_WIDTH; i++)
            y += w->values[i] * xs[s][i];
        for (int i = 0; i < REGRESSION_SIZE; i++)
            slope.values[i] +=
                2 * (y - ys[s]) * (i < REGRESSION_WIDTH ? xs[s][i] : 1) / (double)count;
        loss += (y - ys[s]) * (y - ys[s]);
        outputs += y;
    }
    if (gradient)
        *gradient = slope;
    if (mean_output)
        *mean_output = outputs / (double)count;
    return loss / (double)count;
}

void expect_near(double got, double want)
{
    expect(fabs(got - want) <= 1e-12, "%.17g is not %.17g", got, want);
}

void expect_weights(const weights *got, const weights *want, double tolerance)
{
    for (int i = 0; i < REGRESSION_SIZE; i++)
        expect(fabs(got->values[i] - want->values[i]) <= tolerance, "weight %d is %.17g, not %.17g",
               i, got->values[i], want->values[i]);
}

lk_phrase make_folder(lk_comm *comm)
{
    const char *parent = getenv("TMPDIR");
    lk_phrase path = lk_phrase_of("%s/lockstep-XXXXXX", parent ? parent : "/tmp");
    expect_true(lk_comm_rank(comm) != 0 || mkdtemp(path.text));
    expect_ok(lk_collective_broadcast(comm, 0, &path, sizeof path));
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

void remove_folder(lk_comm *comm, const char *path)
{
    expect_ok(lk_collective_barrier(comm)); /* the others may still be reading */
    expect_true(lk_comm_rank(comm) != 0 || nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}
