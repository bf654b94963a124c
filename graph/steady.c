/* Steps whose results follow from the parameters alone, such as a packed weight or its cast. */
#include "graph/op.h"
#include "graph/plan.h"

static bool depends_on_sizes(const lk_plan *plan, const lk_step *step, bool used[])
{
    bool any = false;
    for (size_t i = 0; i < step->node_count; i++)
        lk_node_mark_terms(plan->members.items[step->first_node + i], used);
    for (size_t i = 0; i < plan->graph->terms.count; i++) {
        any = any || used[i];
        used[i] = false;
    }
    return any;
}

/* `steady` is by buffer. */
static bool is_steady(const lk_plan *plan, const lk_step *step, const bool steady[], bool terms[])
{
    const size_t *uses = plan->uses.items + step->first_use;
    size_t inputs = step->use_count - step->output_count;
    for (size_t i = 0; i < step->use_count; i++)
        if (i < inputs ? !steady[uses[i]] : plan->buffers.items[uses[i]].port != LK_NONE)
            return false;
    return inputs && step->relation == LK_NONE &&
           lk_step_host(plan, step)->op->lowering != LK_LOWER_HOST &&
           !depends_on_sizes(plan, step, terms);
}

static void keep(lk_plan *plan, lk_buffer *buffer)
{
    if (buffer->port != LK_NONE || buffer->is_kept)
        return;
    buffer->is_kept = true;
    buffer->kept_at = plan->kept_bytes;
    int64_t bytes = lk_round_up(lk_type_bytes(buffer->type, &(lk_sizes){0}), LK_ALIGNMENT);
    plan->kept_bytes = lk_size_add(plan->kept_bytes, bytes);
}

static void mark(lk_plan *plan, bool steady[], bool terms[])
{
    lk_buffer *buffers = plan->buffers.items;
    for (size_t i = 0; i < plan->buffers.count; i++)
        steady[i] = buffers[i].port != LK_NONE &&
                    plan->ports.items[buffers[i].port].kind == LK_PORT_PARAMETER;
    for (lk_step *step = plan->steps.items; step < plan->steps.items + plan->steps.count; step++) {
        step->is_steady = is_steady(plan, step, steady, terms);
        for (size_t i = 0; i < step->use_count; i++) {
            size_t used = plan->uses.items[step->first_use + i];
            if (step->is_steady)
                steady[used] = true;
            else if (steady[used])
                keep(plan, &buffers[used]);
        }
    }
    for (size_t i = 0; i < plan->buffers.count; i++)
        if (buffers[i].heir_of != LK_NONE &&
            (buffers[i].is_kept || buffers[buffers[i].heir_of].is_kept))
            buffers[i].heir_of = LK_NONE;
}

lk_status lk_plan_keep_steady(lk_plan *plan)
{
    bool *flags;
    LK_TRY(LK_NEW(flags, plan->buffers.count + plan->graph->terms.count));
    mark(plan, flags, flags + plan->buffers.count);
    free(flags);
    return LK_OK;
}
