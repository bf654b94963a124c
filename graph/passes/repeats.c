/* Computes once what the graph asks for twice. */
#include "graph/passes/passes.h"

/* All that a primitive's value depends on, with no padding. */
typedef struct identity {
    const lk_op_def *op;
    const lk_node *origin;
    lk_var inputs[LK_MAX_PRIMITIVE_INPUTS];
    lk_args args;
    int64_t dtype, rows, rank, dims[LK_MAX_RANK];
} identity;

bool lk_merge_repeats(lk_rewrite *r)
{
    const lk_node *node = r->node;
    const lk_type *type = &node->outputs[0].type;
    if (node->op->lowering == LK_NOT_PRIMITIVE)
        return false;
    identity wanted = {node->op,    node->origin, .args = node->args,
                       type->dtype, type->rows,   type->shape.rank};
    for (size_t i = 0; i < node->input_count; i++)
        wanted.inputs[i] = r->inputs[i];
    for (int i = 0; i < type->shape.rank; i++)
        wanted.dims[i] = type->shape.dims[i];
    lk_var found = lk_table_get(r->memory, &wanted, sizeof wanted);
    if (found)
        return lk_replace_all(r, found);

    lk_var copy = lk_node_copy(r->graph, node, r->inputs);
    identity *key = NULL;
    if (LK_RESERVE(r->keys, r->keys.count + 1) != LK_OK || LK_NEW(key, 1) != LK_OK)
        return lk_replace_all(r, lk_poison(r->graph, LK_ERR_NOMEM));
    *key = wanted;
    r->keys.items[r->keys.count++] = key;
    lk_status status = lk_table_put(r->memory, key, sizeof *key, copy);
    return lk_replace_all(r, status == LK_OK ? copy : lk_poison(r->graph, status));
}
