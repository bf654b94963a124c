/* Compiled once for each instruction set. */
#include "device/cpu/loops/product.h"

#include "device/cpu/loops/vector.h"
#include "device/sizes.h"

#ifdef __AVX__
#include <immintrin.h>
#endif

enum {
    STRIP = LK_PRODUCT_STRIP,
    A_STRIDE = LK_PRODUCT_A_STRIDE,
    GROUP = LK_PRODUCT_GROUP,
    VECTORS = LK_REGISTERS / 8, /* across a tile, whose sums take three quarters of the registers */
    PANEL = VECTORS * LK_LANES,
    NEAR_VALUES = 1 << 16,
    LINE = 16,   /* values in a cache line */
    STRETCH = 32 /* steps along the inner dimension between two fetches */
};

/* Rows of `width` values. */
typedef struct region {
    const float *values;
    int64_t rows, width, stride;
} region;

/* Brings a region into L2, `pace` lines at a time, while the tiles before it are computed. */
typedef struct fetch {
    region left;
    int64_t column, pace;
} fetch;

static fetch fetch_within(region wanted, int64_t rows, int64_t columns, int64_t depth)
{
    int64_t stretches =
        lk_ceil_div(rows, STRIP) * lk_ceil_div(columns, PANEL) * lk_ceil_div(depth, STRETCH);
    if (wanted.stride % LINE || (uintptr_t)wanted.values % sizeof(float[LINE]))
        wanted.width += LINE - 1; /* a row may end in one more line */
    return (fetch){wanted, 0,
                   lk_ceil_div(wanted.rows * lk_ceil_div(wanted.width, LINE), stretches)};
}

LK_INLINE void fetch_some(fetch *f)
{
    if (!f->left.rows)
        return;
    const float *row = f->left.values;
    int64_t column = f->column;
#pragma GCC unroll 1
    for (int64_t lines = f->pace; lines; lines--) {
        __builtin_prefetch(row + column, 0, 2);
        if ((column += LINE) >= f->left.width) {
            if (!--f->left.rows)
                return;
            f->left.values = row += f->left.stride;
            column = 0;
        }
    }
    f->column = column;
}

LK_INLINE lk_vector load_lanes(const float *from, int64_t lanes)
{
    if (lanes >= LK_LANES)
        return lk_load(from);
    float values[LK_LANES] = {0};
    memcpy(values, from, (size_t)lanes * sizeof(float));
    return lk_load(values);
}

static void pack_rows(region b, float *panels)
{
    int64_t whole = b.width / PANEL * PANEL;
    for (int64_t p = 0; p < b.rows; p++) {
        const float *row = b.values + p * b.stride;
        for (int64_t j = 0; j < whole; j += PANEL)
            for (int64_t v = 0; v < PANEL; v += LK_LANES)
                lk_store(panels + j * b.rows + p * PANEL + v, lk_load(row + j + v));
        for (int64_t v = 0; whole + v < b.width; v += LK_LANES)
            lk_store(panels + whole * b.rows + p * PANEL + v,
                     load_lanes(row + whole + v, b.width - whole - v));
    }
}

/* Four values of each of eight rows become four rows of eight. */
LK_INLINE void turn_eight_by_four(const float *from, int64_t stride, float *to, int64_t to_stride)
{
#ifdef __AVX__
    __m256 rows[4];
    for (int64_t i = 0; i < 4; i++)
        rows[i] = _mm256_loadu2_m128(from + (i + 4) * stride, from + i * stride);
    __m256 upper_left = _mm256_unpacklo_ps(rows[0], rows[1]);
    __m256 upper_right = _mm256_unpackhi_ps(rows[0], rows[1]);
    __m256 lower_left = _mm256_unpacklo_ps(rows[2], rows[3]);
    __m256 lower_right = _mm256_unpackhi_ps(rows[2], rows[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(upper_left, lower_left, 0x44));
    _mm256_storeu_ps(to + to_stride, _mm256_shuffle_ps(upper_left, lower_left, 0xEE));
    _mm256_storeu_ps(to + 2 * to_stride, _mm256_shuffle_ps(upper_right, lower_right, 0x44));
    _mm256_storeu_ps(to + 3 * to_stride, _mm256_shuffle_ps(upper_right, lower_right, 0xEE));
#else
    for (int64_t j = 0; j < 4; j++)
        for (int64_t i = 0; i < 8; i++)
            to[j * to_stride + i] = from[i * stride + j];
#endif
}

/* Sixteen rows at a time, so that each line that is written is written whole. */
LK_INLINE void transpose(region from, float *to, int64_t to_stride)
{
    for (int64_t first = 0; first < from.rows; first += LINE) {
        int64_t rows = lk_min(LINE, from.rows - first), turned = from.width / 4 * 4;
        const float *values = from.values + first * from.stride;
        for (int64_t j = 0; rows >= 8 && j < turned; j += 4) {
            float *at = to + j * to_stride + first;
            turn_eight_by_four(values + j, from.stride, at, to_stride);
            if (rows > 8) /* it may overlap the first eight */
                turn_eight_by_four(values + (rows - 8) * from.stride + j, from.stride,
                                   at + rows - 8, to_stride);
        }
        for (int64_t j = rows >= 8 ? turned : 0; j < from.width; j++)
#pragma GCC unroll 1
            for (int64_t i = 0; i < rows; i++)
                to[j * to_stride + first + i] = values[i * from.stride + j];
    }
}

/* The region's rows are b's columns. */
static void pack_columns(region b, float *panels)
{
    for (int64_t j = 0; j < b.rows; j += PANEL, panels += PANEL * b.width) {
        region columns = {b.values + j * b.stride, lk_min(PANEL, b.rows - j), b.width, b.stride};
        if (columns.rows % LK_LANES)
            memset(panels, 0, (size_t)b.width * sizeof(float[PANEL]));
        transpose(columns, panels, PANEL);
    }
}

static void sum_columns(region a, bool is_first, float *totals)
{
    float sums[GROUP] = {0};
    for (int64_t p = 0; p < a.rows; p++) {
        const float *row = a.values + p * a.stride;
        for (int64_t i = 0; a.width == GROUP && i < GROUP; i++)
            sums[i] += row[i];
        for (int64_t i = 0; a.width < GROUP && i < a.width; i++)
            sums[i] += row[i];
    }
    for (int64_t i = 0; i < a.width; i++)
        totals[i] = is_first ? sums[i] : totals[i] + sums[i];
}

/* One block of the inner dimension, for one part of the result. */
typedef struct block {
    const lk_product *product;
    int64_t depth;
    bool is_first, is_last;
    fetch next_a, next_b;
} block;

typedef struct tile {
    const float *a, *panel;
    float *unfinished;
    int64_t at, column, columns; /* in the result */
} tile;

#define EACH_SUM                                               \
    _Pragma("GCC unroll 8") for (int64_t i = 0; i < rows; i++) \
        _Pragma("GCC unroll 8") for (int64_t v = 0; v < vectors; v++)

LK_INLINE void finish(int rows, int vectors, int64_t lanes, lk_vector sums[][VECTORS],
                      const lk_product *product, int64_t at, int64_t column)
{
    int64_t n = product->sizes.n;
    if (product->bias) {
        EACH_SUM sums[i][v] += load_lanes(product->bias + column + v * LK_LANES, lanes);
    }
    if (product->relu) {
        EACH_SUM sums[i][v] = lk_vector_relu(sums[i][v]);
    }
    if (product->mask) {
        EACH_SUM sums[i][v] =
            lk_select(load_lanes(product->mask + at + i * n + v * LK_LANES, lanes) > 0, sums[i][v],
                      lk_splat(0));
    }
#pragma GCC unroll 1
    for (void *const *addend = product->addends; *addend; addend++) {
        EACH_SUM sums[i][v] +=
            load_lanes((const float *)*addend + at + i * n + v * LK_LANES, lanes);
    }
    float *c = product->c + at;
    EACH_SUM
    {
        lk_vector sum = sums[i][v];
        if (lanes >= LK_LANES)
            lk_store(c + i * n + v * LK_LANES, sum);
        else
            memcpy(c + i * n + v * LK_LANES, &sum, (size_t)lanes * sizeof(float));
    }
}

/* For a tile whose last vector is not full, and whose sums lie in `unfinished`. */
__attribute__((noinline)) static void finish_edge(int rows, const lk_product *product,
                                                  const tile *t)
{
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < t->columns; j += LK_LANES) {
            lk_vector sum[1][VECTORS] = {{lk_load(t->unfinished + i * PANEL + j)}};
            finish(1, 1, t->columns - j, sum, product, t->at + i * product->sizes.n + j,
                   t->column + j);
        }
    }
}

LK_INLINE void add_step(int rows, int vectors, lk_vector sums[][VECTORS], const float *a,
                        const float *panel)
{
    EACH_SUM sums[i][v] =
        lk_vector_fma(lk_splat(a[i * A_STRIDE]), lk_load(panel + v * LK_LANES), sums[i][v]);
}

LK_INLINE void multiply_tile(int rows, int vectors, block *b, const tile *t)
{
    lk_vector sums[STRIP][VECTORS];
    EACH_SUM sums[i][v] = lk_splat(0);
    const float *a = t->a, *panel = t->panel;
    for (const float *last = a + b->depth / 4 * 4; a != last;) {
        const float *end = last;
        if (b->next_a.left.rows | b->next_b.left.rows) {
            fetch_some(&b->next_a);
            fetch_some(&b->next_b);
            end = a + lk_min(last - a, STRETCH);
        }
#pragma GCC unroll 1
        do {
#pragma GCC unroll 4
            for (int step = 0; step < 4; step++, a++, panel += PANEL)
                add_step(rows, vectors, sums, a, panel);
        } while (a != end);
    }
#pragma GCC unroll 1
    for (; a < t->a + b->depth; a++, panel += PANEL)
        add_step(rows, vectors, sums, a, panel);
    if (!b->is_first) {
        EACH_SUM sums[i][v] += lk_load(t->unfinished + i * PANEL + v * LK_LANES);
    }
    if (b->is_last && t->columns % LK_LANES == 0) {
        finish(rows, vectors, LK_LANES, sums, b->product, t->at, t->column);
        return;
    }
    EACH_SUM lk_store(t->unfinished + i * PANEL + v * LK_LANES, sums[i][v]);
    if (b->is_last)
        finish_edge(rows, b->product, t);
}

/* Each size of tile needs code of its own, to keep its sums in registers. */
LK_INLINE void multiply_rows(int rows, block *b, const tile *t)
{
    int64_t vectors = lk_ceil_div(t->columns, LK_LANES);
    if (vectors == VECTORS)
        multiply_tile(rows, VECTORS, b, t);
    else if (vectors == 1 || VECTORS == 2)
        multiply_tile(rows, 1, b, t);
    else if (vectors == 2)
        multiply_tile(rows, 2, b, t);
    else
        multiply_tile(rows, VECTORS - 1, b, t);
}

#define TILES_OF(rows)                                          \
    static void multiply_##rows##_rows(block *b, const tile *t) \
    {                                                           \
        multiply_rows(rows, b, t);                              \
    }
TILES_OF(1)
TILES_OF(2)
TILES_OF(3)
TILES_OF(4)
TILES_OF(5)
TILES_OF(6)

static void (*const tiles_of[STRIP])(block *, const tile *) = {
    multiply_1_rows, multiply_2_rows, multiply_3_rows,
    multiply_4_rows, multiply_5_rows, multiply_6_rows,
};

/* What the tiles read at their ends comes from far away, so it is asked for a little ahead. */
static void fetch_addends(const lk_product *product, int64_t at, int64_t rows)
{
    for (void *const *addend = product->addends; *addend; addend++)
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < PANEL; j += LINE)
                __builtin_prefetch((const float *)*addend + at + i * product->sizes.n + j, 0, 2);
}

/* Some rows of the part. Those of a are copied to `rows_of_a`, at a stride that the tiles have as a
 * constant: it makes them a tenth faster. */
static void multiply_group(block *b, lk_product_part group, region a, region panels,
                           float *rows_of_a, float *unfinished)
{
    const lk_matmul *sizes = &b->product->sizes;
    if (sizes->transpose_a)
        transpose(a, rows_of_a, A_STRIDE);
    tile t;
    t.unfinished = unfinished;
    for (int64_t done = 0, rows; done < group.rows; done += rows) {
        /* The last two strips share their rows: a thin one would leave the multipliers waiting. */
        int64_t left = group.rows - done;
        rows = left > STRIP && left < STRIP + STRIP ? (left + 1) / 2 : lk_min(left, STRIP);
        t.a = rows_of_a + (sizes->transpose_a ? done * A_STRIDE : 0);
        for (int64_t i = 0; !sizes->transpose_a && i < rows; i++)
            memcpy(rows_of_a + i * A_STRIDE, a.values + (done + i) * a.stride,
                   (size_t)a.width * sizeof(float));
        for (int64_t j = 0; j < group.columns; j += PANEL, t.unfinished += rows * PANEL) {
            t.panel = panels.values + j / PANEL * panels.stride;
            t.column = group.column + j;
            t.columns = lk_min(PANEL, group.columns - j);
            t.at = (group.row + done) * sizes->n + t.column;
            if (b->is_last && left > rows)
                fetch_addends(b->product, t.at + rows * sizes->n, lk_min(STRIP, left - rows));
            tiles_of[rows - 1](b, &t);
        }
    }
}

/* Where some rows of a, or some columns of b, lie for the block that starts at `first`. */
static region slab(const float *matrix, bool is_by_depth, int64_t length, int64_t from,
                   int64_t count, int64_t k, int64_t first, int64_t depth)
{
    if (!count)
        return (region){0};
    return is_by_depth ? (region){matrix + first * length + from, depth, count, length}
                       : (region){matrix + from * k + first, count, depth, k};
}

static region group_of_a(const lk_product *p, int64_t row, int64_t rows, int64_t first)
{
    return slab(p->a, p->sizes.transpose_a, p->sizes.m, row, lk_min(GROUP, rows), p->sizes.k, first,
                lk_min(p->depth, p->sizes.k - first));
}

/* If b is packed, the region's rows are its panels. */
static region block_of_b(const lk_product *p, lk_product_part part, int64_t first)
{
    int64_t k = p->sizes.k, depth = lk_min(p->depth, k - first);
    if (p->sizes.packed_b)
        return (region){p->b + part.column * k + first * PANEL, lk_ceil_div(part.columns, PANEL),
                        depth * PANEL, k * PANEL};
    return slab(p->b, !p->sizes.transpose_b, p->sizes.n, part.column, part.columns, k, first,
                depth);
}

static region pack_block(const lk_matmul *sizes, region b, float *panels)
{
    (sizes->transpose_b ? pack_columns : pack_rows)(b, panels);
    return (region){panels, .stride = PANEL * (sizes->transpose_b ? b.width : b.rows)};
}

static void pack(const lk_matmul *sizes, const float *b, lk_product_part part, float *packed)
{
    pack_block(
        sizes,
        slab(b, !sizes->transpose_b, sizes->n, part.column, part.columns, sizes->k, 0, sizes->k),
        packed + part.column * sizes->k);
}

static void multiply(const lk_product *p, lk_product_part part, lk_product_part next,
                     float *scratch)
{
    int64_t k = p->sizes.k, width = lk_round_up(part.columns, PANEL);
    float *rows_of_a = scratch, *own_panels = rows_of_a + (int64_t)GROUP * A_STRIDE;
    float *unfinished = own_panels + width * p->depth;
    /* The processor foresees packed panels by itself, and a small matrix is near already. */
    bool fetches_a = !p->sizes.packed_b && p->sizes.m * k > NEAR_VALUES;
    bool fetches_b = !p->sizes.packed_b && p->sizes.n * k > NEAR_VALUES;
    for (int64_t first = 0; first < lk_max(1, k); first += p->depth) {
        block b = {p, lk_min(p->depth, k - first), first == 0, first + p->depth >= k};
        lk_product_part later = b.is_last ? next : part;
        int64_t later_first = b.is_last ? 0 : first + p->depth;
        region panels = block_of_b(p, part, first);
        if (!p->sizes.packed_b)
            panels = pack_block(&p->sizes, panels, own_panels);
        if (fetches_b)
            b.next_b =
                fetch_within(block_of_b(p, later, later_first), part.rows, part.columns, b.depth);
        for (int64_t done = 0; done < part.rows; done += GROUP) {
            int64_t left = part.rows - done, row = part.row + done;
            lk_product_part group = {row, lk_min(GROUP, left), part.column, part.columns};
            region a = group_of_a(p, row, left, first);
            if (p->row_sums && !part.column)
                sum_columns(a, b.is_first, p->row_sums + row);
            region next_a = left > GROUP ? group_of_a(p, row + GROUP, left - GROUP, first)
                                         : group_of_a(p, later.row, later.rows, later_first);
            if (fetches_a)
                b.next_a = fetch_within(next_a, group.rows, part.columns, b.depth);
            multiply_group(&b, group, a, panels, rows_of_a,
                           unfinished + (k > p->depth ? done * width : 0));
        }
    }
}

const lk_product_loops LK_PRODUCT = {pack, multiply};
