/* One op, one table entry.
 *
 * An op that users name has a composition. That one function checks the inputs, implies the shape
 * rule, and is what the compiler inlines. A primitive has a gradient rule and a lowering instead,
 * and a builder in graph/build.h that gives it its type. The element-wise ops are both. */
#ifndef LK_GRAPH_OP_H
#define LK_GRAPH_OP_H

#include "base/options.h"
#include "graph/graph.h"

/* A use of a named op. The inputs are sound, their number is allowed, and `attrs` are checked. */
typedef struct lk_op_call {
    lk_graph *graph;
    const lk_op_def *op;
    const char *name; /* may be NULL, unless the op `needs_name` */
    const lk_attr *attrs;
    const lk_var *inputs;
    size_t input_count;
    const lk_node *node; /* in a work graph: the user's node that is being inlined */
} lk_op_call;

/* An input as the user's graph has it. */
static inline lk_var lk_users_input(const lk_op_call *call, size_t index)
{
    return (call->node ? call->node->inputs : call->inputs)[index];
}

/* How a primitive's value comes about. */
typedef enum lk_lowering {
    LK_NOT_PRIMITIVE,
    LK_LOWER_LEAF,   /* whoever runs the plan supplies it */
    LK_LOWER_VIEW,   /* the same memory as its input */
    LK_LOWER_MAP,    /* `formula`, in a fused map */
    LK_LOWER_KERNEL, /* `describe` */
    LK_LOWER_HOST,   /* `run`: see graph/ops/host.h */
} lk_lowering;

typedef struct lk_host_call lk_host_call;

struct lk_op_def {
    const char *name, *doc;

    size_t min_inputs, max_inputs;
    const lk_option *attributes; /* NULL if it has none */
    bool needs_name;             /* for its parameters, or to key its random numbers */
    enum {
        LK_ANY_ROWS,
        LK_A_SEQUENCE,
        LK_ANY_SEQUENCE
    } takes;        /* as its first input; the last may be nested */
    bool free_axes; /* its inputs may have them */
    lk_var (*compose)(const lk_op_call *call);
    /* Takes the place of a call with `min_inputs`, or up to `layer_inputs`: it creates parameters,
     * or other layers, and ends in lk_op_add_whole() or in a layer with the call's name. */
    lk_var (*layer)(const lk_op_call *call);
    size_t layer_inputs;

    lk_lowering lowering;
    lk_map_op formula;
    bool takes_empty; /* its kernel runs whenever an output has values, though an input has none */
    /* The kernel's buffers are the node's inputs, its relation's table if it has one, and its
     * outputs. `desc` comes zeroed. */
    void (*describe)(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc);
    lk_status (*run)(const lk_host_call *call);
    /* Sets dx[i] for the inputs that get a gradient. It may have the shape that the input was
     * broadcast to. dy[i] is NULL for an output that gets none, but never for all. */
    void (*gradient)(const lk_node *node, const lk_var dy[], lk_var dx[]);
};

enum { LK_MAX_PRIMITIVE_INPUTS = LK_MAX_PARTS, LK_MAX_PRIMITIVE_OUTPUTS = LK_MAX_PARTS };

/* The ops that users name, in the order of the manual, and then their own. */
size_t lk_op_count(void);
const lk_op_def *lk_op_at(size_t index);

/* By its own name or CNTK's; NULL if there is none. */
const lk_op_def *lk_op_named(const char *name);

/* The op that the entry "op" of a mapping names. */
lk_status lk_op_select(const lk_attr *map, const lk_op_def **op);

/* Applies an op in a user's graph. Takes `attrs` over, unchecked; NULL is a failure to allocate. */
lk_var lk_op_apply(lk_graph *graph, const lk_op_def *op, const char *name, lk_attr *attrs,
                   const lk_var inputs[], size_t count);

/* Adds the call's op as one node, on these inputs. */
lk_var lk_op_add_whole(const lk_op_call *call, const lk_var inputs[], size_t count);

/* Adds the call as a node of a known type. */
lk_var lk_op_add_typed(const lk_op_call *call, const lk_type *type);

extern const lk_op_def lk_op_input, lk_op_parameter, lk_op_constant, lk_op_clock, lk_op_gradient,
    lk_op_add, lk_op_multiply, lk_op_cast, lk_op_broadcast, lk_op_reshape, lk_op_view,
    lk_op_transpose, lk_op_permute, lk_op_stop_gradient, lk_op_dense, lk_op_matmul, lk_op_conv,
    lk_op_conv_transpose, lk_op_average_pool, lk_op_max_unpool, lk_op_roi_pool, lk_op_crop,
    lk_op_conv_forward, lk_op_max_pool, lk_op_pool_forward, lk_op_global_average_pool,
    lk_op_batch_norm, lk_op_residual_block, lk_op_dropout, lk_op_cross_entropy_with_softmax,
    lk_op_classification_error, lk_op_embedding, lk_op_slice, lk_op_concat, lk_op_part, lk_op_join,
    lk_op_expand, lk_op_placeholder, lk_op_past_value, lk_op_future_value, lk_op_sequence_attention,
    lk_op_stabilizer, lk_op_lstm, lk_op_gru, lk_op_rnn, lk_op_gru_cell, lk_op_rnn_stack, lk_op_seed,
    lk_op_alias, lk_op_block;

/* The ops of one file. */
typedef struct lk_op_family {
    const lk_op_def *ops;
    size_t count;
} lk_op_family;

extern const lk_op_family lk_ops_pointwise, lk_ops_softmax, lk_ops_reductions, lk_ops_products,
    lk_ops_indexing, lk_ops_random, lk_ops_sampling, lk_ops_regrouping, lk_ops_along_sequences,
    lk_ops_between_axes, lk_ops_with_padding, lk_ops_within_samples, lk_ops_with_state,
    lk_ops_losses, lk_ops_sampled, lk_ops_ctc, lk_ops_edit_distance, lk_ops_ranking,
    lk_ops_dot_product, lk_ops_multi_head, lk_ops_positions, lk_ops_transformer;

bool lk_input_is_sparse(const lk_node *input);

/* The primitive of each formula. */
extern const lk_op_def lk_op_formulas[LK_MAP_OP_COUNT];

#endif
