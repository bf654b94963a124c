/* From a job's `inputs`, `model`, `loss` and `metric` to a graph. */
#ifndef LK_JOB_NETWORK_H
#define LK_JOB_NETWORK_H

#include "base/options.h"
#include "train/stepper.h"

/* Starts zeroed. */
typedef struct lk_network {
    lk_graph *graph;
    LK_LIST(lk_field) fields;
    lk_vars layers; /* the last is the model's output */
    lk_objective objective;
} lk_network;

/* Checks the keys of those sections, and fills in their defaults, the layers' names too. It loads
 * the plug-ins, whose paths start at `folder`. */
lk_status lk_network_check(lk_attr *settings, const char *folder);

/* If the network has a graph already, a loaded model, that takes the place of the job's layers.
 * Parameters of more than `memory` bytes are refused at the layer that asks for them. */
lk_status lk_network_build(lk_network *network, const lk_attr *settings, int64_t memory);

void lk_network_free(lk_network *network);

#endif
