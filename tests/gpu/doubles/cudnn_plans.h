/* What the code under test told cuDNN, kept so that a plan can be run without it. */
#ifndef LK_TESTS_GPU_DOUBLES_CUDNN_PLANS_H
#define LK_TESTS_GPU_DOUBLES_CUDNN_PLANS_H

#include "tests/gpu/doubles/runtime.h"

#include <cudnn.h>

#define REAL(name) DOUBLE_REAL("libcudnn.so.9", name)

typedef union double_attribute {
    int64_t integers[5];
    void *pointers[4];
    int choice; /* an enumerator */
    float single;
    double real;
} double_attribute;

/* NULL if it was never set. */
const double_attribute *double_recall(cudnnBackendDescriptor_t owner,
                                      cudnnBackendAttributeName_t name);

/* The operation that a plan was made for. */
cudnnBackendDescriptor_t double_operation_of(cudnnBackendDescriptor_t plan);

bool double_engine_has(cudnnBackendDescriptor_t plan, cudnnBackendNumericalNote_t note);

#endif
