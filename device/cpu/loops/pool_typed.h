/* The loops of pooling, for the type T of typed.h. */

static inline void TYPED(start_maximum)(int64_t channels, int32_t tap, const T *restrict cell,
                                        T *restrict best, int32_t *restrict winners)
{
    for (int64_t c = 0; c < channels; c++) {
        best[c] = cell[c];
        winners[c] = tap;
    }
}

static inline void TYPED(raise_maximum)(int64_t channels, int32_t tap, const T *restrict cell,
                                        T *restrict best, int32_t *restrict winners)
{
    for (int64_t c = 0; c < channels; c++) {
        T value = cell[c], held = best[c];
        int32_t beats = -(int32_t)LK_BEATS(value, held);
        best[c] = held != held || value <= held ? held : value;
        winners[c] = (tap & beats) | (winners[c] & ~beats);
    }
}

static inline __attribute__((always_inline)) void
TYPED(pool_tap)(lk_kernel_kind kind, int64_t channels, int32_t tap, T *restrict cell,
                T *restrict pooled, const int32_t *restrict winners)
{
    for (int64_t c = 0; c < channels; c++) {
        T own = pooled[c], under = cell[c];
        if (kind == LK_KERNEL_SUM_POOL) {
            pooled[c] = own + under;
        } else if (kind == LK_KERNEL_SUM_POOL_GRAD) {
            cell[c] = under + own;
        } else if (kind == LK_KERNEL_MAX_POOL_GRAD) {
            cell[c] = under + (winners[c] == tap ? own : 0);
        } else if (kind == LK_KERNEL_UNPOOL) {
            cell[c] = winners[c] == tap ? own : under;
        } else if (winners[c] == tap) { /* so that an earlier window, overwritten here, finds 0 */
            pooled[c] = under;
            cell[c] = 0;
        }
    }
}

static inline __attribute__((always_inline)) void
TYPED(pool_window)(lk_kernel_kind kind, const lk_sliding *pool, const lk_reach reach[], T *image,
                   T *pooled, int32_t *winners)
{
    const int64_t *size = pool->window.size, channels = pool->channels;
    bool is_first = true;
    for (int64_t i = reach[0].first; i < reach[0].end; i++) {
        for (int64_t j = reach[1].first; j < reach[1].end; j++) {
            int64_t row = (reach[0].origin + i) * pool->in[1] + reach[1].origin + j;
            for (int64_t k = reach[2].first; k < reach[2].end; k++, is_first = false) {
                T *cell = image + (row * pool->in[2] + reach[2].origin + k) * channels;
                int32_t tap = (int32_t)((i * size[1] + j) * size[2] + k);
                if (kind != LK_KERNEL_MAX_POOL)
                    TYPED(pool_tap)(kind, channels, tap, cell, pooled, winners);
                else if (is_first)
                    TYPED(start_maximum)(channels, tap, cell, pooled, winners);
                else
                    TYPED(raise_maximum)(channels, tap, cell, pooled, winners);
            }
        }
    }
}

/* Inlined for each kind, so that the innermost loop is that kind's alone. */
static inline __attribute__((always_inline)) void
TYPED(slide)(lk_kernel_kind kind, const lk_sliding *pool, T *image, T *pooled, int32_t *winners)
{
    const int64_t *out = pool->out, rows = out[0] * out[1];
    bool backwards = kind == LK_KERNEL_UNPOOL_GRAD;
    for (int64_t i = 0; i < rows; i++) {
        int64_t row = backwards ? rows - 1 - i : i;
        lk_reach reach[LK_WINDOW_AXES] = {lk_reach_of(pool, 0, row / out[1]),
                                          lk_reach_of(pool, 1, row % out[1])};
        for (int64_t j = 0; j < out[2]; j++) {
            int64_t column = backwards ? out[2] - 1 - j : j;
            int64_t at = (row * out[2] + column) * pool->channels;
            reach[2] = lk_reach_of(pool, 2, column);
            TYPED(pool_window)
            (kind, pool, reach, image, pooled + at,
             lk_pool_has_winners(kind) ? winners + at : NULL);
        }
    }
}

static void TYPED(pool)(lk_kernel_kind kind, const lk_sliding *pool, void *image, void *pooled,
                        int32_t *winners)
{
    if (kind == LK_KERNEL_MAX_POOL)
        TYPED(slide)(LK_KERNEL_MAX_POOL, pool, image, pooled, winners);
    else if (kind == LK_KERNEL_MAX_POOL_GRAD)
        TYPED(slide)(LK_KERNEL_MAX_POOL_GRAD, pool, image, pooled, winners);
    else if (kind == LK_KERNEL_SUM_POOL)
        TYPED(slide)(LK_KERNEL_SUM_POOL, pool, image, pooled, winners);
    else if (kind == LK_KERNEL_SUM_POOL_GRAD)
        TYPED(slide)(LK_KERNEL_SUM_POOL_GRAD, pool, image, pooled, winners);
    else if (kind == LK_KERNEL_UNPOOL)
        TYPED(slide)(LK_KERNEL_UNPOOL, pool, image, pooled, winners);
    else
        TYPED(slide)(LK_KERNEL_UNPOOL_GRAD, pool, image, pooled, winners);
}
