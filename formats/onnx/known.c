/* Arithmetic on single known values. A symbol stands for any number from 1 up. */
#include "device/formulas.h"
#include "formats/onnx/expr.h"

static const lk_known OPAQUE = {.symbols = LK_OPAQUE};

static int64_t wrapped(uint64_t bits, const lk_expr_type *type)
{
    int spare = 64 - type->bits;
    bits <<= spare;
    return type->is_signed ? (int64_t)bits >> spare : (int64_t)(bits >> spare);
}

lk_known lk_known_cast(lk_known value, const lk_expr_type *from, const lk_expr_type *to)
{
    bool from_real = lk_dtype_is_real(from->dtype), to_real = lk_dtype_is_real(to->dtype);
    if (from == to)
        return value;
    if (!lk_known_is_plain(value))
        return !from_real && !to_real && to->bits >= 32 ? value : OPAQUE;
    if (to->dtype == LK_FLOAT32)
        return (lk_known){.real = from_real ? (float)value.real : (float)value.integer};
    if (to_real)
        return (lk_known){.real = from_real ? value.real : (double)value.integer};
    if (to->dtype == LK_BOOL)
        return (lk_known){.integer = from_real ? value.real != 0 : value.integer != 0};
    int64_t whole = from_real ? lk_to_integer(value.real) : value.integer;
    return (lk_known){.integer = wrapped((uint64_t)whole, to)};
}

void lk_known_store(lk_known value, lk_dtype dtype, void *values, int64_t index)
{
    if (dtype == LK_INT64)
        ((int64_t *)values)[index] = value.integer;
    else
        lk_value_set(values, dtype, index,
                     lk_dtype_is_real(dtype) ? value.real : (double)value.integer);
}

static uint64_t integer_formula(lk_map_op formula, int64_t a, int64_t b)
{
    uint64_t left = (uint64_t)a, right = (uint64_t)b;
    switch (formula) {
    case LK_MAP_NEGATE:
        return -left;
    case LK_MAP_RELU:
        return (uint64_t)lk_max(a, 0);
    case LK_MAP_ABS:
        return a < 0 ? -left : left;
    case LK_MAP_MAXIMUM:
        return (uint64_t)lk_max(a, b);
    case LK_MAP_MINIMUM:
        return (uint64_t)lk_min(a, b);
    case LK_MAP_ADD:
        return left + right;
    case LK_MAP_SUBTRACT:
        return left - right;
    case LK_MAP_MULTIPLY:
        return left * right;
    case LK_MAP_EQUAL:
        return a == b;
    case LK_MAP_LESS:
        return a < b;
    default:
        return b == -1 ? -left : (uint64_t)(b ? a / b : 0);
    }
}

/* Sizes are far below this, and exporters write "to the end" as no less. */
enum { ENDLESS = INT32_MAX };

static bool is_small(lk_known x)
{
    return x.integer > -ENDLESS && x.integer < ENDLESS && !(x.symbols & LK_OPAQUE);
}

static lk_known linear(int64_t integer, int64_t per_sample, uint32_t symbols)
{
    if (llabs(per_sample) >= ENDLESS || (symbols && per_sample))
        return OPAQUE;
    return (lk_known){.integer = integer, (int32_t)per_sample, integer ? symbols : 0};
}

/* Whether a < b, or with `or_equal` a <= b, whatever the symbols are. */
static bool is_surely_less(lk_known a, lk_known b, bool or_equal)
{
    bool a_never_grows = a.per_sample <= 0 && (!a.symbols || a.integer < 0);
    bool b_never_shrinks = b.per_sample >= 0 && (!b.symbols || b.integer > 0);
    if (lk_known_is_plain(b) && b.integer >= ENDLESS)
        return true;
    return ((a_never_grows && b_never_shrinks) ||
            (a.symbols == b.symbols && a.per_sample == b.per_sample)) &&
           (or_equal ? a.integer <= b.integer : a.integer < b.integer);
}

static lk_known compare_symbols(lk_map_op formula, lk_known a, lk_known b)
{
    bool below = is_surely_less(a, b, false), above = is_surely_less(b, a, false);
    bool at_most = is_surely_less(a, b, true), at_least = is_surely_less(b, a, true);
    if (formula == LK_MAP_EQUAL)
        return below || above || (at_most && at_least) ? (lk_known){.integer = !below && !above}
                                                       : OPAQUE;
    if (formula == LK_MAP_LESS)
        return below || at_least ? (lk_known){.integer = below} : OPAQUE;
    if (!at_most && !at_least)
        return OPAQUE;
    return at_most == (formula == LK_MAP_MINIMUM) ? a : b;
}

static lk_known add_symbols(lk_known a, lk_known b, int64_t sign)
{
    if (a.symbols != b.symbols && a.integer && b.integer)
        return OPAQUE;
    return linear(a.integer + sign * b.integer, a.per_sample + sign * b.per_sample,
                  a.symbols | b.symbols);
}

static lk_known symbolic_formula(lk_map_op formula, lk_known a, lk_known b)
{
    if ((a.symbols | b.symbols) & LK_OPAQUE)
        return OPAQUE;
    if (formula == LK_MAP_EQUAL || formula == LK_MAP_LESS || formula == LK_MAP_MINIMUM ||
        formula == LK_MAP_MAXIMUM)
        return compare_symbols(formula, a, b);
    if (!is_small(a) || !is_small(b))
        return OPAQUE;
    if (formula == LK_MAP_ADD || formula == LK_MAP_SUBTRACT)
        return add_symbols(a, b, formula == LK_MAP_ADD ? 1 : -1);
    if (formula == LK_MAP_MULTIPLY && !(a.symbols & b.symbols) && !(a.per_sample && b.per_sample))
        return linear(a.integer * b.integer, a.per_sample * b.integer + b.per_sample * a.integer,
                      a.symbols | b.symbols);
    if (a.per_sample || b.per_sample)
        return OPAQUE;
    if (formula == LK_MAP_DIVIDE && !(b.symbols & ~a.symbols) && b.integer &&
        a.integer % b.integer == 0)
        return linear(a.integer / b.integer, 0, a.symbols & ~b.symbols);
    if (formula == LK_MAP_NEGATE || formula == LK_MAP_ABS)
        return linear((int64_t)integer_formula(formula, a.integer, 0), 0, a.symbols);
    return OPAQUE;
}

lk_known lk_known_each(lk_map_op formula, const lk_expr_type *type, const lk_known operands[])
{
    lk_known a = operands[0], b = lk_map_arity(formula) > 1 ? operands[1] : (lk_known){0};
    if (formula == LK_MAP_WHERE)
        return lk_known_is_plain(a) ? operands[a.integer ? 1 : 2] : OPAQUE;
    if (!lk_known_is_plain(a) || !lk_known_is_plain(b))
        return symbolic_formula(formula, a, b);
    if (!lk_dtype_is_real(type->dtype))
        return (lk_known){.integer = wrapped(integer_formula(formula, a.integer, b.integer), type)};
    double value = lk_map_evaluate(formula, type->dtype, (double[LK_MAP_MAX_ARGS]){a.real, b.real});
    return formula == LK_MAP_EQUAL || formula == LK_MAP_LESS ? (lk_known){.integer = value != 0}
                                                             : (lk_known){.real = value};
}
