#include "job/network.h"

#include "base/json.h"
#include "formats/model.h"
#include "formats/weights.h"
#include "graph/parameter.h"
#include "graph/user_ops.h"
#include "job/layers.h"

static lk_status share_weights(lk_model_bytes *weights, lk_comm *comm, const lk_attr *path)
{
    bool reads = lk_comm_rank(comm) == 0;
    lk_status status = reads ? lk_model_bytes_open(weights, path->text) : LK_OK;
    LK_TRY(lk_comm_agree(
        comm, status == LK_OK ? LK_OK : lk_fail_context_at(status, path->place, "model.weights")));
    LK_TRY(lk_comm_broadcast_value(comm, &weights->size, sizeof weights->size));
    if (!reads) {
        status = LK_RESERVE(weights->read, weights->size + 1);
        weights->bytes = weights->read.items;
    }
    LK_TRY(lk_comm_agree(comm, status));
    return lk_comm_broadcast_value(comm, weights->bytes, weights->size);
}

lk_status lk_network_load(lk_network *network, lk_comm *comm, const lk_attr *settings,
                          const char *trained, const lk_log *log)
{
    const lk_attr *model = trained ? NULL : lk_attr_get(settings, "model");
    const lk_attr *weights = lk_attr_get(lk_attr_get(model, "weights"), "file");
    network->log = *log;
    network->file.is_trained = trained;
    network->file_name = trained ? trained : lk_get_text(model, "file");
    lk_status status = network->file_name ? lk_model_file_load(&network->file, comm,
                                                               network->file_name, settings, log)
                                          : LK_OK;
    if (status != LK_OK && model)
        return lk_fail_context_at(status, lk_place_of(model, "file"), "model.file");
    return status == LK_OK && weights ? share_weights(&network->weights, comm, weights) : status;
}

/* Whole numbers that a model file takes are read as such, and so stay exact. */
static lk_status declare_input(lk_network *network, const lk_attr *settings, const lk_attr *input,
                               lk_var *out)
{
    lk_var fed = lk_model_file_input(&network->file, settings, input->key);
    lk_attr *attrs = lk_attr_copy(input);
    if (fed && !lk_dtype_is_real(fed->type.dtype) && !lk_attr_get(input, "type") &&
        lk_attr_put(attrs, "type", lk_attr_text(lk_dtype_name(fed->type.dtype))) != LK_OK) {
        lk_attr_free(attrs);
        return LK_ERR_NOMEM;
    }
    lk_var var = *out = lk_op_apply(network->graph, &lk_op_input, input->key, attrs, NULL, 0);
    LK_TRY(lk_var_status(var));
    LK_TRY(lk_check_fixed(var));
    lk_field field = lk_field_of(var);
    field.classes = lk_get_int(input, "classes");
    return LK_PUSH(network->fields, field);
}

/* The first layer's default input is the one that has a shape. */
static lk_status declare_inputs(lk_network *network, const lk_attr *settings, lk_var *usual)
{
    const lk_attr *inputs = lk_attr_get(settings, "inputs");
    size_t candidates = 0;
    for (size_t i = 0; i < inputs->children.count; i++) {
        const lk_attr *input = inputs->children.items[i];
        lk_var var;
        lk_status status = declare_input(network, settings, input, &var);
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

/* Of its ops and its values. */
static uint64_t hash_of(const lk_graph *graph)
{
    uint64_t hash = 0;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        hash = lk_hash(hash, node->op->name, strlen(node->op->name));
        if (node->values)
            hash = lk_hash(hash, node->values, (size_t)lk_parameter_bytes(node));
    }
    return hash;
}

static lk_status add_file(lk_network *network, const lk_attr *settings, lk_var *output)
{
    *output = NULL;
    lk_status status =
        lk_model_file_adopt(&network->file, settings, network->graph, &network->layers, output);
    lk_graph_destroy(network->file.graph);
    network->file.graph = NULL;
    network->file_hash = hash_of(network->graph);
    const char *place =
        network->file.is_trained ? NULL : lk_place_of(lk_attr_get(settings, "model"), "file");
    return status == LK_OK ? LK_OK : lk_fail_context_at(status, place, "%s", network->file_name);
}

/* The layers, and then the outputs. */
static lk_status list_roots(const lk_network *network, lk_vars *roots)
{
    for (size_t i = 0; i < network->layers.count; i++)
        LK_TRY(LK_PUSH(*roots, network->layers.items[i]));
    for (size_t i = 0; i < lk_model_output_count(network->graph); i++)
        LK_TRY(LK_PUSH(*roots, network->graph->outputs.items[i]));
    return LK_OK;
}

static lk_status add_weights(lk_network *network, const lk_attr *weights)
{
    lk_model_bytes *file = &network->weights;
    lk_vars roots = {0};
    lk_status status = list_roots(network, &roots);
    if (status == LK_OK)
        status = lk_weights_take(&roots, file->bytes, file->size, weights, &network->log);
    if (status == LK_OK)
        network->weights_hash = lk_hash(0, file->bytes, file->size);
    lk_model_bytes_close(file);
    free(roots.items);
    return status == LK_OK
               ? LK_OK
               : lk_fail_context_at(status, weights->place, "%s", lk_get_text(weights, "file"));
}

static lk_status add_model(lk_network *network, lk_layer_scope *scope, const lk_attr *settings)
{
    const lk_attr *model = lk_attr_get(settings, "model");
    if (network->file.graph)
        LK_TRY(add_file(network, settings, &scope->previous));
    if (network->file.is_trained)
        return LK_OK;
    if (lk_attr_get(model, "plugin"))
        LK_TRY(add_plugins_part(network, model, &scope->previous));
    scope->layers = lk_attr_get(model, "layers");
    LK_TRY(lk_layers_add(scope, &network->layers));
    if (lk_attr_get(model, "weights"))
        LK_TRY(add_weights(network, lk_attr_get(model, "weights")));
    return lk_freeze(network->graph, lk_attr_get(model, "freeze"), &network->frozen);
}

static bool passes_values_on(const lk_node *node)
{
    return node->op == &lk_op_alias || node->op == &lk_op_block || node->op == &lk_op_cast ||
           node->op == &lk_op_reshape || node->op == &lk_op_transpose;
}

/* A model made for inference often ends in the softmax that this loss applies once more. */
static void warn_of_two_softmaxes(const lk_node *loss, const lk_log *log)
{
    const lk_node *node = loss->inputs[0]->node;
    while (passes_values_on(node))
        node = node->inputs[0]->node;
    if (strcmp(node->op->name, "softmax") != 0)
        return;
    const char *scores = node->inputs[0]->node->name;
    lk_say(log,
           "warning: %s is fed a softmax, and applies another, so the model will learn badly; give "
           "it the scores before that%s",
           loss->op->name, scores ? lk_phrase_of(", which are '%s'", scores).text : "");
}

/* A prediction reads only the inputs that it needs. */
static lk_status drop_unused_fields(lk_network *network)
{
    lk_vars roots = {0};
    size_t *uses = NULL, count = network->fields.count;
    lk_status status = list_roots(network, &roots);
    if (status == LK_OK)
        status = lk_graph_count_uses(network->graph, roots.items, roots.count, &uses);
    network->fields.count = 0;
    for (size_t i = 0; status == LK_OK && i < count; i++)
        if (uses[lk_graph_find(network->graph, network->fields.items[i].name)->id])
            network->fields.items[network->fields.count++] = network->fields.items[i];
    free(roots.items);
    free(uses);
    if (status == LK_OK && !network->fields.count)
        return lk_fail(LK_ERR_ARGUMENT, "no output depends on the data; predict without a job");
    return status;
}

static lk_status build(lk_network *network, lk_layer_scope *scope, const lk_attr *settings)
{
    lk_objective *objective = &network->objective;
    const lk_attr *metrics = lk_attr_get(settings, "metric"), *loss = lk_attr_get(settings, "loss");
    LK_TRY(declare_inputs(network, settings, &scope->previous));
    LK_TRY(add_model(network, scope, settings));
    if (network->file.predicted)
        return drop_unused_fields(network);
    LK_TRY(add_score(scope, loss, &objective->loss));
    objective->place = loss->place;
    const lk_node *node = objective->loss->node;
    if (node->op == &lk_op_cross_entropy_with_softmax &&
        node->inputs[0]->node->op == &lk_op_input && node->inputs[1]->node->op != &lk_op_input)
        return lk_fail_at(LK_ERR_ARGUMENT, lk_place_of(loss, "in"),
                          "'in' is %s, but the scores come first, and then the label; swap them",
                          lk_attr_phrase(lk_attr_get(loss, "in")).text);
    if (node->op == &lk_op_cross_entropy_with_softmax)
        warn_of_two_softmaxes(node, &network->log);
    if (!lk_dtype_is_real(objective->loss->type.dtype))
        return lk_fail_at(LK_ERR_SHAPE, loss->place,
                          "the loss is %s, which has no gradient; use it as the metric",
                          lk_dtype_name(objective->loss->type.dtype));
    for (; objective->metric_count < lk_attr_count(metrics); objective->metric_count++)
        LK_TRY(add_score(scope, lk_attr_item(metrics, objective->metric_count),
                         &objective->metrics[objective->metric_count]));
    return LK_OK;
}

static lk_status start_graph(lk_network *network, const lk_attr *settings)
{
    lk_dtype precision = lk_text_is(settings, "precision", "float64") ? LK_FLOAT64 : LK_FLOAT32;
    const lk_graph *trained = network->file.is_trained ? network->file.graph : NULL;
    LK_TRY(lk_graph_new(trained ? trained->seed : (uint64_t)lk_get_int(settings, "seed"),
                        trained ? trained->precision : precision, &network->graph));
    network->graph->mixed = lk_text_is(settings, "precision", "bfloat16");
    return LK_OK;
}

lk_status lk_network_declare(lk_network *network, const lk_attr *settings)
{
    lk_var usual;
    LK_TRY(start_graph(network, settings));
    return declare_inputs(network, settings, &usual);
}

lk_status lk_network_build(lk_network *network, const lk_attr *settings, int64_t memory)
{
    LK_TRY(start_graph(network, settings));
    lk_model_budget budget = {memory};
    lk_layer_scope scope = {network->graph, &budget, .prefix = ""};
    lk_status status = build(network, &scope, settings);
    lk_layer_scope_free(&scope);
    return status;
}

lk_status lk_network_save(const lk_network *network, const char *path)
{
    size_t outputs = lk_model_output_count(network->graph);
    lk_vars roots = {0};
    lk_status status = list_roots(network, &roots);
    lk_frozen_toggle(&network->frozen);
    if (status == LK_OK)
        status = lk_model_write(roots.items, roots.count, outputs ? outputs : 1, path);
    lk_frozen_toggle(&network->frozen);
    free(roots.items);
    return status;
}

void lk_network_free(lk_network *network)
{
    lk_graph_destroy(network->file.graph);
    lk_model_bytes_close(&network->weights);
    free(network->frozen.items);
    lk_graph_destroy(network->graph);
    free(network->fields.items);
    free(network->layers.items);
}
