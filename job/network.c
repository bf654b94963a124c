#include "job/network.h"

#include "graph/op.h"
#include "graph/parameter.h"

#include <inttypes.h>

enum { MAX_NODES = 1000000 };

static const lk_option model_options[] = {
    {"layers", LK_OPTION_MAP, NULL, "a list, whose last is the output",
     .list_limit = LK_ANY_LENGTH},
    {0},
};

static const lk_option layer_options[] = {
    {"op", LK_OPTION_TEXT, NULL, "what it computes"},
    {"name", LK_OPTION_TEXT, "null", "by default OP_INDEX"},
    {"in", LK_OPTION_ANY, "null", "names, or numbers; by default the layer before",
     .list_limit = LK_ANY_LENGTH},
    {"repeat", LK_OPTION_COUNT, "null", "copies NAME.0, NAME.1, ..., each feeding the next"},
    {0},
};

/* A layer with no name gets `prefix`, or else its op, and the index, if that is not negative. */
static lk_status check_layer(lk_attr *layer, const char *prefix, int64_t index)
{
    const lk_op_def *op;
    LK_TRY(lk_op_select(layer, &op));
    if (op == &lk_op_input)
        return lk_fail_at(LK_ERR_ARGUMENT, layer->place,
                          "an input is not a layer; declare it under 'inputs'");
    lk_phrase name =
        lk_phrase_of(index < 0 ? "%s" : "%s_%" PRId64, prefix ? prefix : op->name, index);
    if (!lk_attr_get(layer, "name"))
        LK_TRY(lk_attr_put(layer, "name", lk_attr_text(name.text)));
    return lk_options_check_all(layer,
                                (const lk_option *const[]){layer_options, op->attributes, NULL},
                                lk_phrase_of("the %s layer", op->name).text);
}

static lk_status check_model(lk_attr *model)
{
    LK_TRY(lk_options_check(model, model_options, "model"));
    const lk_attr *layers = lk_attr_get(model, "layers");
    if (!lk_attr_count(layers))
        return lk_fail_at(LK_ERR_ARGUMENT, layers->place,
                          "'layers' is empty; add one, such as {op: dense, units: 10}");
    for (size_t i = 0; i < lk_attr_count(layers); i++)
        LK_TRY(check_layer(lk_attr_item(layers, i), NULL, (int64_t)i));
    return LK_OK;
}

lk_status lk_network_check(lk_attr *settings)
{
    const lk_attr *inputs = lk_attr_get(settings, "inputs"),
                  *metrics = lk_attr_get(settings, "metric");
    if (!inputs->children.count)
        return lk_fail_at(LK_ERR_ARGUMENT, inputs->place,
                          "'inputs' is empty; add one, such as image: {shape: [784]}");
    for (size_t i = 0; i < inputs->children.count; i++) {
        lk_attr *input = inputs->children.items[i];
        LK_TRY(lk_options_check(input, lk_op_input.attributes,
                                lk_phrase_of("the input '%s'", input->key).text));
    }
    if (lk_attr_get(settings, "model"))
        LK_TRY(check_model(lk_attr_get(settings, "model")));
    if (lk_attr_get(settings, "loss"))
        LK_TRY(check_layer(lk_attr_get(settings, "loss"), "loss", -1));
    for (size_t i = 0; i < lk_attr_count(metrics); i++)
        LK_TRY(check_layer(lk_attr_item(metrics, i), "metric", (int64_t)i));
    return LK_OK;
}

typedef struct builder {
    lk_network *network;
    lk_graph *graph;
    const lk_attr *layers; /* the job's; NULL for a loaded model */
    lk_var previous;       /* the default input; NULL if there is none */
    lk_vars inputs;
    int64_t memory, parameter_bytes;
    size_t parameters_counted;
} builder;

static lk_var named(const lk_graph *graph, const char *name)
{
    return lk_table_get(&graph->names, name, strlen(name));
}

static lk_status declare_input(builder *b, const lk_attr *input)
{
    lk_var stored = named(b->graph, input->key);
    lk_var var =
        stored ? stored
               : lk_op_apply(b->graph, &lk_op_input, input->key, lk_attr_copy(input), NULL, 0);
    LK_TRY(lk_var_status(var));
    lk_shape shape = lk_get_shape(input, lk_attr_get(input, "shape") ? "shape" : "classes");
    if (var->node->op != &lk_op_input || !lk_shape_equal(&shape, &var->type.shape))
        return lk_fail(
            LK_ERR_SHAPE,
            "it is an input of shape %s here, but the model has the %s %s; use the model's job",
            lk_shape_text(&shape).text, var->node->op->name, lk_var_phrase(var).text);
    return LK_PUSH(b->network->fields, (lk_field){var->node->name, var->type.dtype, shape,
                                                  lk_get_int(input, "classes")});
}

static lk_status declare_inputs(builder *b, const lk_attr *inputs)
{
    size_t candidates = 0;
    for (size_t i = 0; i < inputs->children.count; i++) {
        const lk_attr *input = inputs->children.items[i];
        lk_status status = declare_input(b, input);
        if (status != LK_OK)
            return lk_fail_context_at(status, input->place, "input '%s'", input->key);
        if (!lk_attr_get(input, "classes"))
            b->previous = candidates++ ? NULL : named(b->graph, input->key);
    }
    return LK_OK;
}

/* The name of a repeated layer stands for its last copy. */
static lk_var find(lk_graph *graph, const char *name)
{
    lk_var last = NULL, next = named(graph, name);
    if (next)
        return next;
    for (size_t copy = 0; (next = named(graph, lk_phrase_of("%s.%zu", name, copy).text)); copy++)
        last = next;
    return last ? last : lk_graph_find(graph, name);
}

static bool names_a_layer(const builder *b, const char *name)
{
    for (size_t i = 0; i < lk_attr_count(b->layers); i++)
        if (lk_text_is(lk_attr_item(b->layers, i), "name", name))
            return true;
    return false;
}

static lk_status resolve_inputs(builder *b, const lk_attr *layer, const lk_op_def *op)
{
    const lk_attr *in = lk_attr_get(layer, "in");
    b->inputs.count = 0;
    if (!in && op->min_inputs > 1)
        return lk_fail(LK_ERR_ARGUMENT, "%s takes %zu inputs; name them, as in: [a, b]", op->name,
                       op->min_inputs);
    if (!in && op->min_inputs && !b->previous)
        return lk_fail(
            LK_ERR_ARGUMENT,
            "there is no layer before it; name one of the inputs with 'in', such as in: %s",
            b->network->fields.items[0].name);
    if (!in)
        return op->min_inputs ? LK_PUSH(b->inputs, b->previous) : LK_OK;
    for (size_t i = 0; i < lk_attr_count(in); i++) {
        const lk_attr *item = lk_attr_item(in, i);
        if (!item->text || item->kind == LK_ATTR_NULL)
            return lk_fail_at(LK_ERR_ARGUMENT, item->place,
                              "'in' has %s, but takes names and numbers",
                              lk_attr_phrase(item).text);
        lk_var var = lk_attr_is_number(item) ? lk_constant(b->graph, item->real)
                                             : find(b->graph, item->text);
        lk_status status = lk_var_status(var);
        if (status != LK_OK && names_a_layer(b, item->text))
            return lk_fail_at(status, item->place,
                              "'in' names '%s', which does not come before it; move that layer up",
                              item->text);
        if (status != LK_OK)
            return lk_fail_context_at(status, item->place, "'in'");
        LK_TRY(LK_PUSH(b->inputs, var));
    }
    return LK_OK;
}

static lk_status check_size(builder *b)
{
    const lk_vars *parameters = &b->graph->parameters;
    lk_var largest = NULL;
    for (; b->parameters_counted < parameters->count; b->parameters_counted++) {
        lk_var next = parameters->items[b->parameters_counted];
        b->parameter_bytes = lk_size_add(b->parameter_bytes, lk_parameter_bytes(next->node));
        if (!largest || lk_parameter_bytes(next->node) > lk_parameter_bytes(largest->node))
            largest = next;
    }
    if (largest && b->parameter_bytes > b->memory)
        return lk_fail(
            LK_ERR_NOMEM,
            "with %s the parameters take %s of memory, and a rank has %s; make the model smaller",
            lk_var_phrase(largest).text, lk_bytes_text(b->parameter_bytes).text,
            lk_bytes_text(b->memory).text);
    return LK_OK;
}

static lk_status add_copy(builder *b, const lk_attr *layer, const lk_op_def *op, const char *name,
                          lk_var *out)
{
    lk_attr *attrs = lk_attr_copy(layer);
    for (const lk_option *option = layer_options; attrs && option->name; option++)
        lk_attr_remove(attrs, option->name);
    *out = lk_op_apply(b->graph, op, name, attrs, b->inputs.items, b->inputs.count);
    LK_TRY(lk_var_status(*out));
    return check_size(b);
}

static lk_status add_copies(builder *b, const lk_attr *layer, lk_var *out)
{
    const lk_op_def *op;
    const char *name = lk_get_text(layer, "name");
    int64_t copies = lk_get_int(layer, "repeat");
    LK_TRY(lk_op_select(layer, &op));
    LK_TRY(resolve_inputs(b, layer, op));
    if (!copies)
        return add_copy(b, layer, op, name, out);
    if (named(b->graph, name))
        return lk_fail(LK_ERR_ARGUMENT, "the name '%s' is taken; choose another", name);
    for (int64_t copy = 0; copy < copies; copy++) {
        if (copies - copy > MAX_NODES - (int64_t)b->graph->nodes.count)
            return lk_fail(LK_ERR_NOMEM,
                           "'repeat' is %" PRId64
                           ", but to fit in memory a graph has a limit of %d nodes",
                           copies, MAX_NODES);
        char *own_name = lk_format("%s.%" PRId64, name, copy);
        lk_status status = own_name ? add_copy(b, layer, op, own_name, out) : LK_ERR_NOMEM;
        free(own_name);
        LK_TRY(status);
        if (b->inputs.count)
            b->inputs.items[0] = *out;
    }
    return LK_OK;
}

static lk_status add_layer(builder *b, const lk_attr *layer, lk_var *out)
{
    lk_status status = add_copies(b, layer, out);
    return status == LK_OK
               ? LK_OK
               : lk_fail_context_at(status, layer->place, "layer '%s'", lk_get_text(layer, "name"));
}

static lk_status add_score(builder *b, const lk_attr *layer, lk_var *out)
{
    size_t parameters = b->graph->parameters.count;
    LK_TRY(add_layer(b, layer, out));
    const char *flaw = b->graph->parameters.count > parameters
                           ? "has parameters; move it into model.layers"
                       : !(*out)->type.rows ? "does not depend on the data; check its 'in'"
                                            : NULL;
    return flaw ? lk_fail_at(LK_ERR_ARGUMENT, layer->place, "layer '%s' %s",
                             lk_get_text(layer, "name"), flaw)
                : LK_OK;
}

static lk_status build(builder *b, const lk_attr *settings)
{
    lk_network *network = b->network;
    lk_objective *objective = &network->objective;
    const lk_attr *layers = b->layers =
        b->graph->outputs.count ? NULL : lk_attr_get(lk_attr_get(settings, "model"), "layers");
    const lk_attr *metrics = lk_attr_get(settings, "metric"), *loss = lk_attr_get(settings, "loss");
    LK_TRY(declare_inputs(b, lk_attr_get(settings, "inputs")));
    if (!layers)
        b->previous = b->graph->outputs.items[0];
    for (size_t i = 0; i < lk_attr_count(layers); i++) {
        LK_TRY(add_layer(b, lk_attr_item(layers, i), &b->previous));
        LK_TRY(LK_PUSH(network->layers, b->previous));
    }
    LK_TRY(add_score(b, loss, &objective->loss));
    objective->place = loss->place;
    const lk_node *node = objective->loss->node;
    if (node->op == &lk_op_cross_entropy_with_softmax &&
        node->inputs[0]->node->op == &lk_op_input && node->inputs[1]->node->op != &lk_op_input)
        return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(loss, "in"),
                          "'in' is %s, but the scores come first, and then the label; swap them",
                          lk_attr_phrase(lk_attr_get(loss, "in")).text);
    if (!lk_dtype_is_real(objective->loss->type.dtype))
        return lk_fail_at(LK_ERR_SHAPE, loss->place,
                          "the loss is %s, which has no gradient; use it as the metric",
                          lk_dtype_name(objective->loss->type.dtype));
    for (; objective->metric_count < lk_attr_count(metrics); objective->metric_count++)
        LK_TRY(add_score(b, lk_attr_item(metrics, objective->metric_count),
                         &objective->metrics[objective->metric_count]));
    return LK_OK;
}

lk_status lk_network_build(lk_network *network, const lk_attr *settings, int64_t memory)
{
    lk_dtype precision = lk_text_is(settings, "precision", "float64") ? LK_FLOAT64 : LK_FLOAT32;
    if (!network->graph)
        LK_TRY(lk_graph_new((uint64_t)lk_get_int(settings, "seed"), precision, &network->graph));
    builder b = {network, network->graph, .memory = memory,
                 .parameters_counted = network->graph->parameters.count};
    lk_status status = build(&b, settings);
    free(b.inputs.items);
    return status;
}

void lk_network_free(lk_network *network)
{
    lk_graph_destroy(network->graph);
    free(network->fields.items);
    free(network->layers.items);
}
