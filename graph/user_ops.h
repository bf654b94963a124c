/* What users add to the op table, and their plug-ins. */
#ifndef LK_GRAPH_USER_OPS_H
#define LK_GRAPH_USER_OPS_H

#include "graph/op.h"

size_t lk_user_op_count(void);
const lk_op_def *lk_user_op_at(size_t index);

/* Loads the plug-in, and has its lockstep_model() build in the graph. */
lk_var lk_plugin_model(const char *path, lk_graph *graph, const char *options);

#endif
