/* The primitives of matrix products. */
#include "graph/ops/math.h"

static lk_dim from_end(lk_var x, int back)
{
    return x->type.shape.dims[x->type.shape.rank - back];
}

lk_var lk_matrix_product(lk_var a, bool transpose_a, lk_var b, bool transpose_b)
{
    if (lk_poisoned(a) || lk_poisoned(b))
        return lk_poisoned(a) ? a : b;
    lk_type type = transpose_a ? (lk_type){a->type.dtype, 0, {2, {from_end(a, 1)}}} : a->type;
    type.shape.dims[type.shape.rank - 1] = !transpose_b   ? from_end(b, 1)
                                           : b->type.rows ? b->type.rows
                                                          : from_end(b, 2);
    lk_args args = {.transpose_a = transpose_a, .transpose_b = transpose_b};
    return lk_node_add(a->graph, &lk_op_matmul, (const lk_var[]){a, b}, 2, &args, &type, 1);
}

static void describe_product(const lk_node *node, lk_kernel_desc *desc)
{
    desc->kind = LK_KERNEL_MATMUL;
    desc->dtype = node->inputs[0]->type.dtype;
    desc->wide_result = desc->dtype != node->outputs[0].type.dtype;
}

static void matmul_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_var y = lk_output(node, 0);
    int64_t n = lk_size_of(sizes, from_end(y, 1)), m = lk_type_count(&y->type, sizes) / n;
    describe_product(node, desc);
    desc->epilogue = node->args.epilogue;
    desc->matmul = (lk_matmul){m, n, lk_type_count(&node->inputs[0]->type, sizes) / m,
                               node->args.transpose_a, node->args.transpose_b};
}

static void batched_describe(const lk_node *node, const lk_sizes *sizes, lk_kernel_desc *desc)
{
    lk_var y = lk_output(node, 0);
    int64_t m = lk_size_of(sizes, from_end(y, 2)), n = lk_size_of(sizes, from_end(y, 1));
    int64_t k = lk_size_of(sizes, from_end(node->inputs[0], node->args.transpose_a ? 2 : 1));
    describe_product(node, desc);
    desc->matmul = (lk_matmul){m,
                               n,
                               k,
                               node->args.transpose_a,
                               node->args.transpose_b,
                               lk_type_count(&y->type, sizes) / m / n};
}

/* The weight's gradient comes first, so that it can leave while the input's is computed. */
static void product_gradient(const lk_node *node, const lk_var dy[], lk_var dx[])
{
    lk_var (*product)(lk_var, bool, lk_var, bool) =
        node->op == &lk_op_matmul ? lk_matrix_product : lk_batched_product;
    lk_var a = node->inputs[0], b = node->inputs[1];
    bool ta = node->args.transpose_a, tb = node->args.transpose_b;
    dx[1] = tb ? product(dy[0], true, a, ta) : product(a, !ta, dy[0], false);
    dx[0] = ta ? product(b, tb, dy[0], true) : product(dy[0], false, b, !tb);
}

const lk_op_def lk_op_matmul = {
    .name = "matmul",
    .lowering = LK_LOWER_KERNEL,
    .describe = matmul_describe,
    .gradient = product_gradient,
};

static const lk_op_def batched_op = {
    .name = "batched matmul",
    .lowering = LK_LOWER_KERNEL,
    .describe = batched_describe,
    .gradient = product_gradient,
};

/* `x` broadcast to the rows and the leading axes of `result`. */
static lk_var stacked_like(lk_var x, lk_type result)
{
    for (int back = 1; back <= 2; back++)
        result.shape.dims[result.shape.rank - back] = from_end(x, back);
    return lk_broadcast(x, &result);
}

static lk_status product_type(lk_var a, bool transpose_a, lk_var b, bool transpose_b, lk_type *type)
{
    LK_TRY(lk_check_real(a));
    LK_TRY(lk_check_real(b));
    if (a->type.dtype != b->type.dtype)
        return lk_fail(LK_ERR_SHAPE, "%s is %s, but %s is %s; cast one of them",
                       lk_var_phrase(a).text, lk_dtype_name(a->type.dtype), lk_var_phrase(b).text,
                       lk_dtype_name(b->type.dtype));
    if (a->type.rows && b->type.rows && a->type.rows != b->type.rows)
        return lk_refuse_rows(a, b);
    *type = a->type.shape.rank > b->type.shape.rank ? a->type : b->type;
    type->rows = a->type.rows ? a->type.rows : b->type.rows;
    int shared = (int)lk_min(a->type.shape.rank, b->type.shape.rank), rank = type->shape.rank;
    bool fits = shared >= 2 && from_end(a, 1 + transpose_a) == from_end(b, 2 - transpose_b);
    for (int back = 3; fits && back <= shared; back++) {
        lk_dim left = from_end(a, back), right = from_end(b, back);
        fits = left == right || left == 1 || right == 1;
        type->shape.dims[rank - back] = left == 1 ? right : left;
    }
    if (!fits)
        return lk_fail(LK_ERR_SHAPE,
                       "%s%s cannot be multiplied by %s%s: the first needs as many columns as the "
                       "second has rows, and the axes before those must be equal or 1",
                       lk_var_phrase(a).text, transpose_a ? " transposed" : "",
                       lk_var_phrase(b).text, transpose_b ? " transposed" : "");
    type->shape.dims[rank - 2] = from_end(a, 2 - transpose_a);
    type->shape.dims[rank - 1] = from_end(b, 1 + transpose_b);
    return LK_OK;
}

static bool is_one_matrix(lk_var x)
{
    return !x->type.rows && x->type.shape.rank == 2;
}

lk_var lk_swap_axes(lk_var x, int a, int b)
{
    uint8_t order[LK_MAX_RANK];
    for (int i = 0; i < LK_MAX_RANK; i++)
        order[i] = (uint8_t)(i == a ? b : i == b ? a : i);
    return lk_permute(x, order);
}

static lk_var transposed_if(bool wanted, lk_var x)
{
    return wanted && !lk_poisoned(x)
               ? lk_swap_axes(x, x->type.shape.rank - 1, x->type.shape.rank - 2)
               : x;
}

/* Where one matrix serves the whole stack, that is a single large product. */
lk_var lk_batched_product(lk_var a, bool transpose_a, lk_var b, bool transpose_b)
{
    if (lk_poisoned(a) || lk_poisoned(b))
        return lk_poisoned(a) ? a : b;
    lk_type type;
    lk_status status = product_type(a, transpose_a, b, transpose_b, &type);
    if (status != LK_OK)
        return lk_poison(a->graph, status);
    if (is_one_matrix(b))
        return lk_matrix_product(transposed_if(transpose_a, a), false, b, transpose_b);
    if (is_one_matrix(a))
        return transposed_if(
            true, lk_matrix_product(transposed_if(!transpose_b, b), false, a, !transpose_a));
    lk_args args = {.transpose_a = transpose_a, .transpose_b = transpose_b};
    const lk_var stacks[] = {stacked_like(a, type), stacked_like(b, type)};
    return lk_node_add(a->graph, &batched_op, stacks, 2, &args, &type, 1);
}
