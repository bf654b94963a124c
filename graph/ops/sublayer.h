/* For layers that are made of layers. */
#ifndef LK_GRAPH_OPS_SUBLAYER_H
#define LK_GRAPH_OPS_SUBLAYER_H

#include "graph/build.h"

/* Applies the op called `op`, under the call's name and a suffix. `options` are YAML, or NULL. */
lk_var lk_sublayer(const lk_op_call *call, const char *op, const char *suffix, const char *options,
                   const lk_var inputs[], size_t count);

#endif
