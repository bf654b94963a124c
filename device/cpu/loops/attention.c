/* A block of queries meets the keys tile by tile, with a running softmax. A tile is [keys,
 * queries], so each query has a lane of its own, and no sum goes across a vector. The gradient
 * computes each tile's weights again, from the statistics. */
#include "device/cpu/loops/attention.h"

#include "base/pulse.h"
#include "device/cpu/loops/row_sum.h"

#include <float.h>

enum {
    QUERIES = LK_TILE_QUERIES,
    KEYS = LK_TILE_KEYS,
    /* The part of a product that stays in registers. */
    PATCH_ROWS = LK_REGISTERS / 4,
    PATCH_COLUMNS = 2 * LK_LANES,
};

typedef float lanes[QUERIES];

/* Only a product's first factor may have a `step` other than 1 between its columns. */
typedef struct matrix {
    float *values;
    int64_t stride, step;
} matrix;

static matrix from_row(matrix m, int64_t row)
{
    return (matrix){m.values + row * m.stride, m.stride, m.step};
}

static matrix transposed(matrix m)
{
    return (matrix){m.values, m.step, m.stride};
}

static matrix of_lanes(lanes *rows)
{
    return (matrix){(float *)rows, QUERIES, 1};
}

LK_INLINE void multiply_patch(matrix c, matrix a, matrix b, int64_t k, bool adds)
{
    lk_vector sums[PATCH_ROWS][2];
#pragma GCC unroll 8
    for (int64_t i = 0; i < PATCH_ROWS; i++) {
        sums[i][0] = adds ? lk_load(c.values + i * c.stride) : (lk_vector){0};
        sums[i][1] = adds ? lk_load(c.values + i * c.stride + LK_LANES) : (lk_vector){0};
    }
#pragma GCC unroll 2
    for (int64_t p = 0; p < k; p++, a.values += a.step, b.values += b.stride) {
        lk_vector low = lk_load(b.values), high = lk_load(b.values + LK_LANES);
#pragma GCC unroll 8
        for (int64_t i = 0; i < PATCH_ROWS; i++) {
            lk_vector factor = lk_splat(a.values[i * a.stride]);
            sums[i][0] = lk_vector_fma(factor, low, sums[i][0]);
            sums[i][1] = lk_vector_fma(factor, high, sums[i][1]);
        }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < PATCH_ROWS; i++) {
        lk_store(c.values + i * c.stride, sums[i][0]);
        lk_store(c.values + i * c.stride + LK_LANES, sums[i][1]);
    }
}

/* c [m, n] = a [m, k] b [k, n], or it `adds` that. It rounds m and n up to whole patches. */
static void multiply(matrix c, matrix a, matrix b, const int64_t mnk[3], bool adds)
{
    for (int64_t j = 0; j < mnk[1]; j += PATCH_COLUMNS)
        for (int64_t i = 0; i < mnk[0]; i += PATCH_ROWS)
            multiply_patch((matrix){c.values + i * c.stride + j, c.stride}, from_row(a, i),
                           (matrix){b.values + j, b.stride}, mnk[2], adds);
}

/* Zeros, in whole patches, from the front of the scratch. */
static matrix take_matrix(float **scratch, int64_t rows, int64_t columns)
{
    matrix m = {*scratch, lk_round_up(columns, PATCH_COLUMNS), 1};
    int64_t count = lk_round_up(rows, PATCH_ROWS) * m.stride;
    memset(m.values, 0, (size_t)count * sizeof(float));
    *scratch += count;
    return m;
}

static lanes *take_lanes(float **scratch, int64_t rows)
{
    return (lanes *)take_matrix(scratch, rows, QUERIES).values;
}

/* Some of an operand's steps. */
typedef struct span {
    int64_t first, count;
} span;

static void read_steps(matrix to, const lk_head *head, lk_head_steps from, span steps,
                       int64_t depth, float factor)
{
    for (int64_t t = 0; t < steps.count; t++) {
        const float *restrict values = lk_head_step(head, from, steps.first + t);
        float *restrict row = to.values + t * to.stride;
        for (int64_t i = 0; i < depth; i++)
            row[i * to.step] = values[i] * factor;
    }
}

static void write_steps(const lk_head *head, lk_head_steps to, span steps, matrix from,
                        int64_t depth, float factor)
{
    for (int64_t t = 0; t < steps.count; t++) {
        float *restrict values = lk_head_step(head, to, steps.first + t);
        const float *restrict row = from.values + t * from.stride;
        for (int64_t i = 0; i < depth; i++)
            values[i] = row[i * from.step] * factor;
    }
}

/* Packed steps lie too far apart for the processor to fetch ahead by itself. */
static void fetch_block(const lk_head *head, lk_head_steps steps, int64_t first, int64_t end,
                        int64_t depth)
{
    enum { LINE = 64 / sizeof(float), READ = 0, INTO_L2 = 2 };
    for (int64_t t = first; t < lk_min(first + QUERIES, end); t++) {
        const float *values = lk_head_step(head, steps, t);
        for (int64_t i = 0; i < depth; i += LINE)
            __builtin_prefetch(values + i, READ, INTO_L2);
    }
}

/* What both directions have in the scratch, and where they are. */
typedef struct tiling {
    const lk_attention *a;
    const lk_head *head;
    matrix keys, values;
    lanes *query; /* [depth, queries], scaled */
    lanes *scores, *dropout;
    span asking, seen;
} tiling;

static tiling start_tiling(const lk_attention *a, const lk_head *head, float **scratch)
{
    tiling t = {a, head};
    span all = {0, head->key_count};
    fetch_block(head, head->query, 0, head->query_count, a->depth);
    t.keys = take_matrix(scratch, all.count, a->depth);
    t.values = take_matrix(scratch, all.count, a->value_depth);
    t.query = take_lanes(scratch, a->depth);
    t.scores = take_lanes(scratch, lk_min(KEYS, all.count));
    t.dropout = a->dropout > 0 ? take_lanes(scratch, lk_min(KEYS, all.count)) : NULL;
    read_steps(t.keys, head, head->keys, all, a->depth, 1);
    read_steps(t.values, head, head->values, all, a->value_depth, 1);
    return t;
}

/* The lanes after a last block's queries keep older values, which reach no result. */
static bool next_block(tiling *t)
{
    t->asking.first += t->asking.count;
    t->asking.count = lk_min(QUERIES, t->head->query_count - t->asking.first);
    t->seen = (span){0};
    read_steps(transposed(of_lanes(t->query)), t->head, t->head->query, t->asking, t->a->depth,
               t->a->scale);
    fetch_block(t->head, t->head->query, t->asking.first + QUERIES, t->head->query_count,
                t->a->depth);
    lk_pulse();
    return t->asking.count > 0;
}

static void hide_pairs(const tiling *t)
{
    for (int64_t j = 0; j < t->seen.count; j++) {
        int64_t key = t->seen.first + j, earlier = t->a->causal ? key - t->asking.first : 0;
        for (int64_t i = 0; i < earlier; i++)
            t->scores[j][i] = -INFINITY;
        for (int64_t i = 0; t->a->has_mask && i < t->asking.count; i++)
            if (lk_head_masks(t->a, t->head, t->asking.first + i, key))
                t->scores[j][i] = -INFINITY;
    }
}

static void draw_dropout(const tiling *t)
{
    lk_draws draws = {-1};
    for (int64_t i = 0; i < t->asking.count; i++)
        for (int64_t j = 0; j < t->seen.count; j++)
            t->dropout[j][i] =
                lk_head_drops(t->a, t->head, t->asking.first + i, t->seen.first + j, &draws)
                    ? 0
                    : t->a->boost;
}

/* Moves on to the next keys that the block may see, and makes their scores. */
static bool next_tile(tiling *t)
{
    int64_t end = t->head->key_count;
    end = t->a->causal ? lk_min(end, t->asking.first + QUERIES) : end;
    t->seen.first += t->seen.count;
    t->seen.count = lk_min(KEYS, end - t->seen.first);
    if (!t->seen.count)
        return false;
    multiply(of_lanes(t->scores), from_row(t->keys, t->seen.first), of_lanes(t->query),
             (int64_t[]){t->seen.count, t->asking.count, t->a->depth}, false);
    hide_pairs(t);
    if (t->dropout)
        draw_dropout(t);
    return true;
}

static void scale_lanes(lanes *restrict rows, int64_t count, const float *restrict factors)
{
    for (int64_t j = 0; j < count; j++)
#pragma omp simd
        for (int i = 0; i < QUERIES; i++)
            rows[j][i] *= factors[i];
}

static void drop_out(const tiling *t, lanes *tile)
{
    for (int64_t j = 0; t->dropout && j < t->seen.count; j++)
        scale_lanes(tile + j, 1, t->dropout[j]);
}

static void exponentiate(lanes *restrict scores, int64_t count, const float *restrict tops)
{
    for (int64_t j = 0; j < count; j++)
#pragma omp simd
        for (int i = 0; i < QUERIES; i++)
            scores[j][i] = lk_exp_f32(scores[j][i] - tops[i]);
}

typedef struct running_softmax {
    lanes top, sum;
    lanes fade; /* what the latest tile's top makes of all before it */
} running_softmax;

/* The scores become their powers. */
static void take_in(running_softmax *restrict s, lanes *restrict scores, int64_t count)
{
    for (int i = 0; i < QUERIES; i += LK_LANES) {
        lk_vector before = lk_load(s->top + i), top = before;
        for (int64_t j = 0; j < count; j++)
            top = lk_select(lk_load(scores[j] + i) > top, lk_load(scores[j] + i), top);
        lk_store(s->top + i, top);
        lk_store(s->fade + i, before - top);
    }
#pragma omp simd
    for (int i = 0; i < QUERIES; i++)
        s->fade[i] = lk_exp_f32(s->fade[i]);
    exponentiate(scores, count, s->top);
    for (int i = 0; i < QUERIES; i += LK_LANES) {
        lk_vector sum = {0};
        for (int64_t j = 0; j < count; j++)
            sum += lk_load(scores[j] + i);
        lk_store(s->sum + i, lk_load(s->sum + i) * lk_load(s->fade + i) + sum);
    }
}

static void forward(const lk_attention *a, const lk_head *head, void *scratch)
{
    float *room = scratch;
    tiling t = start_tiling(a, head, &room);
    while (next_block(&t)) {
        lanes *y = take_lanes(&(float *){room}, a->value_depth), inverses = {0};
        fetch_block(head, head->y, t.asking.first, head->query_count, a->value_depth);
        running_softmax s = {0};
        for (int i = 0; i < QUERIES; i++)
            s.top[i] = -FLT_MAX; /* finite, so that a hidden pair's power is 0 */
        while (next_tile(&t)) {
            take_in(&s, t.scores, t.seen.count);
            drop_out(&t, t.scores);
            if (t.seen.first)
                scale_lanes(y, a->value_depth, s.fade);
            multiply(of_lanes(y), transposed(from_row(t.values, t.seen.first)), of_lanes(t.scores),
                     (int64_t[]){a->value_depth, t.asking.count, t.seen.count}, true);
        }
        for (int64_t i = 0; i < t.asking.count; i++) {
            float *statistics = head->statistics + 2 * (t.asking.first + i);
            statistics[0] = s.top[i];
            statistics[1] = inverses[i] = s.sum[i] == 0 ? 0 : 1 / s.sum[i];
        }
        scale_lanes(y, a->value_depth, inverses);
        write_steps(head, head->y, t.asking, transposed(of_lanes(y)), a->value_depth, 1);
    }
}

/* What the gradient knows of a block of queries. */
typedef struct block {
    matrix query, dy;     /* [queries, depth] */
    lanes *dy_t, *dquery; /* [depth, queries] */
    lanes top, inverse;
    lanes expected; /* dy . y: the mean gradient of a query's weights, by those weights */
} block;

static void read_block(const tiling *t, float *room, block *b)
{
    const lk_attention *a = t->a;
    const lk_head *head = t->head;
    *b = (block){0};
    b->query = take_matrix(&room, t->asking.count, a->depth);
    b->dy = take_matrix(&room, t->asking.count, a->value_depth);
    b->dy_t = take_lanes(&room, a->value_depth);
    b->dquery = take_lanes(&room, a->depth);
    read_steps(b->query, head, head->query, t->asking, a->depth, a->scale);
    read_steps(b->dy, head, head->dy, t->asking, a->value_depth, 1);
    read_steps(transposed(of_lanes(b->dy_t)), head, head->dy, t->asking, a->value_depth, 1);
    for (int64_t i = 0; i < t->asking.count; i++) {
        int64_t query = t->asking.first + i;
        b->top[i] = head->statistics[2 * query];
        b->inverse[i] = head->statistics[2 * query + 1];
        b->expected[i] =
            lk_dot(from_row(b->dy, i).values, lk_head_step(head, head->y, query), a->value_depth);
    }
    fetch_block(head, head->dy, t->asking.first + QUERIES, head->query_count, a->value_depth);
    fetch_block(head, head->y, t->asking.first + QUERIES, head->query_count, a->value_depth);
    fetch_block(head, head->dquery, t->asking.first, head->query_count, a->depth);
}

/* From the weights' gradient to the scores'. */
static void pass_through_softmax(lanes *restrict slopes, lanes *restrict weights, int64_t count,
                                 const float *restrict expected)
{
    for (int64_t j = 0; j < count; j++)
#pragma omp simd
        for (int i = 0; i < QUERIES; i++)
            slopes[j][i] = weights[j][i] * (slopes[j][i] - expected[i]);
}

static void backward(const lk_attention *a, const lk_head *head, void *scratch)
{
    float *room = scratch;
    tiling t = start_tiling(a, head, &room);
    span all = {0, head->key_count};
    matrix dkeys = take_matrix(&room, all.count, a->depth);
    matrix dvalues = take_matrix(&room, all.count, a->value_depth);
    lanes *weights = t.scores, *slopes = take_lanes(&room, lk_min(KEYS, all.count));
    for (block b; next_block(&t);) {
        read_block(&t, room, &b);
        while (next_tile(&t)) {
            int64_t first = t.seen.first, keys = t.seen.count, queries = t.asking.count;
            exponentiate(weights, keys, b.top);
            scale_lanes(weights, keys, b.inverse);
            multiply(of_lanes(slopes), from_row(t.values, first), of_lanes(b.dy_t),
                     (int64_t[]){keys, queries, a->value_depth}, false);
            drop_out(&t, slopes);
            pass_through_softmax(slopes, weights, keys, b.expected);
            drop_out(&t, weights);
            multiply(from_row(dvalues, first), of_lanes(weights), b.dy,
                     (int64_t[]){keys, a->value_depth, queries}, true);
            multiply(from_row(dkeys, first), of_lanes(slopes), b.query,
                     (int64_t[]){keys, a->depth, queries}, true);
            multiply(of_lanes(b.dquery), transposed(from_row(t.keys, first)), of_lanes(slopes),
                     (int64_t[]){a->depth, queries, keys}, true);
        }
        write_steps(head, head->dquery, t.asking, transposed(of_lanes(b.dquery)), a->depth,
                    a->scale);
    }
    write_steps(head, head->dkeys, all, dkeys, a->depth, 1);
    write_steps(head, head->dvalues, all, dvalues, a->value_depth, 1);
}

const lk_attention_loops LK_ATTENTION = {forward, backward};
