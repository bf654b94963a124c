/* The kernels that nvcc builds. Each is lk_NAME_TYPE, for the types that it serves. */
#include "device/cuda/kernels/add_rows.cuh"
#include "device/cuda/kernels/along.cuh"
#include "device/cuda/kernels/attention.cuh"
#include "device/cuda/kernels/codec.cuh"
#include "device/cuda/kernels/epilogue.cuh"
#include "device/cuda/kernels/plain_conv.cuh"
#include "device/cuda/kernels/pool.cuh"
#include "device/cuda/kernels/rows.cuh"
#include "device/cuda/kernels/rowwise.cuh"

/* clock, [table] -> y. A thread makes the four numbers of one Philox block. */
template <class T> LK_DEVICE void random_uniform(const lk_cuda_args &args)
{
    const lk_cuda_random_args &random = args.fixed.random;
    long long blocks = (random.width + 3) / 4, index = lk_thread_index();
    long long sample = index / blocks, block = index % blocks;
    if (sample >= random.samples)
        return;
    const long long *clock = lk_buffer<long long>(args, 0);
    lk_link own = {sample, 0};
    if (random.has_table)
        own = lk_buffer<lk_link>(args, 2)[lk_buffer<long long>(args, 1)[sample]];
    long long place = random.batched ? clock[1] + own.index : 0;
    lk_random_bits bits =
        lk_random_block(random.key, clock[0], place, (long long)own.weight * blocks + block);
    T *y = lk_buffer<T>(args, random.has_table ? 3 : 1) + sample * random.width;
    for (int word = 0; word < 4; word++)
        if (4 * block + word < random.width)
            y[4 * block + word] = lk_uniform(bits.word[word]);
}

#define LK_TYPED(name, type, ...)             \
    LK_KERNEL(lk_##name##_##type)             \
    {                                         \
        [[maybe_unused]] typedef lk_##type T; \
        __VA_ARGS__(args);                    \
    }

#define LK_FIXED(name, ...) \
    LK_TYPED(name, float32, __VA_ARGS__) LK_TYPED(name, float64, __VA_ARGS__)

#define LK_MIXED(name, ...) LK_FIXED(name, __VA_ARGS__) LK_TYPED(name, bfloat16, __VA_ARGS__)

/* The same for whole runs of columns, which float64 does without. */
#define LK_IN_RUNS(name, ...) \
    LK_TYPED(name##_in_runs, float32, __VA_ARGS__) LK_TYPED(name##_in_runs, bfloat16, __VA_ARGS__)

#define LK_POOLING(name) \
    [](const lk_cuda_args &a) { Pool<T, 1, lk_cuda_sliding_args>{a, a.fixed.sliding}.name(); }

LK_MIXED(sum, fold<Sum<T, 1>>)
LK_IN_RUNS(sum, fold<Sum<T, LK_CUDA_RUN>>)
LK_MIXED(moments, fold<Moments<T, 1>>)
LK_IN_RUNS(moments, fold<Moments<T, LK_CUDA_RUN>>)
LK_MIXED(centered_sums, fold<CenteredSums<T, 1>, 4>)
LK_IN_RUNS(centered_sums, fold<CenteredSums<T, LK_CUDA_RUN>, 4>)
LK_MIXED(rectified_sums, fold<CenteredSums<T, 1, true>, 4>)
LK_IN_RUNS(rectified_sums, fold<CenteredSums<T, LK_CUDA_RUN, true>, 4>)
LK_MIXED(epilogue, epilogue<T, 1>)
LK_IN_RUNS(epilogue, epilogue<T, LK_CUDA_RUN>)
LK_TYPED(parts, float32, fold<Parts<1>, 1>)
LK_TYPED(parts_in_runs, float32, fold<Parts<LK_CUDA_RUN>, 1>)
LK_FIXED(product, fold<Product<T>, 4>)
LK_FIXED(max, fold<Max<T>, 4>)
LK_FIXED(argmax, fold<Argmax<T>, 4>)
LK_FIXED(non_finite, fold<NonFinite<T>>)
LK_MIXED(max_pool, LK_POOLING(max_pool))
LK_MIXED(max_pool_grad, LK_POOLING(max_pool_grad))
LK_FIXED(sum_pool, LK_POOLING(sum_pool))
LK_FIXED(sum_pool_grad, LK_POOLING(sum_pool_grad))
LK_FIXED(unpool, LK_POOLING(unpool))
LK_FIXED(unpool_grad, LK_POOLING(unpool_grad))
LK_MIXED(conv, conv<T>)
LK_MIXED(conv_input_grad, conv_input_grad<T>)
LK_MIXED(conv_weight_grad, fold<ConvWeightGrad<T>, 1>)
LK_FIXED(random, random_uniform<T>)
LK_FIXED(encode, Codec<T>::encode)
LK_FIXED(decode, Codec<T>::decode)
LK_FIXED(add_rows, add_rows<T>)
LK_FIXED(gather, gather<T>)
LK_FIXED(expand, expand<T>)
LK_FIXED(join, join<T>)
LK_FIXED(take, take<T>)
LK_FIXED(clear_for_put, clear_for_put<T>)
LK_FIXED(put, put<T>)
LK_FIXED(scan, scan<T>)
LK_FIXED(top_k, top_k<T>)
