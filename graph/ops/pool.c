/* Pooling. */
#include "graph/ops/window.h"

static void forward_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_window_describe(LK_KERNEL_MAX_POOL, node, &node->inputs[0]->type, &node->outputs[0].type,
                       sizes, desc);
}

static void backward_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_window_describe(LK_KERNEL_MAX_POOL_GRAD, node, &node->outputs[0].type,
                       &node->inputs[0]->type, sizes, desc);
}

static const lk_op_def backward = {
    .name = "max_pool_grad", .lowering = LK_LOWER_KERNEL, .describe = backward_describe};

/* It reads only the winners, so the large input need not be kept. */
static void forward_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0], winners = lk_output(node, 1);
    dx[0] = lk_node_add(x->graph, &backward, (const lk_var[]){dy[0], winners}, 2, &node->args,
                        &x->type, 1);
}

const lk_op_def lk_op_pool_forward = {
    .name = "max_pool_forward",
    .lowering = LK_LOWER_KERNEL,
    .describe = forward_describe,
    .gradient = forward_gradient,
};

static lk_var max_pool_compose(const lk_op_call *call)
{
    lk_args args = {0};
    lk_type types[2];
    lk_status status = lk_window_read(call, "window", &args.window, &types[0]);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    const lk_window *window = &args.window;
    if (window->pad_after[0] >= window->size[0] || window->pad_after[1] >= window->size[1])
        return lk_reject(call->graph, LK_ERR_SHAPE, "'pad' is %s, but must be less than the window",
                         lk_attr_phrase(lk_attr_get(call->attrs, "pad")).text);
    types[1] = (lk_type){LK_INT32, types[0].rows, types[0].shape};
    lk_var x = lk_channels_last(call->inputs[0]);
    return lk_channels_first(lk_node_add(call->graph, &lk_op_pool_forward, &x, 1, &args, types, 2));
}

const lk_op_def lk_op_max_pool = {
    .name = "max_pool",
    .doc = "The maximum of each window of an image [C, H, W]. The first one gets the gradient.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){
            {"window", LK_OPTION_COUNT, NULL, "its size, or [height, width]", .list_limit = 2},
            {"stride", LK_OPTION_COUNT, "null", "by default the window", .list_limit = 2},
            LK_PAD_OPTION,
            {0},
        },
    .compose = max_pool_compose,
};

static lk_var global_average_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    const lk_shape *shape = &x->type.shape;
    if (shape->rank < 2)
        return lk_reject(
            call->graph, LK_ERR_SHAPE,
            "%s has no axes after its channels to average; put it before any dense layer",
            lk_var_phrase(x).text);
    lk_axes cells = (1U << (shape->rank - 1)) - 1;
    int64_t count = lk_shape_count(shape) / shape->dims[0];
    lk_var sums = lk_drop_axes(lk_reduce_axes(lk_channels_last(x), LK_REDUCE_SUM, cells), cells);
    return LK_EACH(DIVIDE, sums, lk_number(sums, (double)count));
}

const lk_op_def lk_op_global_average_pool = {
    .name = "global_average_pool",
    .doc = "The mean of each channel: [C, ...] gives [C].",
    .min_inputs = 1,
    .max_inputs = 1,
    .compose = global_average_compose,
};
