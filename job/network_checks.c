/* The keys of a job's inputs, model, loss and metric. */
#include "formats/weights.h"
#include "job/job.h"
#include "job/layers.h"
#include "job/network.h"
#include "lockstep/function.h"

const lk_option lk_model_options[] = {
    {"layers", LK_OPTION_MAP, "null", "a list, whose last is the output",
     .list_limit = LK_ANY_LENGTH},
    {"plugin", LK_OPTION_TEXT, "null", "a shared library that builds the model, or its first part"},
    {"options", LK_OPTION_MAP, "null", "for that library"},
    {"file", LK_OPTION_TEXT, "null", "a stored model: native, ONNX or CNTK"},
    {"bind", LK_OPTION_ANY, "null", "for an input of that file, the job's"},
    {"weights", LK_OPTION_ANY, "null", "a safetensors file of values by name"},
    {"freeze", LK_OPTION_TEXT, "null", "patterns of names that training leaves alone",
     .list_limit = LK_ANY_LENGTH},
    {0},
};

const lk_option lk_model_weights_options[] = {
    {"file", LK_OPTION_TEXT, NULL, "its path"}, LK_WEIGHTS_OPTIONS, {0}};

static lk_status load_plugins(const lk_attr *paths, const char *folder)
{
    for (size_t i = 0; i < lk_attr_count(paths); i++) {
        lk_attr *path = lk_attr_item(paths, i);
        LK_TRY(lk_path_resolve(path, folder));
        lk_status status = lk_load_plugin(path->text);
        if (status != LK_OK)
            return lk_fail_context_at(status, path->place, "plug-in");
    }
    return LK_OK;
}

/* A lone path stands for a mapping with that `file`. */
static lk_status check_weights(lk_attr *model, const char *folder)
{
    lk_attr *weights = lk_attr_get(model, "weights");
    if (weights && weights->kind == LK_ATTR_TEXT) {
        lk_attr *path = lk_attr_copy(weights);
        weights->kind = LK_ATTR_MAP;
        free(weights->text);
        weights->text = NULL;
        LK_TRY(lk_attr_put(weights, "file", path));
    }
    if (!weights)
        return LK_OK;
    LK_TRY(lk_options_check(weights, lk_model_weights_options, "model.weights"));
    return lk_path_resolve(lk_attr_get(weights, "file"), folder);
}

static const char *flaw_of(const lk_attr *model)
{
    bool has_plugin = lk_attr_get(model, "plugin"), has_file = lk_attr_get(model, "file");
    if (has_plugin && has_file)
        return "model has both a 'file' and a 'plugin'; remove one of them";
    if (!has_plugin && !has_file && !lk_attr_get(model, "layers"))
        return "model needs 'layers', a list whose last is the output, a 'file' or a 'plugin'";
    if (!has_plugin && lk_attr_get(model, "options"))
        return "'options' are for a 'plugin'; add one, or remove them";
    return !has_file && lk_attr_get(model, "bind") ? "'bind' is for a 'file'; add one, or remove it"
                                                   : NULL;
}

static lk_status check_model(lk_attr *settings, const char *folder)
{
    lk_attr *model = lk_attr_get(settings, "model");
    LK_TRY(lk_options_check(model, lk_model_options, "model"));
    lk_attr *layers = lk_attr_get(model, "layers"), *plugin = lk_attr_get(model, "plugin");
    if (flaw_of(model))
        return lk_fail_at(LK_ERR_ARGUMENT, model->place, "%s", flaw_of(model));
    if (lk_attr_get(model, "file"))
        LK_TRY(lk_path_resolve(lk_attr_get(model, "file"), folder));
    LK_TRY(lk_model_file_check(settings));
    LK_TRY(check_weights(model, folder));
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
        LK_TRY(check_model(settings, folder));
    if (lk_attr_get(settings, "loss"))
        LK_TRY(lk_layer_check(lk_attr_get(settings, "loss"), "loss", -1));
    for (size_t i = 0; i < lk_attr_count(metrics); i++)
        LK_TRY(lk_layer_check(lk_attr_item(metrics, i), "metric", (int64_t)i));
    return LK_OK;
}
