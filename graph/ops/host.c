#include "graph/ops/host.h"

lk_var lk_on_host(const lk_op_call *call, const lk_op_def *op, const lk_var inputs[], size_t count,
                  const lk_args *args, const lk_type types[], size_t output_count, lk_var outputs[])
{
    lk_args own = args ? *args : (lk_args){0};
    lk_var listed[LK_MAX_PRIMITIVE_INPUTS] = {0};
    own.owner = call->node;
    for (size_t i = 0; i < count; i++)
        listed[i] = own.stepwise ? inputs[i] : lk_unpack(inputs[i]);
    lk_var first = lk_host_node(op, listed, count, &own, types, output_count);
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = own.stepwise ? lk_sibling(first, i) : lk_pack(lk_sibling(first, i));
    return outputs[0];
}
