/* Parameters that ops change, and no learner. */
#ifndef LK_GRAPH_OPS_STATE_H
#define LK_GRAPH_OPS_STATE_H

#include "graph/build.h"

/* A parameter that counts samples, from 0. It is a float64 scalar in any precision, so it is exact.
 */
lk_var lk_layer_counter(const lk_op_call *call, const char *suffix);
lk_status lk_check_counter(lk_var counter, const char *role);

/* The inputs of a statistic of the training data. It has been computed once its count is not 0. */
enum { LK_STATISTIC_OF, LK_STATISTIC_VALUE, LK_STATISTIC_COUNT, LK_STATISTIC_INPUTS };

bool lk_is_statistic(const lk_node *node);
bool lk_statistic_is_mean(const lk_node *node);

/* A scalar 0 in the user's graph. A plan for it has an average LK_ON_THE_HOST for the statistic's
 * value v, after those of `others`, which may be NULL. Its `weighted` is [2, size]: the sums of
 * x - v and of their squares. Its `weight` is the number of samples. */
lk_var lk_sums_around(const lk_node *statistic, lk_var others);

#endif
