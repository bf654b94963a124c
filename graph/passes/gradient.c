/* Gradients as graph. lk_gradients() leaves one node, of (y, x...), with an output for each x. The
 * pass replaces it by reverse-mode differentiation of the primitives under y. */
#include "graph/passes/passes.h"

const lk_op_def lk_op_gradient = {.name = "gradient"};

static lk_status check_request(const lk_var inputs[], size_t count)
{
    LK_TRY(lk_vars_check(inputs, count));
    for (size_t i = 0; i < count; i++) {
        if (!lk_dtype_is_real(inputs[i]->type.dtype))
            return lk_fail(LK_ERR_SHAPE, "%s is %s, and has no gradient",
                           lk_var_phrase(inputs[i]).text, lk_dtype_name(inputs[i]->type.dtype));
        if (i && inputs[i]->node->op->lowering != LK_LOWER_LEAF)
            return lk_fail(LK_ERR_ARGUMENT,
                           "gradients are of inputs and parameters, and %s is neither",
                           lk_var_phrase(inputs[i]).text);
    }
    return LK_OK;
}

static lk_var add_request(lk_var y, const lk_var wrt[], size_t count)
{
    lk_var *inputs = NULL, first = NULL;
    lk_type *types = NULL;
    lk_status status = LK_NEW(inputs, count + 1);
    if (status == LK_OK)
        status = LK_NEW(types, count);
    if (status == LK_OK) {
        inputs[0] = y;
        memcpy(inputs + 1, wrt, count * sizeof(lk_var));
        status = check_request(inputs, count + 1);
    }
    if (status == LK_OK) {
        for (size_t i = 0; i < count; i++)
            types[i] = wrt[i]->type;
        first = lk_node_add(y->graph, &lk_op_gradient, inputs, count + 1, NULL, types, count);
    }
    free(inputs);
    free(types);
    return status == LK_OK ? first : lk_poison(y ? y->graph : NULL, status);
}

lk_status lk_gradients(lk_var y, const lk_var wrt[], size_t count, lk_var gradients[])
{
    if (!count)
        return lk_var_status(y);
    if (!gradients)
        return lk_fail(LK_ERR_ARGUMENT, "lk_gradients: gradients is NULL");
    lk_var first =
        wrt ? add_request(y, wrt, count)
            : lk_reject(y ? y->graph : NULL, LK_ERR_ARGUMENT, "lk_gradients: wrt is NULL");
    for (size_t i = 0; i < count; i++)
        gradients[i] = lk_sibling(first, i);
    return lk_var_status(first);
}

/* What is known of each variable up to y. */
typedef struct adjoint {
    bool active; /* it depends on some x, smoothly */
    lk_var gradient;
} adjoint;

static void mark_active(const lk_graph *graph, size_t node_count, adjoint adjoints[])
{
    for (size_t n = 0; n < node_count; n++) {
        const lk_node *node = graph->nodes.items[n];
        bool active = false;
        for (size_t i = 0; node->op != &lk_op_stop_gradient && i < node->input_count; i++)
            active = active || adjoints[node->inputs[i]->id].active;
        for (size_t i = 0; active && i < node->output_count; i++)
            adjoints[node->outputs[i].id].active = lk_dtype_is_real(node->outputs[i].type.dtype);
    }
}

static lk_status pass_back(const lk_node *node, adjoint adjoints[])
{
    lk_var dy[LK_MAX_PRIMITIVE_OUTPUTS] = {0}, dx[LK_MAX_PRIMITIVE_INPUTS] = {0};
    bool reached = false;
    for (size_t i = 0; i < node->output_count; i++)
        reached |= (dy[i] = adjoints[node->outputs[i].id].gradient) != NULL;
    if (!reached || !node->input_count)
        return LK_OK;
    if (!node->op->gradient)
        return lk_fail(LK_ERR_ARGUMENT, "a gradient cannot be differentiated again through %s",
                       node->op->name);
    node->op->gradient(node, dy, dx);
    for (size_t i = 0; i < node->input_count; i++) {
        adjoint *input = &adjoints[node->inputs[i]->id];
        if (!dx[i] || !input->active)
            continue;
        lk_var part = lk_sum_to(dx[i], &node->inputs[i]->type);
        input->gradient = input->gradient ? LK_EACH(ADD, input->gradient, part) : part;
        LK_TRY(lk_var_status(input->gradient));
    }
    return LK_OK;
}

bool lk_differentiate(lk_rewrite *r)
{
    if (r->node->op != &lk_op_gradient)
        return false;
    lk_var y = r->inputs[0];
    const lk_var *wrt = r->inputs + 1;
    size_t node_count = y->node->id + 1;
    adjoint *adjoints;
    if (LK_NEW(adjoints, r->graph->variable_count) != LK_OK)
        return lk_replace_all(r, lk_poison(r->graph, LK_ERR_NOMEM));
    for (size_t i = 0; i < r->node->output_count; i++)
        adjoints[wrt[i]->id].active = true;
    mark_active(r->graph, node_count, adjoints);
    if (adjoints[y->id].active)
        adjoints[y->id].gradient = lk_broadcast(lk_number(y, 1), &y->type);

    lk_status status = LK_OK;
    for (size_t n = node_count; status == LK_OK && n-- > 0;)
        status = pass_back(r->graph->nodes.items[n], adjoints);
    for (size_t i = 0; status == LK_OK && i < r->node->output_count; i++) {
        lk_var found = adjoints[wrt[i]->id].gradient;
        r->outputs[i] = found ? found : lk_broadcast(lk_number(wrt[i], 0), &wrt[i]->type);
    }
    free(adjoints);
    return status == LK_OK || lk_replace_all(r, lk_poison(r->graph, status));
}
