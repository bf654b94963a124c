/* From a job's lists of layers to nodes of a graph. */
#ifndef LK_JOB_LAYERS_H
#define LK_JOB_LAYERS_H

#include "graph/op.h"

/* The keys that every layer has, beside its op's attributes. */
extern const lk_option lk_layer_options[];

lk_variant lk_layer_variant(size_t index);

/* Checks a layer, and fills in its defaults. One with no name gets `prefix`, or else its op, and
 * the index, if that is not negative. */
lk_status lk_layer_check(lk_attr *layer, const char *prefix, int64_t index);

/* `layers` is the entry `key` of its mapping. */
lk_status lk_layers_check(lk_attr *layers, const char *key);

bool lk_layer_is_delay(const lk_attr *layer);

/* The layer of this name in a list, or NULL. */
const lk_attr *lk_layer_named(const lk_attr *layers, const char *name);

/* The failure for a `layer` that is no delay, and whose `in` has an `item` that names a later one.
 */
lk_status lk_layer_refuse_later(const lk_attr *layers, const lk_attr *layer, const lk_attr *item);

/* What all lists of one model share. */
typedef struct lk_model_budget {
    int64_t memory, parameter_bytes;
    size_t parameters_counted;
} lk_model_budget;

/* A delay's stand-in for a later layer. */
typedef struct lk_forward_name {
    lk_var placeholder;
    const lk_attr *layer, *item;
} lk_forward_name;

/* One list: the model's, or a recurrence's cell. Starts zeroed, from `inputs` on. */
typedef struct lk_layer_scope {
    lk_graph *graph;
    lk_model_budget *budget;
    const lk_attr *layers; /* may be NULL */
    const char *prefix;    /* of its layers' names in the graph */
    lk_var previous;       /* the default input; NULL if there is none */
    /* Of a cell: the list around it, its input, and the states before. */
    const struct lk_layer_scope *outer;
    lk_var input;
    const lk_attr *states;
    const lk_var *before;

    lk_vars inputs;
    LK_LIST(lk_forward_name) forward;
} lk_layer_scope;

/* Adds the scope's layers, and appends each to `built`, unless that is NULL. */
lk_status lk_layers_add(lk_layer_scope *scope, lk_vars *built);

/* Adds one that is not in the list, such as the loss. */
lk_status lk_layer_add(lk_layer_scope *scope, const lk_attr *layer, lk_var *out);
void lk_layer_scope_free(lk_layer_scope *scope);

#endif
