/* A job's `model.freeze`. It holds for this job alone, so the stored model does not record it. */
#ifndef LK_JOB_FREEZING_H
#define LK_JOB_FREEZING_H

#include "graph/graph.h"

/* The attributes that say so. Starts zeroed, and ends with free(items). */
typedef LK_LIST(lk_attr *) lk_frozen;

/* Fails for a pattern that matches nothing. */
lk_status lk_freeze(lk_graph *graph, const lk_attr *patterns, lk_frozen *frozen);

/* Thaws them, or freezes them again. */
void lk_frozen_toggle(const lk_frozen *frozen);

#endif
