/* Element-wise arithmetic, comparisons, logic and casts. */
#include "formats/onnx/import_op.h"

#include <math.h>

static lk_expr formula(lk_onnx_node *n)
{
    return lk_expr_each((lk_map_op)n->op->variant, n->in);
}

static lk_expr chain(lk_onnx_node *n)
{
    lk_expr y = n->in[0];
    for (size_t i = 1; i < n->in_count; i++)
        y = lk_expr_each((lk_map_op)n->op->variant, (lk_expr[]){y, n->in[i]});
    return y;
}

static lk_expr mean(lk_onnx_node *n)
{
    return LK_EXPR(DIVIDE, chain(n), lk_expr_like(n->in[0], (double)n->in_count));
}

enum { SWAPPED = 1, OR_EQUAL = 2 };

static lk_expr compare(lk_onnx_node *n)
{
    lk_expr a = n->in[n->op->variant & SWAPPED], b = n->in[1 - (n->op->variant & SWAPPED)];
    lk_expr less = LK_EXPR(LESS, a, b);
    return n->op->variant & OR_EQUAL ? lk_expr_or(less, LK_EXPR(EQUAL, a, b)) : less;
}

enum { NOT, AND, OR, XOR };

static lk_expr logic(lk_onnx_node *n)
{
    lk_expr a = n->in[0], b = n->in[1];
    if (a->type->dtype != LK_BOOL)
        return lk_onnx_fail(n, "it takes only bool, not %s", a->type->name);
    if (n->op->variant == NOT || n->op->variant == XOR)
        return lk_expr_not(b ? LK_EXPR(EQUAL, a, b) : a);
    return n->op->variant == AND ? lk_expr_and(a, b) : lk_expr_or(a, b);
}

static lk_expr is_negative(lk_expr x)
{
    return LK_EXPR(LESS, x, lk_expr_like(x, 0));
}

static lk_expr sign(lk_onnx_node *n)
{
    lk_expr x = n->in[0], zero = lk_expr_like(x, 0);
    lk_expr rest = LK_EXPR(WHERE, LK_EXPR(EQUAL, x, zero), zero, x);
    return LK_EXPR(WHERE, LK_EXPR(LESS, zero, x), lk_expr_like(x, 1),
                   LK_EXPR(WHERE, is_negative(x), lk_expr_like(x, -1), rest));
}

static lk_expr reciprocal(lk_onnx_node *n)
{
    return LK_EXPR(DIVIDE, lk_expr_like(n->in[0], 1), n->in[0]);
}

static lk_expr ceiling(lk_onnx_node *n)
{
    return LK_EXPR(NEGATE, LK_EXPR(FLOOR, LK_EXPR(NEGATE, n->in[0])));
}

static lk_expr round_to_even(lk_onnx_node *n)
{
    lk_expr x = n->in[0], down = LK_EXPR(FLOOR, x), rest = LK_EXPR(SUBTRACT, x, down);
    lk_expr half = lk_expr_like(x, 0.5), halved = lk_expr_times(down, 0.5);
    lk_expr is_odd = LK_EXPR(LESS, LK_EXPR(FLOOR, halved), halved);
    lk_expr goes_up =
        lk_expr_or(LK_EXPR(LESS, half, rest), lk_expr_and(LK_EXPR(EQUAL, rest, half), is_odd));
    return LK_EXPR(WHERE, goes_up, lk_expr_plus(down, 1), down);
}

/* Exporters write squares and cubes so, and the general power is slow. */
static lk_expr power(lk_onnx_node *n)
{
    lk_expr x = n->in[0], exponent = n->in[1];
    bool is_number = exponent->known && lk_expr_count(exponent) == 1 &&
                     exponent->shape.rank <= x->shape.rank && !lk_extents_symbols(&exponent->shape);
    double number = is_number ? lk_expr_real_at(exponent, 0) : 0;
    if (number == 2 || number == 3)
        return LK_EXPR(MULTIPLY, x, number == 2 ? x : LK_EXPR(MULTIPLY, x, x));
    const lk_expr_type *real = lk_expr_is_real(x) ? x->type : LK_ONNX_TYPE(DOUBLE);
    return lk_expr_cast(LK_EXPR(POW, lk_expr_cast(x, real), lk_expr_cast(exponent, real)), x->type);
}

/* With the sign of `a`. */
static lk_expr remainder_of(lk_expr a, lk_expr b)
{
    if (!lk_expr_is_real(a))
        return LK_EXPR(SUBTRACT, a, LK_EXPR(MULTIPLY, LK_EXPR(DIVIDE, a, b), b));
    const lk_expr_type *wide = LK_ONNX_TYPE(DOUBLE);
    lk_expr size = lk_expr_cast(LK_EXPR(ABS, a), wide), unit = lk_expr_cast(LK_EXPR(ABS, b), wide);
    lk_expr whole = LK_EXPR(MULTIPLY, LK_EXPR(FLOOR, LK_EXPR(DIVIDE, size, unit)), unit);
    lk_expr rest = lk_expr_cast(LK_EXPR(SUBTRACT, size, whole), a->type);
    return LK_EXPR(WHERE, LK_EXPR(LESS, size, unit), a,
                   LK_EXPR(WHERE, is_negative(a), LK_EXPR(NEGATE, rest), rest));
}

static lk_expr modulo(lk_onnx_node *n)
{
    lk_expr b = n->in[1], rest = remainder_of(n->in[0], b);
    if (lk_onnx_flag(n, "fmod", false))
        return rest;
    lk_expr stays =
        lk_expr_or(lk_expr_not(rest), LK_EXPR(EQUAL, is_negative(rest), is_negative(b)));
    return LK_EXPR(WHERE, stays, rest, LK_EXPR(ADD, rest, b));
}

lk_expr lk_onnx_clip(lk_expr x, lk_expr low, lk_expr high)
{
    x = low ? LK_EXPR(WHERE, LK_EXPR(LESS, x, low), low, x) : x;
    return high ? LK_EXPR(WHERE, LK_EXPR(LESS, high, x), high, x) : x;
}

static lk_expr clip(lk_onnx_node *n)
{
    lk_expr x = n->in[0], low = lk_onnx_operand(n, "min", 1), high = lk_onnx_operand(n, "max", 2);
    return lk_onnx_clip(x, low ? lk_expr_cast(low, x->type) : NULL,
                        high ? lk_expr_cast(high, x->type) : NULL);
}

static lk_expr tangent(lk_onnx_node *n)
{
    return LK_EXPR(DIVIDE, LK_EXPR(SIN, n->in[0]), LK_EXPR(COS, n->in[0]));
}

/* From here on, 1 + x^2 is x^2 in any precision. */
static const double HUGE_SIDE = 1e17;

static lk_expr hypotenuse(lk_expr x)
{
    return LK_EXPR(SQRT, lk_expr_plus(LK_EXPR(MULTIPLY, x, x), 1));
}

/* tan(atan(x) / 2), or tanh(asinh(x) / 2) */
static lk_expr of_half_angle(lk_expr x)
{
    x = lk_onnx_clip(x, lk_expr_like(x, -HUGE_SIDE), lk_expr_like(x, HUGE_SIDE));
    return LK_EXPR(DIVIDE, x, lk_expr_plus(hypotenuse(x), 1));
}

/* By half the angle, whose sine stays away from 1. */
static lk_expr arc_tangent(lk_onnx_node *n)
{
    lk_expr half = of_half_angle(n->in[0]);
    return lk_expr_times(LK_EXPR(ASIN, LK_EXPR(DIVIDE, half, hypotenuse(half))), 2);
}

static lk_expr area_sine(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    lk_expr side = LK_EXPR(WHERE, is_negative(x), lk_expr_like(x, -1), lk_expr_like(x, 1));
    lk_expr size = LK_EXPR(MULTIPLY, x, side);
    lk_expr growth = LK_EXPR(MULTIPLY, size, lk_expr_plus(of_half_angle(size), 1));
    return LK_EXPR(MULTIPLY, side, LK_EXPR(LOG1P, growth));
}

static lk_expr area_cosine(lk_onnx_node *n)
{
    lk_expr above = lk_expr_plus(n->in[0], -1);
    lk_expr root = LK_EXPR(MULTIPLY, LK_EXPR(SQRT, above), LK_EXPR(SQRT, lk_expr_plus(above, 2)));
    return LK_EXPR(LOG1P, LK_EXPR(ADD, above, root));
}

static lk_expr area_tangent(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    return lk_expr_times(LK_EXPR(SUBTRACT, LK_EXPR(LOG1P, x), LK_EXPR(LOG1P, LK_EXPR(NEGATE, x))),
                         0.5);
}

static lk_expr error_function(lk_onnx_node *n)
{
    return lk_expr_through(n->in[0], "erf", "{}");
}

static lk_expr is_nan(lk_onnx_node *n)
{
    return lk_expr_not(LK_EXPR(EQUAL, n->in[0], n->in[0]));
}

static lk_expr is_infinite(lk_onnx_node *n)
{
    lk_expr x = n->in[0];
    double above = lk_onnx_flag(n, "detect_positive", true) ? INFINITY : NAN;
    double below = lk_onnx_flag(n, "detect_negative", true) ? -INFINITY : NAN;
    return lk_expr_or(LK_EXPR(EQUAL, x, lk_expr_like(x, above)),
                      LK_EXPR(EQUAL, x, lk_expr_like(x, below)));
}

static lk_expr cast(lk_onnx_node *n)
{
    lk_onnx_attribute(n, "saturate"); /* these concern only types of 8 bits or fewer */
    lk_onnx_attribute(n, "round_mode");
    return lk_expr_cast(n->in[0],
                        n->in[1] ? n->in[1]->type : lk_expr_type_of(lk_onnx_int(n, "to", 0)));
}

static const lk_onnx_op ops[] = {
    {"Add", formula, 2, 2, LK_MAP_ADD},
    {"Sub", formula, 2, 2, LK_MAP_SUBTRACT},
    {"Mul", formula, 2, 2, LK_MAP_MULTIPLY},
    {"Div", formula, 2, 2, LK_MAP_DIVIDE},
    {"Neg", formula, 1, 1, LK_MAP_NEGATE, .since = 6},
    {"Abs", formula, 1, 1, LK_MAP_ABS, .since = 6},
    {"Floor", formula, 1, 1, LK_MAP_FLOOR, .since = 6},
    {"Sqrt", formula, 1, 1, LK_MAP_SQRT, .since = 6},
    {"Exp", formula, 1, 1, LK_MAP_EXP, .since = 6},
    {"Log", formula, 1, 1, LK_MAP_LOG, .since = 6},
    {"Expm1", formula, 1, 1, LK_MAP_EXPM1},
    {"Log1p", formula, 1, 1, LK_MAP_LOG1P},
    {"Sin", formula, 1, 1, LK_MAP_SIN},
    {"Cos", formula, 1, 1, LK_MAP_COS},
    {"Asin", formula, 1, 1, LK_MAP_ASIN},
    {"Acos", formula, 1, 1, LK_MAP_ACOS},
    {"Sinh", formula, 1, 1, LK_MAP_SINH},
    {"Cosh", formula, 1, 1, LK_MAP_COSH},
    {"Tanh", formula, 1, 1, LK_MAP_TANH, .since = 6},
    {"Sigmoid", formula, 1, 1, LK_MAP_SIGMOID, .since = 6},
    {"Relu", formula, 1, 1, LK_MAP_RELU, .since = 6},
    {"Equal", formula, 2, 2, LK_MAP_EQUAL},
    {"Where", formula, 3, 3, LK_MAP_WHERE},
    {"Sum", chain, 1, LK_ONNX_MANY, LK_MAP_ADD},
    {"Max", chain, 1, LK_ONNX_MANY, LK_MAP_MAXIMUM},
    {"Min", chain, 1, LK_ONNX_MANY, LK_MAP_MINIMUM},
    {"Mean", mean, 1, LK_ONNX_MANY, LK_MAP_ADD},
    {"Less", compare, 2, 2},
    {"Greater", compare, 2, 2, SWAPPED},
    {"LessOrEqual", compare, 2, 2, OR_EQUAL},
    {"GreaterOrEqual", compare, 2, 2, SWAPPED | OR_EQUAL},
    {"Not", logic, 1, 1, NOT, .since = 1},
    {"And", logic, 2, 2, AND},
    {"Or", logic, 2, 2, OR},
    {"Xor", logic, 2, 2, XOR},
    {"Sign", sign, 1, 1},
    {"Reciprocal", reciprocal, 1, 1, .since = 6},
    {"Ceil", ceiling, 1, 1, .since = 6},
    {"Round", round_to_even, 1, 1},
    {"Pow", power, 2, 2, .settings = LK_INPUT(1), .limits = "integers pass through float64"},
    {"Mod", modulo, 2, 2},
    {"Clip", clip, 1, 3, .settings = LK_INPUT(1) | LK_INPUT(2)},
    {"Tan", tangent, 1, 1},
    {"Atan", arc_tangent, 1, 1},
    {"Asinh", area_sine, 1, 1},
    {"Acosh", area_cosine, 1, 1},
    {"Atanh", area_tangent, 1, 1},
    {"Erf", error_function, 1, 1},
    {"IsNaN", is_nan, 1, 1},
    {"IsInf", is_infinite, 1, 1},
    {"Cast", cast, 1, 1},
    {"CastLike", cast, 2, 2, .only_shapes = LK_INPUT(1)},
};

const lk_onnx_family lk_onnx_arithmetic = {ops, LK_COUNT(ops)};
