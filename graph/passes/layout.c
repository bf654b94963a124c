/* Moves transposes down through element-wise ops, until they meet their inverses and cancel. */
#include "graph/passes/passes.h"

static bool is_transpose(lk_var x)
{
    return !lk_poisoned(x) && x->node->op == &lk_op_permute;
}

/* lk_permute(), merged with a transpose that made `x`. */
static lk_var permute_once(lk_var x, const uint8_t order[])
{
    if (!is_transpose(x))
        return lk_permute(x, order);
    uint8_t both[LK_MAX_RANK] = {0};
    for (int i = 0; i < x->type.shape.rank; i++)
        both[i] = x->node->args.order[order[i]];
    return lk_permute(x->node->inputs[0], both);
}

/* An operand as it would be before the transpose. A scalar needs no change. */
static lk_var untransposed(lk_var x, int rank, const uint8_t inverse[])
{
    const lk_shape *shape = &x->type.shape;
    if (shape->rank == 0)
        return x;
    lk_shape full = {.rank = rank};
    for (int i = 0, missing = rank - shape->rank; i < rank; i++)
        full.dims[i] = i < missing ? 1 : shape->dims[i - missing];
    return permute_once(lk_reshape(x, &full), inverse);
}

static bool sink_below(lk_rewrite *r, const lk_node *transpose)
{
    const lk_node *node = r->node;
    const lk_type *before = &transpose->inputs[0]->type;
    uint8_t inverse[LK_MAX_RANK];
    lk_invert_order(before->shape.rank, transpose->args.order, inverse);
    lk_var operands[LK_MAX_PRIMITIVE_INPUTS];
    for (size_t i = 0; i < node->input_count; i++)
        operands[i] = untransposed(r->inputs[i], before->shape.rank, inverse);
    lk_type type = {node->outputs[0].type.dtype, before->rows, before->shape};
    lk_var result =
        lk_node_add(r->graph, node->op, operands, node->input_count, &node->args, &type, 1);
    return lk_replace(r, lk_permute(result, transpose->args.order));
}

bool lk_sink_transposes(lk_rewrite *r)
{
    const lk_node *node = r->node;
    if (node->op == &lk_op_permute)
        return lk_replace(r, permute_once(r->inputs[0], node->args.order));
    /* Normalisation is tied to the last axis. */
    if (node->op->lowering != LK_LOWER_MAP || node->op->formula == LK_MAP_NORMALIZE)
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (is_transpose(r->inputs[i]) &&
            lk_same_extent(&r->inputs[i]->type, &node->outputs[0].type))
            return sink_below(r, r->inputs[i]->node);
    return false;
}
