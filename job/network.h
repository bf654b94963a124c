/* From a job's `inputs`, `model`, `loss` and `metric` to a graph. */
#ifndef LK_JOB_NETWORK_H
#define LK_JOB_NETWORK_H

#include "base/options.h"
#include "formats/model_bytes.h"
#include "job/freezing.h"
#include "job/model_file.h"
#include "train/stepper.h"

/* Starts zeroed. */
typedef struct lk_network {
    lk_graph *graph;
    LK_LIST(lk_field) fields;
    lk_vars layers; /* the last is the model's output, unless the graph has outputs */
    lk_objective objective;
    lk_frozen frozen;

    /* From loading until building. */
    lk_model_file file;
    lk_model_bytes weights;
    const char *file_name;
    lk_log log;

    uint64_t file_hash, weights_hash; /* of what those two gave */
} lk_network;

extern const lk_option lk_model_options[], lk_model_weights_options[];

/* Checks the keys of those sections, and fills in their defaults, the layers' names too. It loads
 * the plug-ins, whose paths start at `folder`. */
lk_status lk_network_check(lk_attr *settings, const char *folder);

/* Collective, before building. Rank 0 reads the model's file and weights; or `trained`, if that is
 * not NULL, a model that takes the place of the job's. */
lk_status lk_network_load(lk_network *network, lk_comm *comm, const lk_attr *settings,
                          const char *trained, const lk_log *log);

/* Parameters of more than `memory` bytes are refused at the layer that asks for them. */
lk_status lk_network_build(lk_network *network, const lk_attr *settings, int64_t memory);

/* The model, with all its layers and nothing frozen. */
lk_status lk_network_save(const lk_network *network, const char *path);

/* Only the inputs and their fields. */
lk_status lk_network_declare(lk_network *network, const lk_attr *settings);

void lk_network_free(lk_network *network);

#endif
