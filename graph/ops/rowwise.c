#include "graph/ops/rowwise.h"

#include "graph/ops/norm.h"

/* Sets the first of the axes, if a kernel serves. */
static bool suits(lk_var x, lk_axes axes, lk_args *args)
{
    if (lk_poisoned(x) || !x->graph->mode.fuses || x->type.dtype != LK_FLOAT32)
        return false;
    const lk_shape *shape = &x->type.shape;
    int first = 0;
    while (first < shape->rank && !(axes >> first & 1))
        first++;
    for (int i = first; i < shape->rank; i++)
        if (!(axes >> i & 1) && shape->dims[i] != 1)
            return false;
    args->first_axis = (uint8_t)first;
    return true;
}

/* A number for each row. */
static lk_type per_row(lk_var x, const lk_args *args)
{
    lk_type type = x->type;
    for (int i = args->first_axis; i < type.shape.rank; i++)
        type.shape.dims[i] = 1;
    return type;
}

static lk_rowwise *describe_rows(const lk_node *node, const lk_sizes *sizes, lk_rowwise_op op,
                                 lk_kernel_desc *desc)
{
    lk_type rows = per_row(node->inputs[0], &node->args);
    int64_t count = lk_type_count(&rows, sizes);
    desc->kind = LK_KERNEL_ROWWISE;
    desc->dtype = LK_FLOAT32;
    desc->rowwise = (lk_rowwise){op, count, lk_type_count(&node->inputs[0]->type, sizes) / count,
                                 .for_gradient = node->output_count > 1};
    return &desc->rowwise;
}

static void softmax_grad_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    describe_rows(node, sizes, node->args.variant ? LK_ROWS_LOG_SOFTMAX_GRAD : LK_ROWS_SOFTMAX_GRAD,
                  desc);
}

static void softmax_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    static const lk_op_def op = {"softmax_grad", .lowering = LK_LOWER_KERNEL,
                                 .describe = softmax_grad_describe};
    lk_var y = lk_output(node, 0);
    dx[0] = lk_node_add(y->graph, &op, (const lk_var[]){dy[0], y}, 2, &node->args, &y->type, 1);
}

static void softmax_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    describe_rows(node, sizes, node->args.variant ? LK_ROWS_LOG_SOFTMAX : LK_ROWS_SOFTMAX, desc);
}

lk_var lk_rowwise_softmax(lk_var x, lk_axes axes, bool logarithm)
{
    static const lk_op_def op = {"softmax", .lowering = LK_LOWER_KERNEL,
                                 .describe = softmax_describe, .gradient = softmax_gradient};
    lk_args args = {.variant = logarithm};
    return suits(x, axes, &args) ? lk_node_add(x->graph, &op, &x, 1, &args, &x->type, 1) : NULL;
}

static void loss_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_rowwise *r = describe_rows(
        node, sizes, node->op == &lk_op_wrong_class ? LK_ROWS_WRONG_CLASS : LK_ROWS_SOFTMAX_LOSS,
        desc);
    r->smoothing = (float)node->args.value;
    r->has_table = node->input_count == 1;
}

/* A trainer's dy is 1, so there the slopes are the gradient, and it takes no kernel. */
static void loss_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var share = lk_number(dy[0], node->args.value - 1);
    dx[0] = LK_EACH(MULTIPLY, dy[0], lk_output(node, 1));
    dx[1] = LK_EACH(MULTIPLY, LK_EACH(MULTIPLY, dy[0], share), node->inputs[0]);
}

const lk_op_def lk_op_softmax_loss = {"softmax_loss", .lowering = LK_LOWER_KERNEL,
                                      .describe = loss_describe, .gradient = loss_gradient};

const lk_op_def lk_op_wrong_class = {"wrong_class", .lowering = LK_LOWER_KERNEL,
                                     .describe = loss_describe};

static lk_var add_loss(const lk_op_def *op, lk_var scores, lk_var labels, lk_axes axes,
                       double smoothing)
{
    lk_args args = {.value = smoothing};
    if (!suits(scores, axes, &args) || lk_poisoned(labels) || labels->type.dtype != LK_FLOAT32 ||
        !lk_same_extent(&scores->type, &labels->type))
        return NULL;
    const lk_type types[] = {per_row(scores, &args), scores->type};
    return lk_node_add(scores->graph, op, (const lk_var[]){scores, labels}, 2, &args, types,
                       op->gradient && scores->graph->mode.differentiates ? 2 : 1);
}

lk_var lk_rowwise_loss(lk_var scores, lk_var labels, lk_axes axes, double smoothing)
{
    return add_loss(&lk_op_softmax_loss, scores, labels, axes, smoothing);
}

lk_var lk_rowwise_error(lk_var scores, lk_var labels, lk_axes axes)
{
    lk_var wrong = add_loss(&lk_op_wrong_class, scores, labels, axes, 0);
    return wrong ? lk_stop_gradient(wrong) : NULL;
}

static void norm_grad_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_rowwise *r = describe_rows(node, sizes, LK_ROWS_NORM_GRAD, desc);
    r->centers = node->args.variant;
    r->has_weight = node->input_count > 3;
}

/* The parameters' gradients are a node of their own, which stays out of any loop. */
static void norm_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    static const lk_op_def op = {"norm_grad", .lowering = LK_LOWER_KERNEL,
                                 .describe = norm_grad_describe};
    lk_var weight = node->input_count > 1 ? node->inputs[1] : NULL;
    lk_var standard = lk_output(node, weight ? 2 : 0);
    const lk_var inputs[] = {dy[0], standard, lk_output(node, 1), weight};
    dx[0] =
        lk_node_add(standard->graph, &op, inputs, weight ? 4 : 3, &node->args, &standard->type, 1);
    if (!weight)
        return;
    lk_shape rows = standard->type.shape;
    rows.rank = node->args.first_axis + 1;
    rows.dims[rows.rank - 1] = lk_shape_count(&weight->type.shape);
    lk_type column = {LK_FLOAT32, 0, {1, {rows.dims[rows.rank - 1]}}};
    lk_var sums = lk_centered_sums(lk_reshape(dy[0], &rows), lk_reshape(standard, &rows),
                                   lk_broadcast(lk_number(weight, 0), &column));
    dx[1] = lk_reshape(lk_sibling(sums, 1), &weight->type.shape);
    dx[2] = lk_reshape(sums, &weight->type.shape);
}

static void norm_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_rowwise *r = describe_rows(node, sizes, LK_ROWS_NORM, desc);
    r->epsilon = (float)node->args.value;
    r->centers = node->args.variant;
    r->has_weight = node->input_count > 1;
    r->has_bias = node->input_count > 2;
}

lk_var lk_rowwise_norm(const lk_var inputs[], size_t count, lk_axes axes, bool centers,
                       double epsilon)
{
    static const lk_op_def op = {"norm", .lowering = LK_LOWER_KERNEL, .describe = norm_describe,
                                 .gradient = norm_gradient};
    lk_var x = inputs[0];
    lk_args args = {.value = epsilon, .variant = centers};
    if (!suits(x, axes, &args))
        return NULL;
    const lk_type types[] = {x->type, per_row(x, &args), x->type};
    size_t outputs = !x->graph->mode.differentiates ? 1 : count > 1 ? 3 : 2;
    return lk_node_add(x->graph, &op, inputs, count, &args, types, outputs);
}
