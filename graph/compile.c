/* The order of the passes. */
#include "graph/passes/passes.h"
#include "graph/plan.h"

static const struct {
    lk_rule *rule;
    bool optional;
} passes[] = {
    /* Layout comes before the gradients, which then follow it. */
    {lk_sink_transposes, true},
    {lk_simplify, true},
    {lk_differentiate, false},
    {lk_simplify, true},
    {lk_merge_repeats, true},
    {lk_fuse_epilogues, true},
    {NULL, false}, /* drops what the last one left dead */
};

static lk_status run_pass(lk_plan *plan, lk_rule *rule, bool training, lk_vars *roots)
{
    lk_graph *next = NULL;
    lk_status status = lk_rewrite_graph(rule, training, roots->items, roots->count, &next);
    lk_graph_destroy(plan->graph);
    plan->graph = next;
    return status;
}

static lk_status add_average_outputs(lk_plan *plan, lk_vars *roots)
{
    for (size_t i = 0; i < plan->graph->averages.count; i++) {
        const lk_average *wanted = &plan->graph->averages.items[i];
        LK_TRY(
            LK_PUSH(plan->averages, (lk_plan_average){wanted->state, roots->count, roots->count + 1,
                                                      wanted->rate, wanted->values}));
        LK_TRY(LK_PUSH(*roots, wanted->weighted));
        LK_TRY(LK_PUSH(*roots, wanted->weight));
    }
    return LK_OK;
}

static lk_status compile(lk_plan *plan, lk_vars *roots, lk_compile_options options)
{
    LK_TRY(run_pass(plan, lk_inline_ops, options.training, roots));
    if (options.averages)
        LK_TRY(add_average_outputs(plan, roots));
    for (size_t i = 0; i < LK_COUNT(passes); i++)
        if (!passes[i].optional || !options.unoptimized)
            LK_TRY(run_pass(plan, passes[i].rule, options.training, roots));
    return lk_plan_lower(plan, roots->items, roots->count, !options.unoptimized);
}

lk_status lk_plan_compile(const lk_var outputs[], size_t count, lk_compile_options options,
                          lk_plan **out)
{
    *out = NULL;
    LK_TRY(lk_vars_check(outputs, count));
    lk_plan *plan;
    LK_TRY(LK_NEW(plan, 1));
    lk_vars roots = {0};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < count; i++)
        status = LK_PUSH(roots, outputs[i]);
    if (status == LK_OK)
        status = compile(plan, &roots, options);
    free(roots.items);
    if (status == LK_OK)
        *out = plan;
    else
        lk_plan_destroy(plan);
    return status;
}

void lk_plan_destroy(lk_plan *plan)
{
    if (!plan)
        return;
    lk_graph_destroy(plan->graph);
    free(plan->members.items);
    free(plan->uses.items);
    free(plan->steps.items);
    free(plan->buffers.items);
    free(plan->ports.items);
    free(plan->averages.items);
    free(plan);
}
