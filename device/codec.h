/* The layout of quantized values. Every back end compiles this header, as C or as CUDA C++.
 *
 * A span is 32 rows of 16 lanes. Its code is two levels, of the values' type, and then `bits` rows
 * of 16 words. A lane's words hold that lane's values from their low bits up, so SIMD lanes and GPU
 * threads pack and unpack without talking to each other. */
#ifndef LK_DEVICE_CODEC_H
#define LK_DEVICE_CODEC_H

#include "base/philox.h"

enum {
    LK_CODEC_LANES = 16,
    LK_CODEC_ROWS = 32,
    LK_CODEC_SPAN = LK_CODEC_LANES * LK_CODEC_ROWS,
    LK_CODEC_DEPTH = 17, /* of the tree over the most codes that one kernel adds up */
};

/* A row of the table that says how each span is coded. */
typedef struct lk_span_code {
    long long offset; /* in bytes; a kernel counts from that of its first span */
    int count;        /* of its values. The rest is padding, which decodes to +0. */
    int bits;         /* 1, 2, 4 or 8; or 0, if the code is the values as they are */
} lk_span_code;

/* A multiple of 8. */
LK_INLINE long long lk_span_code_bytes(lk_span_code span, long long value_bytes)
{
    return span.bits ? 2 * value_bytes + (long long)span.bits * (LK_CODEC_SPAN / 8)
                     : (span.count * value_bytes + 7) / 8 * 8;
}

/* Where a row's codes lie: in which row of words, and how far up. */
LK_INLINE int lk_code_word(int row, int bits)
{
    return row * bits / 32 * LK_CODEC_LANES;
}

LK_INLINE int lk_code_shift(int row, int bits)
{
    return row * bits % 32;
}

/* Once `done` addends are in, this many pairs of subtrees of the workers' tree are complete. */
LK_INLINE int lk_tree_merges(long long done, long long total, int held)
{
    int merges = 0;
    for (long long rest = done; rest % 2 == 0; rest /= 2)
        merges++;
    return done == total ? held - 1 : merges;
}

#endif
