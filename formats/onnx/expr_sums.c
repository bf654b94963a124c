/* Reductions, running sums, and matrix products. */
#include "formats/onnx/expr.h"

#include <math.h>

static const struct {
    const char *op, *over_steps;
    lk_map_op formula;
    double neutral;
} reductions[] = {
    [LK_EXPR_SUM] = {"reduce_sum", "sequence_reduce_sum", LK_MAP_ADD, 0},
    [LK_EXPR_PRODUCT] = {"reduce_prod", NULL, LK_MAP_MULTIPLY, 1},
    [LK_EXPR_MAX] = {"reduce_max", "sequence_reduce_max", LK_MAP_MAXIMUM, -INFINITY},
    [LK_EXPR_MIN] = {"reduce_min", NULL, LK_MAP_MINIMUM, INFINITY},
    [LK_EXPR_MEAN] = {"reduce_mean", "sequence_reduce_mean", LK_MAP_COPY, NAN},
    [LK_EXPR_LOG_SUM_EXP] = {"reduce_log_sum_exp", NULL, LK_MAP_COPY, -INFINITY},
};

static lk_extents reduced_shape(lk_expr x, lk_axes axes)
{
    lk_extents shape = x->shape;
    for (int i = 0; i < shape.rank; i++)
        if (axes >> i & 1)
            shape.at[i] = lk_fixed(1);
    return shape;
}

static lk_expr neutral_of(lk_expr x, lk_expr_reduction kind)
{
    double value = reductions[kind].neutral;
    if (lk_expr_is_real(x) || !isinf(value))
        return lk_expr_like(x, value);
    int bits = x->type->dtype == LK_BOOL ? 1 : x->type->bits - x->type->is_signed;
    int64_t most = INT64_MAX >> (63 - bits), least = x->type->is_signed ? -most - 1 : 0;
    return lk_expr_scalar(x->builder, x->type, (lk_known){.integer = value > 0 ? most : least});
}

static lk_expr fold(lk_expr x, lk_expr_reduction kind, lk_axes axes)
{
    lk_extents shape = reduced_shape(x, axes);
    lk_known *values;
    lk_expr y = lk_expr_known(x->builder, x->type, &shape, &values);
    int64_t count = lk_expr_count(x);
    if (!values || !lk_builder_spend(x->builder, count * (int64_t)sizeof *values))
        return y;
    for (int64_t i = 0; i < count; i++) {
        int64_t place = 0, stride = 1, rest = i;
        bool is_first = true;
        for (int axis = shape.rank; axis-- > 0; rest /= x->shape.at[axis].size) {
            int64_t index = rest % x->shape.at[axis].size;
            is_first = is_first && !(axes >> axis & 1 && index);
            place += axes >> axis & 1 ? 0 : index * stride;
            stride *= shape.at[axis].size;
        }
        values[place] = is_first ? x->known[i]
                                 : lk_known_each(reductions[kind].formula, x->type,
                                                 (lk_known[]){values[place], x->known[i]});
    }
    return y;
}

static lk_expr reduce_reals(lk_expr x, lk_expr_reduction kind, lk_axes axes)
{
    lk_builder *b = x->builder;
    lk_shape listed = {0};
    unsigned across = 0;
    for (int i = 0, own = 0; i < x->shape.rank; own += !lk_extent_is_rows(x->shape.at[i++])) {
        lk_extent axis = x->shape.at[i];
        if (!(axes >> i & 1))
            continue;
        across |= axis.symbols & LK_BY_ROWS;
        if (!lk_extent_is_rows(axis))
            listed.dims[listed.rank++] = own;
        if (axis.symbols & LK_BY_BATCH ? !b->may_mix : !reductions[kind].over_steps)
            lk_expr_sample_axis(x, i);
    }
    if (across & LK_BY_BATCH && across != lk_extents_symbols(&x->shape))
        lk_builder_fail(b, "it pairs the steps of different sequences");
    lk_var var = across ? lk_expr_var_with_rows(x) : lk_expr_var(x);
    if (across == LK_BY_TIME)
        var = lk_builder_apply(b, reductions[kind].over_steps, &var, 1, "{}");
    var =
        lk_builder_apply(b, reductions[kind].op, &var, 1, "{axes: %s, keep_dims: true, batch: %s}",
                         lk_shape_text(&listed).text, across & LK_BY_BATCH ? "true" : "false");
    lk_extents shape = reduced_shape(x, axes);
    return lk_expr_of(b, x->type, &shape, var);
}

/* Kernels add and compare in float64, which holds each half of an int64 with 20 bits to spare. */
typedef struct halves {
    lk_expr high, low; /* x = 2^32 high + low, with low from 0 up to 2^32 */
} halves;

static lk_expr joined(halves h)
{
    const lk_expr_type *type = LK_ONNX_TYPE(INT64);
    return LK_EXPR(ADD, lk_expr_times(lk_expr_cast(h.high, type), 0x1p32),
                   lk_expr_cast(h.low, type));
}

static halves halves_of(lk_expr x)
{
    const lk_expr_type *real = LK_ONNX_TYPE(DOUBLE);
    lk_expr low = lk_expr_cast(lk_expr_cast(x, LK_ONNX_TYPE(UINT32)), x->type);
    return (halves){lk_expr_times(lk_expr_cast(LK_EXPR(SUBTRACT, x, low), real), 0x1p-32),
                    lk_expr_cast(low, real)};
}

static lk_expr reduce_int64(lk_expr x, lk_expr_reduction kind, lk_axes axes)
{
    halves h = halves_of(x);
    lk_expr high = reduce_reals(h.high, kind, axes);
    if (kind != LK_EXPR_SUM)
        h.low = LK_EXPR(WHERE, LK_EXPR(EQUAL, h.high, high), h.low, neutral_of(h.low, kind));
    return joined((halves){high, reduce_reals(h.low, kind, axes)});
}

lk_expr lk_expr_reduce(lk_expr x, lk_expr_reduction kind, lk_axes axes)
{
    lk_extents shape = reduced_shape(x, axes);
    if (lk_expr_failed(x) || !(axes & ((1U << shape.rank) - 1)))
        return x;
    if (!lk_expr_count(x))
        return lk_expr_expand(neutral_of(x, kind), &shape);
    if (x->known && reductions[kind].formula != LK_MAP_COPY &&
        lk_extents_symbols(&shape) == lk_extents_symbols(&x->shape))
        return fold(x, kind, axes);
    if (lk_expr_is_real(x))
        return reduce_reals(x, kind, axes);
    if (x->type->bits == 64 && (kind == LK_EXPR_SUM || kind == LK_EXPR_MAX || kind == LK_EXPR_MIN))
        return reduce_int64(x, kind, axes);
    return lk_expr_cast(reduce_reals(lk_expr_cast(x, LK_ONNX_TYPE(DOUBLE)), kind, axes), x->type);
}

lk_expr lk_expr_drop_axes(lk_expr x, lk_axes axes)
{
    lk_extents shape = {0};
    for (int i = 0; i < x->shape.rank; i++)
        if (!(axes >> i & 1))
            shape.at[shape.rank++] = x->shape.at[i];
    return lk_expr_reshape(x, &shape);
}

lk_expr lk_expr_running_sum(lk_expr x, int axis, bool reverse)
{
    if (lk_expr_is_real(x))
        return lk_expr_through(x, "cumsum", "{axis: %d, reverse: %s}", lk_expr_sample_axis(x, axis),
                               reverse ? "true" : "false");
    halves h = halves_of(lk_expr_cast(x, LK_ONNX_TYPE(INT64)));
    return lk_expr_cast(joined((halves){lk_expr_running_sum(h.high, axis, reverse),
                                        lk_expr_running_sum(h.low, axis, reverse)}),
                        x->type);
}

/* The last two axes stay even where they are rows; the others are as in a sample of `result`. */
static lk_var as_stack(lk_expr x, lk_extents result)
{
    result.at[result.rank - 1] = result.at[result.rank - 2] = lk_fixed(1);
    return lk_expr_var_within(x, &result);
}

/* A weight that the file transposes is read as it lies. */
static lk_var by_one_matrix(lk_expr a, lk_expr matrix)
{
    lk_var vars[] = {lk_expr_var(a), lk_expr_var(matrix)};
    bool transposed = vars[1] && vars[1]->node->op == &lk_op_transpose;
    if (transposed)
        vars[1] = vars[1]->node->inputs[0];
    lk_builder_align_rows(a->builder, vars, 2);
    return lk_builder_apply(a->builder, "matmul", vars, 2, "{transpose_b: %s}",
                            transposed ? "true" : "false");
}

static lk_expr multiply_matrices(lk_expr a, lk_expr b)
{
    lk_builder *builder = a->builder;
    lk_extents shape = a->shape, right = b->shape;
    lk_extent rows = shape.at[shape.rank - 2], columns = right.at[right.rank - 1];
    if (!lk_extent_equal(shape.at[shape.rank - 1], right.at[right.rank - 2]) || a->type != b->type)
        return lk_builder_fail(builder, "%s %s cannot be multiplied by %s %s", a->type->name,
                               lk_extents_text(&shape).text, b->type->name,
                               lk_extents_text(&right).text);
    lk_expr_sample_axis(a, shape.rank - 1);
    shape.rank -= 2;
    right.rank -= 2;
    lk_extents_broadcast(builder, &shape, &right);
    lk_extents_splice(builder, &shape, shape.rank, 0, (lk_extent[]){rows, columns}, 2);
    if (lk_builder_failed(builder) || !lk_expr_count(a) || !lk_expr_count(b))
        return lk_expr_expand(lk_expr_like(a, 0), &shape);
    if (!right.rank && !columns.symbols)
        return lk_expr_of(builder, a->type, &shape, by_one_matrix(a, b));
    lk_var vars[] = {as_stack(a, shape), as_stack(b, shape)};
    lk_builder_align_rows(builder, vars, 2);
    return lk_expr_of(builder, a->type, &shape, lk_builder_apply(builder, "matmul", vars, 2, "{}"));
}

lk_expr lk_expr_matmul(lk_expr a, lk_expr b)
{
    const lk_expr_type *type = a->type, *real = lk_expr_is_real(a) ? type : LK_ONNX_TYPE(DOUBLE);
    bool is_row = a->shape.rank == 1, is_column = b->shape.rank == 1;
    if (!lk_expr_is_real(a) && b->type == type)
        b = lk_expr_cast(b, real);
    a = lk_expr_cast(is_row ? lk_expr_unsqueeze(a, 0) : a, real);
    b = is_column ? lk_expr_unsqueeze(b, 1) : b;
    if (a->shape.rank < 2 || b->shape.rank < 2)
        return lk_builder_fail(a->builder, "a scalar is no matrix");
    lk_expr y = lk_expr_cast(multiply_matrices(a, b), type);
    y = is_row ? lk_expr_squeeze(y, y->shape.rank - 2) : y;
    return is_column ? lk_expr_squeeze(y, y->shape.rank - 1) : y;
}
