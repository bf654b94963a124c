/* Kernels that take each row on its own, and keep it in cache for all their passes. They are
 * float32 only. Kernels of every back end compile this header. */
#ifndef LK_DEVICE_ROWWISE_H
#define LK_DEVICE_ROWWISE_H

#include <stdbool.h>

/* Buffers are [rows, width]; but losses and scales are [rows], and a weight or a bias [width]. */
typedef enum lk_rowwise_op {
    LK_ROWS_SOFTMAX,          /* x -> y */
    LK_ROWS_SOFTMAX_GRAD,     /* dy, y -> dx */
    LK_ROWS_LOG_SOFTMAX,      /* x -> y */
    LK_ROWS_LOG_SOFTMAX_GRAD, /* dy, y -> dx */
    LK_ROWS_SOFTMAX_LOSS,     /* x, labels or their table -> losses, [slopes] */
    LK_ROWS_WRONG_CLASS,      /* x, labels or their table -> losses */
    LK_ROWS_NORM,             /* x, [weight, [bias]] -> y, [scales, [standard]] */
    LK_ROWS_NORM_GRAD,        /* dy, standard, scales, [weight] -> dx */
    LK_ROWS_OP_COUNT
} lk_rowwise_op;

/* A loss is log(sum(exp(x))) - sum(labels * x), and its slopes are softmax(x) - labels. A table
 * holds the labels as an expansion's does. The loss of a wrong class is 0 if x and the labels are
 * greatest at the same place, by LK_BEATS, and else 1.
 *
 * A norm's scale is 1 / sqrt(variance + epsilon), `standard` is (x - mean) * scale, and y is that
 * times the weight, plus the bias. Without a weight, y serves as `standard`. */
typedef struct lk_rowwise {
    lk_rowwise_op op;
    long long rows, width;
    float smoothing; /* the share of the labels that is spread evenly over the row */
    float epsilon;
    bool has_table, has_weight, has_bias;
    bool centers;      /* if not, a norm takes the mean to be 0 */
    bool for_gradient; /* whether the outputs after the first are there */
} lk_rowwise;

#endif
