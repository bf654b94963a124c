/* The kernel set: all that a back end must compute.
 *
 * Arrays are dense and row-major, and images channels-last. Apart from a map's, all are float32 or
 * float64, as `dtype` says, and an output never overlaps an input. No size is 0. A buffer is
 * aligned to its element, and no further unless it is at least 2 KiB long: then to 256 bytes, or
 * to the description's `alignment`.
 *
 * A kernel's bits may depend on its description and on the kind of hardware. They may not depend on
 * addresses, threads or timing. A map's element depends on its own operands alone, wherever it lies
 * in the map. Subnormal values may be flushed to zero.
 *
 * These kinds also take the `dtype` bfloat16. They compute and add up in float32, and round to the
 * nearest, ties to even, as they store. They may round once more, before an epilogue.
 *
 *   MATMUL                    all buffers are bfloat16; if `wide_result`, c and bias are float32
 *   CONV and its gradients    all buffers are bfloat16
 *   MAX_POOL and its gradient all are, but the winners
 *   MOMENTS, CENTERED_SUMS    x and g are bfloat16; the mean and the results are float32
 *   REDUCE, for a sum         x is bfloat16, and y is float32 */
#ifndef LK_DEVICE_KERNEL_H
#define LK_DEVICE_KERNEL_H

#include "device/attention.h"
#include "device/codec.h"
#include "device/link.h"
#include "device/map.h"
#include "device/row_term.h"
#include "device/rowwise.h"

typedef enum lk_kernel_kind {
    LK_KERNEL_MAP,              /* see device/map.h */
    LK_KERNEL_REDUCE,           /* x -> y */
    LK_KERNEL_MATMUL,           /* a, b, [bias], [mask] -> [row sums], c */
    LK_KERNEL_CONV,             /* x, weight, [bias] -> y */
    LK_KERNEL_CONV_INPUT_GRAD,  /* dy, weight -> dx */
    LK_KERNEL_CONV_WEIGHT_GRAD, /* dy, x -> dweight */
    LK_KERNEL_MAX_POOL,         /* x -> y, winners */
    LK_KERNEL_MAX_POOL_GRAD,    /* dy, winners -> dx */
    LK_KERNEL_SUM_POOL,         /* x -> y */
    LK_KERNEL_SUM_POOL_GRAD,    /* dy -> dx */
    LK_KERNEL_UNPOOL,           /* y, winners -> x: the last window that a cell won, or 0 */
    LK_KERNEL_UNPOOL_GRAD,      /* dx, winners -> dy */
    LK_KERNEL_MOMENTS,          /* x -> mean, variance (biased) of each column */
    LK_KERNEL_CENTERED_SUMS,    /* g, x, mean -> column sums of g, and of g * (x - mean) */
    LK_KERNEL_RANDOM,           /* clock, [table] -> y */
    LK_KERNEL_GATHER,           /* x, table -> y */
    LK_KERNEL_EXPAND,           /* table -> y */
    LK_KERNEL_JOIN,             /* parts... -> y */
    LK_KERNEL_TAKE,             /* x, indices -> y */
    LK_KERNEL_PUT,              /* y, indices -> x */
    LK_KERNEL_SCAN,             /* x -> running sums */
    LK_KERNEL_TOP_K,            /* x -> indices */
    LK_KERNEL_ENCODE,           /* table, weight, residual, x -> residual, x, code */
    LK_KERNEL_DECODE,           /* table, codes -> y */
    LK_KERNEL_ADD_ROWS,         /* terms, x -> y, marks, non-finite */
    LK_KERNEL_ROWWISE,          /* see device/rowwise.h */
    LK_KERNEL_ATTENTION,        /* see device/attention.h */
    LK_KERNEL_ATTENTION_GRAD,
    LK_KERNEL_KIND_COUNT
} lk_kernel_kind;

typedef enum lk_reduce_op {
    LK_REDUCE_SUM,
    LK_REDUCE_MAX,        /* by LK_BEATS */
    LK_REDUCE_ARGMAX,     /* by LK_BEATS; y is int64 */
    LK_REDUCE_NON_FINITE, /* y is float64: 1 if any value is infinite or NaN, else 0 */
    LK_REDUCE_PRODUCT,
} lk_reduce_op;

/* x [outer, length, inner] -> y [outer, inner] */
typedef struct lk_reduce {
    lk_reduce_op op;
    int64_t outer, length, inner;
} lk_reduce;

/* What follows a product or a forward convolution: a bias along the last axis, then LK_MAP_RELU. */
typedef struct lk_epilogue {
    bool bias, relu;
} lk_epilogue;

/* c [m, n] = a [m, k] b [k, n]. A transposed operand is stored as [k, m], or as [n, k]. */
typedef struct lk_matmul {
    int64_t m, n, k;
    bool transpose_a, transpose_b;
    int64_t batch; /* if not 0, each buffer has so many matrices, and there is no epilogue */

    /* These are for float32 with no batch, on a back end that has `own_products`. */
    bool packed_b;   /* in a layout of its own, of k rows and n columns, rounded up as below */
    bool only_packs; /* its buffers are just b -> packed b, and m is 0 */
    bool masked;     /* at last, c is 0 wherever a mask of its shape is not positive */
    bool row_sums;   /* the sums [m] of the rows of a, which is transposed, are a second result */
} lk_matmul;

enum { LK_PACKED_COLUMNS = 64 };

enum { LK_WINDOW_AXES = 3 };

/* A window sliding over depth, height and width. An image with fewer axes has size 1 along the
 * first ones. Tap t at position p reads the cell p * stride - pad_before + t * dilation, so a
 * negative `pad_before` skips cells. */
typedef struct lk_window {
    int64_t size[LK_WINDOW_AXES], stride[LK_WINDOW_AXES], dilation[LK_WINDOW_AXES];
    int64_t pad_before[LK_WINDOW_AXES], pad_after[LK_WINDOW_AXES];
} lk_window;

/* x [batch, in..., channels] -> y [batch, out..., filters].
 *
 * A convolution is a cross-correlation with a weight [filters, size..., channels / groups].
 * In pooling, `filters` equals `channels`, and the groups and the dilation are 1. For a maximum,
 * padding never wins, and every window holds a real cell. `winners` is int32, shaped like y: the
 * index of the winner among the window's taps, by LK_BEATS. */
typedef struct lk_sliding {
    lk_window window;
    int64_t batch, channels, filters, groups, in[LK_WINDOW_AXES], out[LK_WINDOW_AXES];
} lk_sliding;

/* Arrays of [rows, columns], with statistics of [columns]. */
typedef struct lk_columns {
    int64_t rows, columns;
} lk_columns;

/* What random numbers depend on besides their op. It lies in device memory, as two int64. */
typedef struct lk_clock {
    int64_t step;
    int64_t first_sample; /* the place of the worker's part in the global minibatch */
} lk_clock;

/* y [samples, width]. Element i of sample s is lk_uniform() of word i % 4 of
 * lk_random_block(key, step, place, i / 4), where place is first_sample + s, or 0 if not batched.
 *
 * With a table, each sample has one link: its index is s above, and its weight is how many samples
 * come before this one in its sequence. It takes the blocks after theirs. */
typedef struct lk_random {
    uint64_t key;
    int64_t samples, width;
    bool batched, has_table;
} lk_random;

/* y [rows, width], by a table. That is two buffers: int64 `starts` and lk_link `links`, and row r
 * has the links from starts[r] up to starts[r + 1]. A row with none is 0.
 *
 * A gather adds up weight * x[index], in the links' order, or takes the `greatest` by LK_BEATS. It
 * is the product with a sparse matrix, and with a table's transpose it is the scatter.
 * An expansion adds each weight to y[r, index]. */
typedef struct lk_gather {
    int64_t rows, width;
    bool greatest;
} lk_gather;

enum { LK_MAX_PARTS = 8 };

/* Part i, [rows, widths[i]], becomes the columns of y [rows, width] from firsts[i]. The parts are
 * in order and do not overlap. The other columns are 0. */
typedef struct lk_join {
    int64_t rows, width;
    int count;
    int64_t firsts[LK_MAX_PARTS], widths[LK_MAX_PARTS];
} lk_join;

/* Along the middle axis of x [outer, length, inner]. The int64 indices are [outer, count].
 *
 * Taking makes y [outer, count, inner], with 0 for an index outside the length. Putting is its
 * transpose, and adds up in the indices' order. A scan adds up from the first, or in `reverse`. The
 * top k are the indices of the `count` greatest by LK_BEATS, in order; there `inner` is 1. */
typedef struct lk_along {
    int64_t outer, length, inner, count;
    bool reverse;
} lk_along;

/* Whole spans of values, each coded as its lk_span_code in the table says. Tables and codes are
 * aligned to 8 bytes only.
 *
 * Encoding codes x + residual * weight, where the weight is one float64. It replaces x by the old
 * residual, and that by the new: what the code misses, over the weight. This is not finite if x is
 * not. A span of 0 bits codes x alone. Decoding adds up the codes of all `sources` along the
 * workers' tree. */
typedef struct lk_codec {
    int64_t spans;
    int64_t bytes;   /* of one source's code */
    int64_t sources; /* 1 in encoding */
} lk_codec;

/* Sums of rows of x, into some rows of y [rows, width]. The first lk_row_term is a head, whose
 * `row` counts the rest. Those are sorted by row, and each row's terms end with one value on the
 * stack.
 *
 * It sets to 1 the float64 mark of each span of y that it writes to, and one more float64 if a sum
 * is not finite. It leaves all else as it was. */
typedef struct lk_row_sums {
    int64_t most_terms, x_count;
    int64_t rows, width;
} lk_row_sums;

typedef struct lk_kernel_desc {
    lk_kernel_kind kind;
    lk_dtype dtype;
    lk_epilogue epilogue;
    bool wide_result; /* of a matrix product in bfloat16 */
    /* Batch normalisation and its ReLU, within a neighbour. The last three inputs are a center, a
     * scale and a shift for each channel, and n is LK_MAP_NORMALIZE of x by those.
     *   CENTERED_SUMS           g counts as 0 wherever n is not positive; the mean is the center
     *   CONV, CONV_WEIGHT_GRAD  read LK_MAP_RELU of n for x, and pad that */
    bool rectified;
    /* CONV: y's MOMENTS follow it as results. This, and a rectified convolution, are for those of
     * lk_is_common_conv(), on a back end that has `own_convolutions`. */
    bool moments;
    /* A convolution's weight changes only with the device's `parameter_revision`. */
    bool steady_weight;
    union {
        lk_map map;
        lk_reduce reduce;
        lk_matmul matmul;
        lk_sliding sliding;
        lk_columns columns;
        lk_random random;
        lk_gather gather;
        lk_join join;
        lk_along along;
        lk_codec codec;
        lk_row_sums row_sums;
        lk_rowwise rowwise;
        lk_attention attention;
    };
    int64_t alignment; /* if not 0, the most that a buffer has: it is one step of some sequences */
} lk_kernel_desc;

enum { LK_MAX_BUFFERS = LK_MAP_MAX_OPERANDS + 1, LK_ALIGNMENT = 256 };

#endif
