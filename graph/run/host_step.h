/* Running a step on the host, between the device's kernels. */
#ifndef LK_GRAPH_RUN_HOST_STEP_H
#define LK_GRAPH_RUN_HOST_STEP_H

#include "device/device.h"
#include "graph/op.h"
#include "graph/run/packing.h"

/* Starts zeroed. It keeps its memory from step to step. */
typedef struct lk_host_room {
    lk_value values[LK_MAX_PRIMITIVE_INPUTS + LK_MAX_PRIMITIVE_OUTPUTS];
} lk_host_room;

/* `buffers` are the node's inputs and outputs on the device, whose earlier work has been queued. */
lk_status lk_host_step_run(lk_host_room *room, const lk_node *node, void *const buffers[],
                           const lk_sizes *sizes, const lk_packings *packings, lk_device *device);
void lk_host_room_free(lk_host_room *room);

#endif
