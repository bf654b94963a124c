/* The last step: nodes take the file's names, and the model lists what it takes and gives. */
#include "base/encoding.h"
#include "formats/onnx/import.h"

/* An array has the batch first. Where the model could be taken whole instead, that must be so. */
static void settle(lk_builder *b, const char *name, lk_expr x)
{
    bool has_rows = lk_extents_symbols(&x->shape);
    if (!lk_expr_count(x) && !has_rows)
        return;
    lk_var var = has_rows ? lk_expr_var_with_rows(x) : lk_expr_var(x);
    bool is_plain = has_rows ? lk_extent_is_rows(x->shape.at[0]) : var && !var->type.rows;
    if (!b->whole && !is_plain && (!b->may_mix || !has_rows))
        lk_builder_fail(b, "'%s' is %s, and so lacks the batch as its first axis", name,
                        lk_extents_text(&x->shape).text);
    if (!lk_builder_failed(b))
        x->var = var;
}

static void settle_results(lk_onnx_walk *walk)
{
    const lk_onnx_file *file = walk->file;
    const Onnx__Graph *graph = file->model->graph;
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = lk_onnx_text(graph->output[i]->name);
        if (lk_onnx_output_is_wanted(file, i))
            settle(&walk->builder, name, lk_onnx_value(walk, name));
    }
    for (size_t i = 0; i < file->import->wanted_count; i++) {
        const char *name = file->import->wanted[i];
        if (lk_table_get(&walk->values, name, strlen(name)) ||
            lk_onnx_role_of(file, name).initializer)
            settle(&walk->builder, name, lk_onnx_value(walk, name));
    }
}

static void check_name(lk_builder *b, const char *name)
{
    if (name && !lk_is_utf8(name, strlen(name)))
        lk_builder_fail(b, "a name is not UTF-8");
}

/* A node has one name, so further ones need an alias. */
static void give_name(lk_onnx_walk *walk, lk_var var, const char *name)
{
    const char *own = var->node->name;
    if (own && strcmp(own, name) == 0)
        return;
    if (own && lk_table_get(&walk->values, own, strlen(own)))
        var = lk_builder_apply(&walk->builder, "alias", &var, 1, "{}");
    if (!var)
        return;
    free(var->node->name);
    if (!(var->node->name = lk_format("%s", name)))
        lk_builder_check(&walk->builder, LK_ERR_NOMEM);
}

/* Only now is it clear which node ends each of the file's. Layers were numbered meanwhile. */
static void name_nodes(lk_onnx_walk *walk)
{
    lk_builder *b = &walk->builder;
    lk_graph *graph = b->graph;
    lk_table_clear(&graph->names);
    for (size_t i = 0; i < walk->named.count; i++)
        if (walk->named.items[i].value->var)
            give_name(walk, walk->named.items[i].value->var, walk->named.items[i].name);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        lk_node *node = graph->nodes.items[i];
        char *name = node->name;
        node->name = NULL;
        check_name(b, name);
        lk_builder_check(b, lk_var_status(lk_node_name(node->outputs, name)));
        free(name);
    }
}

static lk_model_port port_of(lk_onnx_walk *walk, const Onnx__ValueInfo *info, bool is_used)
{
    const char *name = lk_onnx_text(info->name);
    check_name(&walk->builder, name);
    lk_expr x = is_used ? lk_table_get(&walk->values, name, strlen(name)) : NULL;
    const lk_expr_type *type = x ? x->type : lk_onnx_declared_type(info);
    lk_model_port port = {name, .whole = walk->builder.whole,
                          .type = type->bits ? type->name : "float32", .shape = {1}};
    if (x)
        port.shape = lk_extents_sizes(&x->shape);
    if (x && x->var)
        port.var = lk_var_named(walk->builder.graph, name);
    return port;
}

static void list_ports(lk_onnx_walk *walk)
{
    lk_builder *b = &walk->builder;
    const Onnx__Graph *graph = walk->file->model->graph;
    for (size_t i = 0; i < graph->n_input && !lk_builder_failed(b); i++) {
        lk_model_port port = port_of(walk, graph->input[i], true);
        if (port.var && port.var->node->op != &lk_op_input)
            port.var = NULL;
        if (lk_onnx_is_input(walk->file, graph->input[i]) && lk_builder_spend(b, 1024))
            lk_builder_check(b, lk_model_add_input(b->graph, port));
    }
    for (size_t i = 0; i < graph->n_output && lk_builder_spend(b, 1024); i++) {
        bool is_wanted = lk_onnx_output_is_wanted(walk->file, i);
        lk_builder_check(b,
                         lk_model_add_output(b->graph, port_of(walk, graph->output[i], is_wanted)));
    }
}

void lk_onnx_finish(lk_onnx_walk *walk)
{
    settle_results(walk);
    if (!lk_builder_failed(&walk->builder))
        name_nodes(walk);
    list_ports(walk);
}
