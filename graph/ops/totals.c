#include "graph/ops/totals.h"

#include "graph/build.h"

static const lk_type total_type = {LK_FLOAT64};

static lk_var sum_compose(const lk_op_call *call)
{
    return lk_sum_to(lk_cast(call->inputs[0], LK_FLOAT64), &total_type);
}

static lk_var count_compose(const lk_op_call *call)
{
    return lk_dim_number(call->graph, LK_FLOAT64, call->inputs[0]->type.rows);
}

static lk_var add_total(const lk_op_def *op, lk_var x)
{
    return lk_poisoned(x) ? x : lk_node_add(x->graph, op, &x, 1, NULL, &total_type, 1);
}

lk_var lk_minibatch_sum(lk_var x)
{
    static const lk_op_def op = {.name = "minibatch_sum", .compose = sum_compose};
    return add_total(&op, x);
}

lk_var lk_minibatch_count(lk_var x)
{
    static const lk_op_def op = {.name = "minibatch_count", .compose = count_compose};
    return add_total(&op, x);
}

static lk_var products_compose(const lk_op_call *call)
{
    lk_var products = LK_EACH(MULTIPLY, call->inputs[0], call->inputs[1]);
    if (lk_poisoned(products))
        return products;
    lk_var sum = lk_cast(lk_sum_to(products, &total_type), LK_FLOAT64);
    return call->input_count > 2 ? LK_EACH(ADD, sum, call->inputs[2]) : sum;
}

lk_var lk_add_products(lk_var sum, lk_var a, lk_var b)
{
    static const lk_op_def op = {.name = "backward", .compose = products_compose};
    return lk_node_add(a->graph, &op, (const lk_var[]){a, b, sum}, sum ? 3 : 2, NULL, &total_type,
                       1);
}
