/* For a back end with `own_products`. A loop's weights are packed once, before it. A product takes
 * in the gradient of the ReLU before it, and a weight's gradient makes its bias's on the way. */
#include "graph/cycles.h"
#include "graph/ops/delay.h"
#include "graph/passes/passes.h"

static lk_dim last_dim(const lk_type *type)
{
    return type->shape.rank ? type->shape.dims[type->shape.rank - 1] : 1;
}

/* Its type is [k, n rounded up]. */
static void pack_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    int64_t k = node->outputs[0].type.shape.dims[0];
    desc->kind = LK_KERNEL_MATMUL;
    desc->dtype = LK_FLOAT32;
    desc->matmul = (lk_matmul){0, lk_type_count(&node->inputs[0]->type, sizes) / k, k,
                               .transpose_b = node->args.transpose_b, .only_packs = true};
}

static const lk_op_def pack_op = {
    .name = "pack", .lowering = LK_LOWER_KERNEL, .describe = pack_describe};

/* Its inputs and outputs are the kernel's buffers. */
static void product_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    const lk_type *c = &node->outputs[node->output_count - 1].type;
    int64_t n = lk_size_of(sizes, last_dim(c)), m = lk_type_count(c, sizes) / n;
    desc->kind = LK_KERNEL_MATMUL;
    desc->dtype = LK_FLOAT32;
    desc->epilogue = node->args.epilogue;
    desc->matmul = (lk_matmul){m,
                               n,
                               lk_type_count(&node->inputs[0]->type, sizes) / m,
                               node->args.transpose_a,
                               node->args.transpose_b,
                               .packed_b = node->inputs[1]->node->op == &pack_op,
                               .masked = node->input_count > 2U + node->args.epilogue.bias,
                               .row_sums = node->output_count > 1};
}

static const lk_op_def product_op = {
    .name = "matmul", .lowering = LK_LOWER_KERNEL, .describe = product_describe};

/* Over no rows it must still write both results, which differ in size. */
static const lk_op_def summing_op = {.name = "matmul",
                                     .lowering = LK_LOWER_KERNEL,
                                     .describe = product_describe,
                                     .takes_empty = true};

/* What is known of the old graph's nodes. */
typedef struct note {
    bool on_cycle;
    const lk_node *column_sum; /* of its first output, while no product has taken that on */
    const lk_node *taken_sum;  /* by a product */
    bool is_taken;             /* of such a sum */
    lk_var promise;            /* what stands for that until its product comes */
} note;

static bool is_product(const lk_node *node)
{
    return node->op == &lk_op_matmul && node->inputs[0]->type.dtype == LK_FLOAT32;
}

static bool is_column_sum(const lk_node *node)
{
    const lk_type *sums = &node->outputs[0].type;
    return node->args.over_rows && node->args.reduce == LK_REDUCE_SUM &&
           !lk_has_free_axis(&sums->shape) && last_dim(sums) > 1 &&
           lk_shape_count(&sums->shape) == last_dim(sums);
}

/* A product takes on a sum of its `a` that comes after its `b`, so that `b` cannot need the sum. */
static void take_notes(const lk_graph *graph, const size_t uses[], const size_t components[],
                       note notes[])
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const lk_node *node = graph->nodes.items[n];
        if (!lk_node_is_live(node, uses))
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            notes[n].on_cycle |= components[node->inputs[i]->node->id] == components[n];
        if (is_column_sum(node))
            notes[node->inputs[0]->node->id].column_sum = node;
        if (!is_product(node) || !node->args.transpose_a || node->args.epilogue.bias ||
            node->args.epilogue.relu || lk_has_free_axis(&node->outputs[0].type.shape))
            continue;
        const lk_node **sum = &notes[node->inputs[0]->node->id].column_sum;
        if (*sum && (*sum)->inputs[0] == node->inputs[0] &&
            components[node->inputs[1]->node->id] < components[(*sum)->id]) {
            notes[n].taken_sum = *sum;
            notes[(*sum)->id].is_taken = true;
            *sum = NULL;
        }
    }
}

static bool pack_weight(lk_rewrite *r)
{
    const lk_node *node = r->node;
    const lk_type *weight = &r->inputs[1]->type, *c = &node->outputs[0].type;
    if (weight->rows || lk_has_free_axis(&weight->shape))
        return false;
    lk_type type = {
        LK_FLOAT32,
        0,
        {2, {last_dim(&r->inputs[0]->type), lk_round_up(last_dim(c), LK_PACKED_COLUMNS)}}};
    lk_var packed = lk_node_add(r->graph, &pack_op, &r->inputs[1], 1,
                                &(lk_args){.transpose_b = node->args.transpose_b}, &type, 1);
    const lk_var inputs[] = {r->inputs[0], packed, node->args.epilogue.bias ? r->inputs[2] : NULL};
    return lk_replace(
        r, lk_node_add(r->graph, &product_op, inputs, node->input_count, &node->args, c, 1));
}

static bool make_sum_too(lk_rewrite *r, lk_var promise)
{
    const lk_type types[] = {promise->type, r->node->outputs[0].type};
    lk_var sums = lk_node_add(r->graph, &summing_op, r->inputs, 2, &r->node->args, types, 2);
    return lk_replace(r, lk_sibling(lk_close(promise, sums), 1));
}

static bool take_in_mask(lk_rewrite *r)
{
    const lk_node *old = r->node->inputs[1]->node, *product = r->inputs[1]->node;
    const lk_type *mask = &r->inputs[0]->type, *c = &r->inputs[1]->type;
    if (!is_product(old) || old->args.transpose_a || !lk_is_sole_user(r, 1) ||
        mask->dtype != LK_FLOAT32 || !lk_same_extent(mask, c))
        return false;
    lk_var inputs[4];
    memcpy(inputs, product->inputs, product->input_count * sizeof(lk_var));
    inputs[product->input_count] = r->inputs[0];
    lk_var masked =
        lk_node_add(r->graph, &product_op, inputs, product->input_count + 1, &product->args, c, 1);
    if (!lk_poisoned(masked))
        masked->node->source = product->source;
    return lk_replace(r, masked);
}

static bool use_own_products(lk_rewrite *r)
{
    note *notes = r->context, *own = &notes[r->node->id];
    if (own->is_taken)
        return lk_replace(r, own->promise = lk_open(r->graph, &r->node->outputs[0].type));
    if (own->taken_sum)
        return make_sum_too(r, notes[own->taken_sum->id].promise);
    if (r->node->op == &lk_op_formulas[LK_MAP_IF_POSITIVE])
        return take_in_mask(r);
    return own->on_cycle && is_product(r->node) && pack_weight(r);
}

lk_status lk_use_own_products(lk_var roots[], size_t count, lk_graph **out)
{
    const lk_graph *graph = roots[0]->graph;
    lk_components components = {0};
    note *notes = NULL;
    size_t *uses = NULL;
    lk_status status = lk_components_find(graph, NULL, 0, false, &components);
    if (status == LK_OK)
        status = lk_graph_count_uses(graph, roots, count, &uses);
    if (status == LK_OK)
        status = LK_NEW(notes, graph->nodes.count);
    if (status == LK_OK) {
        take_notes(graph, uses, components.of, notes);
        status = lk_rewrite_graph_with(use_own_products, notes, graph->mode, roots, count, out);
    }
    lk_components_free(&components);
    free(uses);
    free(notes);
    return status;
}
