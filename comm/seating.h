/* Dividing one host's cores among its ranks. It only computes, so any topology serves. */
#ifndef LK_COMM_SEATING_H
#define LK_COMM_SEATING_H

#include "base/text.h"

#include <hwloc.h>
#include <sched.h>

typedef struct lk_seat {
    int rank;
    cpu_set_t allowed;
    char gpu[32];   /* its bus address; empty on the CPU */
    cpu_set_t near; /* the processors near the GPU; none if that is unknown */
    int threads;    /* those asked for; 0 for its cores */

    /* What the plan gives it. */
    int cores;       /* at least 1 */
    cpu_set_t bound; /* the allowed processors of the NUMA nodes that its cores lie on */
} lk_seat;

typedef enum lk_seating_flaw {
    LK_SHARED_CORES,
    LK_SHARED_GPU,
    LK_FAR_FROM_GPU,
    LK_IDLE_CORES,
    LK_SEATING_FLAWS
} lk_seating_flaw;

/* Ranks that want the same processors divide those cores in order. Binding stops at NUMA nodes:
 * within one, the kernel does better at keeping ranks and their helper threads apart. */
void lk_seating_plan(hwloc_topology_t topology, lk_seat seats[], int count);

/* Each is empty, or a warning about the planned seats. */
void lk_seating_review(hwloc_topology_t topology, const lk_seat seats[], int count,
                       bool bound_by_mpirun, lk_phrase flaws[LK_SEATING_FLAWS]);

#endif
