/* The order of the passes. */
#include "graph/passes/passes.h"
#include "graph/passes/recompute.h"
#include "graph/ports.h"

static const struct {
    lk_rule *rule;
    bool optional;
} passes[] = {
    /* Layout comes before the gradients, which then follow it. */
    {lk_sink_transposes, true}, {lk_simplify, true},    {lk_differentiate, false},
    {lk_simplify, true},        {lk_keep_sparse, true}, {lk_merge_repeats, true},
    {lk_fuse_epilogues, true},
};

/* What was added between two passes was made for none of the user's nodes. */
static void forget_own_sources(const lk_plan *plan, const lk_graph *next)
{
    for (size_t n = 0; next && n < next->nodes.count; n++) {
        lk_node *node = next->nodes.items[n];
        const lk_graph *home = node->source ? node->source->outputs[0].graph : NULL;
        if (home == plan->graph || home == plan->inlined)
            node->source = NULL;
    }
}

static lk_status replace_graph(lk_plan *plan, lk_status status, lk_graph *const *next)
{
    forget_own_sources(plan, *next);
    lk_graph_destroy(plan->graph);
    plan->graph = *next;
    return status;
}

static lk_status run_pass(lk_plan *plan, lk_rule *rule, lk_vars *roots)
{
    lk_graph *next = NULL;
    return replace_graph(
        plan, lk_rewrite_graph(rule, plan->inlined->mode, roots->items, roots->count, &next),
        &next);
}

static lk_status fuse_normalization(lk_plan *plan, lk_vars *roots, lk_compile_options options)
{
    lk_graph *next = NULL;
    if (options.unoptimized)
        return LK_OK;
    return replace_graph(
        plan, lk_fuse_normalization(options.own_convolutions, roots->items, roots->count, &next),
        &next);
}

static lk_status run_whole_pass(lk_plan *plan, lk_whole_pass *pass, bool wanted, lk_vars *roots)
{
    lk_graph *next = NULL;
    return wanted ? replace_graph(plan, pass(roots->items, roots->count, &next), &next) : LK_OK;
}

/* `roots` has each result twice: as it is asked for, and as it is written. */
static lk_status schedule(lk_plan *plan, lk_vars *roots, size_t early)
{
    size_t results = plan->result_count;
    lk_graph *next = NULL;
    lk_vars first = {0};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && early && i < results; i++)
        if (i < early || i >= plan->output_count)
            status = LK_PUSH(first, roots->items[results + i]);
    if (status == LK_OK)
        status = replace_graph(
            plan, lk_schedule(roots->items, roots->count, first.items, first.count, &next), &next);
    free(first.items);
    return status;
}

static lk_status recompute(lk_plan *plan, lk_vars *roots, const lk_graph *model,
                           const lk_attr *layers)
{
    lk_graph *next = NULL;
    return lk_attr_count(layers)
               ? replace_graph(plan, lk_recompute(model, layers, roots->items, roots->count, &next),
                               &next)
               : LK_OK;
}

static lk_status compile(lk_plan *plan, lk_vars *roots, lk_compile_options options, bool is_probe)
{
    const lk_graph *model = roots->items[0]->graph;
    lk_mode mode = {options.training, options.carries};
    bool nested; /* only a composition has second derivatives */
    LK_TRY(lk_find_gradients(roots->items, roots->count, &mode.differentiates, &nested));
    mode.fuses = !options.unoptimized && !nested;
    LK_TRY(lk_rewrite_graph(lk_inline_ops, mode, roots->items, roots->count, &plan->inlined));
    LK_TRY(lk_ports_list(plan, roots, options, is_probe));
    LK_TRY(run_whole_pass(plan, lk_merge_siblings, !options.unoptimized, roots));
    for (size_t i = 0; i < LK_COUNT(passes); i++)
        if (!passes[i].optional || !options.unoptimized)
            LK_TRY(run_pass(plan, passes[i].rule, roots));
    LK_TRY(fuse_normalization(plan, roots, options));
    LK_TRY(run_whole_pass(plan, lk_mix_precision, plan->graph->mixed, roots));
    LK_TRY(run_whole_pass(plan, lk_use_own_products, options.own_products && !options.unoptimized,
                          roots));
    LK_TRY(lk_ports_claim_results(plan, roots, options.touched_rows && !is_probe));
    LK_TRY(run_pass(plan, NULL, roots)); /* drops what is dead by now */
    LK_TRY(schedule(plan, roots, options.early));
    LK_TRY(recompute(plan, roots, model, options.recompute));
    for (size_t i = 0; i < plan->result_count; i++)
        plan->ports.items[i].type = &roots->items[i]->type;
    LK_TRY(lk_plan_lower(plan, roots->items + plan->result_count, !options.unoptimized));
    return options.shares_weights && !is_probe ? lk_plan_keep_steady(plan) : LK_OK;
}

static lk_status make_plan(const lk_var outputs[], size_t count, lk_compile_options options,
                           bool is_probe, lk_plan **out)
{
    LK_TRY(LK_NEW(*out, 1));
    lk_vars roots = {0};
    lk_status status = LK_PUSH(roots, outputs[0]);
    for (size_t i = 1; status == LK_OK && i < count; i++)
        status = LK_PUSH(roots, outputs[i]);
    if (status == LK_OK)
        status = compile(*out, &roots, options, is_probe);
    free(roots.items);
    return status;
}

static void need(lk_plan *plan, lk_dim dim)
{
    if (dim < 0)
        plan->axes.items[lk_axis_index(plan->graph, dim)].needed = true;
}

/* Those that the steps of `own` mention. None may be the axis `below`, or a later one. */
static lk_status need_axes_of(lk_plan *plan, const lk_plan *own, size_t below)
{
    const lk_terms *terms = &own->graph->terms;
    bool *used;
    LK_TRY(LK_NEW(used, terms->count));
    for (size_t n = 0; n < own->graph->nodes.count; n++) {
        const lk_node *node = own->graph->nodes.items[n];
        lk_node_mark_terms(node, used);
        if (node->args.relation.along < 0) /* only its table depends on that */
            used[-1 - node->args.relation.along] = true;
    }

    bool circular = false;
    for (size_t i = terms->count; i-- > 0;) {
        lk_term term = terms->items[i];
        if (used[i] && term.kind == LK_TERM_PRODUCT) {
            used[-1 - term.b] = true;
            used[term.a < 0 ? -1 - term.a : 0] = true;
        } else if (used[i]) {
            plan->axes.items[term.a].needed = true;
            circular = circular || (size_t)term.a >= below;
        }
    }
    free(used);
    return circular ? lk_fail(LK_ERR_ARGUMENT,
                              "%s decides the steps of a sequence, so no cycle may lead to it from "
                              "what is built after it",
                              lk_var_phrase(plan->graph->axes.items[below].var).text)
                    : LK_OK;
}

/* The lengths of an axis may follow from computed values. A small plan of their own computes those
 * first, so that this one knows all its sizes before it starts. */
static lk_status plan_axes(lk_plan *plan, lk_compile_options options)
{
    for (size_t i = 0; i < plan->graph->axes.count; i++)
        LK_TRY(LK_PUSH(plan->axes, (lk_plan_axis){i == 0}));
    LK_TRY(need_axes_of(plan, plan, plan->axes.count));
    for (size_t i = plan->axes.count; i-- > 0;) {
        const lk_axis *axis = &plan->graph->axes.items[i];
        lk_plan_axis *own = &plan->axes.items[i];
        if (!own->needed)
            continue;
        need(plan, axis->parent);
        need(plan, axis->inner);
        need(plan, axis->span);
        if (lk_axis_is_computed(axis)) {
            LK_TRY(make_plan(&axis->var, 1, options, true, &own->probe));
            LK_TRY(need_axes_of(plan, own->probe, i));
        }
    }
    return LK_OK;
}

lk_status lk_plan_compile(const lk_var outputs[], size_t count, lk_compile_options options,
                          lk_plan **out)
{
    *out = NULL;
    LK_TRY(lk_vars_check(outputs, count));
    lk_status status = make_plan(outputs, count, options, false, out);
    if (status == LK_OK)
        status = plan_axes(*out, options);
    if (status != LK_OK) {
        lk_plan_destroy(*out);
        *out = NULL;
    }
    return status;
}

static void free_plan(lk_plan *plan)
{
    if (!plan)
        return;
    lk_graph_destroy(plan->graph);
    lk_graph_destroy(plan->inlined);
    free(plan->members.items);
    free(plan->uses.items);
    free(plan->steps.items);
    free(plan->buffers.items);
    free(plan->ports.items);
    free(plan->averages.items);
    free(plan->carries.items);
    free(plan->relations.items);
    free(plan->axes.items);
    free(plan);
}

void lk_plan_destroy(lk_plan *plan)
{
    for (size_t i = 0; plan && i < plan->axes.count; i++)
        free_plan(plan->axes.items[i].probe);
    free_plan(plan);
}
