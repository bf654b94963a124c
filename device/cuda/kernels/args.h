/* The one argument of every kernel of ours. C, nvcc and NVRTC all read this, so it includes
 * nothing. A CUDA graph freezes it: what changes from step to step lies in device memory. */
#ifndef LK_DEVICE_CUDA_KERNELS_ARGS_H
#define LK_DEVICE_CUDA_KERNELS_ARGS_H

enum {
    LK_CUDA_THREADS = 256, /* of every block */
    LK_CUDA_RUN = 4,       /* neighbouring values that a thread moves at once, where it can */
    LK_CUDA_BUFFERS = 17,
    LK_CUDA_CONSTANTS = 64,
    LK_CUDA_PARTS = 8,
    LK_CUDA_DESCRIBED_WORDS = 16,
    LK_CUDA_ATTENTION_TILE = 64, /* steps, and columns */
};

/* Sizes and constants are arguments, so that a new batch size compiles nothing. */
typedef struct lk_cuda_map_args {
    long long count;
    union {
        float float32;
        double float64;
        long long int64;
    } constants[LK_CUDA_CONSTANTS];
} lk_cuda_map_args;

/* [outer, length, inner] -> [outer, inner]. A block folds one part of the length, with `lanes`
 * threads for each output. Several parts leave [outer, parts, inner] in the workspace, for a second
 * launch that is `merging`. */
typedef struct lk_cuda_fold_args {
    long long outer, length, inner;
    long long parts, part_length;
    long long divisor; /* of a mean */
    int lanes;         /* a power of two */
    int merging;
} lk_cuda_fold_args;

/* As lk_sliding. */
#define LK_CUDA_SLIDING_FIELDS(Index)                       \
    Index channels, filters, group_channels, group_filters; \
    Index in[3], out[3], size[3], stride[3], dilation[3], pad[3]

typedef struct lk_cuda_sliding_args {
    long long batch;
    LK_CUDA_SLIDING_FIELDS(long long);
} lk_cuda_sliding_args;

/* As lk_random. */
typedef struct lk_cuda_random_args {
    unsigned long long key;
    long long samples, width;
    int batched, has_table;
} lk_cuda_random_args;

/* As lk_gather, and as lk_join. */
typedef struct lk_cuda_rows_args {
    long long rows, width;
    int greatest, count;
    long long firsts[LK_CUDA_PARTS], widths[LK_CUDA_PARTS];
} lk_cuda_rows_args;

/* As lk_along. */
typedef struct lk_cuda_along_args {
    long long outer, length, inner, count;
    int reverse;
} lk_cuda_along_args;

/* As lk_codec. */
typedef struct lk_cuda_codec_args {
    long long spans, bytes, sources;
} lk_cuda_codec_args;

/* c [m, n], as a sum over k. Each of the `parts` sums `part_length` of those. */
typedef struct lk_cuda_tile_args {
    int m, n, k;
    int parts, part_length;
} lk_cuda_tile_args;

typedef struct lk_cuda_epilogue_args {
    long long count, columns;
    int output; /* the buffer to change; a bias is the one before it */
    int bias, relu;
} lk_cuda_epilogue_args;

/* The bytes of a description whose header the kernel includes. */
typedef struct lk_cuda_described_args {
    long long words[LK_CUDA_DESCRIBED_WORDS];
    int lanes; /* the threads of a row: a power of two */
} lk_cuda_described_args;

typedef struct lk_cuda_args {
    void *buffers[LK_CUDA_BUFFERS];
    void *workspace;
    union {
        lk_cuda_map_args map;
        lk_cuda_described_args described;
        struct {
            lk_cuda_fold_args fold;
            lk_cuda_sliding_args sliding;
            lk_cuda_random_args random;
            lk_cuda_rows_args rows;
            lk_cuda_along_args along;
            lk_cuda_codec_args codec;
            long long row_width; /* of lk_row_sums */
            lk_cuda_tile_args tiles;
            lk_cuda_epilogue_args epilogue;
        } fixed;
    };
} lk_cuda_args;

#endif
