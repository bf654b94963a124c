/* The state registry: all that outlives a step is a named tensor here. A checkpoint is a copy of
 * it.
 *
 * The registry only describes. Whoever adds a tensor owns its memory, and keeps it in place. */
#ifndef LK_DEVICE_REGISTRY_H
#define LK_DEVICE_REGISTRY_H

#include "base/hash.h"
#include "device/device.h"

/* Elements [first, first + count) of a tensor. */
typedef struct lk_piece {
    int64_t first, count;
    void *data;
} lk_piece;

typedef struct lk_state {
    char *name;
    lk_dtype dtype;
    lk_shape shape;
    lk_device *device; /* where the pieces lie; NULL for the host */
    /* Every rank holds it whole. Otherwise each holds some pieces, or none: its stripes of a
     * learner's state, or its workers' rows of a tensor whose first axis is the worker. */
    bool shared;
    bool is_unbounded; /* a constant that starts with infinities, as a mask does */
    LK_LIST(lk_piece) pieces;
} lk_state;

/* Starts zeroed. All ranks add the same tensors, in the same order. */
typedef struct lk_registry {
    LK_LIST(lk_state *) states;
    lk_table by_name;
} lk_registry;

/* Adds a tensor with no pieces yet. */
lk_status lk_registry_add(lk_registry *registry, const char *name, lk_dtype dtype,
                          const lk_shape *shape, lk_device *device, lk_state **out);
lk_status lk_registry_add_shared(lk_registry *registry, const char *name, lk_dtype dtype,
                                 const lk_shape *shape, lk_device *device, void *data);
void lk_registry_free(lk_registry *registry);

/* Copies a piece to, or from, host memory that holds just that piece. */
lk_status lk_state_read(const lk_state *state, const lk_piece *piece, void *to);
lk_status lk_state_write(const lk_state *state, const lk_piece *piece, const void *from);

#endif
