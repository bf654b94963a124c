/* The products that users name. */
#include "graph/ops/math.h"
#include "graph/ops/move.h"

#include <inttypes.h>

static lk_var as_matrix(lk_var x, int64_t rows, int64_t columns)
{
    return lk_reshape(x, &(lk_shape){2, {rows, columns}});
}

/* A vector is a row on the left and a column on the right, and the result lacks that axis. */
static lk_var numpy_product(lk_var a, bool transpose_a, lk_var b, bool transpose_b)
{
    if (lk_poisoned(a) || lk_poisoned(b))
        return lk_poisoned(a) ? a : b;
    bool row = a->type.shape.rank == 1, column = b->type.shape.rank == 1;

    lk_var y = lk_batched_product(
        row ? as_matrix(a, 1, a->type.shape.dims[0]) : a, transpose_a && !row,
        column ? as_matrix(b, b->type.shape.dims[0], 1) : b, transpose_b && !column);
    if (lk_poisoned(y))
        return y;
    /* Now that it is checked: in the form that `dense` has, a sparse vector stays sparse. */
    if (row && a->type.rows && !b->type.rows && b->type.shape.rank == 2)
        return lk_matrix_product(a, false, b, transpose_b);
    return lk_drop_axes(y, (2U * column + row) << (y->type.shape.rank - 2));
}

/* The last `kept` axes of b stay, and its others meet the last axes of a. */
static lk_var contraction(lk_var a, lk_var b, int64_t kept)
{
    const lk_shape *left = &a->type.shape, *right = &b->type.shape;
    int met = right->rank - (int)lk_min(kept, LK_MAX_RANK + 1), mapped = left->rank - met;
    if (met < 0 || mapped < 0 || mapped + kept > LK_MAX_RANK || lk_has_free_axis(left) ||
        lk_has_free_axis(right) ||
        memcmp(left->dims + mapped, right->dims, (size_t)met * sizeof(int64_t)) != 0)
        return lk_reject(a->graph, LK_ERR_SHAPE,
                         "%s must end with the axes that %s has before its last %" PRId64
                         ", with none free, and at most %d in the result",
                         lk_var_phrase(a).text, lk_var_phrase(b).text, kept, LK_MAX_RANK);
    lk_shape inner = *right, result = *left;
    inner.rank = met;
    result.rank = mapped;
    for (int i = met; i < right->rank; i++)
        result.dims[result.rank++] = right->dims[i];
    int64_t k = lk_shape_count(&inner);
    lk_var y = lk_batched_product(as_matrix(a, lk_shape_count(left) / k, k), false,
                                  as_matrix(b, k, lk_shape_count(right) / k), false);
    return lk_reshape(y, &result);
}

static lk_var matmul_compose(const lk_op_call *call)
{
    bool transpose_a = lk_get_int(call->attrs, "transpose_a"),
         transpose_b = lk_get_int(call->attrs, "transpose_b");
    if (!lk_attr_get(call->attrs, "output_rank"))
        return numpy_product(call->inputs[0], transpose_a, call->inputs[1], transpose_b);
    if (transpose_a || transpose_b)
        return lk_reject(call->graph, LK_ERR_ARGUMENT,
                         "give 'output_rank' or a transposition, not both");
    return contraction(call->inputs[0], call->inputs[1], lk_get_int(call->attrs, "output_rank"));
}

static lk_var transposed_compose(const lk_op_call *call)
{
    return numpy_product(call->inputs[0], false, call->inputs[1], true);
}

/* Whole numbers, in float64, where their products and sums are exact; and what 1 stands for. */
static lk_var quantized(lk_var x, int64_t shift, lk_var *unit)
{
    x = lk_cast(lk_stop_gradient(x), LK_FLOAT64);
    lk_var size =
        lk_drop_axes(lk_reduce_axes(LK_EACH(ABS, x), LK_REDUCE_MAX, LK_ALL_AXES), LK_ALL_AXES);
    *unit = lk_times(LK_EACH(WHERE, size, size, lk_number(x, 1)), ldexp(1, (int)shift) / INT16_MAX);
    return lk_round(LK_EACH(DIVIDE, x, *unit));
}

static lk_var quantized_compose(const lk_op_call *call)
{
    enum { MOST_SHIFT = 14 };
    int64_t shift_a = lk_get_int(call->attrs, "shift_a"),
            shift_b = lk_get_int(call->attrs, "shift_b");
    if (lk_max(shift_a, shift_b) > MOST_SHIFT)
        return lk_reject(call->graph, LK_ERR_ARGUMENT, "a shift over %d leaves no bits",
                         MOST_SHIFT);
    lk_var exact = matmul_compose(call); /* for its checks */
    if (lk_poisoned(exact))
        return exact;
    lk_var units[2];
    const lk_var whole[] = {quantized(call->inputs[0], shift_a, &units[0]),
                            quantized(call->inputs[1], shift_b, &units[1])};
    if (lk_poisoned(whole[0]) || lk_poisoned(whole[1]))
        return lk_poisoned(whole[0]) ? whole[0] : whole[1];
    lk_op_call rounded = *call;
    rounded.inputs = whole;
    return lk_cast(LK_EACH(MULTIPLY, matmul_compose(&rounded), lk_each(LK_MAP_MULTIPLY, units)),
                   exact->type.dtype);
}

static lk_var khatri_rao_compose(const lk_op_call *call)
{
    lk_var b = call->inputs[1];
    return lk_flatten(LK_EACH(MULTIPLY, lk_flatten(call->inputs[0]),
                              as_matrix(b, lk_shape_count(&b->type.shape), 1)));
}

static lk_var lookup_compose(const lk_op_call *call)
{
    lk_var x = call->inputs[0], table = call->inputs[1];
    int64_t count = lk_shape_count(&x->type.shape), classes = table->type.shape.dims[0];
    if (table->type.shape.rank != 2 || count % classes)
        return lk_reject(call->graph, LK_ERR_SHAPE,
                         "the table, %s, must be [classes, units], and %s a whole number of "
                         "vectors of [classes]",
                         lk_var_phrase(table).text, lk_var_phrase(x).text);
    lk_var vectors = count == classes ? lk_flatten(x) : as_matrix(x, count / classes, classes);
    return lk_flatten(numpy_product(vectors, false, table, false));
}

/* The flattened sample, of length 1. Zeros stay zeros. */
static lk_var direction(lk_var x)
{
    const double least_length = 1e-12;
    x = lk_flatten(x);
    lk_var squares = lk_reduce_axes(lk_square(x), LK_REDUCE_SUM, LK_ALL_AXES);
    return LK_EACH(
        DIVIDE, x,
        LK_EACH(SQRT, LK_EACH(MAXIMUM, squares, lk_number(x, least_length * least_length))));
}

static lk_var cosine_compose(const lk_op_call *call)
{
    lk_var a = call->inputs[0], b = call->inputs[1];
    if (!lk_shape_equal(&a->type.shape, &b->type.shape))
        return lk_reject(call->graph, LK_ERR_SHAPE, "%s and %s must have the same shape",
                         lk_var_phrase(a).text, lk_var_phrase(b).text);
    lk_var products = LK_EACH(MULTIPLY, direction(a), direction(b));
    return lk_drop_axes(lk_reduce_axes(products, LK_REDUCE_SUM, LK_ALL_AXES), LK_ALL_AXES);
}

/* For each of the rows, its number in the caller's order. */
static lk_var row_numbers(lk_graph *graph, lk_dim rows)
{
    lk_var ones =
        lk_broadcast(lk_typed_number(graph, LK_FLOAT64, 1), &(lk_type){.shape = {1, {rows}}});
    return lk_pack(
        lk_view_as(lk_plus(lk_running_sum(ones, 0, false), -1), &(lk_type){.rows = rows}));
}

static lk_var negatives_compose(const lk_op_call *call)
{
    lk_graph *graph = call->graph;
    lk_var a = call->inputs[0], b = call->inputs[1], own = cosine_compose(call);
    lk_dim rows = b->type.rows;
    if (lk_poisoned(own))
        return own;
    if (!rows)
        return lk_reject(graph, LK_ERR_SHAPE, "%s is the same for all samples, so it has no others",
                         lk_var_phrase(b).text);
    lk_var count = lk_dim_number(graph, LK_FLOAT64, rows);
    lk_var ahead = lk_plus(lk_count_up(graph, LK_FLOAT64, lk_get_int(call->attrs, "negatives")),
                           lk_get_real(call->attrs, "shift"));
    lk_var others = LK_EACH(ADD, row_numbers(graph, rows), ahead);
    others = LK_EACH(SUBTRACT, others,
                     LK_EACH(MULTIPLY, LK_EACH(FLOOR, LK_EACH(DIVIDE, others, count)), count));
    lk_type all = {.shape = {2, {rows, lk_shape_count(&b->type.shape)}}};
    lk_var taken = lk_take(lk_view_as(lk_unpack(direction(b)), &all), 0, others);
    const lk_var parts[] = {lk_flatten(own), numpy_product(taken, false, direction(a), false)};
    return lk_concat(parts, 2, 0);
}

#define MATMUL_OPTIONS                                                                             \
    {"transpose_a", LK_OPTION_BOOL, "false", "swaps the last two axes of a first"},                \
        {"transpose_b", LK_OPTION_BOOL, "false", "likewise for b"},                                \
    {                                                                                              \
        "output_rank", LK_OPTION_WHOLE, "null",                                                    \
            "if given, there are no stacks: so many last axes of b stay, and its others meet the " \
            "last of a"                                                                            \
    }

static const lk_option matmul_attributes[] = {MATMUL_OPTIONS, {0}};

static const lk_option quantized_attributes[] = {
    MATMUL_OPTIONS,
    {"shift_a", LK_OPTION_WHOLE, "1", "the high bits of a that stay unused"},
    {"shift_b", LK_OPTION_WHOLE, "1", "likewise for b"},
    {0},
};

static const lk_option negatives_attributes[] = {
    {"negatives", LK_OPTION_COUNT, NULL, "how many"},
    {"shift", LK_OPTION_WHOLE, "1", "how many samples ahead the first is"},
    {0},
};

static const lk_op_def ops[] = {
    {"matmul",
     "The product of each sample's a and b, as in NumPy: the axes before the last two are stacks, "
     "which broadcast, and a vector is a row on the left and a column on the right.",
     2, 2, matmul_attributes, .free_axes = true, .compose = matmul_compose},
    {"matmul_transposed", "`matmul` with `transpose_b`.", 2, 2, .free_axes = true,
     .compose = transposed_compose},
    {"quantized_matmul",
     "`matmul`, with each operand's sample first rounded to int16 by the factor 32767 / "
     "(max(abs(x)) 2^shift). It gives the values of such a product, and is no faster. It passes no "
     "gradient.",
     2, 2, quantized_attributes, .compose = quantized_compose},
    {"khatri_rao_product",
     "The flattened outer product of a and b, in which a's index runs fastest.", 2, 2,
     .compose = khatri_rao_compose},
    {"lookup_table",
     "Of (x, table): `embedding` of each of the vectors that x stacks, stacked in turn.", 2, 2,
     .compose = lookup_compose},
    {"cosine_similarity",
     "The cosine of the angle between two flattened samples. A length counts as at least 1e-12.", 2,
     2, .compose = cosine_compose},
    {"cosine_similarity_with_negatives",
     "Of (a, b): [1 + negatives] cosines of a, with its own b and then with those of the samples "
     "ahead. They are counted round a worker's part, sequence by sequence.",
     2, 2, negatives_attributes, .compose = negatives_compose},
};

const lk_op_family lk_ops_products = {ops, LK_COUNT(ops)};
