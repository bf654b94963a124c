/* The memory plan: every buffer gets its place in one arena, which others reuse once it is dead. */
#ifndef LK_GRAPH_ARENA_H
#define LK_GRAPH_ARENA_H

#include "graph/plan.h"

typedef struct lk_plot {
    int64_t offset, bytes;
} lk_plot;

/* Starts zeroed. Laying out again allocates nothing. */
typedef struct lk_arena {
    LK_LIST(lk_plot) held; /* by buffer: its offset is the result */
    LK_LIST(lk_plot) gaps; /* by offset; no two touch, and none touches `top` */
    int64_t top, peak;
    /* So many steps pass before memory is used again. That lets a device run a step beside the next
     * ones, which would otherwise wait to overwrite what it reads. */
    size_t delay;
} lk_arena;

/* In `block_sizes`, each sequence axis has the rows of its largest step. */
lk_status lk_arena_lay_out(lk_arena *arena, const lk_plan *plan, const lk_sizes *sizes,
                           const lk_sizes *block_sizes);
void lk_arena_free(lk_arena *arena);

#endif
