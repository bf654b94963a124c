/* Every op as plain loops in double, channels-first, written from its definition. */
#ifndef LK_TESTS_OPS_REFERENCE_H
#define LK_TESTS_OPS_REFERENCE_H

#include "base/attr.h"
#include "tests/unit/support/tensor.h"

typedef struct reference_call {
    const char *op;
    const lk_attr *options; /* as the case wrote them: the defaults are the reference's own */
    const tensor *in;       /* the inputs, then the parameters that a layer made */
    size_t count;
    bool training;
    uint64_t random_key, step;
} reference_call;

typedef tensor reference_fn(const reference_call *call);

tensor reference_apply(const reference_call *call);

reference_fn reference_dense, reference_conv, reference_max_pool, reference_global_average_pool,
    reference_batch_norm, reference_dropout, reference_residual_block;

/* Replaces the counter by its random block. */
void reference_philox(uint32_t counter[4], const uint32_t key[2]);

#endif
