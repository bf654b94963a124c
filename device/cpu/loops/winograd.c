/* Compiled once for each instruction set. A vector's lanes are channels. */
#include "device/cpu/loops/winograd.h"

#include "base/philox.h"

#include <string.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define MULTIPLY_ADD _mm512_fmadd_ps
#elif defined(__FMA__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define MULTIPLY_ADD _mm256_fmadd_ps
#else
#define VECTOR_BYTES 16
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#endif

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));

enum { LANES = VECTOR_BYTES / sizeof(float), IN = LK_WINOGRAD_IN, OUT = LK_WINOGRAD_OUT, TAPS = 3 };

LK_INLINE vector load(const float *from)
{
    vector value;
    memcpy(&value, from, sizeof value);
    return value;
}

LK_INLINE void store(float *to, vector value)
{
    memcpy(to, &value, sizeof value);
}

/* factor * x + y */
LK_INLINE vector scaled_onto(float factor, vector x, vector y)
{
    return MULTIPLY_ADD(factor - (vector){0}, x, y);
}

/* The polynomials are evaluated at 0, A, -A, B, -B and infinity. These two lose several times fewer
 * digits than the textbook's 1 and 2, and all their powers here are exact. */
#define A 0.625F
#define B 1.5F
#define A2 (A * A)
#define B2 (B * B)

/* The Lagrange denominators' reciprocals. */
#define OVER_0 (1 / (A2 * B2))
#define OVER_A (1 / (2 * A2 * (A2 - B2)))
#define OVER_B (1 / (2 * B2 * (B2 - A2)))

/* A transform along one axis. */
typedef void line_fn(const vector in[], vector out[]);

LK_INLINE void input_line(const vector in[], vector out[])
{
    vector even_a = scaled_onto(-B2, in[2], in[4]), odd_a = scaled_onto(-B2, in[1], in[3]);
    vector even_b = scaled_onto(-A2, in[2], in[4]), odd_b = scaled_onto(-A2, in[1], in[3]);
    out[0] = scaled_onto(A2 * B2, in[0], scaled_onto(-(A2 + B2), in[2], in[4]));
    out[1] = scaled_onto(A, odd_a, even_a);
    out[2] = scaled_onto(-A, odd_a, even_a);
    out[3] = scaled_onto(B, odd_b, even_b);
    out[4] = scaled_onto(-B, odd_b, even_b);
    out[5] = scaled_onto(A2 * B2, in[1], scaled_onto(-(A2 + B2), in[3], in[5]));
}

LK_INLINE void output_line(const vector in[], vector out[])
{
    vector even_a = in[1] + in[2], odd_a = in[1] - in[2];
    vector even_b = in[3] + in[4], odd_b = in[3] - in[4];
    out[0] = in[0] + even_a + even_b;
    out[1] = scaled_onto(A, odd_a, B * odd_b);
    out[2] = scaled_onto(A2, even_a, B2 * even_b);
    out[3] = scaled_onto(A2 * A, odd_a, scaled_onto(B2 * B, odd_b, in[5]));
}

/* The transpose of output_line(). */
LK_INLINE void output_grad_line(const vector in[], vector out[])
{
    vector even_a = scaled_onto(A2, in[2], in[0]), odd_a = scaled_onto(A2, in[3], in[1]);
    vector even_b = scaled_onto(B2, in[2], in[0]), odd_b = scaled_onto(B2, in[3], in[1]);
    out[0] = in[0];
    out[1] = scaled_onto(A, odd_a, even_a);
    out[2] = scaled_onto(-A, odd_a, even_a);
    out[3] = scaled_onto(B, odd_b, even_b);
    out[4] = scaled_onto(-B, odd_b, even_b);
    out[5] = in[3];
}

LK_INLINE void filter_line(const vector in[], vector out[])
{
    vector even_a = scaled_onto(A2, in[2], in[0]), even_b = scaled_onto(B2, in[2], in[0]);
    out[0] = OVER_0 * in[0];
    out[1] = OVER_A * scaled_onto(A, in[1], even_a);
    out[2] = OVER_A * scaled_onto(-A, in[1], even_a);
    out[3] = OVER_B * scaled_onto(B, in[1], even_b);
    out[4] = OVER_B * scaled_onto(-B, in[1], even_b);
    out[5] = in[2];
}

/* The transpose of filter_line(). */
LK_INLINE void filter_grad_line(const vector in[], vector out[])
{
    vector even_a = OVER_A * (in[1] + in[2]), even_b = OVER_B * (in[3] + in[4]);
    out[0] = scaled_onto(OVER_0, in[0], even_a + even_b);
    out[1] = scaled_onto(A * OVER_A, in[1] - in[2], B * OVER_B * (in[3] - in[4]));
    out[2] = scaled_onto(A2, even_a, scaled_onto(B2, even_b, in[5]));
}

/* Takes a square of `side` cells to the planes, along one axis and then the other. */
LK_INLINE void into_planes(line_fn *line, int side, float *const cells[], int64_t stride,
                           lk_planes to)
{
    for (int64_t channel = 0; channel < to.width; channel += LANES) {
        vector half[IN][IN], in[IN], out[IN];
        for (int column = 0; column < side; column++) {
#pragma GCC unroll 8
            for (int row = 0; row < side; row++) {
                const float *cell = cells[row * side + column] + channel * stride;
                if (stride == 1)
                    in[row] = load(cell);
                for (int lane = 0; stride != 1 && lane < LANES; lane++)
                    in[row][lane] = cell[lane * stride];
            }
            line(in, out);
#pragma GCC unroll 8
            for (int row = 0; row < IN; row++)
                half[row][column] = out[row];
        }
        float *plane = to.values + channel;
        for (int row = 0; row < IN; row++) {
            line(half[row], out);
#pragma GCC unroll 8
            for (int column = 0; column < IN; column++, plane += to.plane_stride)
                store(plane, out[column]);
        }
    }
}

LK_INLINE void out_of_planes(line_fn *line, int side, float *const cells[], int64_t stride,
                             lk_planes from)
{
    for (int64_t channel = 0; channel < from.width; channel += LANES) {
        vector half[IN][IN], in[IN], out[IN];
        const float *plane = from.values + channel;
        for (int row = 0; row < IN; row++) {
#pragma GCC unroll 8
            for (int column = 0; column < IN; column++, plane += from.plane_stride)
                in[column] = load(plane);
            line(in, out);
#pragma GCC unroll 8
            for (int column = 0; column < side; column++)
                half[column][row] = out[column];
        }
        for (int column = 0; column < side; column++) {
            line(half[column], out);
#pragma GCC unroll 8
            for (int row = 0; row < side; row++) {
                float *cell = cells[row * side + column] + channel * stride;
                if (stride == 1)
                    store(cell, out[row]);
                for (int lane = 0; stride != 1 && lane < LANES; lane++)
                    cell[lane * stride] = out[row][lane];
            }
        }
    }
}

static void from_inputs(float *const cells[], lk_planes to)
{
    into_planes(input_line, IN, cells, 1, to);
}

static void from_output_grads(float *const cells[], lk_planes to)
{
    into_planes(output_grad_line, OUT, cells, 1, to);
}

static void to_outputs(float *const cells[], lk_planes from)
{
    out_of_planes(output_line, OUT, cells, 1, from);
}

static void from_filter(float *const taps[], int64_t stride, lk_planes to)
{
    into_planes(filter_line, TAPS, taps, stride, to);
}

static void to_filter_grad(float *const taps[], int64_t stride, lk_planes from)
{
    out_of_planes(filter_grad_line, TAPS, taps, stride, from);
}

/* Eight sums at a time keep two multiply-add units busy. */
enum { ACROSS = LK_WINOGRAD_CHANNELS / LANES, DOWN = LK_WINOGRAD_ROWS / ACROSS };

LK_INLINE void multiply_block(lk_small_product sizes, const float *a, const float *b, float *c)
{
    vector sums[DOWN * ACROSS] = {{0}};
    for (int64_t p = 0; p < sizes.k; p++, a += sizes.a_column_stride, b += sizes.n) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < LK_WINOGRAD_ROWS; i++)
            sums[i] = scaled_onto(a[i / ACROSS * sizes.a_row_stride], load(b + i % ACROSS * LANES),
                                  sums[i]);
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < LK_WINOGRAD_ROWS; i++) {
        float *at = c + i / ACROSS * sizes.n + i % ACROSS * LANES;
        store(at, sizes.accumulate ? load(at) + sums[i] : sums[i]);
    }
}

static void multiply(const lk_small_product *sizes, const float *a, const float *b, float *c)
{
    lk_small_product own = *sizes;
    for (int64_t column = 0; column < own.n; column += LK_WINOGRAD_CHANNELS)
        for (int64_t row = 0; row < own.m; row += DOWN)
            multiply_block(own, a + row * own.a_row_stride, b + column, c + row * own.n + column);
}

const lk_winograd_loops LK_WINOGRAD = {from_inputs, from_output_grads, to_outputs,
                                       from_filter, to_filter_grad,    multiply};
