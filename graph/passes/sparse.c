/* A product with a sparse input reads, and its gradient writes, only the rows that the input names.
 * A loss reads only its label's entries. This runs after differentiation, so the input itself can
 * still have a gradient. */
#include "graph/ops/move.h"
#include "graph/ops/rowwise.h"
#include "graph/passes/passes.h"

/* The relation of the sparse input that `x` is, or NULL. */
static const lk_relation *entries_of(lk_var x)
{
    lk_var stored = x->node->op == &lk_op_view ? x->node->inputs[0] : x;
    bool fits = stored->node->op == &lk_op_expand && stored->type.rows == x->type.rows &&
                x->type.shape.rank == 1;
    return fits ? &stored->node->args.relation : NULL;
}

static lk_var transposed(lk_var matrix)
{
    return lk_permute(matrix, (const uint8_t[]){1, 0});
}

/* x dense, or with `back` x' dense, by way of the rows that x touches. */
static lk_var product(const lk_relation *entries, lk_var dense, int64_t columns, bool back)
{
    lk_side touched = {LK_FLAT, entries->along};
    lk_relation pick = {LK_TOUCHED, touched, entries->from, entries->along, .transposed = back};
    lk_relation weigh = {LK_TOUCHED_ENTRIES, entries->to, touched, entries->along,
                         .transposed = back};
    lk_shape row = {1, {columns}};
    lk_var rows = lk_move(dense, back ? weigh : pick, entries->along, &row);
    return back ? lk_move(rows, pick, 0, &(lk_shape){2, {entries->from.dim, columns}})
                : lk_move(rows, weigh, entries->to.dim, &row);
}

/* Only while a placeholder is open can the next node be on a cycle. */
static bool may_be_on_cycle(const lk_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->op == &lk_op_placeholder && !graph->nodes.items[n]->target)
            return true;
    return false;
}

static bool loss_of_entries(lk_rewrite *r)
{
    const lk_node *node = r->node;
    const lk_relation *entries = entries_of(r->inputs[1]);
    if (!entries || may_be_on_cycle(r->graph))
        return false;
    lk_args args = node->args;
    args.relation = *entries;
    const lk_type types[] = {node->outputs[0].type, r->inputs[0]->type};
    return lk_replace_all(
        r, lk_node_add(r->graph, node->op, r->inputs, 1, &args, types, node->output_count));
}

bool lk_keep_sparse(lk_rewrite *r)
{
    if (r->node->op == &lk_op_softmax_loss || r->node->op == &lk_op_wrong_class)
        return loss_of_entries(r);
    if (r->node->op != &lk_op_matmul)
        return false;
    lk_var a = r->inputs[0], b = r->inputs[1];
    bool ta = r->node->args.transpose_a, tb = r->node->args.transpose_b;
    const lk_shape *result = &r->node->outputs[0].type.shape;
    if (entries_of(a) && !ta && !b->type.rows)
        return lk_replace(r,
                          product(entries_of(a), tb ? transposed(b) : b, result->dims[0], false));
    if (!ta || tb || a->type.rows != b->type.rows)
        return false;
    if (entries_of(a))
        return lk_replace(r, product(entries_of(a), b, result->dims[1], true));
    return entries_of(b) &&
           lk_replace(r, transposed(product(entries_of(b), a, result->dims[0], true)));
}
