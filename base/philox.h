/* Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): random bits as a pure function of a key and
 * a counter. Kernels of every back end compile this header, so it includes nothing. */
#ifndef LK_BASE_PHILOX_H
#define LK_BASE_PHILOX_H

#ifdef __CUDACC__
#define LK_INLINE static __host__ __device__ __forceinline__
#else
#define LK_INLINE static inline __attribute__((always_inline))
#endif

typedef unsigned int lk_u32;
typedef unsigned long long lk_u64;

typedef struct lk_random_bits {
    lk_u32 word[4];
} lk_random_bits;

LK_INLINE lk_random_bits lk_philox(lk_u64 key, lk_u32 c0, lk_u32 c1, lk_u32 c2, lk_u32 c3)
{
    lk_u32 k0 = (lk_u32)key, k1 = (lk_u32)(key >> 32);
    for (int round = 0; round < 10; round++) {
        lk_u64 p0 = 0xD2511F53ULL * c0, p1 = 0xCD9E8D57ULL * c2;
        c0 = (lk_u32)(p1 >> 32) ^ c1 ^ k0;
        c1 = (lk_u32)p1;
        c2 = (lk_u32)(p0 >> 32) ^ c3 ^ k1;
        c3 = (lk_u32)p0;
        k0 += 0x9E3779B9U;
        k1 += 0xBB67AE85U;
    }
    lk_random_bits bits = {{c0, c1, c2, c3}};
    return bits;
}

/* Uniform in [0, 1), with 24 bits, so that it is the same number in float32 and in float64. */
LK_INLINE float lk_uniform(lk_u32 word)
{
    return (float)(int)(word >> 8) * (1.0F / 16777216.0F);
}

/* Word `index` of a key's stream, for a loop that goes through it in order and keeps `bits`. */
LK_INLINE lk_u32 lk_next_word(lk_u64 key, long long index, lk_random_bits *bits)
{
    if (index % 4 == 0)
        *bits = lk_philox(key, (lk_u32)(index / 4), (lk_u32)(index / 4 >> 32), 0, 0);
    return bits->word[index % 4];
}

/* Elements 4 * block to 4 * block + 3 of one sample of a random op. */
LK_INLINE lk_random_bits lk_random_block(lk_u64 key, lk_u64 step, lk_u64 sample, lk_u64 block)
{
    return lk_philox(key, (lk_u32)block, (lk_u32)sample, (lk_u32)step, (lk_u32)(step >> 32));
}

#endif
