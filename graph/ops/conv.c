/* Convolution, and its transpose. The primitives are channels-last; the layout pass cancels the
 * transposes between neighbouring layers. */
#include "graph/ops/conv.h"

#include "device/sizes.h"

#include <inttypes.h>

static void describe(lk_kernel_kind kind, const lk_node *node, const lk_type *x, const lk_type *y,
                     const lk_shape *weight, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_window_describe(kind, node, x, y, sizes, desc);
    desc->sliding.groups = desc->sliding.channels / weight->dims[weight->rank - 1];
    desc->rectified = node->input_count > 2U + node->args.epilogue.bias;
}

static void forward_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    describe(LK_KERNEL_CONV, node, &node->inputs[0]->type, &node->outputs[0].type,
             &node->inputs[1]->type.shape, sizes, desc);
    desc->moments = node->output_count > 1;
}

static void input_grad_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    describe(LK_KERNEL_CONV_INPUT_GRAD, node, &node->outputs[0].type, &node->inputs[0]->type,
             &node->inputs[1]->type.shape, sizes, desc);
}

static void weight_grad_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    describe(LK_KERNEL_CONV_WEIGHT_GRAD, node, &node->inputs[1]->type, &node->inputs[0]->type,
             &node->outputs[0].type.shape, sizes, desc);
}

static const lk_op_def weight_grad = {
    .name = "conv_weight_grad", .lowering = LK_LOWER_KERNEL, .describe = weight_grad_describe};

/* Each direction is the other's gradient. */
static void convolution_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var x = node->inputs[0], weight = node->inputs[1];
    bool forward = node->op == &lk_op_conv_forward;
    const lk_var factors[] = {forward ? dy[0] : x, forward ? x : dy[0]};
    dx[1] = lk_node_add(x->graph, &weight_grad, factors, 2, &node->args, &weight->type, 1);
    dx[0] = lk_convolve(dy[0], weight, &node->args.window, forward, &x->type);
}

static const lk_op_def input_grad = {
    .name = "conv_input_grad",
    .lowering = LK_LOWER_KERNEL,
    .describe = input_grad_describe,
    .gradient = convolution_gradient,
};

const lk_op_def lk_op_conv_forward = {
    .name = "conv_forward",
    .lowering = LK_LOWER_KERNEL,
    .describe = forward_describe,
    .gradient = convolution_gradient,
};

lk_var lk_convolve(lk_var x, lk_var weight, const lk_window *window, bool transposed,
                   const lk_type *result)
{
    if (lk_poisoned(x))
        return x;
    return lk_node_add(x->graph, transposed ? &input_grad : &lk_op_conv_forward,
                       (const lk_var[]){x, weight}, 2, &(lk_args){.window = *window}, result, 1);
}

static bool shares_all(const lk_convolution *conv)
{
    return conv->shared[0] && conv->shared[1] && conv->shared[2];
}

static lk_status read_convolution(const lk_op_call *call, lk_convolution *conv)
{
    lk_var x = call->inputs[0];
    lk_geometry *geometry = &conv->geometry;
    conv->transposed = call->op == &lk_op_conv_transpose;
    LK_TRY(conv->transposed ? lk_geometry_read_transposed(call, x, geometry)
                            : lk_geometry_read(call, x, "kernel", geometry));
    LK_TRY(lk_read_per_axis(call->attrs, "shared", geometry->axes, 1, conv->shared));
    int64_t from = x->type.shape.dims[0], to = lk_get_int(call->attrs, "filters");
    conv->channels = conv->transposed ? to : from;
    conv->filters = conv->transposed ? from : to;
    conv->groups =
        lk_text_is(call->attrs, "groups", "depthwise") ? from : lk_get_int(call->attrs, "groups");
    if (from % conv->groups || to % conv->groups)
        return lk_fail(LK_ERR_SHAPE,
                       "%" PRId64 " groups must divide both the channels of %s and the %" PRId64
                       " filters",
                       conv->groups, lk_var_phrase(x).text, to);
    for (int axis = 0; !shares_all(conv) && axis < LK_WINDOW_AXES; axis++)
        if (geometry->window.size[axis] > LK_MAX_UNSHARED_KERNEL)
            return lk_fail(LK_ERR_SHAPE, "a kernel that is not shared may be at most %d wide",
                           LK_MAX_UNSHARED_KERNEL);
    return LK_OK;
}

static lk_shape weight_shape(const lk_convolution *conv)
{
    const lk_geometry *geometry = &conv->geometry;
    lk_shape shape = {0};
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++)
        if (!conv->shared[axis])
            shape.dims[shape.rank++] = geometry->out[axis];
    shape.dims[shape.rank++] = conv->filters;
    shape.dims[shape.rank++] = conv->channels / conv->groups;
    for (int axis = LK_WINDOW_AXES - geometry->axes; axis < LK_WINDOW_AXES; axis++)
        shape.dims[shape.rank++] = geometry->window.size[axis];
    return shape;
}

static lk_status check_parameters(const lk_op_call *call, const lk_convolution *conv)
{
    bool biased = lk_get_int(call->attrs, "bias");
    lk_shape weight = weight_shape(conv), bias = lk_get_shape(call->attrs, "filters");
    if (call->input_count != 2U + biased)
        return lk_fail(LK_ERR_ARGUMENT, "%s takes one input, or that and its weight%s, but has %zu",
                       call->op->name, biased ? " and bias" : "", call->input_count);
    LK_TRY(lk_check_operand(call, 1, "weight", &weight));
    return biased ? lk_check_operand(call, 2, "bias", &bias) : LK_OK;
}

static lk_var convolve_shared(const lk_convolution *conv, lk_var x, lk_var weight)
{
    const lk_geometry *geometry = &conv->geometry;
    uint8_t channels_last[LK_MAX_RANK] = {0, 2, 3, 4};
    channels_last[1 + geometry->axes] = 1;
    lk_type type = conv->transposed
                       ? lk_image_type(x, geometry->axes, geometry->in, conv->channels)
                       : lk_image_type(x, geometry->axes, geometry->out, conv->filters);
    return lk_convolve(x, lk_permute(weight, channels_last), &geometry->window, conv->transposed,
                       &type);
}

static lk_var conv_compose(const lk_op_call *call)
{
    lk_convolution conv = {0};
    lk_status status = read_convolution(call, &conv);
    if (status == LK_OK)
        status = check_parameters(call, &conv);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_var y = lk_channels_last(call->inputs[0]);
    if (lk_poisoned(y))
        return y;
    y = (shares_all(&conv) ? convolve_shared : lk_convolve_unshared)(&conv, y, call->inputs[1]);
    if (call->input_count > 2)
        y = LK_EACH(ADD, y, call->inputs[2]);
    return lk_channels_first(lk_activate(y, call->attrs));
}

/* The weights of each position start as a shared kernel would. */
static lk_phrase start_of(const lk_convolution *conv)
{
    int64_t taps = lk_cell_count(conv->geometry.window.size);
    return shares_all(conv)
               ? lk_phrase_of("glorot_uniform")
               : lk_phrase_of("{init: glorot_uniform, fan_in: %" PRId64 ", fan_out: %" PRId64 "}",
                              lk_size_mul(taps, conv->channels / conv->groups),
                              lk_size_mul(taps, conv->filters));
}

static lk_var conv_layer(const lk_op_call *call)
{
    lk_convolution conv = {0};
    lk_status status = read_convolution(call, &conv);
    if (status != LK_OK)
        return lk_poison(call->graph, status);
    lk_shape weight = weight_shape(&conv), bias = lk_get_shape(call->attrs, "filters");
    lk_var inputs[3] = {call->inputs[0],
                        lk_layer_parameter(call, "weight", &weight, start_of(&conv).text, true)};
    bool biased = lk_get_int(call->attrs, "bias");
    if (biased)
        inputs[2] = lk_layer_parameter(call, "bias", &bias, "0", true);
    return lk_op_add_whole(call, inputs, 2U + biased);
}

#define CONVOLUTION_OPTIONS                                                                     \
    {"filters", LK_OPTION_COUNT, NULL, "the number of output channels"},                        \
        {"kernel", LK_OPTION_COUNT, NULL, "its size, or a size for each axis", LK_PER_AXIS},    \
        {"stride", LK_OPTION_COUNT, "1", "likewise", LK_PER_AXIS},                              \
        {"dilation", LK_OPTION_COUNT, "1", "the step between its taps", LK_PER_AXIS},           \
        LK_PAD_OPTIONS,                                                                         \
        {"groups", LK_OPTION_COUNT, "1",                                                        \
         "each sees only its own channels; the word means C of them", "depthwise"},             \
        {"shared", LK_OPTION_BOOL, "true", "whether the positions along an axis share weights", \
         LK_PER_AXIS},                                                                          \
        {"bias", LK_OPTION_BOOL, "true", "whether it has one"}, LK_ACTIVATION_OPTION,           \
        LK_INIT_OPTIONS

const lk_op_def lk_op_conv = {
    .name = "conv",
    .doc = "The convolution of an image [C, W], [C, H, W] or [C, D, H, W]. `weight` is [filters, C "
           "/ groups, kernel...], after the result's size along each axis that is not `shared`. "
           "`bias` is [filters].",
    .min_inputs = 1,
    .max_inputs = 3,
    .attributes = (const lk_option[]){CONVOLUTION_OPTIONS, {0}},
    .needs_name = true,
    .compose = conv_compose,
    .layer = conv_layer,
};

const lk_op_def lk_op_conv_transpose = {
    .name = "conv_transpose",
    .doc = "The transpose of the `conv` with these attributes. A size N becomes (N - 1) stride + "
           "(kernel - 1) dilation + 1, less the padding; with `same` N stride, and with `auto` (N "
           "- 1) stride + 1. `weight` is [C, filters / groups, kernel...], after the input's size "
           "along each axis that is not `shared`. `bias` is [filters].",
    .min_inputs = 1,
    .max_inputs = 3,
    .attributes =
        (const lk_option[]){
            CONVOLUTION_OPTIONS,
            {"output_pad", LK_OPTION_WHOLE, "0", "added to the result's size; below the stride",
             LK_PER_AXIS},
            {"output_size", LK_OPTION_COUNT, "null", "or that size itself", LK_PER_AXIS},
            {0},
        },
    .needs_name = true,
    .compose = conv_compose,
    .layer = conv_layer,
};
