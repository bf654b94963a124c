/* What a model takes and gives, in order, and how arrays map to that. It lies in the graph's notes,
 * so a native file keeps it. A model without one takes its graph's inputs. */
#ifndef LK_FORMATS_SIGNATURE_H
#define LK_FORMATS_SIGNATURE_H

#include "graph/graph.h"

#define LK_ARRAY_TYPE_WORDS LK_DTYPE_WORDS " float16 int8 int16 uint8 uint16 uint32 uint64"

typedef struct lk_model_port {
    const char *name; /* the user's; by default the variable's, or for an output "output_K" */
    /* An input has none if it is unused, or if its given values became a constant. An output has
     * none if it is empty: then it has a `shape`, and a `type`. */
    lk_var var;
    /* The array is one sample of a batch of one, and has exactly its shape. Otherwise it is
     * [batch, ...] or [batch, time, ...]; but that of a lone sample is always whole. */
    bool whole;
    const char *type; /* of the array, of LK_ARRAY_TYPE_WORDS; by default the variable's */
    lk_shape shape;
} lk_model_port;

/* Appends. An output also becomes one of the graph's. Names are copied. */
lk_status lk_model_add_input(lk_graph *model, lk_model_port port);
lk_status lk_model_add_output(lk_graph *model, lk_model_port port);

/* Whether just these are its outputs, and so what its notes describe. */
bool lk_model_has_outputs(const lk_graph *model, const lk_var outputs[], size_t count);

/* Checks a loaded model's notes. */
lk_status lk_signature_check(lk_graph *model);

typedef LK_LIST(const char *) lk_names;

/* Appends the texts of a checked list, which it borrows. */
lk_status lk_names_list(const lk_attr *list, lk_names *names);

typedef LK_LIST(lk_model_port) lk_ports;

/* These append ports that borrow from the model. All have a `type` and a `shape`. An output's
 * `name` may be NULL. */
lk_status lk_model_list_inputs(const lk_graph *model, lk_ports *inputs);
lk_status lk_model_list_outputs(const lk_graph *model, lk_ports *outputs);

/* Starts zeroed. An input has a variable only if these outputs depend on it. */
typedef struct lk_signature {
    lk_ports inputs, outputs;
    lk_vars roots; /* the outputs' variables */
    size_t *uses;  /* under those: see lk_graph_count_uses() */
} lk_signature;

/* Any `wanted` outputs or nodes take the place of the model's outputs. It may be NULL. */
lk_status lk_signature_read(lk_graph *model, const lk_names *wanted, lk_signature *signature);

/* Likewise with these variables as the outputs. */
lk_status lk_signature_under(const lk_var outputs[], size_t count, lk_signature *signature);
void lk_signature_free(lk_signature *signature);

/* By its name, or its position in decimal. */
lk_status lk_signature_input(const lk_signature *signature, const char *name,
                             const lk_model_port **out);

lk_phrase lk_port_shape_text(const lk_model_port *port); /* "[batch, time, 3]" */

#endif
