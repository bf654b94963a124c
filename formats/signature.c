#include "formats/signature.h"

#include "graph/op.h"

static lk_status add_entry(lk_graph *model, const char *key, const lk_model_port *port,
                           lk_attr **entry)
{
    if (!model->notes && !(model->notes = lk_attr_new(LK_ATTR_MAP)))
        return LK_ERR_NOMEM;
    if (!lk_attr_get(model->notes, key))
        LK_TRY(lk_attr_put(model->notes, key, lk_attr_new(LK_ATTR_LIST)));
    LK_TRY(lk_attr_append(lk_attr_get(model->notes, key), *entry = lk_attr_new(LK_ATTR_MAP)));
    if (port->name)
        LK_TRY(lk_attr_put(*entry, "name", lk_attr_text(port->name)));
    if (port->type)
        LK_TRY(lk_attr_put(*entry, "type", lk_attr_text(port->type)));
    return lk_attr_put(*entry, "whole", lk_attr_bool(port->whole));
}

lk_status lk_model_add_input(lk_graph *model, lk_model_port port)
{
    lk_attr *entry;
    if (port.var)
        LK_TRY(lk_var_status(port.var));
    LK_TRY(add_entry(model, "inputs", &port, &entry));
    return port.var ? lk_attr_put(entry, "node", lk_attr_text(port.var->node->name)) : LK_OK;
}

lk_status lk_model_add_output(lk_graph *model, lk_model_port port)
{
    lk_attr *entry;
    if (port.var)
        LK_TRY(lk_var_status(port.var));
    LK_TRY(add_entry(model, "outputs", &port, &entry));
    if (!port.var)
        return lk_attr_put(entry, "empty", lk_attr_shape(&port.shape));
    return LK_PUSH(model->outputs, port.var);
}
