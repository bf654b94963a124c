/* The basic block of a residual network, as a layer made of layers. */
#include "graph/ops/sublayer.h"

#include <inttypes.h>

static lk_var convolved(const lk_op_call *call, lk_var x, const char *suffix, int kernel,
                        int64_t stride)
{
    lk_phrase options =
        lk_phrase_of("filters: %" PRId64 ", kernel: %d, stride: %" PRId64 ", pad: %d, bias: false",
                     lk_get_int(call->attrs, "filters"), kernel, stride, kernel / 2);
    return lk_sublayer(call, "conv", suffix, options.text, &x, 1);
}

static lk_var normalized(const lk_op_call *call, lk_var x, const char *suffix, const char *options)
{
    return lk_sublayer(call, "batch_norm", suffix, options, &x, 1);
}

static lk_var residual_layer(const lk_op_call *call)
{
    lk_var x = call->inputs[0];
    int64_t stride = lk_get_int(call->attrs, "stride");
    lk_var y =
        normalized(call, convolved(call, x, ".conv1", 3, stride), ".bn1", "activation: relu");
    y = normalized(call, convolved(call, y, ".conv2", 3, 1), ".bn2", NULL);
    if (lk_poisoned(y))
        return y;
    if (stride != 1 || !lk_same_extent(&x->type, &y->type))
        x = normalized(call, convolved(call, x, ".downsample.0", 1, stride), ".downsample.1", NULL);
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
            {"stride", LK_OPTION_COUNT, "1", "of the first convolution"},
            {0},
        },
    .needs_name = true,
    .layer = residual_layer,
};
