/* The recurrent layers that ONNX has whole. Any other becomes its composition, and so a Scan. */
#include "formats/onnx/export_state.h"
#include "graph/parameter.h"

static const lk_op_def kept = {.name = "recurrent layer", .lowering = LK_LOWER_KERNEL};

enum { WEIGHT_IH, WEIGHT_HH, BIAS_IH, BIAS_HH, PEEPHOLES };

static int64_t directions_of(const lk_node *layer)
{
    return 1 + lk_get_int(layer->attrs, "bidirectional");
}

/* A cell's parameters follow the input, by their roles. */
static int64_t role_count(const lk_node *layer)
{
    return PEEPHOLES + lk_get_int(layer->attrs, "peepholes");
}

static bool is_on_a_cycle(const lk_node *layer)
{
    size_t *uses = NULL;
    bool known = lk_graph_count_uses(layer->outputs[0].graph, layer->inputs, 1, &uses) == LK_OK;
    bool reaches_itself = !known || uses[layer->outputs[0].id];
    free(uses);
    return reaches_itself;
}

/* ONNX Runtime has them for float32 only. */
lk_var lk_export_keep_recurrent(const lk_op_call *call)
{
    const lk_node *layer = call->node;
    if (call->op != &lk_op_lstm && call->op != &lk_op_gru && call->op != &lk_op_rnn)
        return NULL;
    int64_t cells = lk_get_int(call->attrs, "layers") * directions_of(layer);
    bool fits = layer->outputs[0].type.dtype == LK_FLOAT32 &&
                !lk_attr_get(call->attrs, "projection") && !lk_get_int(call->attrs, "stabilizer") &&
                (int64_t)call->input_count == 1 + cells * role_count(layer);
    for (size_t i = 1; fits && i < layer->input_count; i++)
        fits = layer->inputs[i]->node->op == &lk_op_parameter;
    if (!fits || is_on_a_cycle(layer))
        return NULL;
    lk_var x = lk_flatten(call->inputs[0]);
    const lk_type type = layer->outputs[0].type;
    return lk_node_add(call->graph, &kept, &x, 1, NULL, &type, 1);
}

typedef struct gates {
    size_t count, places[4]; /* for each in ONNX's order, its place in ours */
} gates;

static gates gates_of(const lk_node *layer, int role)
{
    return role == PEEPHOLES          ? (gates){3, {0, 2, 1}}
           : layer->op == &lk_op_lstm ? (gates){4, {0, 3, 1, 2}}
           : layer->op == &lk_op_gru  ? (gates){3, {1, 0, 2}}
                                      : (gates){1};
}

/* One of ONNX's operands: for each direction, `count` parameters from `role` on. */
static const char *stack(lk_export *e, const lk_node *layer, int64_t level, int role, int count)
{
    static const char *const letters[] = {"W", "R", "B", NULL, "P"};
    int64_t directions = directions_of(layer), roles = role_count(layer);
    const lk_var *first = layer->inputs + 1 + level * directions * roles + role;
    const lk_shape *own = &(*first)->type.shape;
    gates order = gates_of(layer, role);
    size_t gate_bytes = (size_t)lk_parameter_bytes((*first)->node) / order.count;
    lk_shape shape = role <= WEIGHT_HH ? (lk_shape){3, {directions, own->dims[0], own->dims[1]}}
                                       : (lk_shape){2, {directions, count * lk_shape_count(own)}};
    char *values = lk_export_alloc(e->w, (size_t)lk_shape_count(&shape), sizeof(float)),
         *at = values;
    for (int64_t i = 0; values && i < directions * count; i++) {
        lk_node *parameter = first[i / count * roles + i % count]->node;
        if ((e->w->status = lk_parameter_realize(parameter)) != LK_OK)
            return "";
        for (size_t gate = 0; gate < order.count; gate++, at += gate_bytes)
            memcpy(at, (char *)parameter->values + order.places[gate] * gate_bytes, gate_bytes);
    }
    lk_phrase name = lk_phrase_of("%.300s.%s_l%d", layer->name, letters[role], (int)level);
    return lk_export_tensor(e->w, lk_export_name(e->w, name.text), LK_FLOAT32, &shape, values);
}

static const char *transposed(lk_export *e, const char *x, const int64_t order[], size_t rank)
{
    x = LK_NODE(e->w, "Transpose", x);
    lk_export_ints(e->w, "perm", order, rank);
    return x;
}

/* From [time, batch, inputs] to [time, directions, batch, units]. */
static const char *write_level(lk_export *e, const lk_node *layer, int64_t level, const char *x,
                               const char *lengths)
{
    lk_export_writer *w = e->w;
    const char *inputs[9] = {x};
    inputs[1] = stack(e, layer, level, WEIGHT_IH, 1);
    inputs[2] = stack(e, layer, level, WEIGHT_HH, 1);
    inputs[3] = stack(e, layer, level, BIAS_IH, 2);
    inputs[4] = lengths;
    if (role_count(layer) > PEEPHOLES) {
        inputs[4] = lengths ? lengths : "";
        inputs[5] = inputs[6] = "";
        inputs[7] = stack(e, layer, level, PEEPHOLES, 1);
    }
    x = lk_export_node(w,
                       layer->op == &lk_op_lstm  ? "LSTM"
                       : layer->op == &lk_op_gru ? "GRU"
                                                 : "RNN",
                       inputs);
    lk_export_int(w, "hidden_size", lk_get_int(layer->attrs, "units"));
    lk_export_word(w, "direction",
                   directions_of(layer) > 1              ? "bidirectional"
                   : lk_get_int(layer->attrs, "reverse") ? "reverse"
                                                         : "forward");
    if (layer->op == &lk_op_gru)
        lk_export_int(w, "linear_before_reset", 1);
    if (lk_text_is(layer->attrs, "activation", "relu"))
        lk_export_words(w, "activations", "Relu", (size_t)directions_of(layer));
    return x;
}

const char *lk_export_recurrent(lk_export *e, const lk_node *node)
{
    if (node->op != &kept)
        return NULL;
    lk_export_writer *w = e->w;
    const lk_node *layer = node->source;
    const char *lengths = lk_export_axis_of(e, node->outputs[0].type.rows)->lengths;
    if (lengths)
        lengths = lk_export_cast(w, LK_NODE(w, "Squeeze", lengths, LK_INTS(w, 1)), "int32");
    const char *x = transposed(e, lk_export_input(e, node, 0), (int64_t[]){1, 0, 2}, 3);
    for (int64_t level = 0, levels = lk_get_int(layer->attrs, "layers"); level < levels; level++) {
        x = transposed(e, write_level(e, layer, level, x, lengths),
                       level + 1 < levels ? (int64_t[]){0, 2, 1, 3} : (int64_t[]){2, 0, 1, 3}, 4);
        x = LK_NODE(w, "Reshape", x, LK_INTS(w, 0, 0, node->outputs[0].type.shape.dims[0]));
    }
    return x;
}
