/* Attention that never holds all its scores, in float32: the description, and how every back end
 * finds its way in the buffers.
 *
 *   forward   operands, [table] -> y, statistics
 *   gradient  operands, dy, y, statistics, [table] -> dquery, dkeys, dvalues
 *
 * The operands are query, keys, values, [mask], [clock]. The first three and y are [sequences,
 * steps, heads * depth]. The statistics are [sequences, heads, queries, 2]: a query's greatest
 * score, and the inverse of the sum of exp(score - that), which is 0 if it sees no key. Unlike in
 * other kernels, `queries` or `keys` may be 0. */
#ifndef LK_DEVICE_ATTENTION_H
#define LK_DEVICE_ATTENTION_H

#include "base/philox.h"
#include "device/link.h"

#include <stdbool.h>

typedef struct lk_attention {
    long long sequences, heads, queries, keys;
    long long depth, value_depth; /* the width of a head: in the query and keys, and in the rest */
    /* If not 0, the steps are so many rows in all, and a table links each sequence to its own. They
     * are both its queries and its keys, and `queries` and `keys` are the most that any has. */
    long long packed_rows;
    long long mask_strides[4]; /* by sequence, head, query and key; a 0 in the mask hides a pair */
    /* Dropout takes the numbers of an lk_random of [sequences, heads * queries * keys]. */
    lk_u64 key;
    float dropout, boost; /* the rate; and the factor of the weights that stay, or else 1 */
    float scale;
    bool causal, has_mask;
    bool batched; /* as in lk_random */
    bool joint;   /* query, keys and values lie side by side in one buffer, as their gradients do */
} lk_attention;

/* One head's columns of one operand. */
typedef struct lk_head_steps {
    float *first;
    long long stride;
} lk_head_steps;

/* One head of one sequence. */
typedef struct lk_head {
    long long query_count, key_count;
    const lk_link *rows; /* of its steps, if they are packed */
    lk_head_steps query, keys, values, y, dy, dquery, dkeys, dvalues;
    float *statistics;
    const float *mask;
    lk_u64 step, place; /* of its random numbers */
    long long first_draw;
} lk_head;

LK_INLINE float *lk_head_step(const lk_head *head, lk_head_steps steps, long long t)
{
    return steps.first + (head->rows ? head->rows[t].index : t) * steps.stride;
}

/* Of the query (0), the keys (1) or the values (2), or of their gradients. */
LK_INLINE lk_head_steps lk_head_operand(const lk_attention *a, void *const three[], int which,
                                        long long index)
{
    long long depth = which == 2 ? a->value_depth : a->depth, width = a->heads * depth;
    long long stride = a->joint ? 3 * width : width;
    long long row = a->packed_rows ? 0 : index / a->heads * (which ? a->keys : a->queries);
    float *first = a->joint ? (float *)three[0] + which * width : (float *)three[which];
    lk_head_steps steps = {first + row * stride + index % a->heads * depth, stride};
    return steps;
}

LK_INLINE lk_head_steps lk_head_result(const lk_attention *a, void *buffer, long long index)
{
    long long stride = a->heads * a->value_depth;
    long long row = a->packed_rows ? 0 : index / a->heads * a->queries;
    lk_head_steps steps = {(float *)buffer + row * stride + index % a->heads * a->value_depth,
                           stride};
    return steps;
}

/* `index` is in [sequences, heads]. */
LK_INLINE lk_head lk_head_of(const lk_attention *a, void *const buffers[], bool is_gradient,
                             long long index)
{
    long long sequence = index / a->heads;
    void *const *next = buffers + (a->joint ? 1 : 3);
    lk_head head = {a->queries, a->keys};
    head.query = lk_head_operand(a, buffers, 0, index);
    head.keys = lk_head_operand(a, buffers, 1, index);
    head.values = lk_head_operand(a, buffers, 2, index);
    if (a->has_mask)
        head.mask = (const float *)*next++ + sequence * a->mask_strides[0] +
                    index % a->heads * a->mask_strides[1];
    if (a->dropout > 0) {
        const long long *clock = (const long long *)*next++;
        head.step = (lk_u64)clock[0];
        head.place = (lk_u64)(a->batched ? clock[1] + sequence : 0);
        head.first_draw = index % a->heads * a->queries * a->keys;
    }
    void *const *table = next + (is_gradient ? 3 : 0);
    void *const *outputs = table + (a->packed_rows ? 2 : 0);
    void *const *results = is_gradient ? next + 1 : outputs;
    if (a->packed_rows) {
        const long long *starts = (const long long *)table[0] + sequence;
        head.rows = (const lk_link *)table[1] + starts[0];
        head.query_count = head.key_count = starts[1] - starts[0];
    }
    head.y = lk_head_result(a, results[0], index);
    head.statistics = (float *)results[1] + 2 * index * a->queries;
    if (is_gradient) {
        head.dy = lk_head_result(a, next[0], index);
        head.dquery = lk_head_operand(a, outputs, 0, index);
        head.dkeys = lk_head_operand(a, outputs, 1, index);
        head.dvalues = lk_head_operand(a, outputs, 2, index);
    }
    return head;
}

LK_INLINE bool lk_head_masks(const lk_attention *a, const lk_head *head, long long query,
                             long long key)
{
    return a->has_mask && head->mask[query * a->mask_strides[2] + key * a->mask_strides[3]] == 0;
}

/* The latest block of random numbers, which serves four neighbouring keys. It starts as {-1}. */
typedef struct lk_draws {
    long long block;
    lk_random_bits bits;
} lk_draws;

LK_INLINE bool lk_head_drops(const lk_attention *a, const lk_head *head, long long query,
                             long long key, lk_draws *draws)
{
    long long index = head->first_draw + query * a->keys + key;
    if (index >> 2 != draws->block) {
        draws->block = index >> 2;
        draws->bits = lk_random_block(a->key, head->step, head->place, (lk_u64)draws->block);
    }
    /* With no computed index, the words can stay in a GPU's registers. */
    lk_u32 low = index & 1 ? draws->bits.word[1] : draws->bits.word[0];
    lk_u32 high = index & 1 ? draws->bits.word[3] : draws->bits.word[2];
    return lk_uniform(index & 2 ? high : low) < a->dropout;
}

#endif
