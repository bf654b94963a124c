/* The loops for one type T, named by TYPED(). loops.c includes this once for each. */

#define FORMULA_LOOP(name, arity, formula)                                             \
    static void TYPED(loop_##name)(int64_t count, void *out, const void *const args[]) \
    {                                                                                  \
        const T *as = args[0], *bs = args[(arity) > 1 ? 1 : 0];                        \
        const T *cs = args[(arity) > 2 ? 2 : 0], *ds = args[(arity) > 3 ? 3 : 0];      \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++)                        \
        {                                                                              \
            __attribute__((unused)) T a = as[i], b = bs[i], c = cs[i], d = ds[i];      \
            ((T *)out)[i] = (formula);                                                 \
        }                                                                              \
    }
#define FORMULA_ENTRY(name, arity, formula) [LK_MAP_##name] = TYPED(loop_##name),

LK_EXACT_FORMULAS(FORMULA_LOOP)

static void TYPED(gather)(int64_t count, void *out, const void *from, int64_t stride)
{
    T *restrict to = out;
    const T *restrict values = from;
    if (stride == 0) {
        for (int64_t i = 0; i < count; i++)
            to[i] = values[0];
    } else if (stride == 1) {
        memcpy(to, values, (size_t)count * sizeof(T));
    } else {
        for (int64_t i = 0; i < count; i++)
            to[i] = values[i * stride];
    }
}

#ifdef IS_REAL
LK_REAL_FORMULAS(FORMULA_LOOP)

static void TYPED(add_rows)(lk_block block, const void *x, void *sums)
{
    T *restrict sum = sums;
    const T *restrict row = x;
    int64_t s = block.stride, left = block.rows;
    for (; left >= 4; left -= 4, row += 4 * s)
        for (int64_t j = 0; j < block.width; j++)
            sum[j] += (row[j] + row[s + j]) + (row[2 * s + j] + row[3 * s + j]);
    for (; left; left--, row += s)
        for (int64_t j = 0; j < block.width; j++)
            sum[j] += row[j];
}

static void TYPED(add_squares)(lk_block block, const void *x, const void *center, void *sums)
{
    T *restrict sum = sums;
    const T *restrict row = x, *restrict c = center;
    int64_t s = block.stride, left = block.rows;
    for (; left >= 2; left -= 2, row += 2 * s) {
        for (int64_t j = 0; j < block.width; j++) {
            T upper = row[j] - c[j], lower = row[s + j] - c[j];
            sum[j] += lk_fma(upper, upper, lower * lower);
        }
    }
    for (int64_t j = 0; left && j < block.width; j++)
        sum[j] += (row[j] - c[j]) * (row[j] - c[j]);
}

LK_INLINE void TYPED(add_centered_rows)(int rows, bool gated, lk_block block, const T *restrict g,
                                        const T *restrict x, const void *const norm[],
                                        void *const sums[])
{
    const T *center = norm[0], *scale = norm[1], *shift = norm[2];
    T *plain = sums[0], *centered = sums[1];
#pragma omp simd
    for (int64_t j = 0; j < block.width; j++) {
        T sum = 0, products = 0;
#pragma GCC unroll 4
        for (int64_t i = 0; i < rows; i++) {
            T offset = x[i * block.stride + j] - center[j], own = g[i * block.stride + j];
            own = !gated || lk_fma(offset, scale[j], shift[j]) > 0 ? own : 0;
            sum += own;
            products = lk_fma(own, offset, products);
        }
        plain[j] += sum;
        centered[j] += products;
    }
}

static void TYPED(add_centered)(lk_block block, const void *g, const void *x,
                                const void *const norm[], void *const sums[])
{
    for (int64_t row = 0, rows; row < block.rows; row += rows) {
        const T *gs = (const T *)g + row * block.stride, *xs = (const T *)x + row * block.stride;
        rows = block.rows - row < 4 ? 1 : 4;
        if (rows == 1)
            TYPED(add_centered_rows)(1, norm[1], block, gs, xs, norm, sums);
        else if (norm[1])
            TYPED(add_centered_rows)(4, true, block, gs, xs, norm, sums);
        else
            TYPED(add_centered_rows)(4, false, block, gs, xs, norm, sums);
    }
}

static bool TYPED(any_non_finite)(int64_t count, const void *x, int64_t stride)
{
    const T *values = x;
    int found = 0;
    if (stride == 1) {
        for (int64_t i = 0; i < count; i++)
            found |= values[i] * 0 != 0; /* NaN unless it is finite */
    } else {
        for (int64_t i = 0; i < count; i++)
            found |= values[i * stride] * 0 != 0;
    }
    return found;
}

static int64_t TYPED(argmax)(int64_t count, const void *x, int64_t stride)
{
    const T *values = x;
    int64_t winner = 0;
    T best = values[0];
    /* A branch that is seldom taken is much faster than a chain of selects. */
    for (int64_t i = 1; i < count && !isnan(best); i++) {
        while (i < count && values[i * stride] <= best)
            i++;
        if (i < count) {
            best = values[i * stride];
            winner = i;
        }
    }
    return winner;
}

static void TYPED(epilogue)(lk_block block, void *y, const void *bias, bool relu)
{
    for (int64_t r = 0; r < block.rows; r++) {
        T *row = (T *)y + r * block.stride;
        const void *args[LK_MAP_MAX_ARGS] = {row, bias};
        if (bias)
            TYPED(loop_ADD)(block.width, row, args);
        if (relu)
            TYPED(loop_RELU)(block.width, row, args);
    }
}

#include "device/cpu/loops/pool_typed.h"

static void TYPED(uniform)(int64_t count, void *y, uint64_t key, uint64_t step, uint64_t sample,
                           uint64_t first_block)
{
    T *restrict out = y;
    for (int64_t block = 0; block < count / 4; block++) {
        lk_random_bits bits = lk_random_block(key, step, sample, first_block + (uint64_t)block);
        for (int i = 0; i < 4; i++)
            out[4 * block + i] = lk_uniform(bits.word[i]);
    }
    for (int64_t i = count / 4 * 4; i < count; i++)
        out[i] = lk_uniform(
            lk_random_block(key, step, sample, first_block + (uint64_t)i / 4).word[i % 4]);
}

static void TYPED(fold_rows)(const lk_gather *gather, const void *x, const lk_link links[],
                             int64_t count, void *y)
{
    T *restrict out = y;
    int64_t width = gather->width;
    for (int64_t k = 0; k < count; k++) {
        const T *restrict row = (const T *)x + links[k].index * width;
        T weight = (T)links[k].weight;
        if (!k) {
            for (int64_t j = 0; j < width; j++)
                out[j] = weight * row[j];
        } else if (gather->greatest) {
            for (int64_t j = 0; j < width; j++)
                out[j] = LK_BEATS(weight * row[j], out[j]) ? weight * row[j] : out[j];
        } else {
            for (int64_t j = 0; j < width; j++)
                out[j] = lk_fma(weight, row[j], out[j]);
        }
    }
}

static const lk_typed_loops TYPED(table) = {
    .formulas = {LK_EXACT_FORMULAS(FORMULA_ENTRY) LK_REAL_FORMULAS(FORMULA_ENTRY)},
    .gather = TYPED(gather),
    .add_rows = TYPED(add_rows),
    .add_squares = TYPED(add_squares),
    .add_centered = TYPED(add_centered),
    .any_non_finite = TYPED(any_non_finite),
    .argmax = TYPED(argmax),
    .epilogue = TYPED(epilogue),
    .pool = TYPED(pool),
    .uniform = TYPED(uniform),
    .fold_rows = TYPED(fold_rows),
};
#else
static const lk_typed_loops TYPED(table) = {
    .formulas = {LK_EXACT_FORMULAS(FORMULA_ENTRY)},
    .gather = TYPED(gather),
};
#endif

#undef FORMULA_LOOP
#undef FORMULA_ENTRY
#undef IS_REAL
#undef TYPED
#undef T
