/* A plan: kernel calls over numbered buffers. It is immutable, and its sizes are still symbolic. */
#ifndef LK_GRAPH_PLAN_H
#define LK_GRAPH_PLAN_H

#include "graph/graph.h"

#define LK_NONE SIZE_MAX

typedef struct lk_buffer {
    const lk_type *type;
    size_t port;      /* where the caller's memory comes in; LK_NONE for the arena */
    size_t last_step; /* that uses it */
    size_t heir_of;   /* the buffer whose memory it takes over, in place; or LK_NONE */
} lk_buffer;

typedef struct lk_step {
    size_t first_node, node_count; /* in the plan's `members`; several make a fused map */
    size_t first_use, use_count;   /* in the plan's `uses`: the kernel's buffers */
    size_t output_count;           /* the last so many of them */
} lk_step;

/* The memory that a caller supplies: the outputs first, in their order, and then the leaves. */
typedef struct lk_port {
    const lk_type *type;
    lk_node *leaf;       /* the user's input or parameter; NULL for an output, and for the clock */
    size_t steps_before; /* an output is complete after so many steps */
    bool is_zero; /* an output that is 0 whatever the leaves are, as a gradient that nothing reaches
                   */
} lk_port;

/* An lk_average whose two sums are outputs. */
typedef struct lk_plan_average {
    lk_node *state;
    size_t weighted, weight;
    double rate;
    lk_dim values;
} lk_plan_average;

typedef struct lk_plan {
    lk_graph *graph; /* of primitives; the plan's own */
    LK_LIST(const lk_node *) members;
    LK_LIST(size_t) uses;
    LK_LIST(lk_step) steps;
    LK_LIST(lk_buffer) buffers;
    LK_LIST(lk_port) ports;
    size_t output_count;
    LK_LIST(lk_plan_average) averages;
} lk_plan;

typedef struct lk_compile_options {
    bool training;
    bool averages;    /* add the outputs that running statistics need, after those asked for */
    bool unoptimized; /* only inline and differentiate, and make every primitive a kernel */
} lk_compile_options;

/* The plan refers to the user's graph, which must outlive it. */
lk_status lk_plan_compile(const lk_var outputs[], size_t count, lk_compile_options options,
                          lk_plan **out);
void lk_plan_destroy(lk_plan *plan);

/* Fills a plan whose graph has only live primitives. */
lk_status lk_plan_lower(lk_plan *plan, const lk_var outputs[], size_t count, bool fuse);

void lk_step_describe(const lk_plan *plan, const lk_step *step, const lk_sizes *sizes,
                      lk_kernel_desc *desc);

/* Lays the arena out by liveness. `offsets` has an entry for each buffer, or is NULL. */
lk_status lk_plan_lay_out(const lk_plan *plan, const lk_sizes *sizes, int64_t offsets[],
                          int64_t *arena_bytes);

#endif
