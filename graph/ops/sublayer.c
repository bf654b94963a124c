#include "graph/ops/sublayer.h"

static lk_status read_layer(const char *name, const char *options, const lk_op_def **op,
                            lk_attr **attrs)
{
    LK_TRY(lk_options_parse(options, attrs));
    LK_TRY(lk_attr_put(*attrs, "op", lk_attr_text(name)));
    LK_TRY(lk_op_select(*attrs, op));
    lk_attr_remove(*attrs, "op");
    return LK_OK;
}

lk_var lk_sublayer(const lk_op_call *call, const char *op, const char *suffix, const char *options,
                   const lk_var inputs[], size_t count)
{
    const lk_op_def *found = NULL;
    lk_attr *attrs = NULL;
    char *name = lk_format("%s%s", call->name, suffix);
    lk_status status = name ? read_layer(op, options, &found, &attrs) : LK_ERR_NOMEM;
    if (status != LK_OK)
        lk_attr_free(attrs);
    lk_var result = status == LK_OK ? lk_op_apply(call->graph, found, name, attrs, inputs, count)
                                    : lk_poison(call->graph, status);
    free(name);
    return result;
}
