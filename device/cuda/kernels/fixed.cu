/* The kernels that nvcc builds. Each is lk_NAME_float32 and lk_NAME_float64. */
#include "device/cuda/kernels/add_rows.cuh"
#include "device/cuda/kernels/along.cuh"
#include "device/cuda/kernels/codec.cuh"
#include "device/cuda/kernels/fold.cuh"
#include "device/cuda/kernels/rows.cuh"
#include "device/cuda/kernels/sliding.cuh"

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

/* In place, after a product or a convolution. */
template <class T> LK_DEVICE void epilogue(const lk_cuda_args &args)
{
    const lk_cuda_epilogue_args &steps = args.fixed.epilogue;
    long long index = lk_thread_index();
    if (index >= steps.count)
        return;
    T *y = lk_buffer<T>(args, steps.output), value = y[index];
    if (steps.bias)
        value += lk_buffer<T>(args, steps.output - 1)[index % steps.columns];
    y[index] = steps.relu ? lk_formula_RELU(value) : value;
}

#define LK_FIXED(name, ...)        \
    LK_KERNEL(lk_##name##_float32) \
    {                              \
        typedef float T;           \
        __VA_ARGS__(args);         \
    }                              \
    LK_KERNEL(lk_##name##_float64) \
    {                              \
        typedef double T;          \
        __VA_ARGS__(args);         \
    }

LK_FIXED(sum, fold<Sum<T>>)
LK_FIXED(product, fold<Product<T>>)
LK_FIXED(max, fold<Max<T>>)
LK_FIXED(argmax, fold<Argmax<T>>)
LK_FIXED(non_finite, fold<NonFinite<T>>)
LK_FIXED(mean, fold<Mean<T>>)
LK_FIXED(variance, fold<Variance<T>>)
LK_FIXED(centered_sums, fold<CenteredSums<T>>)
LK_FIXED(max_pool, max_pool<T>)
LK_FIXED(max_pool_grad, spread<T, WON>)
LK_FIXED(sum_pool, sum_pool<T>)
LK_FIXED(sum_pool_grad, spread<T, ALL>)
LK_FIXED(unpool, spread<T, LAST_WON>)
LK_FIXED(unpool_grad, unpool_grad<T>)
LK_FIXED(conv, conv<T>)
LK_FIXED(conv_input_grad, conv_input_grad<T>)
LK_FIXED(conv_weight_grad, fold<ConvWeightGrad<T>>)
LK_FIXED(random, random_uniform<T>)
LK_FIXED(encode, Codec<T>::encode)
LK_FIXED(decode, Codec<T>::decode)
LK_FIXED(add_rows, add_rows<T>)
LK_FIXED(epilogue, epilogue<T>)
LK_FIXED(gather, gather<T>)
LK_FIXED(expand, expand<T>)
LK_FIXED(join, join<T>)
LK_FIXED(take, take<T>)
LK_FIXED(clear_for_put, clear_for_put<T>)
LK_FIXED(put, put<T>)
LK_FIXED(scan, scan<T>)
LK_FIXED(top_k, top_k<T>)
