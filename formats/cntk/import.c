/* Builds the graph of a CNTK v2 model. */
#include "formats/cntk/call.h"
#include "formats/cntk/order.h"
#include "formats/importer.h"
#include "graph/op.h"
#include "graph/parameter.h"

/* Closing a placeholder takes a walk of the whole graph, and finding an axis one of all axes. */
enum { MAX_PLACEHOLDERS = 1024, MAX_AXES = 1024 };

typedef struct builder {
    lk_cntk_model model;
    lk_components loops;
    lk_graph *graph;
    bool has_several_axes;
    lk_vars operands;
    size_t placeholders;
} builder;

static const char *sequence_axis_of(const lk_cntk_node *input)
{
    const lk_attr *axes = lk_attr_get(input->entry, "dynamic_axis");
    return lk_attr_count(axes) ? lk_attr_item(axes, 0)->text : NULL;
}

/* One precision serves the whole model: the widest that it uses. */
static lk_status create_graph(builder *b, lk_graph **graph)
{
    const char *first_axis = NULL;
    bool has_doubles = false;
    for (size_t n = 0; n < b->model.count; n++) {
        const lk_cntk_node *node = &b->model.nodes[n];
        if (!node->is_live || node->kind > LK_CNTK_PARAMETER)
            continue;
        has_doubles |= lk_get_int(node->entry, "data_type") == LK_CNTK_DOUBLE;
        const char *axis = sequence_axis_of(node);
        first_axis = first_axis ? first_axis : axis;
        b->has_several_axes |= axis && strcmp(axis, first_axis) != 0;
    }
    LK_TRY(lk_graph_new(0, has_doubles ? LK_FLOAT64 : LK_FLOAT32, graph));
    b->graph = *graph;
    return LK_OK;
}

static lk_status describe_input(const builder *b, const lk_cntk_node *node, lk_attr *attrs)
{
    lk_shape shape = lk_cntk_shape(node->entry, "shape");
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] == LK_CNTK_INFERRED || shape.dims[i] == LK_CNTK_UNKNOWN_SHAPE)
            return lk_fail(LK_ERR_DATA, "it was saved before its shape was known; in CNTK, apply "
                                        "the model to an input, and save the result");
        shape.dims[i] = shape.dims[i] == LK_CNTK_FREE ? LK_FREE : shape.dims[i];
    }
    const char *axis = sequence_axis_of(node);
    bool is_named = axis && b->has_several_axes && strcmp(axis, "defaultDynamicAxis") != 0;
    LK_TRY(lk_attr_put(attrs, "shape", lk_attr_shape(&shape)));
    LK_TRY(lk_attr_put(attrs, "sequence", is_named ? lk_attr_text(axis) : lk_attr_bool(axis)));
    return lk_attr_put(attrs, "sparse", lk_attr_bool(lk_get_int(node->entry, "is_sparse")));
}

static lk_var new_input(const builder *b, const lk_cntk_node *node)
{
    lk_attr *attrs = lk_attr_new(LK_ATTR_MAP);
    lk_status status = describe_input(b, node, attrs);
    if (status != LK_OK) {
        lk_attr_free(attrs);
        return lk_poison(b->graph, status);
    }
    lk_var input = lk_op_apply(b->graph, &lk_op_input, node->label, attrs, NULL, 0);
    status =
        lk_poisoned(input) ? LK_OK : lk_model_add_input(b->graph, (lk_model_port){.var = input});
    return status == LK_OK ? input : lk_poison(b->graph, status);
}

/* What batch normalisation writes is kept in the form that batch_norm wants. */
static lk_var new_stored(lk_graph *graph, const lk_cntk_node *node)
{
    const lk_cntk_array *array = node->array;
    int64_t count = lk_shape_count(&array->shape);
    double first = lk_value_get(array->values, array->dtype, 0);
    if (node->kind == LK_CNTK_CONSTANT && !node->role && count == 1 && isfinite(first))
        return lk_cntk_reshaped(lk_constant(graph, first), array->shape);
    bool counts = node->role == LK_CNTK_COUNTER && count == 1;
    bool learns =
        node->kind == LK_CNTK_PARAMETER && !node->role && lk_get_int(node->entry, "needs_gradient");
    lk_dtype dtype = counts ? LK_FLOAT64 : graph->precision;
    lk_shape shape = counts                            ? (lk_shape){0}
                     : node->role == LK_CNTK_STATISTIC ? (lk_shape){1, {count}}
                                                       : array->shape;
    lk_var parameter = lk_parameter(graph, node->label,
                                    lk_phrase_of("shape: %s, type: %s, init: 0, trainable: %s",
                                                 lk_shape_text(&shape).text, lk_dtype_name(dtype),
                                                 lk_cntk_truth(learns))
                                        .text);
    void *values;
    if (lk_poisoned(parameter))
        return parameter;
    if (lk_parameter_overwrite(parameter->node, &values) != LK_OK)
        return lk_poison(graph, LK_ERR_NOMEM);
    if (dtype == array->dtype)
        memcpy(values, array->values, (size_t)(count * lk_dtype_size(dtype)));
    for (int64_t i = 0; dtype != array->dtype && i < count; i++)
        lk_value_set(values, dtype, i, lk_value_get(array->values, array->dtype, i));
    return lk_cntk_reshaped(lk_cntk_real(parameter), array->shape);
}

static lk_status check_built(const builder *b, lk_var var)
{
    LK_TRY(lk_var_status(var));
    if (b->graph->axes.count > MAX_AXES)
        return lk_fail(LK_ERR_DATA, "more than %d dynamic axes are not supported", MAX_AXES);
    return LK_OK;
}

static lk_status build_variable(const builder *b, lk_cntk_node *node)
{
    lk_var var = node->array ? new_stored(b->graph, node) : new_input(b, node);
    lk_status status = check_built(b, node->outputs[0].var = var);
    return status == LK_OK ? LK_OK : lk_fail_context(status, "the variable '%s'", node->label);
}

static lk_status gather_operands(builder *b, const lk_cntk_node *node, lk_var loop)
{
    b->operands.count = 0;
    for (size_t i = 0; i < node->operands.count; i++) {
        lk_cntk_value *operand = node->operands.items[i];
        if (!operand->var && (!loop || !operand->has_shape))
            return lk_fail(LK_ERR_DATA,
                           "it is on a cycle that has no PastValue or FutureValue, no sequence "
                           "that enters it, or no known shape");
        if (!operand->var && ++b->placeholders > MAX_PLACEHOLDERS)
            return lk_fail(LK_ERR_DATA, "more than %d recurrent states are not supported",
                           MAX_PLACEHOLDERS);
        if (!operand->var)
            operand->var = lk_placeholder(
                loop, lk_phrase_of("shape: %s", lk_shape_text(&operand->shape).text).text);
        LK_TRY(lk_var_status(operand->var));
        LK_TRY(LK_PUSH(b->operands, operand->var));
    }
    return LK_OK;
}

/* The last node that a function made takes its label. A uid is not worth a node of its own. */
static lk_var labelled(lk_var var, const lk_cntk_node *node, size_t first_made)
{
    const char *label = node->label;
    if (lk_poisoned(var) || (!node->name && lk_var_named(var->graph, label)))
        return var;
    bool is_free = var->node->id >= first_made && !var->node->name;
    return is_free      ? lk_node_name(var, label)
           : node->name ? lk_node_name(lk_apply1("alias", var, NULL), label)
                        : var;
}

static lk_status build_function(builder *b, lk_cntk_node *node, lk_var loop)
{
    for (size_t k = 0; k < LK_CNTK_MAX_OUTPUTS; k++) {
        lk_cntk_value *output = &node->outputs[k];
        if (!output->is_used)
            continue;
        LK_TRY(gather_operands(b, node, loop));
        size_t first_made = b->graph->nodes.count;
        lk_var var = lk_cntk_translate(&(lk_cntk_call){
            b->graph, node, node->attrs, b->operands.items, b->operands.count, k, loop});
        LK_TRY(check_built(b, var = k ? var : labelled(var, node, first_made)));
        if (output->var)
            LK_TRY(lk_replace_placeholder(output->var, var));
        output->var = var;
    }
    return LK_OK;
}

/* A sequence that enters the loop at `start` of the order, and so has its axis. An initial state,
 * and what is broadcast along the loop, may be on any other. */
static lk_var entering_sequence(const builder *b, size_t start, size_t end)
{
    for (size_t place = start; place < end; place++) {
        const lk_cntk_node *node = &b->model.nodes[b->loops.order[place]];
        bool skips_first = lk_cntk_is(node, LK_CNTK_RECONCILE);
        for (size_t i = skips_first; i < node->operands.count && !lk_cntk_is_delay(node); i++) {
            lk_var operand = node->operands.items[i]->var;
            if (operand && lk_var_is_sequence(operand))
                return operand;
        }
    }
    return NULL;
}

static lk_status build_component(builder *b, size_t start, size_t end)
{
    lk_var loop = end - start > 1 ? entering_sequence(b, start, end) : NULL;
    for (size_t place = start; place < end; place++) {
        lk_cntk_node *node = &b->model.nodes[b->loops.order[place]];
        lk_status status =
            node->is_live && node->kind == LK_CNTK_FUNCTION ? build_function(b, node, loop) : LK_OK;
        if (status != LK_OK)
            return lk_fail_context(status, "'%s' (%s)", node->label, lk_cntk_op_name(node));
    }
    return LK_OK;
}

static lk_status build_all(builder *b, const lk_import *import, lk_graph **graph)
{
    lk_cntk_model *model = &b->model;
    LK_TRY(lk_cntk_model_read(import->bytes, import->size, model));
    LK_TRY(lk_cntk_check_support(model));
    LK_TRY(lk_cntk_label_nodes(model));
    LK_TRY(lk_cntk_order(model, &b->loops));
    LK_TRY(create_graph(b, graph));
    for (size_t n = 0; n < model->count; n++)
        if (model->nodes[n].is_live && model->nodes[n].kind < LK_CNTK_FUNCTION)
            LK_TRY(build_variable(b, &model->nodes[n]));
    for (size_t start = 0, end = 0; start < model->count; start = end) {
        while (end < model->count && b->loops.of[b->loops.order[end]] == start)
            end++;
        LK_TRY(build_component(b, start, end));
    }
    for (size_t i = 0; i < model->outputs.count; i++)
        LK_TRY(lk_model_add_output(b->graph, (lk_model_port){.var = model->outputs.items[i]->var}));
    return LK_OK;
}

static lk_status build(const lk_import *import, lk_graph **graph)
{
    builder b = {0};
    lk_status status = build_all(&b, import, graph);
    lk_cntk_model_free(&b.model);
    lk_components_free(&b.loops);
    free(b.operands.items);
    return status;
}

const lk_importer lk_importer_cntk = {"CNTK", lk_cntk_recognises, build};
