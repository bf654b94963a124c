/* Compiled once for each instruction set. A vector's lanes are channels.
 *
 * The polynomials are evaluated at 0, at some pairs of opposite points, and at infinity, in that
 * order. All is inlined and unrolled for each form, so that its coefficients are constants. */
#include "device/cpu/loops/winograd.h"

#include "base/memory.h"
#include "device/cpu/loops/vector.h"

#include <stdbool.h>

enum { MAX_POINTS = LK_WINOGRAD_MAX_POINTS, MAX_PAIRS = MAX_POINTS / 2 - 1 };

#define UNROLLED _Pragma("GCC unroll 8")

/* By the number of pairs. All their powers are exact, and the two of the middle row lose several
 * times fewer digits than the textbook's 1 and 2. */
static const float points[MAX_PAIRS][MAX_PAIRS] = {{1}, {0.625F, 1.5F}, {0.5F, 1, 2}};

LK_INLINE float power(int pairs, int pair, int exponent)
{
    float result = 1;
    UNROLLED for (int i = 0; i < exponent; i++) result *= points[pairs - 1][pair];
    return result;
}

/* factor * x + y */
LK_INLINE lk_vector scaled_onto(float factor, lk_vector x, lk_vector y)
{
    if (factor == 1 || factor == -1)
        return factor == 1 ? y + x : y - x;
    return lk_vector_fma(lk_splat(factor), x, y);
}

/* The reciprocal of Lagrange's denominator for a pair, or for 0 if `pair` is -1. */
LK_INLINE float over_denominator(int pairs, int pair)
{
    double square = pair < 0 ? 0 : power(pairs, pair, 2), product = pair < 0 ? 1 : 2 * square;
    UNROLLED for (int other = 0; other < pairs; other++) product *=
        other == pair ? 1 : square - power(pairs, other, 2);
    return (float)(1 / product);
}

LK_INLINE void divide_by_denominators(int pairs, lk_vector values[])
{
    UNROLLED for (int i = 0; i <= 2 * pairs; i++) values[i] *=
        over_denominator(pairs, (i + 1) / 2 - 1);
}

/* Every second value, weighted by the coefficients of the product of x^2 - p^2 over all pairs but
 * the one `left_out`. */
LK_INLINE lk_vector weigh(int pairs, int left_out, const lk_vector in[])
{
    float coefficients[MAX_PAIRS + 1] = {1}; /* from the highest power down */
    int degree = left_out < 0 ? pairs : pairs - 1;
    UNROLLED for (int pair = 0; pair < pairs; pair++)
    {
        UNROLLED for (int i = MAX_PAIRS; i > 0; i--) coefficients[i] -=
            pair == left_out ? 0 : power(pairs, pair, 2) * coefficients[i - 1];
    }
    lk_vector sum = in[2 * (int64_t)degree];
    UNROLLED for (int64_t i = 1; i <= degree; i++) sum =
        scaled_onto(coefficients[i], in[2 * (degree - i)], sum);
    return sum;
}

LK_INLINE void spread_pair(int pairs, int pair, lk_vector even, lk_vector odd, lk_vector out[])
{
    out[2 * pair + 1] = scaled_onto(power(pairs, pair, 1), odd, even);
    out[2 * pair + 2] = scaled_onto(-power(pairs, pair, 1), odd, even);
}

/* The transpose of interpolation, without its denominators. */
LK_INLINE void from_inputs(int pairs, const lk_vector in[], lk_vector out[])
{
    out[0] = weigh(pairs, -1, in);
    UNROLLED for (int pair = 0; pair < pairs; pair++)
        spread_pair(pairs, pair, weigh(pairs, pair, in + 2), weigh(pairs, pair, in + 1), out);
    out[2 * pairs + 1] = weigh(pairs, -1, in + 1);
}

/* The polynomial with `count` coefficients, at all points. */
LK_INLINE void evaluate(int pairs, int count, const lk_vector in[], lk_vector out[])
{
    out[0] = in[0];
    UNROLLED for (int pair = 0; pair < pairs; pair++)
    {
        lk_vector halves[] = {in[0], in[1]};
        UNROLLED for (int i = 2; i < count; i++) halves[i % 2] =
            scaled_onto(power(pairs, pair, i / 2 * 2), in[i], halves[i % 2]);
        spread_pair(pairs, pair, halves[0], halves[1], out);
    }
    out[2 * pairs + 1] = in[count - 1];
}

/* The transpose of evaluate(). */
LK_INLINE void gather(int pairs, int count, const lk_vector in[], lk_vector out[])
{
    out[0] = in[0];
    out[count - 1] = in[2 * pairs + 1];
    UNROLLED for (int pair = 0; pair < pairs; pair++)
    {
        lk_vector plus = in[2 * pair + 1], minus = in[2 * pair + 2];
        lk_vector halves[] = {plus + minus, plus - minus};
        UNROLLED for (int i = 0; i < count; i++) out[i] =
            pair || i == 0 || i == count - 1
                ? scaled_onto(power(pairs, pair, i), halves[i % 2], out[i])
                : power(pairs, pair, i) * halves[i % 2];
    }
}

LK_INLINE void transform_line(lk_winograd_form form, lk_winograd_transform transform,
                              const lk_lines *lines, int64_t from, int64_t to)
{
    int count = form.outputs + form.taps - 1, pairs = count / 2 - 1;
    bool of_taps = transform == LK_FROM_TAPS || transform == LK_TO_TAP_GRADS;
    bool outwards = transform >= LK_TO_OUTPUTS;
    int cells = transform == LK_FROM_INPUTS ? count : of_taps ? form.taps : form.outputs;
    int loads = outwards ? count : cells, stores = outwards ? cells : count;
    lk_vector in[MAX_POINTS], out[MAX_POINTS];
    UNROLLED for (int i = 0; i < loads; i++) in[i] = lk_load(lines->from[i] + from);
    if (transform == LK_TO_TAP_GRADS)
        divide_by_denominators(pairs, in);
    if (transform == LK_FROM_INPUTS)
        from_inputs(pairs, in, out);
    else if (outwards)
        gather(pairs, cells, in, out);
    else
        evaluate(pairs, cells, in, out);
    if (transform == LK_FROM_TAPS)
        divide_by_denominators(pairs, out);
    UNROLLED for (int i = stores - 1; i >= 0; i--) lk_store(lines->to[i] + to, out[i]);
}

LK_INLINE void transform_lines(lk_winograd_form form, lk_winograd_transform transform,
                               const lk_lines *given)
{
    const lk_lines lines = *given;
    for (int64_t line = 0; line < lines.count; line++) {
#pragma GCC unroll 1
        for (int64_t j = 0; j < lines.width; j += LK_LANES) {
            int64_t at = lk_min(j, lines.width - LK_LANES); /* the last may overlap */
            transform_line(form, transform, &lines, line * lines.from_step + at,
                           line * lines.to_step + at);
        }
    }
}

LK_INLINE void run(int index, lk_winograd_transform transform, const lk_lines *lines)
{
    lk_winograd_form form = lk_winograd_forms[index];
    if (transform == LK_FROM_INPUTS)
        transform_lines(form, LK_FROM_INPUTS, lines);
    else if (transform == LK_FROM_TAPS)
        transform_lines(form, LK_FROM_TAPS, lines);
    else if (transform == LK_FROM_OUTPUT_GRADS)
        transform_lines(form, LK_FROM_OUTPUT_GRADS, lines);
    else if (transform == LK_TO_OUTPUTS)
        transform_lines(form, LK_TO_OUTPUTS, lines);
    else
        transform_lines(form, LK_TO_TAP_GRADS, lines);
}

static void run_2_3(lk_winograd_transform transform, const lk_lines *lines)
{
    run(0, transform, lines);
}

static void run_4_3(lk_winograd_transform transform, const lk_lines *lines)
{
    run(1, transform, lines);
}

static void run_2_5(lk_winograd_transform transform, const lk_lines *lines)
{
    run(2, transform, lines);
}

static void run_4_5(lk_winograd_transform transform, const lk_lines *lines)
{
    run(3, transform, lines);
}

lk_winograd_loop *const LK_WINOGRAD[LK_WINOGRAD_FORMS] = {run_2_3, run_4_3, run_2_5, run_4_5};
