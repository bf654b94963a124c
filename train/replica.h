/* A rank's copy of the parameters, on its device. */
#ifndef LK_TRAIN_REPLICA_H
#define LK_TRAIN_REPLICA_H

#include "device/registry.h"
#include "graph/graph.h"
#include "learners/learner.h"

/* Starts zeroed. */
typedef struct lk_replica {
    const lk_attr *learner; /* set before lay_out(), which freezes what it leaves out; or NULL */
    bool keeps_values;      /* the graph is a caller's, so load() leaves its values there */
    lk_graph *graph;
    size_t parameter_count; /* those that the graph had at lay_out() */
    lk_device *device;

    /* The trainable parameters under the loss, last first: about the order of their gradients. */
    lk_vars trained;
    lk_flat flat;

    int64_t bytes;      /* of all parameters: the flat ones, then the rest */
    int64_t *offsets;   /* in bytes, by the id of a parameter's node */
    bool *is_unbounded; /* likewise: whether it is not trained, and starts with infinities */
    char *memory;
} lk_replica;

/* Decides where all goes, and allocates nothing on a device. With no `loss`, none is trained. */
lk_status lk_replica_lay_out(lk_replica *replica, lk_graph *graph, lk_var loss);

/* Moves the graph's values to the device, and registers them. */
lk_status lk_replica_load(lk_replica *replica, lk_device *device, lk_registry *registry);

/* Copies the values back into the graph. Fails if one has ceased to be finite. */
lk_status lk_replica_store(const lk_replica *replica);

static inline void *lk_replica_values(const lk_replica *replica, const lk_node *parameter)
{
    return replica->memory + replica->offsets[parameter->id];
}

static inline bool lk_replica_trains(const lk_replica *replica, const lk_node *parameter)
{
    return replica->offsets[parameter->id] <
           replica->flat.count * lk_dtype_size(replica->flat.dtype);
}

/* Where a parameter lies for a worker with its own copy of the flat ones, or with NULL for none. */
static inline void *lk_replica_values_for(const lk_replica *replica, const lk_node *parameter,
                                          char *flat)
{
    return (flat && lk_replica_trains(replica, parameter) ? flat : replica->memory) +
           replica->offsets[parameter->id];
}

void lk_replica_free(lk_replica *replica);

#endif
