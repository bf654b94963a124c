/* The kernels of device/attention.h.
 *
 * A block makes 64 columns of a result, for a tile of 64 steps: its own. It meets the other side's
 * steps tile by tile, in order, and a thread keeps 4 by 4 values of each product. The gradient has
 * blocks that own queries and blocks that own keys, so no two add to one value. */
#ifndef LK_DEVICE_CUDA_KERNELS_ATTENTION_CUH
#define LK_DEVICE_CUDA_KERNELS_ATTENTION_CUH

#include "device/attention.h"
#include "device/cuda/kernels/kernel.cuh"

namespace attention
{

constexpr int TILE = LK_CUDA_ATTENTION_TILE, SIDE = TILE / 4, SLAB = TILE / 2;
static_assert(SIDE * SIDE == LK_CUDA_THREADS, "a thread has 4 by 4 values of a tile");

struct alignas(16) Four {
    float at[4];
};

typedef Four Line[SIDE + 1]; /* padded, to spread over the banks */
typedef float Patch[4][4];   /* [own step][other step, or column] */

struct Room {
    Line operands[TILE], weights[TILE], partial[SIDE];
};

#define LK_EACH_OF_FOUR(i) _Pragma("unroll") for (int i = 0; i < 4; i++)

/* Some of an operand's steps, and the first that it lacks. */
struct Span {
    long long first, end;
};

/* A bit for each of a patch's queries and keys. */
struct Pairs {
    unsigned bits;

    __device__ bool has(int query, int key) const
    {
        return bits >> (4 * query + key) & 1;
    }
};

template <class Test> LK_DEVICE Pairs pairs_where(long long query, long long key, Test holds)
{
    unsigned bits = 0;
#pragma unroll 1
    for (int n = 0; n < 16; n++)
        bits |= (unsigned)holds(query + n / 4, key + n % 4) << n;
    return {bits};
}

struct Block {
    lk_attention a;
    lk_head head;
    Room *room;
    Span own;
    long long column; /* the first of the result */
    int down, across; /* the thread's patch */

    __device__ long long own_step(int i) const
    {
        return own.first + 4 * down + i;
    }

    /* Of four queries and four keys from these on. */
    __device__ __forceinline__ Pairs seen_pairs(long long query, long long key) const
    {
        if (!a.has_mask && query + 3 < head.query_count && key + 3 < head.key_count &&
            !(a.causal && key + 3 > query))
            return {0xFFFF};
        return pairs_where(query, key, [&](long long q, long long k) {
            return q < head.query_count && k < head.key_count && !(a.causal && k > q) &&
                   !lk_head_masks(&a, &head, q, k);
        });
    }

    __device__ __forceinline__ Pairs dropped_pairs(long long query, long long key) const
    {
        if (!(a.dropout > 0))
            return {0};
        lk_draws draws = {-1};
        return pairs_where(query, key, [&](long long q, long long k) {
            return lk_head_drops(&a, &head, q, k, &draws);
        });
    }

    __device__ __forceinline__ void add_products(Patch &c, const Line *left, const Line *right,
                                                 long long count, int most) const
    {
        int end = count < most ? (int)count : most;
#pragma unroll 8
        for (int k = 0; k < end; k++) {
            Four l = left[k][down], r = right[k][across];
            LK_EACH_OF_FOUR(i) LK_EACH_OF_FOUR(j) c[i][j] = fmaf(l.at[i], r.at[j], c[i][j]);
        }
    }

    /* As [column, step]. A warp reads 32 bytes of each of four steps, and hits every bank. */
    __device__ __forceinline__ void stage_slab(Line *to, lk_head_steps from, Span steps,
                                               long long first, long long depth) const
    {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            int t = (int)threadIdx.x / 8 + half * SLAB;
            bool live = steps.first + t < steps.end;
            const float *values = live ? lk_head_step(&head, from, steps.first + t) : nullptr;
#pragma unroll
            for (int part = 0; part < SLAB / 8; part++) {
                int c = (int)threadIdx.x % 8 + 8 * part;
                to[c][t / 4].at[t % 4] = live && first + c < depth ? values[first + c] : 0;
            }
        }
    }

    /* Adds the dot products of the block's own steps of one operand with some of another. */
    __device__ __forceinline__ void add_dots(Patch &c, lk_head_steps mine, lk_head_steps theirs,
                                             Span other, long long depth) const
    {
        for (long long first = 0; first < depth; first += SLAB) {
            __syncthreads();
            stage_slab(room->operands, mine, own, first, depth);
            stage_slab(room->operands + SLAB, theirs, other, first, depth);
            __syncthreads();
            add_products(c, room->operands, room->operands + SLAB, depth - first, SLAB);
        }
    }

    /* Adds the block's columns of the other steps, by their weights. */
    __device__ __forceinline__ void add_weighted(Patch &c, const Patch &weights,
                                                 lk_head_steps theirs, Span other,
                                                 long long depth) const
    {
        if (column >= depth)
            return;
        __syncthreads();
        LK_EACH_OF_FOUR(j)
        room->weights[4 * across + j][down] = {
            {weights[0][j], weights[1][j], weights[2][j], weights[3][j]}};
        LK_EACH_OF_FOUR(part)
        {
            int t = down + SIDE * part;
            bool live = other.first + t < other.end;
            const float *values = live ? lk_head_step(&head, theirs, other.first + t) : nullptr;
            LK_EACH_OF_FOUR(j)
            {
                int at = across + SIDE * j;
                room->operands[t][at / 4].at[at % 4] =
                    live && column + at < depth ? values[column + at] : 0;
            }
        }
        __syncthreads();
        add_products(c, room->weights, room->operands, other.end - other.first, TILE);
    }

    /* Over the threads that have the same own steps; they all get the result. */
    template <class Merge> __device__ __forceinline__ Four fold(Four mine, Merge merge) const
    {
        __syncthreads();
        room->partial[across][down] = mine;
        __syncthreads();
        Four all = room->partial[0][down];
        for (int k = 1; k < SIDE; k++) {
            Four next = room->partial[k][down];
            LK_EACH_OF_FOUR(i) all.at[i] = merge(all.at[i], next.at[i]);
        }
        return all;
    }

    __device__ __forceinline__ void write(lk_head_steps to, const Patch &c, long long depth,
                                          float factor) const
    {
        LK_EACH_OF_FOUR(i) LK_EACH_OF_FOUR(j)
        {
            long long at = column + 4 * across + j;
            if (own_step(i) < own.end && at < depth)
                lk_head_step(&head, to, own_step(i))[at] = c[i][j] * factor;
        }
    }

    /* For a block that owns queries: the first key that none of them sees. */
    __device__ long long end_of_keys() const
    {
        return a.causal && own.first + TILE < head.key_count ? own.first + TILE : head.key_count;
    }
};

LK_DEVICE long long tiles_for(long long count)
{
    return (count + TILE - 1) / TILE;
}

LK_DEVICE Block start_block(const lk_cuda_args &args, Room *room)
{
    Block b = {};
    memcpy(&b.a, args.described.words, sizeof b.a);
    b.room = room;
    b.down = (int)threadIdx.x / SIDE;
    b.across = (int)threadIdx.x % SIDE;
    return b;
}

/* `place` is in [tiles, tiles of columns, sequences, heads]. Returns the last two. Where attention
 * is causal, the tiles with the most work start first. */
LK_DEVICE long long find_tile(Block &b, const lk_cuda_args &args, long long place, long long depth,
                              bool is_gradient, bool owns_keys)
{
    long long heads = b.a.sequences * b.a.heads, tile = place / heads / tiles_for(depth);
    b.head = lk_head_of(&b.a, args.buffers, is_gradient, place % heads);
    b.column = place / heads % tiles_for(depth) * TILE;
    b.own = owns_keys ? Span{tile * TILE, b.head.key_count}
                      : Span{(tiles_for(b.a.queries) - 1 - tile) * TILE, b.head.query_count};
    return place % heads;
}

LK_DEVICE void forward(const Block &b)
{
    const float lowest = -3.40282347e38F; /* finite, so that a hidden pair's power is 0 */
    Patch y = {};
    Four top = {{lowest, lowest, lowest, lowest}}, sum = {};
    for (Span keys = {0, b.end_of_keys()}; keys.first < keys.end; keys.first += TILE) {
        Patch scores = {};
        b.add_dots(scores, b.head.query, b.head.keys, keys, b.a.depth);
        Four before = top;
        Pairs seen = b.seen_pairs(b.own_step(0), keys.first + 4 * b.across);
        Pairs dropped = b.dropped_pairs(b.own_step(0), keys.first + 4 * b.across);
        LK_EACH_OF_FOUR(i) LK_EACH_OF_FOUR(j)
        {
            scores[i][j] =
                seen.has(i, j) ? scores[i][j] * b.a.scale : -lk_float_of_bits(0x7F800000U);
            top.at[i] = scores[i][j] > top.at[i] ? scores[i][j] : top.at[i];
        }
        top = b.fold(top, [](float p, float q) { return q > p ? q : p; });
        LK_EACH_OF_FOUR(i)
        {
            float fade = lk_exp_f32(before.at[i] - top.at[i]);
            sum.at[i] *= fade;
            LK_EACH_OF_FOUR(j)
            {
                y[i][j] *= fade;
                float power = lk_exp_f32(scores[i][j] - top.at[i]);
                sum.at[i] += power;
                scores[i][j] = power * (dropped.has(i, j) ? 0 : b.a.boost);
            }
        }
        b.add_weighted(y, scores, b.head.values, keys, b.a.value_depth);
    }
    sum = b.fold(sum, [](float p, float q) { return p + q; });
    LK_EACH_OF_FOUR(i)
    {
        float inverse = sum.at[i] == 0 ? 0 : 1 / sum.at[i];
        LK_EACH_OF_FOUR(j) y[i][j] *= inverse;
        if (!b.column && !b.across && b.own_step(i) < b.own.end) {
            b.head.statistics[2 * b.own_step(i)] = top.at[i];
            b.head.statistics[2 * b.own_step(i) + 1] = inverse;
        }
    }
    b.write(b.head.y, y, b.a.value_depth, 1);
}

/* The weights of a tile after dropout, and the gradient of its scores. */
template <bool OWNS_KEYS>
LK_DEVICE void weigh_tile(const Block &b, Span other, const float *expected, Patch &weights,
                          Patch &slopes)
{
    const lk_head &h = b.head;
    b.add_dots(weights, OWNS_KEYS ? h.keys : h.query, OWNS_KEYS ? h.query : h.keys, other,
               b.a.depth);
    b.add_dots(slopes, OWNS_KEYS ? h.values : h.dy, OWNS_KEYS ? h.dy : h.values, other,
               b.a.value_depth);
    long long first_query = OWNS_KEYS ? other.first + 4 * b.across : b.own_step(0);
    long long first_key = OWNS_KEYS ? b.own_step(0) : other.first + 4 * b.across;
    Pairs seen = b.seen_pairs(first_query, first_key);
    Pairs dropped = b.dropped_pairs(first_query, first_key);
    LK_EACH_OF_FOUR(q)
    {
        long long query = first_query + q;
        bool live = query < h.query_count;
        float top = live ? h.statistics[2 * query] : 0;
        float inverse = live ? h.statistics[2 * query + 1] : 0, mean = live ? expected[query] : 0;
        LK_EACH_OF_FOUR(k)
        {
            float &weight = OWNS_KEYS ? weights[k][q] : weights[q][k];
            float &slope = OWNS_KEYS ? slopes[k][q] : slopes[q][k];
            float factor = dropped.has(q, k) ? 0 : b.a.boost;
            weight = seen.has(q, k) ? lk_exp_f32(weight * b.a.scale - top) * inverse : 0;
            slope = weight * (slope * factor - mean);
            weight *= factor;
        }
    }
}

LK_DEVICE void backward_to_queries(const Block &b, const float *expected)
{
    Patch dquery = {};
    for (Span keys = {0, b.end_of_keys()}; keys.first < keys.end; keys.first += TILE) {
        Patch weights = {}, slopes = {};
        weigh_tile<false>(b, keys, expected, weights, slopes);
        b.add_weighted(dquery, slopes, b.head.keys, keys, b.a.depth);
    }
    b.write(b.head.dquery, dquery, b.a.depth, b.a.scale);
}

LK_DEVICE void backward_to_keys(const Block &b, const float *expected)
{
    Patch dkeys = {}, dvalues = {};
    for (Span queries = {b.a.causal ? b.own.first : 0, b.head.query_count};
         queries.first < queries.end; queries.first += TILE) {
        Patch weights = {}, slopes = {};
        weigh_tile<true>(b, queries, expected, weights, slopes);
        b.add_weighted(dvalues, weights, b.head.dy, queries, b.a.value_depth);
        b.add_weighted(dkeys, slopes, b.head.query, queries, b.a.depth);
    }
    b.write(b.head.dkeys, dkeys, b.a.depth, b.a.scale);
    b.write(b.head.dvalues, dvalues, b.a.value_depth, 1);
}

} // namespace attention

LK_KERNEL(lk_attention_float32)
{
    __shared__ attention::Room room;
    attention::Block b = attention::start_block(args, &room);
    attention::find_tile(b, args, blockIdx.x, b.a.value_depth, false, false);
    if (b.own.first < b.own.end)
        attention::forward(b);
}

/* dy . y of each query, into the workspace: the mean gradient of its weights, by those weights. */
LK_KERNEL(lk_attention_expected_float32)
{
    lk_attention a;
    memcpy(&a, args.described.words, sizeof a);
    long long index = lk_thread_index(), query = index % a.queries;
    if (index / a.queries >= a.sequences * a.heads)
        return;
    lk_head head = lk_head_of(&a, args.buffers, true, index / a.queries);
    if (query >= head.query_count)
        return;
    const float *dy = lk_head_step(&head, head.dy, query), *y = lk_head_step(&head, head.y, query);
    float sum = 0;
#pragma unroll 8
    for (long long i = 0; i < a.value_depth; i++)
        sum = fmaf(dy[i], y[i], sum);
    static_cast<float *>(args.workspace)[index] = sum;
}

/* The blocks that own keys come first. */
LK_KERNEL(lk_attention_grad_float32)
{
    using namespace attention;
    __shared__ Room room;
    Block b = start_block(args, &room);
    long long widest = b.a.depth > b.a.value_depth ? b.a.depth : b.a.value_depth;
    long long for_keys = b.a.sequences * b.a.heads * tiles_for(b.a.keys) * tiles_for(widest);
    bool owns_keys = blockIdx.x < for_keys;
    long long head = find_tile(b, args, blockIdx.x - (owns_keys ? 0 : for_keys),
                               owns_keys ? widest : b.a.depth, true, owns_keys);
    const float *expected = static_cast<const float *>(args.workspace) + head * b.a.queries;
    if (b.own.first < b.own.end)
        owns_keys ? backward_to_keys(b, expected) : backward_to_queries(b, expected);
}

#undef LK_EACH_OF_FOUR

#endif
