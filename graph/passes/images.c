/* Fewer passes over images. Batch normalisation is nothing else, so its parts join their
 * neighbours.
 *
 * With n = normalize(x, ...), the gradient of relu(n) finds its mask again from x, which it reads
 * anyway. Where the back end allows, a convolution takes the moments of what it writes, and reads x
 * in place of relu(n), which then is never stored. */
#include "device/sizes.h"
#include "graph/passes/passes.h"

typedef struct survey {
    lk_sizes sizes;
    bool own_convolutions;
    bool *measured; /* each variable: whether its moments are taken */
} survey;

static lk_kernel_desc kernel_of(const survey *s, const lk_node *node)
{
    lk_kernel_desc desc = {0};
    if (node->op->lowering == LK_LOWER_KERNEL)
        node->op->describe(node, &s->sizes, &desc);
    return desc;
}

static bool has_formula(lk_var x, lk_map_op formula)
{
    return x->node->op->lowering == LK_LOWER_MAP && x->node->op->formula == formula;
}

/* The normalisation that is the first input of `x`, if that has the formula; or NULL. */
static const lk_node *norm_under(lk_var x, lk_map_op formula)
{
    bool fits = has_formula(x, formula) && has_formula(x->node->inputs[0], LK_MAP_NORMALIZE);
    return fits ? x->node->inputs[0]->node : NULL;
}

/* A copy of its own lets the normalisation fuse into the mask's map. */
static bool mask_from_input(lk_rewrite *r)
{
    const lk_node *norm = norm_under(r->inputs[0], LK_MAP_RELU);
    if (!norm)
        return false;
    lk_var again = lk_node_copy(r->graph, norm, norm->inputs);
    return lk_replace(r, lk_node_copy(r->graph, r->node, (const lk_var[]){again, r->inputs[1]}));
}

static bool mask_within_sums(lk_rewrite *r)
{
    const lk_node *norm = norm_under(r->inputs[0], LK_MAP_IF_POSITIVE);
    if (!norm || norm->inputs[0] != r->inputs[1] || norm->inputs[1] != r->inputs[2])
        return false;
    lk_var g = r->inputs[0]->node->inputs[1], *given = norm->inputs;
    lk_type type = r->node->outputs[0].type;
    return lk_same_extent(&g->type, &given[0]->type) &&
           lk_replace_all(r,
                          lk_node_add(r->graph, r->node->op,
                                      (const lk_var[]){g, given[0], given[1], given[2], given[3]},
                                      5, NULL, (const lk_type[]){type, type}, 2));
}

static bool extend_convolution(lk_rewrite *r, const survey *s, bool forward)
{
    const lk_node *node = r->node;
    size_t count = node->input_count, image = forward ? 0 : 1;
    lk_var inputs[LK_MAX_PRIMITIVE_INPUTS] = {0};
    memcpy(inputs, r->inputs, count * sizeof(lk_var));
    const lk_node *norm = norm_under(inputs[image], LK_MAP_RELU);
    for (size_t i = 0; norm && i < norm->input_count; i++)
        inputs[i ? count++ : image] = norm->inputs[i];
    const lk_type *y = &node->outputs[0].type;
    lk_type channels = {y->dtype, 0, {1, {y->shape.dims[y->shape.rank - 1]}}};
    bool measures = forward && s->measured[node->outputs[0].id];
    return lk_replace(r, lk_node_add(r->graph, node->op, inputs, count, &node->args,
                                     (const lk_type[]){*y, channels, channels}, measures ? 3 : 1));
}

static bool take_moments(lk_rewrite *r)
{
    lk_var y = r->inputs[0];
    if (y->node->op != &lk_op_conv_forward || y->node->output_count == 1)
        return false;
    r->outputs[1] = lk_sibling(y, 2);
    return lk_replace(r, lk_sibling(y, 1));
}

/* Pooling's gradient only moves values within their channel, so a bias's is their sum already. */
static bool sum_before_spreading(lk_rewrite *r, const survey *s)
{
    const lk_args *args = &r->node->args;
    const lk_node *spread = r->inputs[0]->node;
    return args->reduce == LK_REDUCE_SUM && args->over_rows && args->first_axis == 0 &&
           args->axis_count == r->inputs[0]->type.shape.rank - 1 &&
           kernel_of(s, spread).kind == LK_KERNEL_MAX_POOL_GRAD &&
           lk_replace(r, lk_node_copy(r->graph, r->node, spread->inputs));
}

static bool fuse(lk_rewrite *r)
{
    const survey *s = r->context;
    lk_kernel_desc desc = kernel_of(s, r->node);
    if (desc.kind == LK_KERNEL_REDUCE)
        return sum_before_spreading(r, s);
    if (r->node->op == &lk_op_formulas[LK_MAP_IF_POSITIVE])
        return mask_from_input(r);
    if (desc.kind == LK_KERNEL_CENTERED_SUMS)
        return mask_within_sums(r);
    if (!s->own_convolutions)
        return false;
    if (desc.kind == LK_KERNEL_MOMENTS)
        return take_moments(r);
    bool forward = desc.kind == LK_KERNEL_CONV;
    return (forward || desc.kind == LK_KERNEL_CONV_WEIGHT_GRAD) && !r->graph->mixed &&
           lk_is_common_conv(&desc) && extend_convolution(r, s, forward);
}

/* A convolution on a cycle runs step by step, and could not see all its rows. */
static void find_measured(const lk_graph *graph, survey *s)
{
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (graph->nodes.items[n]->target)
            return;
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (kernel_of(s, graph->nodes.items[n]).kind == LK_KERNEL_MOMENTS)
            s->measured[graph->nodes.items[n]->inputs[0]->id] = true;
}

lk_status lk_fuse_normalization(bool own_convolutions, lk_var roots[], size_t count, lk_graph **out)
{
    const lk_graph *graph = roots[0]->graph;
    survey s = {.own_convolutions = own_convolutions};
    lk_status status = lk_sizes_assume(&graph->terms, 1, &s.sizes);
    if (status == LK_OK)
        status = LK_NEW(s.measured, graph->variable_count);
    if (status == LK_OK) {
        find_measured(graph, &s);
        status = lk_rewrite_graph_with(fuse, &s, graph->mode, roots, count, out);
    }
    free(s.sizes.items);
    free(s.measured);
    return status;
}
