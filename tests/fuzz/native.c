/* Native models, and weights. An input that starts with a brace is a graph alone, and gets the
 * container and the tensors that suit it, so that changes reach the ops. */
#include "base/json.h"
#include "base/yaml.h"
#include "formats/model.h"
#include "formats/safetensors.h"
#include "formats/weights.h"
#include "graph/op.h"
#include "graph/plan.h"
#include "tests/fuzz/harness/fuzz.h"

enum { MOST_VALUES = 4096 };

static void check_model(lk_graph *model)
{
    lk_bytes first = {0}, second = {0};
    lk_graph *again = NULL;
    lk_plan *plan = NULL;
    fuzz_require(lk_model_encode(model, &first) == LK_OK &&
                     lk_model_load_memory(first.items, first.count, &again) == LK_OK &&
                     lk_model_encode(again, &second) == LK_OK && first.count == second.count &&
                     memcmp(first.items, second.items, first.count) == 0,
                 "a model that loads is saved as one that loads the same");
    fuzz_outcome(lk_plan_compile(model->outputs.items, model->outputs.count,
                                 (lk_compile_options){0}, &plan));
    if (plan)
        fuzz_outcome(lk_model_export(model->outputs.items, model->outputs.count,
                                     fuzz_file("model.onnx", "", 0),
                                     first.count / 8 % 2 ? "lengths: true, indices: true" : NULL));
    lk_plan_destroy(plan);
    lk_graph_destroy(again);
    free(first.items);
    free(second.items);
}

static void load(const void *bytes, size_t size)
{
    lk_graph *model;
    if (fuzz_outcome(lk_model_load_memory(bytes, size, &model)))
        check_model(model);
    lk_graph_destroy(model);
}

static lk_status wrap(const lk_attr *graph, lk_tensor_file *file, lk_attr **metadata)
{
    const lk_attr *nodes = lk_attr_get(graph, "nodes");
    for (size_t i = 0; i < lk_attr_count(nodes); i++) {
        const lk_attr *node = lk_attr_item(nodes, i), *attrs = lk_attr_get(node, "attributes");
        lk_tensor tensor = {lk_get_text(node, "name"), LK_FLOAT32, lk_get_shape(attrs, "shape")};
        bool fits = tensor.name && lk_text_is(node, "op", "parameter");
        for (int k = 0; k < tensor.shape.rank; k++)
            fits = fits && tensor.shape.dims[k] > 0;
        for (int dtype = 0; dtype < LK_DTYPE_COUNT; dtype++)
            if (lk_text_is(attrs, "type", lk_dtype_name((lk_dtype)dtype)))
                tensor.dtype = (lk_dtype)dtype;
        if (fits && lk_shape_count(&tensor.shape) <= MOST_VALUES)
            LK_TRY(LK_PUSH(file->tensors, tensor));
    }
    LK_TRY(lk_options_parse("lockstep.model: '1'", metadata));
    LK_TRY(lk_safetensors_put_json(*metadata, "lockstep.graph", graph));
    return lk_safetensors_lay_out(file, *metadata);
}

static void load_graph(const lk_attr *graph)
{
    lk_tensor_file file = {0};
    lk_attr *metadata = NULL;
    if (wrap(graph, &file, &metadata) == LK_OK)
        load(file.bytes.items, file.bytes.count);
    lk_tensor_file_free(&file);
    lk_attr_free(metadata);
}

static lk_var small_model(lk_graph **graph)
{
    fuzz_require(lk_graph_create(NULL, graph) == LK_OK, "there is a graph");
    lk_var x = lk_input(*graph, "x", "shape: 2, sequence: true"), open = lk_placeholder(x, NULL);
    lk_var y = lk_apply1("dense", lk_apply2("add", x, lk_apply1("past_value", open, NULL), NULL),
                         "units: 2, name: d");
    fuzz_require(lk_replace_placeholder(open, y) == LK_OK, "the cycle closes");
    return y;
}

static void take_weights(const uint8_t *data, size_t size)
{
    lk_graph *graph;
    lk_attr *options;
    lk_var y = small_model(&graph);
    fuzz_require(lk_options_parse("strict: false, rename: {}", &options) == LK_OK, "they parse");
    lk_status status =
        lk_weights_take(&(lk_vars){&y, 1}, (const char *)data, size, options, &(lk_log){0});
    fuzz_outcome(status == LK_ERR_MISMATCH ? LK_ERR_DATA : status);
    lk_attr_free(options);
    lk_graph_destroy(graph);
}

void fuzz_one(const uint8_t *data, size_t size)
{
    lk_attr *graph = NULL;
    if (!size || *data != '{') {
        load(data, size);
        take_weights(data, size);
    } else if (lk_json_parse((const char *)data, size, &graph) == LK_OK) {
        load_graph(graph);
    }
    lk_attr_free(graph);
}

/* A change of bytes seldom makes such numbers, so each attribute is tried with them. */
static void try_extremes(lk_attr *graph)
{
    static const char *const extremes[] = {"0",
                                           "-1",
                                           "1000000000",
                                           "9223372036854775807",
                                           "-9223372036854775807",
                                           "[1000000000, 1000000000]"};
    const lk_attr *nodes = lk_attr_get(graph, "nodes");
    lk_attr *attrs = lk_attr_get(lk_attr_item(nodes, lk_attr_count(nodes) - 1), "attributes");
    for (size_t i = 0; i < attrs->children.count; i++) {
        lk_attr *sound = attrs->children.items[i], *extreme;
        for (size_t k = 0; k < LK_COUNT(extremes); k++) {
            fuzz_require(lk_yaml_parse_value(NULL, extremes[k], &extreme) == LK_OK, "it parses");
            extreme->key = sound->key;
            attrs->children.items[i] = extreme;
            load_graph(graph);
            extreme->key = NULL;
            lk_attr_free(extreme);
        }
        attrs->children.items[i] = sound;
    }
}

static void seed_model(lk_var output, bool as_a_file)
{
    lk_tensor_file file = {0};
    lk_attr *graph = NULL;
    fuzz_require(lk_model_add_output(output->graph, (lk_model_port){"y", output}) == LK_OK &&
                     lk_model_encode(output->graph, &file.bytes) == LK_OK &&
                     lk_safetensors_parse(&file) == LK_OK &&
                     lk_safetensors_get_json(&file, "lockstep.graph", &graph) == LK_OK,
                 "a seed is saved");
    if (as_a_file)
        fuzz_seed(file.bytes.items, file.bytes.count);
    fuzz_seed_text(lk_safetensors_metadata(&file, "lockstep.graph"));
    try_extremes(graph);
    lk_attr_free(graph);
    lk_tensor_file_free(&file);
}

static lk_phrase required_options(const lk_op_def *op)
{
    lk_phrase text = {""};
    for (const lk_option *option = op->attributes; option && option->name; option++)
        if (!option->fallback)
            lk_phrase_add(&text, "%s: %s, ", option->name,
                          option->type == LK_OPTION_FRACTION ? "0.5"
                          : option->type == LK_OPTION_WORD   ? "float64"
                                                             : "2");
    return text;
}

/* On the first kind of input that it takes. */
static void seed_op(const lk_op_def *op)
{
    static const char *const kinds[] = {"shape: [2, 4, 4]", "shape: [4, 4]", "shape: 4",
                                        "shape: 4, sequence: true", "shape: 1, sequence: true"};
    bool seeded = op == &lk_op_placeholder;
    for (size_t i = 0; !seeded && i < LK_COUNT(kinds); i++) {
        lk_graph *graph;
        fuzz_require(lk_graph_create(NULL, &graph) == LK_OK, "there is a graph");
        lk_var x = lk_input(graph, "x", kinds[i]);
        lk_phrase options = required_options(op);
        lk_var y = op->min_inputs ? lk_apply(op->name, (const lk_var[]){x, x, x, x, x},
                                             op->min_inputs, options.text)
                                  : lk_apply0(op->name, graph, options.text);
        if ((seeded = lk_var_status(y) == LK_OK))
            seed_model(y, false);
        lk_graph_destroy(graph);
    }
}

void fuzz_seeds(void)
{
    lk_graph *graph;
    lk_var y = small_model(&graph);
    fuzz_require(lk_model_add_input(graph, (lk_model_port){"in", lk_graph_find(graph, "x")}) ==
                     LK_OK,
                 "it has an input");
    seed_model(y, true);
    lk_graph_destroy(graph);
    static const char halves[] =
        "\x3b\0\0\0\0\0\0\0"
        "{\"d.bias\":{\"dtype\":\"F16\",\"shape\":[2],\"data_offsets\":[0,4]}}1234";
    fuzz_seed(halves, sizeof halves - 1);
    for (size_t i = 0; i < lk_op_count(); i++)
        seed_op(lk_op_at(i));
}
