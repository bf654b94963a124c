/* Runs after differentiation, so that a value which the backward pass needs has a second user, and
 * is left alone. */
#include "graph/passes/passes.h"

/* The product that is input `index`, if it is the node's alone and has no ReLU yet. */
static const lk_node *open_product(const lk_rewrite *r, size_t index)
{
    const lk_node *product = r->inputs[index]->node;
    bool fits = (product->op == &lk_op_matmul || product->op == &lk_op_conv_forward) &&
                !product->args.epilogue.relu && lk_is_sole_user(r, index);
    return fits ? product : NULL;
}

static bool is_bias_of(lk_var bias, const lk_type *product)
{
    lk_type vector = {.shape = {1, {product->shape.dims[product->shape.rank - 1]}}};
    return lk_same_extent(&bias->type, &vector);
}

static bool extend(lk_rewrite *r, const lk_node *product, lk_var bias, bool relu)
{
    lk_args args = product->args;
    args.epilogue = (lk_epilogue){bias != NULL, relu};
    const lk_var inputs[] = {product->inputs[0], product->inputs[1], bias};
    lk_var fused = lk_node_add(r->graph, product->op, inputs, bias ? 3 : 2, &args,
                               &product->outputs[0].type, 1);
    if (!lk_poisoned(fused))
        fused->node->source = product->source; /* whose work it mostly is */
    return lk_replace(r, fused);
}

bool lk_fuse_epilogues(lk_rewrite *r)
{
    const lk_node *product;
    if (r->node->op == &lk_op_formulas[LK_MAP_RELU] && (product = open_product(r, 0)))
        return extend(r, product, product->args.epilogue.bias ? product->inputs[2] : NULL, true);
    for (size_t i = 0; r->node->op == &lk_op_formulas[LK_MAP_ADD] && i < 2; i++)
        if ((product = open_product(r, i)) && !product->args.epilogue.bias &&
            is_bias_of(r->inputs[1 - i], &product->outputs[0].type))
            return extend(r, product, r->inputs[1 - i], false);
    return false;
}
