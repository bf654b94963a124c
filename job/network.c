#include "job/network.h"

#include "base/file.h"
#include "base/json.h"
#include "graph/user_ops.h"
#include "job/layers.h"
#include "lockstep/function.h"

static const lk_option model_options[] = {
    {"layers", LK_OPTION_MAP, "null", "a list, whose last is the output",
     .list_limit = LK_ANY_LENGTH},
    {"plugin", LK_OPTION_TEXT, "null", "a shared library that builds the model, or its first part"},
    {"options", LK_OPTION_MAP, "null", "for that library"},
    {0},
};

static lk_status load_plugins(const lk_attr *paths, const char *folder)
{
    for (size_t i = 0; i < lk_attr_count(paths); i++) {
        lk_attr *path = lk_attr_item(paths, i);
        char *absolute = lk_path_join(folder, path->text);
        if (!absolute)
            return LK_ERR_NOMEM;
        free(path->text);
        lk_status status = lk_load_plugin(path->text = absolute);
        if (status != LK_OK)
            return lk_fail_context_at(status, path->place, "plug-in");
    }
    return LK_OK;
}

static lk_status check_model(lk_attr *model, const char *folder)
{
    LK_TRY(lk_options_check(model, model_options, "model"));
    lk_attr *layers = lk_attr_get(model, "layers"), *plugin = lk_attr_get(model, "plugin");
    if (!plugin && (!layers || lk_attr_get(model, "options")))
        return lk_fail_at(
            LK_ERR_ARGUMENT, model->place,
            layers ? "'options' are for a 'plugin'; add one, or remove them"
                   : "model needs 'layers', a list whose last is the output, or a 'plugin'");
    LK_TRY(load_plugins(plugin, folder));
    return layers ? lk_layers_check(layers, "layers") : LK_OK;
}

lk_status lk_network_check(lk_attr *settings, const char *folder)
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
    LK_TRY(load_plugins(lk_attr_get(settings, "plugins"), folder));
    if (lk_attr_get(settings, "model"))
        LK_TRY(check_model(lk_attr_get(settings, "model"), folder));
    if (lk_attr_get(settings, "loss"))
        LK_TRY(lk_layer_check(lk_attr_get(settings, "loss"), "loss", -1));
    for (size_t i = 0; i < lk_attr_count(metrics); i++)
        LK_TRY(lk_layer_check(lk_attr_item(metrics, i), "metric", (int64_t)i));
    return LK_OK;
}

static lk_status declare_input(lk_network *network, const lk_attr *input, lk_var *out)
{
    lk_graph *graph = network->graph;
    lk_var stored = lk_table_get(&graph->names, input->key, strlen(input->key));
    lk_var var = *out =
        stored ? stored
               : lk_op_apply(graph, &lk_op_input, input->key, lk_attr_copy(input), NULL, 0);
    LK_TRY(lk_var_status(var));
    LK_TRY(lk_check_fixed(var));
    lk_shape shape = lk_get_shape(input, lk_attr_get(input, "shape") ? "shape" : "classes");
    if (var->node->op != &lk_op_input || !lk_shape_equal(&shape, &var->type.shape))
        return lk_fail(
            LK_ERR_SHAPE,
            "it is an input of shape %s here, but the model has the %s %s; use the model's job",
            lk_shape_text(&shape).text, var->node->op->name, lk_var_phrase(var).text);
    const lk_attr *sequence = lk_attr_get(input, "sequence");
    if (lk_var_is_sequence(var) != (sequence->kind == LK_ATTR_TEXT || sequence->integer))
        return lk_fail(LK_ERR_SHAPE,
                       "'sequence' is %s here, but in the model it is %s; use the model's job",
                       lk_attr_phrase(sequence).text, lk_rows_phrase(graph, var->type.rows).text);
    lk_field field = lk_field_of(var);
    field.classes = lk_get_int(input, "classes");
    return LK_PUSH(network->fields, field);
}

/* The first layer's default input is the one that has a shape. */
static lk_status declare_inputs(lk_network *network, const lk_attr *inputs, lk_var *usual)
{
    size_t candidates = 0;
    for (size_t i = 0; i < inputs->children.count; i++) {
        const lk_attr *input = inputs->children.items[i];
        lk_var var;
        lk_status status = declare_input(network, input, &var);
        if (status != LK_OK)
            return lk_fail_context_at(status, input->place, "input '%s'", input->key);
        if (!lk_attr_get(input, "classes"))
            *usual = candidates++ ? NULL : var;
    }
    return LK_OK;
}

static lk_status add_score(lk_layer_scope *scope, const lk_attr *layer, lk_var *out)
{
    size_t parameters = scope->graph->parameters.count;
    LK_TRY(lk_layer_add(scope, layer, out));
    const char *flaw = scope->graph->parameters.count > parameters
                           ? "has parameters; move it into model.layers"
                       : !(*out)->type.rows ? "does not depend on the data; check its 'in'"
                                            : NULL;
    return flaw ? lk_fail_at(LK_ERR_ARGUMENT, layer->place, "layer '%s' %s",
                             lk_get_text(layer, "name"), flaw)
                : LK_OK;
}

static lk_status add_plugins_part(lk_network *network, const lk_attr *model, lk_var *output)
{
    const lk_attr *options = lk_attr_get(model, "options");
    lk_bytes text = {0};
    lk_status status = options ? lk_json_write(options, false, &text) : LK_OK;
    if (status == LK_OK)
        status =
            lk_var_status(*output = lk_plugin_model(lk_get_text(model, "plugin"), network->graph,
                                                    options ? text.items : "{}"));
    free(text.items);
    if (status != LK_OK)
        return lk_fail_context_at(status, lk_place_of(model, "plugin"), "model.plugin");
    for (size_t n = 0; n < network->graph->nodes.count; n++) { /* a loss may name any of them */
        lk_var named = network->graph->nodes.items[n]->outputs;
        if (named->node->name && named->node->input_count && named != *output)
            LK_TRY(LK_PUSH(network->layers, named));
    }
    return LK_PUSH(network->layers, *output);
}

static lk_status add_model(lk_network *network, lk_layer_scope *scope, const lk_attr *model)
{
    if (lk_attr_get(model, "plugin"))
        LK_TRY(add_plugins_part(network, model, &scope->previous));
    scope->layers = lk_attr_get(model, "layers");
    return lk_layers_add(scope, &network->layers);
}

static lk_status build(lk_network *network, lk_layer_scope *scope, const lk_attr *settings)
{
    lk_objective *objective = &network->objective;
    const lk_attr *metrics = lk_attr_get(settings, "metric"), *loss = lk_attr_get(settings, "loss");
    LK_TRY(declare_inputs(network, lk_attr_get(settings, "inputs"), &scope->previous));
    if (scope->graph->outputs.count)
        scope->previous = scope->graph->outputs.items[0];
    else
        LK_TRY(add_model(network, scope, lk_attr_get(settings, "model")));
    LK_TRY(add_score(scope, loss, &objective->loss));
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
        LK_TRY(add_score(scope, lk_attr_item(metrics, objective->metric_count),
                         &objective->metrics[objective->metric_count]));
    return LK_OK;
}

lk_status lk_network_build(lk_network *network, const lk_attr *settings, int64_t memory)
{
    lk_dtype precision = lk_text_is(settings, "precision", "float64") ? LK_FLOAT64 : LK_FLOAT32;
    if (!network->graph)
        LK_TRY(lk_graph_new((uint64_t)lk_get_int(settings, "seed"), precision, &network->graph));
    lk_model_budget budget = {memory, .parameters_counted = network->graph->parameters.count};
    lk_layer_scope scope = {network->graph, &budget, .prefix = ""};
    lk_status status = build(network, &scope, settings);
    lk_layer_scope_free(&scope);
    return status;
}

void lk_network_free(lk_network *network)
{
    lk_graph_destroy(network->graph);
    free(network->fields.items);
    free(network->layers.items);
}
