/* Compiled once for each instruction set. A vector's lanes are channels. */
#include "device/cpu/loops/conv.h"

#include "base/memory.h"
#include "device/cpu/loops/vector.h"
#include "device/formulas.h"

/* A tile of sums stays in registers. The short one still keeps two multiply-add units busy. */
enum { TALL = LK_REGISTERS == 32 ? 8 : 6, SHORT = 4, WIDE = 2, TILE_COLUMNS = WIDE * LK_LANES };

enum { PANEL = LK_CONV_PANEL, CACHE_LINE = 64 };
enum { HELD_VALUES = 48 << 10 }; /* of b, which stay in L2 while all rows of a pass by */

LK_INLINE int64_t place_of(int64_t column, int64_t panel)
{
    return (int64_t)((uint64_t)column / PANEL) * panel + (int64_t)((uint64_t)column % PANEL);
}

LK_INLINE void look_ahead(lk_lookahead *ahead, int64_t bytes)
{
    if (!ahead->count)
        return;
    const char *next = ahead->ranges[ahead->count - 1].next;
    int64_t left = ahead->ranges[ahead->count - 1].end - next;
#pragma GCC unroll 1
    for (int64_t at = 0; at < lk_min(bytes, left); at += CACHE_LINE)
        __builtin_prefetch(next + at, 0, 2);
    if (left > bytes)
        ahead->ranges[ahead->count - 1].next = next + bytes;
    else
        ahead->count--;
}

/* The rows of one tile. Those past the product's last repeat it. */
typedef struct tile_rows {
    const float *a[TALL];
    float *c[TALL];
} tile_rows;

LK_INLINE void store_tile(const lk_indexed_product *p, int down, int across, const tile_rows *rows,
                          int64_t column, lk_vector sums[TALL][WIDE])
{
#pragma GCC unroll 8
    for (int j = 0; j < across; j++, column += LK_LANES) {
        int64_t at = place_of(column, p->c_panel), left = p->columns - column;
        if (p->accumulate) {
#pragma GCC unroll 8
            for (int i = 0; i < down; i++)
                sums[i][j] += lk_load(rows->c[i] + at);
        }
        if (left >= LK_LANES) {
#pragma GCC unroll 8
            for (int i = 0; i < down; i++)
                lk_store(rows->c[i] + at, sums[i][j]);
            continue;
        }
        lk_vector last[TALL];
#pragma GCC unroll 8
        for (int i = 0; i < down; i++)
            last[i] = sums[i][j];
        for (int i = 0; i < down; i++)
            memcpy(rows->c[i] + at, &last[i], (size_t)left * sizeof(float));
    }
}

LK_INLINE void multiply_tile(const lk_indexed_product *p, int down, int across, bool lanewise,
                             const tile_rows *rows, int64_t column)
{
    lk_vector sums[TALL][WIDE] = {{{0}}};
    const float *b = p->b + place_of(column, p->b_panel);
    int64_t next = place_of(LK_LANES, p->b_panel), step = p->b_step;
#pragma GCC unroll 2
    for (const int64_t *k = p->a_depths, *end = k + p->depth; k < end; k++, b += step) {
        lk_vector factors[WIDE] = {lk_load(b), lk_load(across > 1 ? b + next : b)};
        int64_t at = lanewise ? *k + column : *k;
#pragma GCC unroll 8
        for (int i = 0; i < down; i++) {
#pragma GCC unroll 8
            for (int64_t j = 0; j < across; j++)
                sums[i][j] = lk_vector_fma(lanewise ? lk_load(rows->a[i] + at + j * LK_LANES)
                                                    : lk_splat(rows->a[i][at]),
                                           factors[j], sums[i][j]);
        }
    }
    store_tile(p, down, across, rows, column, sums);
}

/* Some columns of the result. */
typedef struct sweep {
    int64_t first, end;
    int64_t bytes_ahead; /* for each tile */
} sweep;

LK_INLINE void multiply_rows(const lk_indexed_product *p, int down, bool lanewise, int64_t row,
                             sweep columns)
{
    tile_rows rows;
#pragma GCC unroll 8
    for (int i = 0; i < down; i++) {
        int64_t own = lk_min(row + i, p->rows - 1);
        rows.a[i] = p->a + p->a_rows[own];
        rows.c[i] = p->c + p->c_rows[own];
    }
    for (int64_t column = columns.first; column < columns.end; column += TILE_COLUMNS) {
        look_ahead(p->ahead, columns.bytes_ahead);
        if (columns.end - column > LK_LANES)
            multiply_tile(p, down, WIDE, lanewise, &rows, column);
        else
            multiply_tile(p, down, 1, lanewise, &rows, column);
    }
}

LK_INLINE void multiply_columns(const lk_indexed_product *p, bool lanewise, sweep columns)
{
    int64_t row = 0;
    for (int64_t left = p->rows; left > 2 * (int64_t)SHORT || (left > SHORT && left <= TALL);
         left -= TALL, row += TALL)
        multiply_rows(p, TALL, lanewise, row, columns);
    for (; row < p->rows; row += SHORT)
        multiply_rows(p, SHORT, lanewise, row, columns);
}

static void multiply(const lk_indexed_product *product)
{
    const lk_indexed_product p = *product;
    int64_t held = p.columns * p.depth <= HELD_VALUES
                       ? p.columns
                       : lk_max(1, HELD_VALUES / TILE_COLUMNS / p.depth) * TILE_COLUMNS;
    double ahead = p.ahead->bytes_per_multiply_add * (double)(p.depth * TALL * TILE_COLUMNS);
    sweep columns = {.bytes_ahead = lk_round_up((int64_t)ahead + 1, CACHE_LINE)};
    for (; columns.first < p.columns; columns.first += held) {
        columns.end = lk_min(p.columns, columns.first + held);
        if (p.lanewise)
            multiply_columns(&p, true, columns);
        else
            multiply_columns(&p, false, columns);
    }
}

static void pack(lk_block matrix, const float *from, float *to, int64_t panel)
{
    int64_t whole = matrix.width / PANEL, rest = matrix.width % PANEL;
    for (int64_t row = 0; row < matrix.rows; row++, from += matrix.stride, to += PANEL) {
#pragma GCC unroll 1
        for (int64_t i = 0; i < whole; i++)
            for (int64_t j = 0; j < PANEL; j += LK_LANES)
                lk_store(to + i * panel + j, lk_load(from + i * PANEL + j));
        if (rest)
            memcpy(to + whole * panel, from + whole * PANEL, (size_t)rest * sizeof *to);
    }
}

typedef float quad __attribute__((vector_size(4 * sizeof(float))));

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
typedef int32_t quad_order __attribute__((vector_size(sizeof(quad))));
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (quad_order){__VA_ARGS__})
#endif

LK_INLINE void transpose_four(const float *from, int64_t from_stride, float *to, int64_t to_stride)
{
    quad in[4];
    for (int64_t i = 0; i < 4; i++)
        memcpy(&in[i], from + i * from_stride, sizeof(quad));
    quad low[] = {SHUFFLE(in[0], in[1], 0, 4, 1, 5), SHUFFLE(in[2], in[3], 0, 4, 1, 5)};
    quad high[] = {SHUFFLE(in[0], in[1], 2, 6, 3, 7), SHUFFLE(in[2], in[3], 2, 6, 3, 7)};
    quad out[] = {SHUFFLE(low[0], low[1], 0, 1, 4, 5), SHUFFLE(low[0], low[1], 2, 3, 6, 7),
                  SHUFFLE(high[0], high[1], 0, 1, 4, 5), SHUFFLE(high[0], high[1], 2, 3, 6, 7)};
    for (int64_t i = 0; i < 4; i++)
        memcpy(to + i * to_stride, &out[i], sizeof(quad));
}

static void transpose(lk_block block, const float *from, float *to, int64_t to_stride)
{
    int64_t rows = block.rows / 4 * 4, width = block.width / 4 * 4;
    for (int64_t i = 0; i < rows; i += 4)
#pragma GCC unroll 1
        for (int64_t j = 0; j < width; j += 4)
            transpose_four(from + i * block.stride + j, block.stride, to + j * to_stride + i,
                           to_stride);
    for (int64_t i = width < block.width ? 0 : rows; i < block.rows; i++)
#pragma GCC unroll 1
        for (int64_t j = i < rows ? width : 0; j < block.width; j++)
            to[j * to_stride + i] = from[i * block.stride + j];
}

enum { TRANSPOSED_AT_ONCE = 128 }; /* rows of a panel, which stay in L1 meanwhile */

static void pack_transposed(lk_block matrix, const float *from, float *to, int64_t panel)
{
    for (int64_t i = 0; i < matrix.rows; i += PANEL, to += panel)
        for (int64_t j = 0; j < matrix.width; j += TRANSPOSED_AT_ONCE)
            transpose((lk_block){lk_min(PANEL, matrix.rows - i),
                                 lk_min(TRANSPOSED_AT_ONCE, matrix.width - j), matrix.stride},
                      from + i * matrix.stride + j, to + j * PANEL, PANEL);
}

static void unpack_transposed(lk_block matrix, const float *from, float *to, int64_t panel)
{
    for (int64_t i = 0; i < matrix.rows; i += PANEL, from += panel)
        for (int64_t j = 0; j < matrix.width; j += PANEL)
            transpose(
                (lk_block){lk_min(PANEL, matrix.width - j), lk_min(PANEL, matrix.rows - i), PANEL},
                from + j * PANEL, to + i * matrix.stride + j, matrix.stride);
}

/* In these loops a row's last vector overlaps the one before it, if it has to. */
LK_INLINE void fetch_rows(lk_block block, const float *from, float *const norm[], float *to,
                          int64_t pitch)
{
    const float *center = norm ? norm[0] : NULL, *scale = norm ? norm[1] : NULL,
                *shift = norm ? norm[2] : NULL;
    int64_t vectorised = block.width < LK_LANES ? 0 : block.width;
    for (int64_t row = 0; row < block.rows; row++, from += block.stride, to += pitch) {
        for (int64_t j = vectorised; j < block.width; j++) {
            float value = norm ? lk_fma(from[j] - center[j], scale[j], shift[j]) : from[j];
            to[j] = norm && value < 0 ? 0 : value;
        }
#pragma GCC unroll 1
        for (int64_t j = 0; j < vectorised; j += LK_LANES) {
            int64_t at = lk_min(j, block.width - LK_LANES);
            lk_vector value = lk_load(from + at);
            if (norm)
                value = lk_vector_relu(lk_vector_fma(value - lk_load(center + at),
                                                     lk_load(scale + at), lk_load(shift + at)));
            lk_store(to + at, value);
        }
    }
}

static void fetch(lk_block block, const float *from, float *const norm[], float *to, int64_t pitch)
{
    if (norm)
        fetch_rows(block, from, norm, to, pitch);
    else if (pitch == block.width && pitch == block.stride)
        memcpy(to, from, (size_t)(block.rows * pitch) * sizeof *to);
    else
        fetch_rows(block, from, NULL, to, pitch);
}

LK_INLINE lk_vector finished(const float *y, const float *bias, int64_t at, bool relu)
{
    lk_vector value = bias ? lk_load(y + at) + lk_load(bias + at) : lk_load(y + at);
    return relu ? lk_vector_relu(value) : value;
}

static void epilogue(lk_block block, float *y, const float *bias, bool relu)
{
    int64_t last = block.width - LK_LANES;
    for (int64_t row = 0; last < 0 && row < block.rows; row++, y += block.stride) {
        for (int64_t j = 0; j < block.width; j++) {
            float value = bias ? y[j] + bias[j] : y[j];
            y[j] = relu && value < 0 ? 0 : value;
        }
    }
    for (int64_t row = 0; last >= 0 && row < block.rows; row++, y += block.stride) {
        lk_vector tail = finished(y, bias, last, relu);
#pragma GCC unroll 1
        for (int64_t j = 0; j < last; j += LK_LANES)
            lk_store(y + j, finished(y, bias, j, relu));
        lk_store(y + last, tail);
    }
}

const lk_conv_loops LK_CONV = {multiply, pack, pack_transposed, unpack_transposed, fetch, epilogue};
