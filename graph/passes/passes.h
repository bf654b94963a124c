/* Passes. Each copies the live nodes of a graph into a new one, in order, and a rule may put
 * something else in a node's place. So dead nodes drop out at every pass. */
#ifndef LK_GRAPH_PASSES_PASSES_H
#define LK_GRAPH_PASSES_PASSES_H

#include "graph/build.h"

/* A rule's view of one node. */
typedef struct lk_rewrite {
    lk_graph *graph;      /* the new one */
    const lk_node *node;  /* in the old one */
    const lk_var *inputs; /* its inputs, in the new graph */
    lk_var *outputs;      /* for the rule to set */
    const size_t *uses;   /* of the old graph's variables */
    lk_table *memory;     /* the rule's own, for the whole pass; its keys are freed afterwards */
    LK_LIST(void *) keys;
    void *context; /* what the rule was given */
} lk_rewrite;

/* Returns false to have the node copied as it is. */
typedef bool lk_rule(lk_rewrite *r);

/* Makes `*out` from the nodes under `roots`, which it replaces by their counterparts. The caller
 * destroys `*out`, even after a failure. */
lk_status lk_rewrite_graph(lk_rule *rule, lk_mode mode, lk_var roots[], size_t count,
                           lk_graph **out);
lk_status lk_rewrite_graph_with(lk_rule *rule, void *context, lk_mode mode, lk_var roots[],
                                size_t count, lk_graph **out);

/* Sets the one output of a node, and returns true. */
bool lk_replace(lk_rewrite *r, lk_var output);

/* Sets all outputs to those of the node that made `first`, and returns true. */
bool lk_replace_all(lk_rewrite *r, lk_var first);

/* True if nothing else needs the node's input `index`. */
bool lk_is_sole_user(const lk_rewrite *r, size_t index);

lk_rule lk_inline_ops;      /* whole ops become their compositions */
lk_rule lk_sink_transposes; /* so images stay channels-last between convolutions */
lk_rule lk_simplify;        /* folds constants, and drops or moves what is needless */
lk_rule lk_merge_repeats;
lk_rule lk_differentiate;  /* gradient nodes become the graphs that compute them */
lk_rule lk_keep_sparse;    /* products and losses read only a sparse input's entries */
lk_rule lk_fuse_epilogues; /* a product or a convolution takes in its bias and ReLU */

/* Makes `*out` as a rule does, with batch normalisation's parts within their neighbours. */
lk_status lk_fuse_normalization(bool own_convolutions, lk_var roots[], size_t count,
                                lk_graph **out);

/* These make `*out` as a rule does, after a look at the whole graph, which has only primitives. */
typedef lk_status lk_whole_pass(lk_var roots[], size_t count, lk_graph **out);
lk_whole_pass lk_merge_siblings;   /* a cycle's products of one input become one */
lk_whole_pass lk_mix_precision;    /* products are in bfloat16 */
lk_whole_pass lk_use_own_products; /* a loop's weights are packed, and products take in more */

/* Whether there are gradient nodes under `roots`, and whether one lies under another. */
lk_status lk_find_gradients(const lk_var roots[], size_t count, bool *any, bool *nested);

/* Makes `*out` from all nodes of the graph of `roots`, with its cycles as loops. What `first` need
 * comes first. */
lk_status lk_schedule(lk_var roots[], size_t count, const lk_var first[], size_t first_count,
                      lk_graph **out);

#endif
