/* The basic block of a residual network, as a layer made of layers. */
#include "graph/build.h"

#include <inttypes.h>

static lk_var part(const lk_op_call *call, const lk_op_def *op, const char *suffix,
                   const char *options, const lk_var inputs[], size_t count)
{
    lk_attr *attrs = NULL;
    char *name = lk_format("%s%s", call->name, suffix);
    lk_status status = name ? lk_options_parse(options, &attrs) : LK_ERR_NOMEM;
    lk_var result = status == LK_OK ? lk_op_apply(call->graph, op, name, attrs, inputs, count)
                                    : lk_poison(call->graph, status);
    free(name);
    return result;
}

static lk_var convolved(const lk_op_call *call, lk_var x, const char *suffix, int kernel,
                        int64_t stride)
{
    lk_phrase options =
        lk_phrase_of("filters: %" PRId64 ", kernel: %d, stride: %" PRId64 ", pad: %d, bias: false",
                     lk_get_int(call->attrs, "filters"), kernel, stride, kernel / 2);
    return part(call, &lk_op_conv, suffix, options.text, &x, 1);
}

static lk_var normalized(const lk_op_call *call, lk_var x, const char *suffix, const char *options)
{
    return part(call, &lk_op_batch_norm, suffix, options, &x, 1);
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
    y = part(call, &lk_op_add, ".sum", NULL, (const lk_var[]){y, x}, 2);
    return part(call, &lk_op_formulas[LK_MAP_RELU], "", NULL, &y, 1);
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
