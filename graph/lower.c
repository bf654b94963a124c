/* From primitives to steps and buffers. */
#include "graph/build.h"
#include "graph/fusion.h"

typedef struct lowering {
    lk_plan *plan;
    lk_sizes sizes;  /* any binding serves: only the operands of a map are read from it */
    lk_fused *fused; /* of each node */
    size_t *first_member, *next_member; /* each host's nodes, as a list in graph order */
    size_t *buffer_of;                  /* each variable */
    size_t *loop_of;                    /* each buffer */
    size_t *port_of;                    /* each variable that is written straight to an output */
} lowering;

/* A bit for each member of a map whose value is one of the step's results. */
static uint64_t stored_members(const lk_plan *plan, const lk_step *step)
{
    const size_t *result =
        plan->uses.items + step->first_use + step->use_count - step->output_count;
    uint64_t stored = 0;
    for (size_t i = 0; i < step->node_count; i++) {
        if (plan->buffers.items[*result].type ==
            &plan->members.items[step->first_node + i]->outputs[0].type) {
            stored |= UINT64_C(1) << i;
            result++;
        }
    }
    return stored;
}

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
    lk_fusion_describe(members, step->node_count, stored_members(plan, step), sizes, &desc->map,
                       operands);
    desc->kind = LK_KERNEL_MAP;
    desc->dtype = desc->map.compute;
}

const lk_node *lk_step_host(const lk_plan *plan, const lk_step *step)
{
    return plan->members.items[step->first_node + step->node_count - 1];
}

const lk_loop *lk_step_loop(const lk_plan *plan, const lk_step *step)
{
    size_t loop = lk_step_host(plan, step)->loop;
    return loop ? &plan->graph->loops.items[loop - 1] : NULL;
}

/* All of them come before the steps, since a delay may read a later node. */
static lk_status add_buffers(lowering *l, const lk_node *node)
{
    bool is_leaf = node->op->lowering == LK_LOWER_LEAF;
    if (node->op->lowering == LK_LOWER_VIEW) {
        l->buffer_of[node->outputs[0].id] = l->buffer_of[node->inputs[0]->id];
        return LK_OK;
    }
    for (size_t i = 0; l->fused[node->id].stored && i < node->output_count; i++) {
        lk_var x = lk_output(node, i);
        size_t port = is_leaf ? (size_t)node->args.key : l->port_of[x->id];
        l->buffer_of[x->id] = l->plan->buffers.count;
        LK_TRY(LK_PUSH(l->plan->buffers,
                       (lk_buffer){&x->type, port, 0, LK_NONE, node->loop && port == LK_NONE}));
    }
    return LK_OK;
}

static lk_status add_use(lowering *l, lk_var x)
{
    return LK_PUSH(l->plan->uses, l->buffer_of[x->id]);
}

static lk_status find_relation(lk_plan *plan, const lk_relation *wanted, size_t *index)
{
    for (*index = 0; *index < plan->relations.count; ++*index)
        if (memcmp(&plan->relations.items[*index], wanted, sizeof *wanted) == 0)
            return LK_OK;
    return LK_PUSH(plan->relations, *wanted);
}

/* Also sets a bit in `candidates` for each operand that the result could overwrite. */
static lk_status add_map_operands(lowering *l, const lk_step *step, size_t *candidates)
{
    lk_map map;
    lk_var operands[LK_MAP_MAX_OPERANDS];
    *candidates = lk_fusion_describe(l->plan->members.items + step->first_node, step->node_count, 0,
                                     &l->sizes, &map, operands);
    for (int i = 0; i < map.operand_count; i++)
        LK_TRY(add_use(l, operands[i]));
    return LK_OK;
}

static lk_status add_step(lowering *l, const lk_node *host, size_t *candidates)
{
    lk_plan *plan = l->plan;
    lk_step step = {
        .first_node = plan->members.count, .first_use = plan->uses.count, .relation = LK_NONE};
    for (size_t n = l->first_member[host->id]; n != LK_NONE; n = l->next_member[n])
        LK_TRY(LK_PUSH(plan->members, plan->graph->nodes.items[n]));
    step.node_count = plan->members.count - step.first_node;
    if (host->op->lowering == LK_LOWER_MAP)
        LK_TRY(add_map_operands(l, &step, candidates));
    for (size_t i = 0; host->op->lowering != LK_LOWER_MAP && i < host->input_count; i++)
        LK_TRY(add_use(l, host->inputs[i]));
    for (size_t n = l->first_member[host->id]; n != LK_NONE; n = l->next_member[n]) {
        const lk_node *member = plan->graph->nodes.items[n];
        for (size_t i = 0; l->fused[n].stored && i < member->output_count; i++, step.output_count++)
            LK_TRY(add_use(l, lk_output(member, i)));
    }
    step.use_count = plan->uses.count - step.first_use;
    if (host->args.relation.kind)
        LK_TRY(find_relation(plan, &host->args.relation, &step.relation));
    if (host->loop) {
        lk_loop *loop = &plan->graph->loops.items[host->loop - 1];
        loop->first_step = loop->end_step ? loop->first_step : plan->steps.count;
        loop->end_step = plan->steps.count + 1;
    }
    return LK_PUSH(plan->steps, step);
}

/* `loop_of` has, for each buffer, the loop of the latest step that used it. */
static void note_lifetimes(lk_plan *plan, size_t index, size_t loop_of[])
{
    const lk_step *step = &plan->steps.items[index];
    const lk_loop *loop = lk_step_loop(plan, step);
    size_t end = loop ? loop->end_step : index + 1, own_loop = lk_step_host(plan, step)->loop;
    for (size_t i = 0; i < step->use_count; i++) {
        size_t used = plan->uses.items[step->first_use + i];
        lk_buffer *buffer = &plan->buffers.items[used];
        bool is_result = i >= step->use_count - step->output_count;
        buffer->last_step = end - 1;
        if (is_result && buffer->port != LK_NONE)
            plan->ports.items[buffer->port].steps_before = end;
        /* A table may name any row. */
        if (!is_result && (step->relation != LK_NONE || loop_of[used] != own_loop))
            buffer->in_passing = false;
        loop_of[used] = own_loop;
    }
}

/* A map's last result may overwrite an operand that dies in it, and that it reads in no other way.
 */
static void choose_heir(lk_plan *plan, size_t index, size_t candidates)
{
    const lk_step *step = &plan->steps.items[index];
    const size_t *uses = plan->uses.items + step->first_use;
    lk_buffer *result = &plan->buffers.items[uses[step->use_count - 1]];
    for (size_t i = 0;
         result->port == LK_NONE && !lk_step_loop(plan, step) && i + 1 < step->use_count; i++) {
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

static lk_status lower(lowering *l, const lk_var written[], bool fuse, size_t candidates[])
{
    lk_plan *plan = l->plan;
    const lk_graph *graph = plan->graph;
    for (size_t i = 0; i < plan->result_count; i++)
        l->port_of[written[i]->id] = i;
    LK_TRY(lk_fusion_group(graph, written, plan->result_count, fuse, l->fused));
    for (size_t n = graph->nodes.count; n-- > 0;) {
        if (l->fused[n].host != LK_NONE) {
            l->next_member[n] = l->first_member[l->fused[n].host];
            l->first_member[l->fused[n].host] = n;
        }
    }
    for (size_t n = 0; n < graph->nodes.count; n++)
        LK_TRY(add_buffers(l, graph->nodes.items[n]));
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (l->fused[n].host == n && graph->nodes.items[n]->op->lowering >= LK_LOWER_MAP)
            LK_TRY(add_step(l, graph->nodes.items[n], &candidates[plan->steps.count]));
    for (size_t i = 0; i < plan->steps.count; i++)
        note_lifetimes(plan, i, l->loop_of);
    for (size_t i = 0; i < plan->steps.count; i++)
        choose_heir(plan, i, candidates[i]);
    return LK_OK;
}

lk_status lk_plan_lower(lk_plan *plan, const lk_var results[], bool fuse)
{
    size_t size = plan->graph->variable_count, *tables; /* no fewer than the nodes, or the steps */
    LK_TRY(LK_NEW(tables, 6 * size));
    for (size_t i = size; i < 6 * size; i++)
        tables[i] = LK_NONE;
    lowering l = {plan,
                  .first_member = tables + size,
                  .next_member = tables + 2 * size,
                  .buffer_of = tables + 3 * size,
                  .port_of = tables + 4 * size,
                  .loop_of = tables + 5 * size};
    lk_status status = lk_sizes_assume(&plan->graph->terms, 1, &l.sizes);
    if (status == LK_OK)
        status = LK_NEW(l.fused, size);
    if (status == LK_OK)
        status = lower(&l, results, fuse, tables);
    free(l.sizes.items);
    free(l.fused);
    free(tables);
    return status;
}
