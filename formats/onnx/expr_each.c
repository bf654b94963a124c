/* Element-wise formulas and casts. */
#include "formats/onnx/expr.h"

#include <math.h>

static lk_var cast_var(lk_builder *b, lk_var x, lk_dtype dtype)
{
    if (!x || x->type.dtype == dtype)
        return x;
    return lk_builder_apply(b, "cast", &x, 1, "{type: %s}", lk_dtype_name(dtype));
}

/* Into the range of a type that is narrower than what holds it. */
static lk_var wrap(lk_builder *b, lk_var x, const lk_expr_type *type, const lk_extents *shape)
{
    if (lk_dtype_is_real(type->dtype) || type->bits == 8 * lk_dtype_size(type->dtype))
        return cast_var(b, x, type->dtype);
    double period = ldexp(1, type->bits), least = type->is_signed ? -period / 2 : 0;
    lk_var low_bits = cast_var(b, cast_var(b, x, LK_INT32), LK_FLOAT64);
    lk_expr real = lk_expr_of(b, LK_ONNX_TYPE(DOUBLE), shape, low_bits);
    lk_expr turns = LK_EXPR(FLOOR, lk_expr_times(lk_expr_plus(real, -least), 1 / period));
    return cast_var(b, lk_expr_var(LK_EXPR(SUBTRACT, real, lk_expr_times(turns, period))),
                    type->dtype);
}

lk_expr lk_expr_cast(lk_expr x, const lk_expr_type *type)
{
    lk_builder *b = x->builder;
    if (x->type == type)
        return x;
    if (!x->known) {
        lk_var var = type->bits ? wrap(b, lk_expr_var(x), type, &x->shape) : NULL;
        return lk_expr_of(b, type, &x->shape, var);
    }
    lk_known *values;
    lk_expr y = lk_expr_known(b, type, &x->shape, &values);
    for (int64_t i = 0, count = lk_expr_count(x); values && i < count; i++)
        values[i] = lk_known_cast(x->known[i], x->type, type);
    return y;
}

/* The operands that a formula lacks are copies of its last. */
enum { OPERANDS = 3, LAST = OPERANDS - 1 };

static lk_expr fold(lk_map_op formula, const lk_expr inputs[OPERANDS], const lk_expr_type *type,
                    const lk_extents *shape)
{
    lk_expr wide[OPERANDS];
    for (int k = 0; k < OPERANDS; k++)
        wide[k] = k && inputs[k] == inputs[k - 1] ? wide[k - 1] : lk_expr_expand(inputs[k], shape);
    lk_known *values;
    lk_expr y = lk_expr_known(inputs[0]->builder, type, shape, &values);
    for (int64_t i = 0, count = lk_expr_count(y); values && i < count; i++)
        values[i] =
            lk_known_each(formula, inputs[LAST]->type,
                          (lk_known[]){wide[0]->known[i], wide[1]->known[i], wide[2]->known[i]});
    return y;
}

/* A `constant` takes the type of the operand beside it, or the precision. It costs no load. */
static lk_var operand_var(lk_expr x, lk_expr beside, const lk_extents *shape)
{
    bool keeps_type = (beside && !beside->known) || x->type->dtype == x->builder->graph->precision;
    if (!x->known || lk_expr_count(x) != 1 || !lk_known_is_plain(*x->known) || !keeps_type)
        return lk_expr_var_within(x, shape);
    double value = lk_expr_is_real(x) ? x->known->real : (double)x->known->integer;
    if (isnan(value) || (!lk_expr_is_real(x) && fabs(value) >= 0x1p53))
        return lk_expr_var_within(x, shape);
    return lk_builder_apply(x->builder, "constant", NULL, 0, "{value: %s}",
                            lk_real_text(value).text);
}

static lk_expr add_to_graph(lk_map_op formula, const lk_expr inputs[OPERANDS],
                            const lk_expr_type *type, const lk_extents *shape)
{
    lk_builder *b = inputs[0]->builder;
    int arity = lk_map_arity(formula);
    bool selects = formula == LK_MAP_WHERE;
    const lk_expr beside[OPERANDS] = {selects ? NULL : inputs[1], inputs[selects ? 2 : 0],
                                      inputs[1]};
    lk_var vars[OPERANDS] = {0};
    for (int k = 0; k < OPERANDS; k++)
        vars[k] = k < arity ? operand_var(inputs[k], beside[k], shape) : NULL;
    lk_builder_align_rows(b, vars, (size_t)arity);
    lk_var y = lk_builder_apply(b, lk_op_formulas[formula].name, vars, (size_t)arity, "{}");
    bool may_overflow = formula == LK_MAP_ADD || formula == LK_MAP_SUBTRACT ||
                        formula == LK_MAP_MULTIPLY || formula == LK_MAP_NEGATE ||
                        formula == LK_MAP_ABS;
    return lk_expr_of(b, type, shape, may_overflow ? wrap(b, y, type, shape) : y);
}

static lk_expr rough_quotient(lk_expr a, lk_expr b, double factor)
{
    const lk_expr_type *real = LK_ONNX_TYPE(DOUBLE);
    lk_expr quotient = LK_EXPR(DIVIDE, lk_expr_cast(a, real), lk_expr_cast(b, real));
    return lk_expr_cast(factor == 1 ? quotient : lk_expr_times(quotient, factor), a->type);
}

/* float64 divides 32 bits exactly. For 64, each round falls a little short, and leaves the next a
 * smaller remainder; after two, at most one divisor is left in it. */
static lk_expr divide_integers(lk_expr a, lk_expr b)
{
    if (a->type->bits < 64)
        return rough_quotient(a, b, 1);
    lk_expr zero = lk_expr_like(a, 0), quotient = zero, rest = a;
    for (int round = 0; round < 2; round++) {
        quotient = LK_EXPR(ADD, quotient, rough_quotient(rest, b, 1 - 0x1p-50));
        rest = LK_EXPR(SUBTRACT, a, LK_EXPR(MULTIPLY, quotient, b));
    }
    /* Negated magnitudes, since the least integer has no positive one. */
    lk_expr is_done = LK_EXPR(LESS, LK_EXPR(MINIMUM, b, LK_EXPR(NEGATE, b)),
                              LK_EXPR(MINIMUM, rest, LK_EXPR(NEGATE, rest)));
    lk_expr is_rising = LK_EXPR(EQUAL, LK_EXPR(LESS, a, zero), LK_EXPR(LESS, b, zero));
    lk_expr further =
        LK_EXPR(WHERE, is_rising, lk_expr_plus(quotient, 1), lk_expr_plus(quotient, -1));
    return LK_EXPR(WHERE, is_done, quotient, further);
}

static void check_types(lk_map_op formula, const lk_expr inputs[OPERANDS])
{
    lk_expr last = inputs[LAST], other = inputs[formula == LK_MAP_WHERE];
    bool selects = formula == LK_MAP_EQUAL || formula == LK_MAP_WHERE;
    if (other->type != last->type)
        lk_builder_fail(last->builder, "it mixes %s and %s", other->type->name, last->type->name);
    if (formula == LK_MAP_WHERE && inputs[0]->type->dtype != LK_BOOL)
        lk_builder_fail(last->builder, "a condition is %s, not bool", inputs[0]->type->name);
    if ((last->type->dtype == LK_BOOL && !selects) ||
        (!lk_expr_is_real(last) && !lk_map_is_exact(formula) && formula != LK_MAP_DIVIDE))
        lk_builder_fail(last->builder, "it does not take %s", last->type->name);
}

/* An exporter folds what it expands to a fixed batch. */
static lk_expr beside_batch(lk_expr x, lk_expr other)
{
    for (int back = 1; back <= x->shape.rank && back <= other->shape.rank; back++)
        if (other->shape.at[other->shape.rank - back].symbols == LK_BY_BATCH)
            x = lk_expr_for_any_batch(x, x->shape.rank - back);
    return x;
}

lk_expr lk_expr_each(lk_map_op formula, const lk_expr inputs[])
{
    lk_builder *b = inputs[0]->builder;
    int arity = lk_map_arity(formula);
    lk_expr operands[OPERANDS] = {inputs[0]};
    lk_extents shape = {0};
    bool known = true;
    for (int k = 1; k < OPERANDS; k++)
        operands[k] = k < arity ? inputs[k] : operands[k - 1];
    check_types(formula, operands);
    for (int k = 0; k < OPERANDS; k++) {
        for (int other = 0; other < OPERANDS; other++)
            operands[k] = beside_batch(operands[k], operands[other]);
        lk_extents_broadcast(b, &shape, &operands[k]->shape);
        known = known && operands[k]->known;
    }
    if (lk_builder_failed(b))
        return &b->harmless;
    bool compares = formula == LK_MAP_EQUAL || formula == LK_MAP_LESS;
    const lk_expr_type *type = compares ? LK_ONNX_TYPE(BOOL) : operands[LAST]->type;
    int64_t count = lk_extents_count(&shape);
    if (!count || (known && count <= LK_MOST_FOLDED))
        return fold(formula, operands, type, &shape);
    if (formula == LK_MAP_DIVIDE && !lk_dtype_is_real(type->dtype))
        return divide_integers(operands[0], operands[1]);
    return add_to_graph(formula, operands, type, &shape);
}

lk_expr lk_expr_plus(lk_expr x, double term)
{
    return LK_EXPR(ADD, x, lk_expr_like(x, term));
}

lk_expr lk_expr_times(lk_expr x, double factor)
{
    return factor == 1 ? x : LK_EXPR(MULTIPLY, x, lk_expr_like(x, factor));
}

lk_expr lk_expr_not(lk_expr x)
{
    return LK_EXPR(EQUAL, x, lk_expr_like(x, 0));
}

lk_expr lk_expr_and(lk_expr a, lk_expr b)
{
    return LK_EXPR(WHERE, a, b, lk_expr_like(a, 0));
}

lk_expr lk_expr_or(lk_expr a, lk_expr b)
{
    return LK_EXPR(WHERE, a, lk_expr_like(a, 1), b);
}
