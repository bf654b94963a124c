/* A plan: kernel calls over numbered buffers. It is immutable, and its sizes are still symbolic. */
#ifndef LK_GRAPH_PLAN_H
#define LK_GRAPH_PLAN_H

#include "graph/graph.h"

#define LK_NONE SIZE_MAX

typedef struct lk_buffer {
    const lk_type *type;
    size_t port;      /* where the caller's memory comes in; LK_NONE for the arena */
    size_t last_step; /* that uses it; in a loop, the loop's last */
    size_t heir_of;   /* the buffer whose memory it takes over, in place; or LK_NONE */
    bool in_passing;  /* a loop needs only its present block of rows, so that is all it holds */
    bool is_kept;     /* from run to run, at `kept_at` in the arena: a steady step writes it */
    int64_t kept_at;
} lk_buffer;

typedef struct lk_step {
    size_t first_node, node_count; /* in the plan's `members`; several make a fused map */
    size_t first_use, use_count;   /* in the plan's `uses`: the kernel's buffers */
    size_t output_count;           /* the last so many of them */
    size_t relation;               /* in the plan's `relations`, or LK_NONE */
    bool is_steady;                /* it need not run again while the parameters stay */
} lk_step;

/* The memory that a caller supplies. The outputs come first, in their order; then the carries' next
 * states; the clock; and every leaf under the outputs, whether a step reads it or not. */
typedef struct lk_port {
    enum {
        LK_PORT_RESULT,
        LK_PORT_CLOCK,
        LK_PORT_PARAMETER,
        LK_PORT_INPUT, /* sequence by sequence; a sparse one needs no memory */
        LK_PORT_SEED,
        LK_PORT_CARRIED
    } kind;
    const lk_type *type;
    lk_node *leaf;       /* the user's node; NULL for a result, and for the clock */
    size_t steps_before; /* a result is complete after so many steps */
    bool is_zero; /* an output that is 0 whatever the leaves are, as a gradient that nothing reaches
                   */
    /* If not 0, the output is a matrix of so many rows, and the port holds only those that a sparse
     * input touches. Its type's rows are that LK_AXIS_TOUCHED. */
    int64_t whole_rows;
    int64_t part; /* of a carried state: which of its node's it is */
} lk_port;

/* An lk_average whose two sums are outputs. */
typedef struct lk_plan_average {
    lk_node *state;
    size_t weighted, weight;
    lk_following how;
    lk_dim values;
} lk_plan_average;

/* An lk_carry, as ports. */
typedef struct lk_plan_carry {
    size_t state, next;
} lk_plan_carry;

/* What a plan knows of an axis. */
typedef struct lk_plan_axis {
    bool needed;
    struct lk_plan *probe; /* computes the axis's `var`; its leaves are among the plan's */
} lk_plan_axis;

typedef struct lk_plan {
    lk_graph *graph;   /* of primitives; the plan's own */
    lk_graph *inlined; /* the first work graph, which has all leaves */
    LK_LIST(const lk_node *) members;
    LK_LIST(size_t) uses;
    LK_LIST(lk_step) steps;
    LK_LIST(lk_buffer) buffers;
    LK_LIST(lk_port) ports;
    size_t output_count, result_count;
    LK_LIST(lk_plan_average) averages;
    LK_LIST(lk_plan_carry) carries;
    LK_LIST(lk_relation) relations;
    LK_LIST(lk_plan_axis) axes; /* empty in a probe */
    int64_t kept_bytes;
} lk_plan;

#define LK_RECOMPUTE_OPTION                                                                     \
    {                                                                                           \
        "recompute", LK_OPTION_TEXT, "null",                                                    \
            "`auto`, or layers whose activations need not be kept", .list_limit = LK_ANY_LENGTH \
    }

typedef struct lk_compile_options {
    bool training;
    bool assignments;  /* add the outputs that assignments need, after those asked for */
    bool averages;     /* add those of all other states too */
    bool unoptimized;  /* only inline and differentiate, and make every primitive a kernel */
    bool carries;      /* sequences may continue from the run before */
    bool touched_rows; /* outputs may have `whole_rows` */
    bool own_products, own_convolutions; /* as the device says */
    bool shares_weights;                 /* several runs follow each other on the same parameters */
    size_t early;             /* so many outputs, and the carries, come before all other work */
    const lk_attr *recompute; /* the value of LK_RECOMPUTE_OPTION, or NULL */
} lk_compile_options;

/* The plan refers to the user's graph, which must outlive it. */
lk_status lk_plan_compile(const lk_var outputs[], size_t count, lk_compile_options options,
                          lk_plan **out);
void lk_plan_destroy(lk_plan *plan);

/* The port of `plan` that has the same leaf as one of another plan of the same graph, or LK_NONE.
 */
size_t lk_plan_find_leaf(const lk_plan *plan, const lk_port *like);

/* Fills a plan whose graph is scheduled, and whose ports are listed. A step writes each of the
 * results, and no two are the same. */
lk_status lk_plan_lower(lk_plan *plan, const lk_var results[], bool fuse);

/* Finds the steady steps, and keeps what the others read of their results. */
lk_status lk_plan_keep_steady(lk_plan *plan);

void lk_step_describe(const lk_plan *plan, const lk_step *step, const lk_sizes *sizes,
                      lk_kernel_desc *desc);

/* The step's last node, and its loop or NULL. */
const lk_node *lk_step_host(const lk_plan *plan, const lk_step *step);
const lk_loop *lk_step_loop(const lk_plan *plan, const lk_step *step);

#endif
