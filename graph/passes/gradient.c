/* Gradients as graph. lk_gradients() leaves one node, of (y, x...), with an output for each x. The
 * pass replaces it by reverse-mode differentiation of the primitives under y.
 *
 * A placeholder's gradient is needed at its target before it is known. So another placeholder
 * stands for it, and the gradient of a cycle is a cycle. */
#include "graph/cycles.h"
#include "graph/ops/delay.h"
#include "graph/passes/passes.h"

const lk_op_def lk_op_gradient = {.name = "gradient"};

/* The pass meets the request after all that it differentiates, so no target may come later. */
static lk_status check_closed(lk_var y)
{
    size_t *uses;
    LK_TRY(lk_graph_count_uses(y->graph, &y, 1, &uses));
    lk_status status = LK_OK;
    for (size_t n = 0; status == LK_OK && n < y->graph->nodes.count; n++)
        if (lk_node_is_live(y->graph->nodes.items[n], uses))
            status = lk_check_closed(y->graph->nodes.items[n]);
    free(uses);
    return status;
}

static lk_status check_request(const lk_var inputs[], size_t count)
{
    LK_TRY(lk_vars_check(inputs, count));
    LK_TRY(check_closed(inputs[0]));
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

/* What is known of each variable. */
typedef struct adjoint {
    bool active;  /* it depends on some x, smoothly */
    bool reached; /* y depends on it, likewise */
    lk_var gradient;
    lk_var promise; /* of a placeholder: what stands for its gradient */
} adjoint;

/* A node's inputs, or a placeholder's target. */
static const lk_var *edges_of(const lk_node *node, size_t *count)
{
    *count = node->op == &lk_op_stop_gradient ? 0 : node->target ? 1 : node->input_count;
    return node->target ? &node->target : node->inputs;
}

/* These two return whether they learned something: round a cycle, it takes several sweeps. */
static bool mark_active(const lk_graph *graph, adjoint adjoints[])
{
    bool again = false;
    for (size_t n = 0, count; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        const lk_var *edges = edges_of(node, &count);
        bool active = false;
        for (size_t i = 0; i < count; i++)
            active = active || adjoints[edges[i]->id].active;
        for (size_t i = 0; active && i < node->output_count; i++) {
            adjoint *own = &adjoints[node->outputs[i].id];
            again = again || (!own->active && lk_dtype_is_real(node->outputs[i].type.dtype));
            own->active = lk_dtype_is_real(node->outputs[i].type.dtype);
        }
    }
    return again;
}

static bool mark_reached(const lk_graph *graph, adjoint adjoints[])
{
    bool again = false;
    for (size_t n = graph->nodes.count, count; n-- > 0;) {
        const lk_node *node = graph->nodes.items[n];
        const lk_var *edges = edges_of(node, &count);
        bool reached = false;
        for (size_t i = 0; i < node->output_count; i++)
            reached = reached || adjoints[node->outputs[i].id].reached;
        for (size_t i = 0; reached && i < count; i++) {
            adjoint *edge = &adjoints[edges[i]->id];
            again = again || (edge->active && !edge->reached);
            edge->reached = edge->active;
        }
    }
    return again;
}

static lk_status accumulate(adjoint *sum, lk_var part)
{
    sum->gradient = sum->gradient ? LK_EACH(ADD, sum->gradient, part) : part;
    return lk_var_status(sum->gradient);
}

static lk_var gradient_of(lk_var x, const adjoint adjoints[])
{
    lk_var found = adjoints[x->id].gradient;
    return found ? found : lk_broadcast(lk_number(x, 0), &x->type);
}

static lk_status promise(const lk_node *placeholder, adjoint adjoints[])
{
    lk_var x = lk_output(placeholder, 0);
    if (!adjoints[x->id].reached)
        return LK_OK;
    adjoints[x->id].promise = lk_open(x->graph, &x->type);
    return accumulate(&adjoints[placeholder->target->id], adjoints[x->id].promise);
}

static lk_status pass_back(const lk_node *node, adjoint adjoints[])
{
    lk_var dy[LK_MAX_PRIMITIVE_OUTPUTS] = {0}, dx[LK_MAX_PRIMITIVE_INPUTS] = {0};
    lk_var promised = adjoints[node->outputs[0].id].promise;
    if (promised)
        return lk_var_status(lk_close(promised, gradient_of(lk_output(node, 0), adjoints)));
    size_t first_new = node->outputs[0].graph->nodes.count;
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
        if (dx[i] && input->active)
            LK_TRY(accumulate(input, lk_sum_to(dx[i], &node->inputs[i]->type)));
    }
    const lk_graph *graph = node->outputs[0].graph;
    for (size_t n = first_new; n < graph->nodes.count; n++)
        graph->nodes.items[n]->source = node->source;
    return LK_OK;
}

bool lk_differentiate(lk_rewrite *r)
{
    if (r->node->op != &lk_op_gradient)
        return false;
    lk_var y = r->inputs[0];
    const lk_var *wrt = r->inputs + 1;
    size_t node_count = r->graph->nodes.count;
    adjoint *adjoints;
    if (LK_NEW(adjoints, r->graph->variable_count) != LK_OK)
        return lk_replace_all(r, lk_poison(r->graph, LK_ERR_NOMEM));
    for (size_t i = 0; i < r->node->output_count; i++)
        adjoints[wrt[i]->id].active = true;
    for (bool again = true; again;)
        again = mark_active(r->graph, adjoints);
    adjoints[y->id].reached = adjoints[y->id].active;
    for (bool again = true; again;)
        again = mark_reached(r->graph, adjoints);
    if (adjoints[y->id].active)
        adjoints[y->id].gradient = lk_broadcast(lk_number(y, 1), &y->type);

    lk_status status = LK_OK;
    for (size_t n = 0; status == LK_OK && n < node_count; n++)
        if (r->graph->nodes.items[n]->op == &lk_op_placeholder)
            status = promise(r->graph->nodes.items[n], adjoints);
    for (size_t n = node_count; status == LK_OK && n-- > 0;)
        status = pass_back(r->graph->nodes.items[n], adjoints);
    for (size_t i = 0; status == LK_OK && i < r->node->output_count; i++)
        r->outputs[i] = gradient_of(wrt[i], adjoints);
    free(adjoints);
    return status == LK_OK || lk_replace_all(r, lk_poison(r->graph, status));
}
