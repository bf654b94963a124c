/* Element-wise functions, with CNTK's guards, and random ones. Where a guard picks another value,
 * the formula gets a harmless operand, so that its gradient there is 0 and not NaN. */
#include "formats/cntk/call.h"

static lk_var of(const char *op, lk_var x)
{
    return lk_apply1(op, x, NULL);
}

static lk_var number(const lk_cntk_call *call, double value)
{
    return lk_constant(call->graph, value);
}

lk_var lk_cntk_log(const lk_cntk_call *call)
{
    lk_var tiny = lk_cntk_with("less", call->in[0], 1e-37);
    return lk_cntk_where(tiny, number(call, -85.1),
                         of("log", lk_cntk_where(tiny, number(call, 1), call->in[0])));
}

lk_var lk_cntk_sqrt(const lk_cntk_call *call)
{
    return of("sqrt", of("relu", call->in[0]));
}

lk_var lk_cntk_reciprocal(const lk_cntk_call *call)
{
    lk_var x = call->in[0];
    return lk_cntk_where(x, of("reciprocal", lk_cntk_where(x, x, number(call, 1))),
                         number(call, 0));
}

/* 0 to a negative power is 0. */
lk_var lk_cntk_pow(const lk_cntk_call *call)
{
    double known;
    lk_var x = call->in[0], power = call->in[1], zero = number(call, 0);
    if (lk_cntk_number(power, &known) && known >= 0)
        return lk_apply2("pow", x, power, NULL);
    lk_var pole = lk_cntk_where(x, zero, lk_cntk_real(lk_cntk_with("less", power, 0)));
    return lk_cntk_where(pole, zero,
                         lk_apply2("pow", lk_cntk_where(pole, number(call, 1), x), power, NULL));
}

lk_var lk_cntk_tan(const lk_cntk_call *call)
{
    return lk_apply2("divide", of("sin", call->in[0]), of("cos", call->in[0]), NULL);
}

static lk_var sign_of(const lk_cntk_call *call)
{
    return lk_cntk_where(lk_cntk_with("greater", call->in[0], 0), number(call, 1),
                         number(call, -1));
}

/* sqrt(1 + x^2) */
static lk_var hypotenuse(lk_var x)
{
    return of("sqrt", lk_cntk_with("add", of("square", x), 1));
}

/* x itself where it is within 1, else 1 / x. `far` says which. */
static lk_var folded(const lk_cntk_call *call, lk_var *far)
{
    lk_var x = call->in[0];
    *far = lk_cntk_with("greater", of("abs", x), 1);
    return lk_cntk_where(*far, of("reciprocal", lk_cntk_where(*far, x, number(call, 1))), x);
}

lk_var lk_cntk_atan(const lk_cntk_call *call)
{
    lk_var far, x = folded(call, &far);
    lk_var angle = of("asin", lk_apply2("divide", x, hypotenuse(x), NULL));
    lk_var right_angle = lk_cntk_with("multiply", sign_of(call), M_PI_2);
    return lk_cntk_where(far, lk_apply2("subtract", right_angle, angle, NULL), angle);
}

/* Of a = |x|: log1p(a + a^2 / (1 + sqrt(1 + a^2))), or from 1 on log(a) + log1p(sqrt(1 + a^-2)). */
lk_var lk_cntk_asinh(const lk_cntk_call *call)
{
    lk_var sign = sign_of(call), far, a = lk_apply2("multiply", folded(call, &far), sign, NULL);
    lk_var rest = lk_apply2("divide", of("square", a), lk_cntk_with("add", hypotenuse(a), 1), NULL);
    lk_var size = lk_cntk_where(far, of("abs", call->in[0]), number(call, 1));
    lk_var above = lk_cntk_where(far, hypotenuse(a), lk_apply2("add", a, rest, NULL));
    return lk_apply2("multiply", sign, lk_apply2("add", of("log", size), of("log1p", above), NULL),
                     NULL);
}

lk_var lk_cntk_atanh(const lk_cntk_call *call)
{
    lk_var x = call->in[0];
    return lk_cntk_with(
        "multiply", lk_apply2("subtract", of("log1p", x), of("log1p", of("negate", x)), NULL), 0.5);
}

/* The sign, with the gradient of x clipped to 1. */
lk_var lk_cntk_straight_through(const lk_cntk_call *call)
{
    lk_var clipped =
        lk_apply("clip", (const lk_var[]){call->in[0], number(call, -1), number(call, 1)}, 3, NULL);
    return lk_apply2("add", sign_of(call),
                     lk_apply2("subtract", clipped, of("stop_gradient", clipped), NULL), NULL);
}

static lk_var filled(const lk_cntk_call *call, double value)
{
    return lk_cntk_where(call->in[0], number(call, value), number(call, value));
}

lk_var lk_cntk_fill(const lk_cntk_call *call)
{
    return filled(call, lk_get_real(call->attrs, "fillValue"));
}

lk_var lk_cntk_eye(const lk_cntk_call *call)
{
    lk_var ones = filled(call, 1);
    return lk_apply2("equal", lk_apply1("cumsum", ones, "axis: -1"),
                     lk_apply1("cumsum", ones, "axis: -2"), NULL);
}

/* CNTK's seeds mean nothing to another generator, so the graph's applies. */
lk_var lk_cntk_dropout(const lk_cntk_call *call)
{
    return lk_cntk_apply_named(call, "dropout", call->in, 1,
                               LK_OPTIONS("rate: %s", lk_cntk_real_text(call, "dropoutRate").text));
}

lk_var lk_cntk_random(const lk_cntk_call *call)
{
    static const char *const kinds[][3] = {{"uniform", "low", "high"},
                                           {"normal", "mean", "deviation"},
                                           {"gumbel", "location", "scale"},
                                           {"bernoulli", "mean"}};
    const lk_attr *given = lk_attr_get(call->attrs, "randomDistributionArgs");
    lk_shape shape = lk_cntk_shape(call->attrs, "newShape");
    for (size_t k = 0; k < LK_COUNT(kinds); k++) {
        if (!lk_text_is(call->attrs, "randomDistributionType", kinds[k][0]))
            continue;
        lk_phrase options = {""};
        if (!call->count)
            lk_phrase_add(&options, "shape: %s, ", lk_shape_text(&shape).text);
        for (size_t i = 0; i < 2 && i < lk_attr_count(given) && kinds[k][1 + i]; i++)
            lk_phrase_add(&options, "%s: %s, ", kinds[k][1 + i],
                          lk_real_text(lk_attr_item(given, i)->real).text);
        lk_phrase op = lk_phrase_of("random_%s%s", kinds[k][0], call->count ? "_like" : "");
        return lk_cntk_apply_named(call, op.text, call->in, call->count, options.text);
    }
    return lk_reject(call->graph, LK_ERR_DATA, "its distribution is unknown");
}

static lk_var sampling(const lk_cntk_call *call, const char *op)
{
    lk_var weights = lk_cntk_flattened(call->in[0]);
    return lk_cntk_apply_named(
        call, op, &weights, 1,
        LK_OPTIONS("count: %" PRId64 ", duplicates: %s", lk_get_int(call->attrs, "numSamples"),
                   lk_cntk_truth(lk_get_int(call->attrs, "allowDuplicates"))));
}

lk_var lk_cntk_random_sample(const lk_cntk_call *call)
{
    return sampling(call, "random_sample");
}

lk_var lk_cntk_inclusion_frequency(const lk_cntk_call *call)
{
    return lk_cntk_reshaped(sampling(call, "random_sample_inclusion_frequency"),
                            call->in[0]->type.shape);
}
