/* Times each stage of a long chain of ops, at several lengths: chain FILE LENGTH...
 *
 * Every tenth op has a parameter of its own. The chain must give the value and the gradient that a
 * plain loop gives, before and after it has been through the file. */
#include <lockstep/lockstep.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define STAGE(name, call)                                                      \
    do {                                                                       \
        clock_t start = clock();                                               \
        lk_status status = (call);                                             \
        if (status != LK_OK)                                                   \
            return status;                                                     \
        printf(", %s %.3f", name, (double)(clock() - start) / CLOCKS_PER_SEC); \
    } while (0)

static const double START = 0.5, SHIFT = 1e-6;

typedef struct chain {
    lk_graph *graph, *loaded;
    lk_var end;
    lk_executor *executor;
    double results[2];
} chain;

static lk_status build(chain *c, long length)
{
    lk_status status = lk_graph_create("precision: float64", &c->graph);
    c->end = lk_input(c->graph, "x", "shape: []");
    for (long i = 0; status == LK_OK && i < length; i++) {
        char name[32];
        snprintf(name, sizeof name, "shift_%ld", i);
        c->end = i % 10 ? lk_apply1(i % 2 ? "tanh" : "negate", c->end, NULL)
                        : lk_apply2("add", c->end,
                                    lk_parameter(c->graph, name, "shape: [], init: 1e-6"), NULL);
    }
    return status == LK_OK ? lk_var_status(c->end) : status;
}

/* The gradients of all parameters too. */
static lk_status compile(chain *c)
{
    size_t count = lk_graph_parameter_count(c->loaded) + 1;
    lk_var *wrt = calloc(2 * count + 1, sizeof(lk_var)), *outputs = wrt + count;
    if (!wrt)
        return lk_failure(LK_ERR_NOMEM, "out of memory");
    for (size_t i = 0; i < count; i++)
        wrt[i] = i ? lk_graph_parameter(c->loaded, i - 1) : lk_graph_find(c->loaded, "x");
    outputs[0] = lk_model_output(c->loaded, 0);
    lk_status status = lk_gradients(outputs[0], wrt, count, outputs + 1);
    if (status == LK_OK)
        status = lk_executor_create(outputs, count + 1, "device: cpu", &c->executor);
    free(wrt);
    return status;
}

static lk_status run(chain *c)
{
    lk_status status =
        lk_executor_feed(c->executor, lk_graph_find(c->loaded, "x"), &START, sizeof START);
    if (status == LK_OK)
        status = lk_executor_run(c->executor);
    for (size_t i = 0; status == LK_OK && i < 2; i++)
        status = lk_executor_fetch(c->executor, i, &c->results[i], sizeof(double));
    return status;
}

static lk_status check(const chain *c, long length)
{
    double value = START, slope = 1;
    for (long i = 0; i < length; i++) {
        value = i % 10 == 0 ? value + SHIFT : i % 2 ? tanh(value) : -value;
        slope *= i % 10 == 0 ? 1 : i % 2 ? 1 - value * value : -1;
    }
    bool right = fabs(c->results[0] / value - 1) < 1e-9 && fabs(c->results[1] / slope - 1) < 1e-9;
    return right ? LK_OK : lk_failure(LK_ERR_MISMATCH, "the chain gives a wrong result");
}

static lk_status measure(chain *c, const char *path, long length)
{
    printf("%ld ops, in seconds", length);
    STAGE("build", build(c, length));
    STAGE("save", lk_model_save(&c->end, 1, path));
    STAGE("load", lk_model_load(path, &c->loaded));
    STAGE("differentiate and compile", compile(c));
    STAGE("first run", run(c));
    printf("\n");
    return check(c, length);
}

int main(int argc, char *argv[])
{
    lk_status status =
        argc > 2 ? LK_OK : lk_failure(LK_ERR_ARGUMENT, "usage: chain FILE LENGTH...");
    for (int i = 2; status == LK_OK && i < argc; i++) {
        chain c = {0};
        status = measure(&c, argv[1], strtol(argv[i], NULL, 10));
        lk_executor_destroy(c.executor);
        lk_graph_destroy(c.graph);
        lk_graph_destroy(c.loaded);
    }
    if (status != LK_OK)
        fprintf(stderr, "chain: %s\n", lk_last_error());
    return status != LK_OK;
}
