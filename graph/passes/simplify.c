/* Rewrites that leave every value as it was. */
#include "graph/passes/passes.h"

static bool fold_constants(lk_rewrite *r)
{
    const lk_node *node = r->node;
    const lk_type *type = &node->outputs[0].type;
    bool is_view = node->op->lowering == LK_LOWER_VIEW;
    if (!node->input_count || (!is_view && node->op->lowering != LK_LOWER_MAP))
        return false;
    double values[LK_MAP_MAX_ARGS] = {0};
    for (size_t i = 0; i < node->input_count; i++)
        if (!lk_is_known(r->inputs[i], &values[i]) || r->inputs[i]->type.dtype != type->dtype)
            return false;
    double value = lk_map_evaluate(is_view ? LK_MAP_COPY : node->op->formula, type->dtype, values);
    return lk_replace(r, lk_broadcast(lk_typed_number(r->graph, type->dtype, value), type));
}

static bool drop_factor_of_one(lk_rewrite *r)
{
    const lk_op_def *op = r->node->op;
    bool multiplies = op == &lk_op_formulas[LK_MAP_MULTIPLY];
    for (int i = multiplies ? 0 : 1; (multiplies || op == &lk_op_formulas[LK_MAP_DIVIDE]) && i < 2;
         i++) {
        double value;
        if (lk_is_known(r->inputs[i], &value) && value == 1)
            return lk_replace(r, lk_broadcast(r->inputs[1 - i], &r->node->outputs[0].type));
    }
    return false;
}

/* A view of a view is one, and so is a transpose that moves only axes of size 1. */
static bool prefer_views(lk_rewrite *r)
{
    const lk_node *node = r->node;
    const lk_shape *shape = &node->outputs[0].type.shape;
    if (node->op != &lk_op_view && node->op != &lk_op_permute)
        return false;
    for (int i = 0, last = -1; node->op == &lk_op_permute && i < shape->rank; i++) {
        if (shape->dims[i] == 1)
            continue;
        if (node->args.order[i] < last)
            return false;
        last = node->args.order[i];
    }
    lk_var x = r->inputs[0];
    return lk_replace(
        r, lk_view_as(x->node->op == &lk_op_view ? x->node->inputs[0] : x, &node->outputs[0].type));
}

/* max_pool(relu(x)) is relu(max_pool(x)), gradient and all, and that way the ReLU is much smaller
 * and its input need not be kept. The winners differ only where their gradient is 0. */
static bool pool_before_relu(lk_rewrite *r)
{
    const lk_node *node = r->node;
    if (node->op != &lk_op_pool_forward || r->uses[node->outputs[1].id] || !lk_is_sole_user(r, 0) ||
        r->inputs[0]->node->op != &lk_op_formulas[LK_MAP_RELU])
        return false;
    lk_replace_all(r, lk_node_copy(r->graph, node, r->inputs[0]->node->inputs));
    return lk_replace(r, LK_EACH(RELU, r->outputs[0]));
}

/* The gradients of a value's parts are each padded with zeros, and then added up. Where they do not
 * overlap, one join does it all. */
static bool merge_joins(lk_rewrite *r)
{
    if (r->node->op != &lk_op_formulas[LK_MAP_ADD])
        return false;
    const lk_node *joins[] = {r->inputs[0]->node, r->inputs[1]->node};
    size_t count = joins[0]->input_count + joins[1]->input_count, taken[2] = {0};
    int axis = joins[0]->args.first_axis;
    if (joins[0]->op != &lk_op_join || joins[1]->op != &lk_op_join || count > LK_MAX_PARTS ||
        joins[1]->args.first_axis != axis ||
        !lk_same_extent(&r->inputs[0]->type, &r->inputs[1]->type))
        return false;
    lk_var parts[LK_MAX_PARTS] = {0};
    int64_t firsts[LK_MAX_PARTS] = {0}, end = 0;
    for (size_t i = 0; i < count; i++) {
        int next = taken[0] == joins[0]->input_count ||
                   (taken[1] < joins[1]->input_count &&
                    joins[1]->args.firsts[taken[1]] < joins[0]->args.firsts[taken[0]]);
        firsts[i] = joins[next]->args.firsts[taken[next]];
        parts[i] = joins[next]->inputs[taken[next]++];
        if (firsts[i] < end)
            return false;
        end = firsts[i] + parts[i]->type.shape.dims[axis];
    }
    return lk_replace(r, lk_place_parts(parts, firsts, count, axis, &r->inputs[0]->type.shape));
}

/* A map reads a part from memory. So a sum that is only cut up, as a cell's gates are, is taken
 * part by part, and need not be stored. */
static bool sink_parts(lk_rewrite *r)
{
    if (r->node->op != &lk_op_part)
        return false;
    const lk_node *sum = r->inputs[0]->node;
    int axis = r->node->args.first_axis;
    int64_t first = r->node->args.firsts[0], size = r->node->outputs[0].type.shape.dims[axis];
    if (sum->op != &lk_op_formulas[LK_MAP_ADD] ||
        !lk_same_extent(&sum->inputs[0]->type, &sum->inputs[1]->type) ||
        (int64_t)r->uses[r->node->inputs[0]->id] * size > r->inputs[0]->type.shape.dims[axis])
        return false;
    return lk_replace(r, LK_EACH(ADD, lk_part(sum->inputs[0], axis, first, size),
                                 lk_part(sum->inputs[1], axis, first, size)));
}

bool lk_simplify(lk_rewrite *r)
{
    return fold_constants(r) || drop_factor_of_one(r) || prefer_views(r) || pool_before_relu(r) ||
           merge_joins(r) || sink_parts(r);
}
