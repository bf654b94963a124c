/* The layers on images that ONNX has whole, and softmax. Runtimes know them best that way. */
#include "formats/onnx/export_state.h"
#include "graph/ops/window.h"

enum {
    CONV,
    CONV_TRANSPOSE,
    MAX_POOL,
    AVERAGE_POOL,
    GLOBAL_POOL,
    NORM,
    SOFTMAX,
    LOG_SOFTMAX,
    KINDS
};

#define KEPT(onnx)                                  \
    {                                               \
        .name = (onnx), .lowering = LK_LOWER_KERNEL \
    }

static const lk_op_def kept[KINDS] = {
    KEPT("Conv"),        KEPT("ConvTranspose"),     KEPT("MaxPool"),
    KEPT("AveragePool"), KEPT("GlobalAveragePool"), KEPT("BatchNormalization"),
    KEPT("Softmax"),     KEPT("LogSoftmax")};

static int kind_of(const lk_op_call *call)
{
    static const char *const ops[KINDS] = {"conv",         "conv_transpose",      "max_pool",
                                           "average_pool", "global_average_pool", "batch_norm",
                                           "softmax",      "log_softmax"};
    const lk_attr *shared = lk_attr_get(call->attrs, "shared");
    int kind = 0;
    while (kind < KINDS && strcmp(ops[kind], call->op->name) != 0)
        kind++;
    for (size_t i = 0; kind <= CONV_TRANSPOSE && i < lk_attr_count(shared); i++)
        if (!lk_attr_item(shared, i)->integer)
            return KINDS;
    if (kind == NORM)
        return lk_get_int(call->attrs, "spatial") ? kind : KINDS;
    return kind < SOFTMAX || lk_attr_count(lk_attr_get(call->attrs, "axis")) == 1 ? kind : KINDS;
}

lk_var lk_export_keep_layer(const lk_op_call *call)
{
    enum { NORM_INPUTS = 5 };
    int kind = kind_of(call);
    if (kind == KINDS)
        return NULL;
    lk_geometry geometry = {0};
    lk_var x = call->inputs[0];
    lk_status status =
        kind == CONV_TRANSPOSE ? lk_geometry_read_transposed(call, x, &geometry)
        : kind <= AVERAGE_POOL
            ? lk_geometry_read(call, x, kind == CONV ? "kernel" : "window", &geometry)
            : LK_OK;
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var y = lk_node_add(call->graph, &kept[kind], call->inputs,
                           (size_t)lk_min((int64_t)call->input_count, NORM_INPUTS),
                           &(lk_args){.window = geometry.window}, &call->node->outputs[0].type, 1);
    return lk_attr_get(call->attrs, "activation") ? lk_activate(y, call->attrs) : y;
}

/* The padding that just fits the windows, before and then after each axis. Some may be negative. */
static void find_pads(const lk_node *node, int axes, int64_t pads[])
{
    const lk_window *window = &node->args.window;
    const lk_shape *x = &node->inputs[0]->type.shape, *y = &node->outputs[0].type.shape;
    bool is_transposed = node->op == &kept[CONV_TRANSPOSE];
    for (int i = 0, own = LK_WINDOW_AXES - axes; i < axes; i++, own++) {
        int64_t cells = (is_transposed ? y : x)->dims[1 + i];
        int64_t windows = (is_transposed ? x : y)->dims[1 + i];
        pads[i] = window->pad_before[own];
        pads[axes + i] = (windows - 1) * window->stride[own] +
                         (window->size[own] - 1) * window->dilation[own] + 1 - cells - pads[i];
    }
}

/* ONNX has no negative padding. The cells that no window reads are cut off first; or, in a
 * transposed convolution, added as zeros before the bias. */
static const char *slide(lk_export *e, const lk_node *node, const char *inputs[])
{
    lk_export_writer *w = e->w;
    const lk_window *window = &node->args.window;
    const lk_shape *image = &node->inputs[0]->type.shape;
    int axes = image->rank - 1, skipped = LK_WINDOW_AXES - axes;
    bool is_transposed = node->op == &kept[CONV_TRANSPOSE], grows = false;
    int64_t pads[2 * LK_WINDOW_AXES] = {0}, zeros[2 * (2 + LK_WINDOW_AXES)] = {0};
    find_pads(node, axes, pads);
    for (int i = 0; i < 2 * axes; i++) {
        if (pads[i] < 0 && i < axes && !is_transposed)
            inputs[0] = lk_export_slice(w, inputs[0], 2 + i, -pads[i], image->dims[1 + i]);
        grows = grows || (is_transposed && pads[i] < 0);
        zeros[i + (i < axes ? 2 : 4)] = lk_max(0, -pads[i]);
        pads[i] = lk_max(0, pads[i]);
    }
    const char *bias = grows ? inputs[2] : NULL;
    inputs[2] = grows ? NULL : inputs[2];
    const char *y = lk_export_node(w, node->op->name, inputs);
    lk_export_ints(w, "kernel_shape", window->size + skipped, (size_t)axes);
    lk_export_ints(w, "strides", window->stride + skipped, (size_t)axes);
    lk_export_ints(w, "pads", pads, 2 * (size_t)axes);
    if (node->op == &kept[AVERAGE_POOL])
        lk_export_int(w, "count_include_pad", lk_get_int(node->source->attrs, "count_pad"));
    if (node->input_count > 1) {
        const lk_shape *read = is_transposed ? &node->outputs[0].type.shape : image;
        lk_export_ints(w, "dilations", window->dilation + skipped, (size_t)axes);
        lk_export_int(w, "group", read->dims[0] / node->inputs[1]->type.shape.dims[1]);
    }
    if (grows)
        y = LK_NODE(w, "Pad", y, lk_export_list(w, zeros, 2 * (2 + (size_t)axes)));
    return bias ? LK_NODE(w, "Add", y, lk_export_widen(w, bias, 1, axes)) : y;
}

/* These ops take one axis of images. */
static const char *on_images(lk_export *e, const lk_node *node)
{
    const lk_type *x = &node->inputs[0]->type;
    const char *inputs[LK_MAX_PRIMITIVE_INPUTS + 1] = {0}, *y;
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = lk_export_input(e, node, i);
    bool regroups = lk_export_lead(e, x->rows, NULL) != 1;
    int64_t sizes[1 + LK_MAX_RANK] = {-1};
    memcpy(sizes + 1, x->shape.dims, sizeof x->shape.dims);
    if (regroups)
        inputs[0] = LK_NODE(e->w, "Reshape", inputs[0],
                            lk_export_list(e->w, sizes, 1 + (size_t)x->shape.rank));
    y = node->op <= &kept[AVERAGE_POOL] ? slide(e, node, inputs)
                                        : lk_export_node(e->w, node->op->name, inputs);
    if (node->op == &kept[NORM])
        lk_export_real(e->w, "epsilon", lk_get_real(node->source->attrs, "eps"));
    if (regroups)
        return lk_export_reshape(e, y, &node->outputs[0].type);
    return node->op == &kept[GLOBAL_POOL] ? LK_NODE(e->w, "Flatten", y) : y;
}

const char *lk_export_layer(lk_export *e, const lk_node *node)
{
    int kind = 0;
    while (kind < KINDS && node->op != &kept[kind])
        kind++;
    if (kind < SOFTMAX)
        return on_images(e, node);
    if (kind == KINDS)
        return NULL;
    int64_t axis = lk_get_shape(node->source->attrs, "axis").dims[0];
    const char *y = LK_NODE(e->w, node->op->name, lk_export_input(e, node, 0));
    lk_export_int(e->w, "axis", axis < 0 ? axis : axis - node->outputs[0].type.shape.rank);
    return y;
}
