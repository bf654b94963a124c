/* The basic and the bottleneck block of a residual network, as a layer made of layers. */
#include "graph/ops/sublayer.h"

#include <inttypes.h>

static lk_var convolved(const lk_op_call *call, lk_var x, const char *suffix, int64_t filters,
                        int kernel, int64_t stride)
{
    lk_phrase options =
        lk_phrase_of("filters: %" PRId64 ", kernel: %d, stride: %" PRId64 ", pad: %d, bias: false",
                     filters, kernel, stride, kernel / 2);
    return lk_sublayer(call, "conv", suffix, options.text, &x, 1);
}

static lk_var normalized(const lk_op_call *call, lk_var x, const char *suffix, const char *options)
{
    return lk_sublayer(call, "batch_norm", suffix, options, &x, 1);
}

static lk_var branch(const lk_op_call *call, lk_var x, int64_t filters, int64_t stride)
{
    static const char relu[] = "activation: relu";
    int64_t narrow = lk_get_int(call->attrs, "bottleneck");
    if (!narrow) {
        x = normalized(call, convolved(call, x, ".conv1", filters, 3, stride), ".bn1", relu);
        return normalized(call, convolved(call, x, ".conv2", filters, 3, 1), ".bn2", NULL);
    }
    x = normalized(call, convolved(call, x, ".conv1", narrow, 1, 1), ".bn1", relu);
    x = normalized(call, convolved(call, x, ".conv2", narrow, 3, stride), ".bn2", relu);
    return normalized(call, convolved(call, x, ".conv3", filters, 1, 1), ".bn3", NULL);
}

static lk_var residual_layer(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int64_t filters = lk_get_int(call->attrs, "filters"),
            stride = lk_get_int(call->attrs, "stride");
    lk_var y = branch(call, x, filters, stride);
    if (lk_poisoned(y))
        return y;
    if (stride != 1 || !lk_same_extent(&x->type, &y->type))
        x = normalized(call, convolved(call, x, ".downsample.0", filters, 1, stride),
                       ".downsample.1", NULL);
    y = lk_sublayer(call, "add", ".sum", NULL, (const lk_var[]){y, x}, 2);
    return lk_sublayer(call, "relu", "", NULL, &y, 1);
}

const lk_op_def lk_op_residual_block = {
    .name = "residual_block",
    .doc = "relu(bn2(conv2(relu(bn1(conv1(x))))) + x), with 3x3 convolutions without bias. Where "
           "the shape changes, x passes through a 1x1 convolution and batch normalisation, "
           "`downsample.0` and `downsample.1`. The names are torchvision's.",
    .min_inputs = 1,
    .max_inputs = 1,
    .attributes =
        (const lk_option[]){
            {"filters", LK_OPTION_COUNT, NULL, "the number of output channels"},
            {"stride", LK_OPTION_COUNT, "1", "of the first 3x3 convolution"},
            {"bottleneck", LK_OPTION_COUNT, "null",
             "makes it ResNet-50's block: 1x1 down to so many channels, 3x3, and 1x1 as `conv3`"},
            {0},
        },
    .needs_name = true,
    .layer = residual_layer,
};
