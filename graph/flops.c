#include "graph/flops.h"

#include "device/sizes.h"
#include "graph/op.h"

/* What `causal` hides does not count, nor do the scores that a gradient computes again. */
static int64_t attention_flops(const lk_attention *a)
{
    int64_t rising = a->causal ? lk_min(a->queries, a->keys) : 0;
    int64_t pairs =
        lk_size_add(lk_size_mul(rising, rising + 1) / 2, lk_size_mul(a->queries - rising, a->keys));
    return lk_shape_count(
        &(lk_shape){5, {2, a->sequences, a->heads, pairs, a->depth + a->value_depth}});
}

int64_t lk_node_flops(const lk_node *node, const lk_sizes *sizes)
{
    lk_kernel_desc desc = {0};
    if (node->op->lowering != LK_LOWER_KERNEL || !lk_type_count(&node->outputs[0].type, sizes))
        return 0;
    node->op->describe(node, sizes, &desc);
    const lk_matmul *m = &desc.matmul;
    const lk_sliding *s = &desc.sliding;
    if (desc.kind == LK_KERNEL_MATMUL)
        return lk_shape_count(&(lk_shape){5, {2, m->m, m->n, m->k, lk_max(1, m->batch)}});
    if (desc.kind == LK_KERNEL_ATTENTION || desc.kind == LK_KERNEL_ATTENTION_GRAD)
        return lk_size_mul(attention_flops(&desc.attention),
                           desc.kind == LK_KERNEL_ATTENTION ? 1 : 2);
    if (desc.kind < LK_KERNEL_CONV || desc.kind > LK_KERNEL_CONV_WEIGHT_GRAD)
        return 0;
    return lk_shape_count(&(lk_shape){6,
                                      {2, s->batch, lk_cell_count(s->out), s->filters,
                                       lk_cell_count(s->window.size), s->channels / s->groups}});
}

int64_t lk_plan_flops(const lk_plan *plan, const lk_sizes *sizes, int64_t by_node[])
{
    int64_t flops = 0;
    for (size_t n = 0; n < plan->graph->nodes.count; n++) {
        const lk_node *node = plan->graph->nodes.items[n];
        int64_t own = lk_node_flops(node, sizes);
        flops = lk_size_add(flops, own);
        if (by_node && node->source)
            by_node[node->source->id] = lk_size_add(by_node[node->source->id], own);
    }
    return flops;
}
