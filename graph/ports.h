/* The edge of a plan: how its leaves and its roots become ports. */
#ifndef LK_GRAPH_PORTS_H
#define LK_GRAPH_PORTS_H

#include "graph/plan.h"

/* Lists all ports, from the graph that inlining made. It unpacks the roots, adds those that the
 * averages and the carries need unless the plan is a probe, and gives each leaf its port. */
lk_status lk_ports_list(lk_plan *plan, lk_vars *roots, lk_compile_options options, bool is_probe);

/* After the passes: appends to the roots, for each of them, a variable of its own that a step
 * writes. */
lk_status lk_ports_claim_results(lk_plan *plan, lk_vars *roots, bool touched_rows);

#endif
