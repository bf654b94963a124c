/* The values of a user's parameters, on the host. */
#ifndef LK_GRAPH_PARAMETER_H
#define LK_GRAPH_PARAMETER_H

#include "graph/graph.h"

int64_t lk_parameter_bytes(const lk_node *parameter);
bool lk_parameter_is_trainable(const lk_node *parameter);

/* Checks that a parameter's `init` suits its shape; and fills `parameter->values` by it. */
lk_status lk_initial_values_check(const lk_attr *attrs, const lk_shape *shape);
void lk_initial_values_write(lk_node *parameter);

/* Makes sure that `parameter->values` exist. They start as a function of the seed and the name. */
lk_status lk_parameter_realize(lk_node *parameter);

/* Frees them. Whoever calls this holds the present values, and will write them back. */
void lk_parameter_forget(lk_node *parameter);

/* Gives room for values that the caller is about to replace, all of them. */
lk_status lk_parameter_overwrite(lk_node *parameter, void **values);

#endif
