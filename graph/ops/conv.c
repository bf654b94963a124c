/* Convolution. The primitives are channels-last; the layout pass cancels the transposes between
 * neighbouring layers. */
#include "graph/ops/window.h"

static void forward_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_window_describe(LK_KERNEL_CONV, node, &node->inputs[0]->type, &node->outputs[0].type, sizes,
                       desc);
}

static void input_grad_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_window_describe(LK_KERNEL_CONV_INPUT_GRAD, node, &node->outputs[0].type,
                       &node->inputs[0]->type, sizes, desc);
}

static void weight_grad_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_window_describe(LK_KERNEL_CONV_WEIGHT_GRAD, node, &node->inputs[1]->type,
                       &node->inputs[0]->type, sizes, desc);
}

static const lk_op_def input_grad = {
    .name = "conv_input_grad", .lowering = LK_LOWER_KERNEL, .describe = input_grad_describe};

static const lk_op_def weight_grad = {
    .name = "conv_weight_grad", .lowering = LK_LOWER_KERNEL, .describe = weight_grad_describe};

static void forward_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0], weight = node->inputs[1];
    dx[1] = lk_node_add(x->graph, &weight_grad, (const lk_var[]){dy[0], x}, 2, &node->args,
                        &weight->type, 1);
    dx[0] = lk_node_add(x->graph, &input_grad, (const lk_var[]){dy[0], weight}, 2, &node->args,
                        &x->type, 1);
}

const lk_op_def lk_op_conv_forward = {
    .name = "conv_forward",
    .lowering = LK_LOWER_KERNEL,
    .describe = forward_describe,
    .gradient = forward_gradient,
};

static lk_status read_geometry(const lk_op_call *call, lk_window *window, lk_type *result,
                               lk_shape *weight)
{
    LK_TRY(lk_window_read(call, "kernel", window, result));
    int64_t filters = lk_get_int(call->attrs, "filters");
    *weight = (lk_shape){4, {filters, result->shape.dims[2], window->size[0], window->size[1]}};
    result->shape.dims[2] = filters;
    return LK_OK;
}

static lk_var conv_compose(const lk_op_call *call)
{
    lk_args args = {0};
    lk_type type;
    lk_shape weight;
    lk_status status = read_geometry(call, &args.window, &type, &weight);
    if (status == LK_OK)
        status = lk_check_weight(call, &weight);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var x = lk_channels_last(call->inputs[0]);
    lk_var filters = lk_permute(call->inputs[1], (const uint8_t[]){0, 2, 3, 1});
    lk_var y = lk_node_add(call->graph, &lk_op_conv_forward, (const lk_var[]){x, filters}, 2, &args,
                           &type, 1);
    if (call->input_count > 2)
        y = LK_EACH(ADD, y, call->inputs[2]);
    return lk_channels_first(lk_activate(y, call->attrs));
}

static lk_var conv_layer(const lk_op_call *call)
{
    lk_window window;
    lk_type type;
    lk_shape weight;
    lk_status status = read_geometry(call, &window, &type, &weight);
    return status == LK_OK ? lk_layer_with_weight(call, &weight) : lk_poison(call->graph, status);
}

const lk_op_def lk_op_conv = {
    .name = "conv",
    .doc = "2-D convolution of an image [C, H, W]. `weight` is [filters, C, height, width].",
    .min_inputs = 1,
    .max_inputs = 3,
    .attributes =
        (const lk_option[]){
            {"filters", LK_OPTION_COUNT, NULL, "the number of output channels"},
            {"kernel", LK_OPTION_COUNT, NULL, "its size, or [height, width]", .list_limit = 2},
            {"stride", LK_OPTION_COUNT, "1", "likewise", .list_limit = 2},
            LK_PAD_OPTION,
            {"bias", LK_OPTION_BOOL, "true", "whether it has one"},
            LK_ACTIVATION_OPTION,
            {0},
        },
    .needs_name = true,
    .compose = conv_compose,
    .layer = conv_layer,
};
