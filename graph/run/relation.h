/* What a relation is for one minibatch. */
#ifndef LK_GRAPH_RUN_RELATION_H
#define LK_GRAPH_RUN_RELATION_H

#include "graph/run/packing.h"

/* Row `to` takes `weight` times row `from`. */
typedef struct lk_tie {
    int64_t to, from;
    double weight;
} lk_tie;

typedef LK_LIST(lk_tie) lk_ties;

/* Lists the ties of a relation, as if it were not transposed. Those of one sequence come in the
 * order of its steps, whatever else the minibatch holds. Fails if lengths do not fit. */
lk_status lk_relation_ties(const lk_relation *relation, const lk_packings *packings, lk_ties *ties);

#endif
