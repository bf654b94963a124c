/* Fusing element-wise primitives into maps. */
#ifndef LK_GRAPH_FUSION_H
#define LK_GRAPH_FUSION_H

#include "graph/plan.h"

typedef struct lk_fused {
    /* The node whose step computes this one: itself, or the last node of its map. LK_NONE for a
     * constant that is only an immediate in maps. */
    size_t host;
    bool stored; /* or else it lives only within that map */
} lk_fused;

/* Fills `fused`, by node. */
lk_status lk_fusion_group(const lk_graph *graph, const lk_var outputs[], size_t count, bool fuse,
                          lk_fused fused[]);

/* Writes a group, in graph order, as a map. `operands` receives what it loads. Then comes an
 * operand for each member with a bit in `stored`, as the last has. Returns a bit for each loaded
 * operand that has exactly the layout of the last result. */
unsigned lk_fusion_describe(const lk_node *const members[], size_t count, uint64_t stored,
                            const lk_sizes *sizes, lk_map *map,
                            lk_var operands[LK_MAP_MAX_OPERANDS]);

#endif
