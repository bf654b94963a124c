/* Fusing element-wise primitives into maps. */
#ifndef LK_GRAPH_FUSION_H
#define LK_GRAPH_FUSION_H

#include "graph/plan.h"

/* Sets `hosts[n]` to the node whose step computes node n: itself, or the last node of the map that
 * it is fused into. A constant that is only an immediate in maps gets LK_NONE. */
lk_status lk_fusion_group(const lk_graph *graph, const lk_var outputs[], size_t count, bool fuse,
                          size_t hosts[]);

/* Writes a group, in graph order, as a map. `operands` receives what it loads; it stores to one
 * more operand. Returns a bit for each operand that has exactly the layout of the result. */
unsigned lk_fusion_describe(const lk_node *const members[], size_t count, const lk_sizes *sizes,
                            lk_map *map, lk_var operands[LK_MAP_MAX_OPERANDS]);

#endif
