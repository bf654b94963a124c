/* A linear regression in float64, for tests of training, with its gradient in plain loops. */
#ifndef LK_TESTS_REGRESSION_H
#define LK_TESTS_REGRESSION_H

#include "lockstep/lockstep.h"
#include "tests/unit/support/check.h"

enum { REGRESSION_SAMPLES = 23, REGRESSION_WIDTH = 1100, REGRESSION_SIZE = REGRESSION_WIDTH + 1 };

typedef struct weights {
    double values[REGRESSION_SIZE]; /* the bias is last */
} weights;

typedef struct regression {
    lk_graph *graph;
    lk_var inputs[2], output, loss, metric; /* the metric is the output itself */
    LK_LIST(lk_value *) owned;
} regression;

regression regression_new(void);
void regression_free(regression *r);

/* The values of some samples, which last until regression_free(). */
typedef struct minibatch {
    const lk_value *values[2];
} minibatch;

minibatch regression_samples(regression *r, size_t first, size_t count);

weights regression_weights(const regression *r);

/* The mean loss of some samples. `gradient` and `mean_output` may be NULL. */
double regression_loss(const weights *w, size_t first, size_t count, weights *gradient,
                       double *mean_output);

void expect_near(double got, double want);
void expect_weights(const weights *got, const weights *want, double tolerance);

/* Collective. A new folder, which is removed with all in it by the second call. */
lk_phrase make_folder(lk_comm *comm);
void remove_folder(lk_comm *comm, const char *path);

#endif
