/* From primitives to steps and buffers. */
#include "graph/build.h"
#include "graph/fusion.h"

typedef struct lowering {
    lk_plan *plan;
    lk_sizes sizes; /* any binding serves: only the operands of a map are read from it */
    size_t *hosts;  /* of each node */
    size_t *first_member, *next_member; /* each host's nodes, as a list in graph order */
    size_t *buffer_of;                  /* each variable */
    size_t *port_of;                    /* each variable that is written straight to an output */
} lowering;

void lk_step_describe(const lk_plan *plan, const lk_step *step, const lk_sizes *sizes,
                      lk_kernel_desc *desc)
{
    const lk_node *const *members = plan->members.items + step->first_node;
    memset(desc, 0, sizeof *desc);
    if (members[0]->op->lowering == LK_LOWER_KERNEL) {
        members[0]->op->describe(members[0], sizes, desc);
        return;
    }
    lk_var operands[LK_MAP_MAX_OPERANDS];
    lk_fusion_describe(members, step->node_count, sizes, &desc->map, operands);
    desc->kind = LK_KERNEL_MAP;
    desc->dtype = desc->map.compute;
}

static lk_var behind_views(lk_var x)
{
    while (x->node->op->lowering == LK_LOWER_VIEW)
        x = x->node->inputs[0];
    return x;
}

/* Gives each output a variable of its own that a step writes. One that is a leaf, or that another
 * output already has, gets a copy. */
static lk_status own_outputs(lk_plan *plan, const lk_var outputs[], size_t count, lk_var written[])
{
    bool *taken;
    LK_TRY(LK_NEW(taken, plan->graph->variable_count));
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < count; i++) {
        lk_var x = written[i] = behind_views(outputs[i]);
        if (taken[x->id] || x->node->op->lowering == LK_LOWER_LEAF)
            written[i] = lk_node_add(plan->graph, &lk_op_broadcast, &x, 1, NULL, &x->type, 1);
        taken[x->id] = true;
        double value;
        bool is_zero = lk_is_known(x, &value) && value == 0;
        status = lk_var_status(written[i]);
        if (status == LK_OK)
            status = LK_PUSH(plan->ports, (lk_port){.type = &outputs[i]->type, .is_zero = is_zero});
    }
    free(taken);
    plan->output_count = count;
    return status;
}

static lk_status add_buffer(lowering *l, lk_var x, size_t port)
{
    l->buffer_of[x->id] = l->plan->buffers.count;
    return LK_PUSH(l->plan->buffers, (lk_buffer){&x->type, port, 0, LK_NONE});
}

static lk_status add_use(lowering *l, lk_var x)
{
    size_t buffer = l->buffer_of[x->id];
    l->plan->buffers.items[buffer].last_step = l->plan->steps.count;
    return LK_PUSH(l->plan->uses, buffer);
}

/* Also sets a bit in `candidates` for each operand that the result could overwrite. */
static lk_status add_map_operands(lowering *l, const lk_step *step, size_t *candidates)
{
    lk_map map;
    lk_var operands[LK_MAP_MAX_OPERANDS];
    *candidates = lk_fusion_describe(l->plan->members.items + step->first_node, step->node_count,
                                     &l->sizes, &map, operands);
    for (int i = 0; i < map.operand_count - 1; i++)
        LK_TRY(add_use(l, operands[i]));
    return LK_OK;
}

static lk_status add_step(lowering *l, const lk_node *host, size_t *candidates)
{
    lk_plan *plan = l->plan;
    lk_step step = {.first_node = plan->members.count,
                    .first_use = plan->uses.count,
                    .output_count = host->output_count};
    for (size_t n = l->first_member[host->id]; n != LK_NONE; n = l->next_member[n])
        LK_TRY(LK_PUSH(plan->members, plan->graph->nodes.items[n]));
    step.node_count = plan->members.count - step.first_node;
    if (host->op->lowering == LK_LOWER_MAP)
        LK_TRY(add_map_operands(l, &step, candidates));
    for (size_t i = 0; host->op->lowering == LK_LOWER_KERNEL && i < host->input_count; i++)
        LK_TRY(add_use(l, host->inputs[i]));
    for (size_t i = 0; i < host->output_count; i++) {
        size_t port = l->port_of[host->outputs[i].id];
        LK_TRY(add_buffer(l, lk_output(host, i), port));
        LK_TRY(add_use(l, lk_output(host, i)));
        if (port != LK_NONE)
            plan->ports.items[port].steps_before = plan->steps.count + 1;
    }
    step.use_count = plan->uses.count - step.first_use;
    return LK_PUSH(plan->steps, step);
}

/* A map's result may overwrite an operand that dies in it, and that it reads in no other way. */
static void choose_heir(lk_plan *plan, size_t index, size_t candidates)
{
    const lk_step *step = &plan->steps.items[index];
    const size_t *uses = plan->uses.items + step->first_use;
    lk_buffer *result = &plan->buffers.items[uses[step->use_count - 1]];
    for (size_t i = 0; result->port == LK_NONE && i + 1 < step->use_count; i++) {
        const lk_buffer *operand = &plan->buffers.items[uses[i]];
        size_t reads = 0;
        for (size_t k = 0; k < step->use_count; k++)
            reads += uses[k] == uses[i];
        if (candidates >> i & 1 && reads == 1 && operand->port == LK_NONE &&
            operand->last_step == index) {
            result->heir_of = uses[i];
            return;
        }
    }
}

static lk_status add_node(lowering *l, const lk_node *node, size_t candidates[])
{
    lk_plan *plan = l->plan;
    lk_var result = lk_output(node, 0);
    if (node->op->lowering == LK_LOWER_VIEW) {
        l->buffer_of[result->id] = l->buffer_of[node->inputs[0]->id];
        return LK_OK;
    }
    if (node->op->lowering == LK_LOWER_LEAF) {
        LK_TRY(add_buffer(l, result, plan->ports.count));
        return LK_PUSH(plan->ports, (lk_port){.type = &result->type, .leaf = node->origin});
    }
    return l->hosts[node->id] == node->id ? add_step(l, node, &candidates[plan->steps.count])
                                          : LK_OK;
}

static lk_status lower(lowering *l, const lk_var written[], bool fuse, size_t candidates[])
{
    lk_plan *plan = l->plan;
    const lk_graph *graph = plan->graph;
    for (size_t i = 0; i < plan->output_count; i++)
        l->port_of[written[i]->id] = i;
    LK_TRY(lk_fusion_group(graph, written, plan->output_count, fuse, l->hosts));
    for (size_t n = graph->nodes.count; n-- > 0;) {
        if (l->hosts[n] != LK_NONE) {
            l->next_member[n] = l->first_member[l->hosts[n]];
            l->first_member[l->hosts[n]] = n;
        }
    }
    for (size_t n = 0; n < graph->nodes.count; n++)
        LK_TRY(add_node(l, graph->nodes.items[n], candidates));
    for (size_t i = 0; i < plan->steps.count; i++)
        choose_heir(plan, i, candidates[i]);
    return LK_OK;
}

static lk_status lower_with_tables(lk_plan *plan, const lk_var written[], bool fuse)
{
    size_t size = plan->graph->variable_count, *tables; /* no fewer than the nodes, or the steps */
    LK_TRY(LK_NEW(tables, 6 * size));
    for (size_t i = size; i < 6 * size; i++)
        tables[i] = LK_NONE;
    lowering l = {plan,
                  .hosts = tables + size,
                  .first_member = tables + 2 * size,
                  .next_member = tables + 3 * size,
                  .buffer_of = tables + 4 * size,
                  .port_of = tables + 5 * size};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < plan->graph->terms.count; i++)
        status = LK_PUSH(l.sizes, 1);
    if (status == LK_OK)
        status = lower(&l, written, fuse, tables);
    free(l.sizes.items);
    free(tables);
    return status;
}

lk_status lk_plan_lower(lk_plan *plan, const lk_var outputs[], size_t count, bool fuse)
{
    lk_var *written;
    LK_TRY(LK_NEW(written, count));
    lk_status status = own_outputs(plan, outputs, count, written);
    if (status == LK_OK)
        status = lower_with_tables(plan, written, fuse);
    free(written);
    return status;
}
