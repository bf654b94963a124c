/* The loops of device/attention.h, for one head of one sequence. */
#ifndef LK_DEVICE_CPU_LOOPS_ATTENTION_H
#define LK_DEVICE_CPU_LOOPS_ATTENTION_H

#include "device/kernel.h"

enum {
    LK_TILE_QUERIES = 32,
    LK_TILE_KEYS = 64,
    LK_HEAD_PADDING = 32, /* no instruction set rounds a size of a head up further */
};

/* It holds the keys, the values and their gradients; five blocks of queries; and three tiles. */
static inline int64_t lk_attention_scratch_bytes(const lk_attention *a)
{
    int64_t depth = lk_round_up(lk_max(a->depth, a->value_depth), LK_HEAD_PADDING);
    int64_t rows = 4 * lk_round_up(a->keys, LK_HEAD_PADDING) + (int64_t)5 * LK_TILE_QUERIES;
    int64_t tiles = (int64_t)3 * LK_TILE_QUERIES * LK_TILE_KEYS;
    return lk_size_mul(lk_size_add(lk_size_mul(rows, depth), tiles), sizeof(float));
}

typedef void lk_head_loop(const lk_attention *a, const lk_head *head, void *scratch);

typedef struct lk_attention_loops {
    lk_head_loop *forward, *backward;
} lk_attention_loops;

extern const lk_attention_loops lk_attention_baseline, lk_attention_avx2, lk_attention_avx512;

#endif
