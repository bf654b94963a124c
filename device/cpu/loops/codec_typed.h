/* The codec's loops for one type T, named by TYPED(). codec.c includes this once for each. Each is
 * inlined twice, so that `one_bit` is a constant in it. */
#include "device/codec_formulas.h"

/* The lanes' surveys, laid out for vectors. */
typedef struct TYPED(surveys) {
    T low[LANES], high[LANES], tally[LANES];
} TYPED(surveys);

LK_INLINE TYPED(survey) TYPED(get)(const TYPED(surveys) * all, int lane)
{
    return (TYPED(survey)){all->low[lane], all->high[lane], all->tally[lane]};
}

LK_INLINE void TYPED(put)(TYPED(surveys) * all, int lane, TYPED(survey) one)
{
    all->low[lane] = one.low;
    all->high[lane] = one.high;
    all->tally[lane] = one.tally;
}

LK_INLINE void TYPED(take_in)(bool one_bit, TYPED(surveys) * all, int lane, T x)
{
    TYPED(survey) one = TYPED(survey_of)(one_bit, x);
    TYPED(put)(all, lane, TYPED(join)(one_bit, TYPED(get)(all, lane), one));
}

LK_INLINE TYPED(survey) TYPED(survey_span)(bool one_bit, int count, const T *x)
{
    TYPED(surveys) all;
    for (int lane = 0; lane < LANES; lane++)
        TYPED(put)(&all, lane, TYPED(empty_survey)(one_bit, x[0]));
    for (; count >= LANES; count -= LANES, x += LANES) {
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            TYPED(take_in)(one_bit, &all, lane, x[lane]);
    }
    for (int lane = 0; lane < count; lane++)
        TYPED(take_in)(one_bit, &all, lane, x[lane]);
    for (int half = LANES / 2; half; half /= 2) {
        for (int lane = 0; lane < half; lane++) {
            TYPED(survey) upper = TYPED(get)(&all, lane + half);
            TYPED(put)(&all, lane, TYPED(join)(one_bit, TYPED(get)(&all, lane), upper));
        }
    }
    return TYPED(get)(&all, 0);
}

/* Memory would idle meanwhile, so it fetches the `next` span, and the residual that follows. */
LK_INLINE void TYPED(pack)(bool one_bit, lk_span_code span, T weight, const T *restrict x,
                           T *restrict residual, void *code, const T *next)
{
    TYPED(levels) levels = TYPED(levels_of)(span, TYPED(survey_span)(one_bit, span.count, x));
    T low = levels.low, other = levels.other, top = (T)((1 << span.bits) - 1);
    T inverse_step = TYPED(inverse_step)(levels), inverse_weight = 1 / weight;
    lk_u32 words[8 * LANES];
    memset(words, 0, (size_t)span.bits * LANES * sizeof *words);
    for (int row = 0; row < ROWS; row++, x += LANES, residual += LANES) {
        lk_u32 *word = words + lk_code_word(row, span.bits);
        int shift = lk_code_shift(row, span.bits);
        __builtin_prefetch(residual + LK_CODEC_SPAN, 0, 2);
        __builtin_prefetch(next + (ptrdiff_t)row * LANES, 0, 2);
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            int level = TYPED(code_of)(one_bit, x[lane], low, inverse_step, top);
            word[lane] |= (lk_u32)level << shift;
            residual[lane] = TYPED(residual_of)(
                x[lane], TYPED(value_of)(one_bit, level, low, other), inverse_weight);
        }
    }
    memcpy(code, &levels, sizeof levels);
    memcpy((char *)code + sizeof levels, words, (size_t)span.bits * LANES * sizeof *words);
}

static void TYPED(clear_padding)(lk_span_code span, T *values)
{
    for (int i = span.count; i < LK_CODEC_SPAN; i++)
        values[i] = 0;
}

static void TYPED(encode)(lk_span_code span, double weight, void *residual, void *values,
                          void *code)
{
    T *restrict x = values, *restrict kept = residual;
    _Alignas(64) T sums[LK_CODEC_SPAN];
    if (!span.bits)
        memcpy(code, x, (size_t)span.count * sizeof *x);
    for (int i = 0; i < LK_CODEC_SPAN; i++) {
        sums[i] = TYPED(with_residual)(x[i], kept[i], (T)weight);
        x[i] = kept[i];
    }
    if (span.bits == 1) {
        TYPED(pack)(true, span, (T)weight, sums, kept, code, x + LK_CODEC_SPAN);
    } else if (span.bits) {
        TYPED(pack)(false, span, (T)weight, sums, kept, code, x + LK_CODEC_SPAN);
    } else {
        for (int i = 0; i < span.count; i++)
            kept[i] = TYPED(residual_of)(sums[i], sums[i], 1);
    }
    TYPED(clear_padding)(span, kept);
}

LK_INLINE void TYPED(unpack)(bool one_bit, int bits, const T *code, T *restrict y)
{
    T low = code[0], other = code[1];
    lk_u32 mask = (1U << bits) - 1;
    for (int row = 0; row < ROWS; row++, y += LANES) {
        const lk_u32 *word = (const lk_u32 *)(code + 2) + lk_code_word(row, bits);
        int shift = lk_code_shift(row, bits);
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++)
            y[lane] = TYPED(value_of)(one_bit, (int)(word[lane] >> shift & mask), low, other);
    }
}

static void TYPED(decode)(lk_span_code span, const void *code, void *y)
{
    if (span.bits == 1)
        TYPED(unpack)(true, 1, code, y);
    else if (span.bits)
        TYPED(unpack)(false, span.bits, code, y);
    else
        memcpy(y, code, (size_t)span.count * sizeof(T));
    TYPED(clear_padding)(span, y);
}

static const lk_codec_loops TYPED(table) = {TYPED(encode), TYPED(decode)};

#undef TYPED
#undef T
