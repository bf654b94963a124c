/* A rank's copy of the parameters, on its device. */
#ifndef LK_TRAIN_REPLICA_H
#define LK_TRAIN_REPLICA_H

#include "comm/commons.h"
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

    int64_t bytes;       /* of all parameters: the flat ones, then the rest */
    int64_t *offsets;    /* in bytes, by the id of a parameter's node */
    bool *is_unbounded;  /* likewise: whether it is not trained, and starts with infinities */
    char *memory, *rest; /* the flat ones, and the others */
    lk_commons *commons; /* if not NULL, `memory` lies there, and is the same for all ranks */
} lk_replica;

/* Decides where all goes, and allocates nothing on a device. With no `loss`, none is trained. */
lk_status lk_replica_lay_out(lk_replica *replica, lk_graph *graph, lk_var loss);

/* Moves the graph's values to the device. */
lk_status lk_replica_load(lk_replica *replica, lk_device *device);

/* Collective. Makes one copy of the flat parameters serve all ranks, if that is near to them all.
 * From then on, a rank may write them outside an update only between two collectives, and only with
 * what the others write there too. */
lk_status lk_replica_unite(lk_replica *replica, lk_transport *transport);

lk_status lk_replica_register(const lk_replica *replica, lk_registry *registry);

/* Copies all `bytes` to the host, or from it, laid out by `offsets`. */
lk_status lk_replica_read(const lk_replica *replica, char *to);
lk_status lk_replica_write(const lk_replica *replica, const char *from);

/* Copies the values back into the graph. Fails if one has ceased to be finite. */
lk_status lk_replica_store(const lk_replica *replica);

static inline bool lk_replica_trains(const lk_replica *replica, const lk_node *parameter)
{
    return replica->offsets[parameter->id] < lk_flat_bytes(&replica->flat);
}

/* Where a parameter lies for a worker with its own copy of the flat ones, or with NULL for none. */
static inline void *lk_replica_values_for(const lk_replica *replica, const lk_node *parameter,
                                          char *flat)
{
    int64_t offset = replica->offsets[parameter->id];
    if (lk_replica_trains(replica, parameter))
        return (flat ? flat : replica->memory) + offset;
    return replica->rest + (offset - lk_flat_bytes(&replica->flat));
}

static inline void *lk_replica_values(const lk_replica *replica, const lk_node *parameter)
{
    return lk_replica_values_for(replica, parameter, NULL);
}

void lk_replica_free(lk_replica *replica);

#endif
