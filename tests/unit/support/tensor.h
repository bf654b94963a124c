/* Host values in double, and their way into and out of an executor. */
#ifndef LK_TESTS_TENSOR_H
#define LK_TESTS_TENSOR_H

#include "lockstep/executor.h"
#include "tests/unit/support/check.h"

typedef struct tensor {
    int64_t samples; /* 1 unless it is batched */
    bool batched;
    lk_shape shape;
    int64_t width, count; /* the values of a sample, and of all */
    double *values;       /* for free() */
} tensor;

/* These start as zeros. */
tensor tensor_new(int64_t samples, bool batched, lk_shape shape);
tensor tensor_like(const tensor *model);
tensor tensor_for(lk_var var, int64_t samples);

void tensor_draw(tensor *t, uint64_t *random, double low, double high);
double tensor_largest(const tensor *t);

/* To the nearest, ties to even. */
double round_to_bfloat16(double value);

/* LOCKSTEP_TEST_DEVICE, or else "cpu". */
const char *test_device(void);

lk_executor *open_executor(const lk_var outputs[], size_t count, bool optimize, bool training);

/* Feeds an input, or writes a parameter. The values must fit the variable's type. */
void tensor_give(lk_executor *executor, lk_var var, const tensor *t);
tensor tensor_fetch(lk_executor *executor, size_t index, lk_var output, int64_t samples);

/* No two values may be more than `tolerance` apart. A NaN passes only where one is wanted. */
void expect_close(const char *what, const tensor *got, const tensor *want, double tolerance);

#endif
