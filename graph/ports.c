#include "graph/ports.h"

#include "graph/ops/move.h"

static lk_status add_averages(lk_plan *plan, lk_vars *roots, bool all)
{
    for (size_t i = 0; i < plan->inlined->averages.count; i++) {
        const lk_average *wanted = &plan->inlined->averages.items[i];
        if (!all && wanted->how.kind != LK_BY_REPLACING)
            continue;
        LK_TRY(
            LK_PUSH(plan->averages, (lk_plan_average){wanted->state, roots->count, roots->count + 1,
                                                      wanted->how, wanted->values}));
        LK_TRY(LK_PUSH(*roots, wanted->weighted));
        LK_TRY(LK_PUSH(*roots, wanted->weight));
    }
    return LK_OK;
}

static lk_status add_leaves(lk_plan *plan)
{
    static const lk_type clock = {LK_INT64, 0, {1, {sizeof(lk_clock) / sizeof(int64_t)}}};
    LK_TRY(LK_PUSH(plan->ports, (lk_port){LK_PORT_CLOCK, &clock}));
    for (size_t n = 0; n < plan->inlined->nodes.count; n++) {
        lk_node *node = plan->inlined->nodes.items[n];
        if (node->op->lowering != LK_LOWER_LEAF)
            continue;
        node->args.key = node->op == &lk_op_clock ? plan->result_count : plan->ports.count;
        lk_port port = {node->op == &lk_op_parameter ? LK_PORT_PARAMETER
                        : node->op == &lk_op_input   ? LK_PORT_INPUT
                        : node->op == &lk_op_seed    ? LK_PORT_SEED
                                                     : LK_PORT_CARRIED,
                        &node->outputs[0].type, node->origin, .part = node->args.firsts[0]};
        if (node->op != &lk_op_clock)
            LK_TRY(LK_PUSH(plan->ports, port));
    }
    return LK_OK;
}

lk_status lk_ports_list(lk_plan *plan, lk_vars *roots, lk_compile_options options, bool is_probe)
{
    const lk_graph *graph = plan->inlined;
    for (size_t i = 0; i < roots->count; i++)
        LK_TRY(lk_var_status(roots->items[i] = lk_unpack(roots->items[i])));
    if (!is_probe && (options.averages || options.assignments))
        LK_TRY(add_averages(plan, roots, options.averages));
    plan->output_count = roots->count;
    for (size_t i = 0; !is_probe && i < graph->carries.count; i++)
        LK_TRY(LK_PUSH(*roots, graph->carries.items[i].next));
    plan->result_count = roots->count;
    for (size_t i = 0; i < plan->result_count; i++)
        LK_TRY(LK_PUSH(plan->ports, (lk_port){LK_PORT_RESULT}));
    LK_TRY(add_leaves(plan));
    for (size_t i = 0; !is_probe && i < graph->carries.count; i++)
        LK_TRY(LK_PUSH(plan->carries,
                       (lk_plan_carry){(size_t)graph->carries.items[i].state->node->args.key,
                                       plan->output_count + i}));
    return LK_OK;
}

/* A root that is a leaf, or that another root already has, gets a copy. */
static lk_status claim(lk_port *port, lk_var root, bool taken[], lk_vars *roots)
{
    lk_var x = lk_behind_views(root), written = x;
    if (taken[x->id] || x->node->op->lowering == LK_LOWER_LEAF)
        written = lk_node_add(x->graph, &lk_op_broadcast, &x, 1, NULL, &x->type, 1);
    taken[x->id] = true;
    double value;
    port->is_zero = lk_is_known(x, &value) && value == 0;
    LK_TRY(lk_var_status(written));
    return LK_PUSH(*roots, written);
}

lk_status lk_ports_claim_results(lk_plan *plan, lk_vars *roots, bool touched_rows)
{
    bool *taken;
    LK_TRY(LK_NEW(taken, plan->graph->variable_count));
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < plan->result_count; i++) {
        const lk_node *node = roots->items[i]->node;
        if (touched_rows && node->args.relation.kind == LK_TOUCHED &&
            node->args.relation.transposed) {
            plan->ports.items[i].whole_rows = node->args.relation.from.dim;
            roots->items[i] = node->inputs[0];
        }
        status = claim(&plan->ports.items[i], roots->items[i], taken, roots);
    }
    free(taken);
    return status;
}

size_t lk_plan_find_leaf(const lk_plan *plan, const lk_port *like)
{
    for (size_t i = plan->result_count; i < plan->ports.count; i++)
        if (plan->ports.items[i].leaf == like->leaf && plan->ports.items[i].part == like->part)
            return i;
    return LK_NONE;
}
