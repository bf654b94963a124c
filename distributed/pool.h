/* The pool through which the owners of stripes complete a learner's norms. */
#ifndef LK_DISTRIBUTED_POOL_H
#define LK_DISTRIBUTED_POOL_H

#include "distributed/sum.h"

/* Sets `learner->pool`, if its settings need one and there are other ranks. `*sum` is then for the
 * caller to destroy, after the learner and even after a failure; otherwise it stays as it is. */
lk_status lk_pool_create(lk_transport *transport, int fan_in, lk_learner_desc *learner,
                         lk_sum **sum);

#endif
