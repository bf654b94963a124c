#include "graph/ops/sublayer.h"

lk_var lk_sublayer(const lk_op_call *call, const char *op, const char *suffix, const char *options,
                   const lk_var inputs[], size_t count)
{
    const lk_op_def *found = lk_op_named(op);
    if (!found)
        return lk_poison(call->graph, LK_ERR_ARGUMENT);
    lk_attr *attrs = NULL;
    char *name = lk_format("%s%s", call->name, suffix);
    lk_status status = name ? lk_options_parse(options, &attrs) : LK_ERR_NOMEM;
    lk_var result = status == LK_OK ? lk_op_apply(call->graph, found, name, attrs, inputs, count)
                                    : lk_poison(call->graph, status);
    free(name);
    return result;
}
