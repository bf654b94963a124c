/* A block names a part of a graph, which stays where it is. Its first input is that part's root,
 * and the others say where it ends. */
#include "graph/inference.h"
#include "lockstep/surgery.h"

static lk_var block_compose(const lk_op_call *call)
{
    return call->inputs[0];
}

const lk_op_def lk_op_block = {
    .name = "block",
    .doc = "Of (root, arguments...): the root. All between it and the arguments is described and "
           "printed as one op.",
    .min_inputs = 1,
    .max_inputs = SIZE_MAX,
    .attributes =
        (const lk_option[]){{"kind", LK_OPTION_TEXT, "block", "the name of that op"}, {0}},
    .free_axes = true,
    .compose = block_compose,
};

lk_var lk_block(lk_var root, const lk_var arguments[], size_t count, const char *options)
{
    lk_var *inputs;
    if (lk_poisoned(root))
        return root;
    if (count && !arguments)
        return lk_reject(root->graph, LK_ERR_ARGUMENT, "lk_block: the arguments are NULL");
    if (count == SIZE_MAX || LK_NEW(inputs, count + 1) != LK_OK)
        return lk_reject(root->graph, LK_ERR_NOMEM, "lk_block: there are too many arguments");
    for (size_t i = 0; i <= count; i++)
        inputs[i] = i ? arguments[i - 1] : root;
    lk_var block = lk_apply(lk_op_block.name, inputs, count + 1, options);
    free(inputs);
    return block;
}

lk_var lk_block_root(lk_var block)
{
    if (lk_poisoned(block = lk_settled(block)))
        return block;
    return block->node->op == &lk_op_block
               ? block->node->inputs[0]
               : lk_reject(block->graph, LK_ERR_ARGUMENT, "%s is not a block",
                           lk_var_phrase(block).text);
}
