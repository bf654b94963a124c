/* The codec's scalar formulas for one type T, named by TYPED(). A back end includes this once for
 * each type. They use no fused multiply-add, so all back ends give the same codes.
 *
 * With one bit, a value is coded by its sign, and decodes to the mean of its side. With more, the
 * levels lie evenly from the span's least value to its greatest. */

/* What the levels follow from. Each lane surveys its rows in order, and then the upper half of the
 * lanes joins the lower, until one is left. */
typedef struct TYPED(survey) {
    T low, high; /* one bit: the sums of the two sides; more: the least and the greatest */
    T tally;     /* one bit: the values on the high side; more: NaN, unless all are finite */
} TYPED(survey);

/* With one bit, the two means; with more, the least value and the step. */
typedef struct TYPED(levels) {
    T low, other;
} TYPED(levels);

/* A residual is kept per unit of weight, so that it means the same in a smaller minibatch. */
LK_INLINE T TYPED(with_residual)(T x, T residual, T weight)
{
    return x + residual * weight;
}

LK_INLINE T TYPED(residual_of)(T x, T decoded, T inverse_weight)
{
    return (x - decoded) * inverse_weight;
}

/* `first` is the span's first value, which changes no least and no greatest. */
LK_INLINE TYPED(survey) TYPED(empty_survey)(bool one_bit, T first)
{
    TYPED(survey) empty = {one_bit ? 0 : first, one_bit ? 0 : first, 0};
    return empty;
}

LK_INLINE TYPED(survey) TYPED(survey_of)(bool one_bit, T x)
{
    bool high = x >= 0;
    TYPED(survey) sides = {high ? 0 : x, high ? x : 0, (T)(high ? 1 : 0)}, ends = {x, x, x * 0};
    return one_bit ? sides : ends;
}

LK_INLINE TYPED(survey) TYPED(join)(bool one_bit, TYPED(survey) a, TYPED(survey) b)
{
    T least = a.low < b.low ? a.low : b.low, greatest = a.high > b.high ? a.high : b.high;
    TYPED(survey) both = {one_bit ? a.low + b.low : least, one_bit ? a.high + b.high : greatest};
    both.tally = a.tally + b.tally;
    return both;
}

LK_INLINE TYPED(levels) TYPED(levels_of)(lk_span_code span, TYPED(survey) all)
{
    T lows = (T)span.count - all.tally;
    TYPED(levels) means = {lows > 0 ? all.low / lows : 0, all.tally > 0 ? all.high / all.tally : 0};
    TYPED(levels) even = {all.low + all.tally, (all.high - all.low) / (T)((1 << span.bits) - 1)};
    return span.bits == 1 ? means : even;
}

LK_INLINE T TYPED(inverse_step)(TYPED(levels) levels)
{
    return levels.other > 0 ? 1 / levels.other : 0;
}

/* The nearest level, of 0 to `top`. */
LK_INLINE int TYPED(code_of)(bool one_bit, T x, T low, T inverse_step, T top)
{
    T place = (x - low) * inverse_step + (T)0.5;
    place = place > 0 ? place : 0;
    place = place < top ? place : top;
    return one_bit ? x >= 0 : (int)place;
}

LK_INLINE T TYPED(value_of)(bool one_bit, int code, T low, T other)
{
    T side = code ? other : low;
    return one_bit ? side : low + (T)code * other;
}
