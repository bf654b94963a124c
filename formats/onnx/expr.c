/* Making tensors, reading known ones, and finding their variables. */
#include "formats/onnx/expr.h"

#include <math.h>

const lk_expr_type *lk_expr_type_of(int64_t number)
{
    static const lk_expr_type types[] = {
        {"a newer one"},
        {"float32", LK_FLOAT32, 32},
        {"uint8", LK_INT32, 8},
        {"int8", LK_INT32, 8, true},
        {"uint16", LK_INT32, 16},
        {"int16", LK_INT32, 16, true},
        {"int32", LK_INT32, 32, true},
        {"int64", LK_INT64, 64, true},
        {"string"},
        {"bool", LK_BOOL, 8},
        {"float16", LK_FLOAT32, 16},
        {"float64", LK_FLOAT64, 64},
        {"uint32", LK_INT64, 32},
        {"uint64"},
        {"complex64"},
        {"complex128"},
        {"bfloat16", LK_FLOAT32, 16},
    };
    return &types[number > 0 && number < (int64_t)LK_COUNT(types) ? number : 0];
}

static void check_shape(lk_builder *b, const lk_extents *shape)
{
    unsigned seen = 0;
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++) {
        lk_extent axis = shape->at[i];
        if (axis.size < 0)
            lk_builder_fail(b, "%s has a negative size", lk_extents_text(shape).text);
        if (seen & axis.symbols & LK_BY_ROWS)
            lk_builder_fail(b, "%s pairs samples or steps with each other",
                            lk_extents_text(shape).text);
        seen |= axis.symbols;
        count = lk_size_mul(count, lk_max(axis.size, 1));
    }
    if (count > b->largest)
        lk_builder_fail(b, "a tensor of %s is larger than the memory", lk_extents_text(shape).text);
}

static lk_expr new_expr(lk_builder *b, const lk_expr_type *type, const lk_extents *shape)
{
    if (!type->bits)
        lk_builder_fail(b, "the element type is %s, which is not supported", type->name);
    check_shape(b, shape);
    lk_expr x = lk_builder_alloc(b, 1, sizeof *x);
    if (!x)
        return &b->harmless;
    *x = (struct lk_expr_value){b, type, b->harmless.shape};
    x->shape.rank = shape->rank;
    memcpy(x->shape.at, shape->at, (size_t)shape->rank * sizeof(lk_extent));
    return x;
}

lk_expr lk_expr_of(lk_builder *b, const lk_expr_type *type, const lk_extents *shape, lk_var var)
{
    lk_expr x = new_expr(b, type, shape);
    lk_shape sample = lk_extents_sample(shape);
    var = lk_builder_view(b, var, &sample);
    if (lk_builder_failed(b))
        return &b->harmless;
    x->var = var;
    return x;
}

lk_expr lk_expr_known(lk_builder *b, const lk_expr_type *type, const lk_extents *shape,
                      lk_known **values)
{
    lk_expr x = new_expr(b, type, shape);
    if (!(*values = lk_builder_alloc(b, lk_expr_count(x), sizeof(lk_known))))
        return &b->harmless;
    x->known = *values;
    return x;
}

lk_expr lk_expr_scalar(lk_builder *b, const lk_expr_type *type, lk_known value)
{
    lk_known *values;
    lk_expr x = lk_expr_known(b, type, &(lk_extents){0}, &values);
    if (values)
        *values = value;
    return x;
}

lk_expr lk_expr_number(lk_builder *b, const lk_expr_type *type, double value)
{
    return lk_expr_scalar(b, type,
                          lk_known_cast((lk_known){.real = value}, LK_ONNX_TYPE(DOUBLE), type));
}

lk_expr lk_expr_int64(lk_builder *b, int64_t value)
{
    return lk_expr_scalar(b, LK_ONNX_TYPE(INT64), (lk_known){.integer = value});
}

lk_expr lk_expr_size(lk_builder *b, lk_extent axis)
{
    return lk_expr_scalar(b, LK_ONNX_TYPE(INT64), lk_known_size(axis));
}

lk_expr lk_expr_indices(lk_builder *b, const lk_extents *shape, int axis)
{
    lk_extents column = b->harmless.shape;
    column.rank = (int)lk_max(shape->rank - axis, 1);
    column.at[0] = shape->at[axis];
    lk_known *values;
    lk_expr x = lk_expr_known(b, LK_ONNX_TYPE(INT64), &column, &values);
    for (int64_t i = 0; values && i < column.at[0].size; i++)
        values[i].integer = i;
    return x;
}

static lk_expr refuse_symbols(lk_builder *b)
{
    return lk_builder_fail(b, "it computes with the size of the batch or the length of a sequence, "
                              "which may only pass from shape to shape");
}

static lk_known known_at(lk_expr x, int64_t index, const lk_expr_type *type, unsigned symbols)
{
    lk_builder *b = x->builder;
    if (!x->known || lk_extents_symbols(&x->shape))
        lk_builder_fail(b, "an operand that decides a shape must be a constant, but depends on the "
                           "data; only `predict` can treat an input as one");
    else if (index < 0 || index >= lk_expr_count(x))
        lk_builder_fail(b, "a list of %" PRId64 " values is too short", lk_expr_count(x));
    else if (x->known[index].per_sample || x->known[index].symbols & ~symbols)
        refuse_symbols(b);
    else if (!lk_builder_failed(b))
        return lk_known_cast(x->known[index], x->type, type);
    return lk_known_cast((lk_known){.integer = 1}, LK_ONNX_TYPE(INT64), type);
}

lk_known lk_expr_known_at(lk_expr x, int64_t index, const lk_expr_type *type)
{
    return known_at(x, index, type, 0);
}

lk_extent lk_expr_extent_at(lk_expr x, int64_t index)
{
    lk_known value = known_at(x, index, LK_ONNX_TYPE(INT64), LK_BY_ROWS);
    return (lk_extent){value.integer, value.symbols, 1};
}

int64_t lk_expr_integer_at(lk_expr x, int64_t index)
{
    return known_at(x, index, LK_ONNX_TYPE(INT64), 0).integer;
}

double lk_expr_real_at(lk_expr x, int64_t index)
{
    return known_at(x, index, LK_ONNX_TYPE(DOUBLE), 0).real;
}

static lk_var store_known(lk_expr x)
{
    lk_builder *b = x->builder;
    lk_dtype dtype = x->type->dtype;
    lk_shape sample = lk_extents_sample(&x->shape);
    int64_t count = lk_expr_count(x);
    if (!count)
        return lk_builder_fail(b, "it cannot take the empty tensor %s",
                               lk_extents_text(&x->shape).text)
            ->var;
    for (int64_t i = 0; i < count; i++)
        if (!lk_known_is_plain(x->known[i]))
            return refuse_symbols(b)->var;
    if (!sample.rank && dtype == b->graph->precision && !isnan(x->known->real))
        return lk_builder_apply(b, "constant", NULL, 0, "{value: %s}",
                                lk_real_text(x->known->real).text);
    void *values = NULL;
    lk_var var = lk_builder_spend(b, count * lk_dtype_size(dtype))
                     ? lk_builder_parameter(b, NULL, dtype, &sample, false, &values)
                     : NULL;
    for (int64_t i = 0; var && i < count; i++)
        lk_known_store(x->known[i], dtype, values, i);
    return var;
}

lk_var lk_expr_var(lk_expr x)
{
    if (lk_expr_failed(x))
        return NULL;
    return x->var ? x->var : (x->var = store_known(x));
}

lk_var lk_expr_var_within(lk_expr x, const lk_extents *shape)
{
    lk_shape sample = {0};
    for (int i = 0, missing = shape->rank - x->shape.rank; i < x->shape.rank; i++)
        if (missing + i < 0 || !lk_extent_is_rows(shape->at[missing + i]))
            sample.dims[sample.rank++] = x->shape.at[i].size;
    return lk_builder_view(x->builder, lk_expr_var(x), &sample);
}

lk_var lk_expr_var_with_rows(lk_expr x)
{
    lk_builder *b = x->builder;
    lk_var var = lk_expr_var(x);
    bool by_time = lk_extents_symbols(&x->shape) & LK_BY_TIME;
    if (!var || (by_time ? lk_is_sequence(b->graph, var->type.rows) : var->type.rows != 0))
        return var;
    lk_var like = b->rows[by_time ? LK_BY_TIME : LK_BY_BATCH];
    if (!like)
        return lk_builder_fail(b, "it needs a batch, but the model has no input")->var;
    if (!by_time && like->type.rows != LK_BATCH)
        like = lk_builder_apply(b, "sequence_first", &like, 1, "{}");
    lk_var zeros = lk_builder_apply(b, "zeros_with_dynamic_axes_like", &like, 1, "{}");
    lk_var operands[] = {zeros, var, var};
    lk_builder_align_rows(b, operands, 3);
    return lk_builder_apply(b, "where", operands, 3, "{}");
}

lk_var lk_expr_var_shared(lk_expr x)
{
    lk_builder *b = x->builder;
    lk_var var = lk_expr_var(x);
    if (lk_extents_symbols(&x->shape) || (var && var->type.rows && !b->whole))
        return lk_builder_fail(b, "its weights must be the same for all samples")->var;
    if (!var || !var->type.rows)
        return var;
    return lk_builder_apply(b, "reduce_sum", &var, 1, "{axes: [], batch: true}");
}

int lk_expr_sample_axis(lk_expr x, int axis)
{
    if (x->shape.at[axis].symbols)
        lk_builder_fail(x->builder, "it works along axis %d of %s, and so across %s", axis,
                        lk_extents_text(&x->shape).text,
                        x->shape.at[axis].symbols & LK_BY_BATCH ? "samples" : "steps");
    int own = 0;
    for (int i = 0; i < axis; i++)
        own += !lk_extent_is_rows(x->shape.at[i]);
    return own;
}
