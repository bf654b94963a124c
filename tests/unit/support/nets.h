/* Small nets, and running a whole graph on seeded data. */
#ifndef LK_TESTS_NETS_H
#define LK_TESTS_NETS_H

#include "tests/unit/support/tensor.h"

typedef struct layer {
    const char *op, *options;
} layer;

enum { MAX_LAYERS = 10, MAX_NET_LEAVES = 48 };

lk_graph *new_graph(const char *options);

/* Applies the layers in turn, up to the first that has no op. */
lk_var stack(lk_var x, const layer layers[MAX_LAYERS]);

/* A result with its gradients, for every input and parameter of its graph. */
typedef struct problem {
    int64_t samples;
    size_t leaf_count;
    lk_var leaves[MAX_NET_LEAVES];
    tensor data[MAX_NET_LEAVES];
    lk_var outputs[1 + MAX_NET_LEAVES]; /* the result, then the gradients of its sum */
} problem;

typedef struct answer {
    size_t count;
    tensor outputs[1 + MAX_NET_LEAVES];
} answer;

/* The data are the same in either precision. */
problem pose(lk_var y, int64_t samples);
void problem_free(problem *p);

/* Runs it once, on a new executor with these options. */
answer solve(const problem *p, const char *options);
void answer_free(answer *a);

#endif
