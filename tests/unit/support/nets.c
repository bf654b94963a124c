#include "tests/unit/support/nets.h"

#include "graph/op.h"

lk_graph *new_graph(const char *options)
{
    lk_graph *graph;
    expect_ok(lk_graph_create(options, &graph));
    return graph;
}

lk_var stack(lk_var x, const layer layers[MAX_LAYERS])
{
    for (size_t i = 0; i < MAX_LAYERS && layers[i].op; i++)
        x = lk_apply1(layers[i].op, x, layers[i].options);
    return x;
}

problem pose(lk_var y, int64_t samples)
{
    expect_ok(lk_var_status(y));
    problem p = {.samples = samples, .outputs = {y}};
    uint64_t random = 1;
    for (size_t n = 0; n < y->graph->nodes.count; n++) {
        const lk_node *node = y->graph->nodes.items[n];
        if (node->op->lowering != LK_LOWER_LEAF)
            continue;
        expect_true(p.leaf_count < MAX_NET_LEAVES);
        tensor *data = &p.data[p.leaf_count];
        p.leaves[p.leaf_count++] = lk_output(node, 0);
        *data = tensor_for(lk_output(node, 0), samples);
        /* Weights shrink with their fan-in, so that no activation saturates. */
        bool is_weight = !data->batched && data->shape.rank > 1;
        double limit = is_weight ? sqrt(3 * (double)data->shape.dims[0] / (double)data->count) : 1;
        tensor_draw(data, &random, strstr(node->name, "running_var") ? 0.5 : -limit, limit);
    }
    expect_ok(lk_gradients(y, p.leaves, p.leaf_count, p.outputs + 1));
    return p;
}

void problem_free(problem *p)
{
    for (size_t i = 0; i < p->leaf_count; i++)
        free(p->data[i].values);
}

answer solve(const problem *p, const char *options)
{
    answer a = {.count = 1 + p->leaf_count};
    lk_executor *executor;
    expect_ok(lk_executor_create(p->outputs, a.count, options, &executor));
    for (size_t i = 0; i < p->leaf_count; i++)
        tensor_give(executor, p->leaves[i], &p->data[i]);
    expect_ok(lk_executor_run(executor));
    for (size_t i = 0; i < a.count; i++)
        a.outputs[i] = tensor_fetch(executor, i, p->outputs[i], p->samples);
    lk_executor_destroy(executor);
    return a;
}

void answer_free(answer *a)
{
    for (size_t i = 0; i < a->count; i++)
        free(a->outputs[i].values);
}
