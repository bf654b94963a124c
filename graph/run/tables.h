/* The tables of a plan's relations: made on the host for each minibatch, and sent to the device. */
#ifndef LK_GRAPH_RUN_TABLES_H
#define LK_GRAPH_RUN_TABLES_H

#include "device/device.h"
#include "graph/run/relation.h"

/* The host waits only if the device is this many bindings behind. */
enum { LK_TABLE_STAGES = 8 };

/* In bytes. */
typedef struct lk_table_place {
    int64_t starts, links;
} lk_table_place;

/* Starts zeroed, but for `device`. */
typedef struct lk_tables {
    lk_device *device;
    lk_ties ties;
    lk_bytes made;
    LK_LIST(lk_table_place) places; /* by relation */
    char *memory;
    int64_t capacity;
    struct lk_table_stage {
        char *pinned;
        int64_t capacity;
        lk_event *sent;
    } stages[LK_TABLE_STAGES];
    size_t sends;
} lk_tables;

/* The compute stream's later work sees them, and its earlier work the ones before. */
lk_status lk_tables_send(lk_tables *tables, const lk_plan *plan, const lk_packings *packings,
                         const lk_sizes *sizes);
void lk_tables_free(lk_tables *tables);

#endif
