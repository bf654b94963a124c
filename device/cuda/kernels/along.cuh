/* Kernels that work along one axis. One thread writes each value, so nothing races. */
#ifndef LK_DEVICE_CUDA_KERNELS_ALONG_CUH
#define LK_DEVICE_CUDA_KERNELS_ALONG_CUH

#include "device/cuda/kernels/kernel.cuh"

/* x, indices -> y */
template <class T> LK_DEVICE void take(const lk_cuda_args &args)
{
    const lk_cuda_along_args &a = args.fixed.along;
    long long item = lk_thread_index() / a.inner, column = lk_thread_index() % a.inner;
    if (item >= a.outer * a.count)
        return;
    long long index = lk_buffer<long long>(args, 1)[item];
    const T *x = lk_buffer<T>(args, 0) + item / a.count * a.length * a.inner + column;
    lk_buffer<T>(args, 2)[lk_thread_index()] =
        index >= 0 && index < a.length ? x[index * a.inner] : 0;
}

template <class T> LK_DEVICE void clear_for_put(const lk_cuda_args &args)
{
    const lk_cuda_along_args &a = args.fixed.along;
    if (lk_thread_index() < a.outer * a.length * a.inner)
        lk_buffer<T>(args, 2)[lk_thread_index()] = 0;
}

/* y, indices -> x. A thread has one column of a block. */
template <class T> LK_DEVICE void put(const lk_cuda_args &args)
{
    const lk_cuda_along_args &a = args.fixed.along;
    long long block = lk_thread_index() / a.inner, column = lk_thread_index() % a.inner;
    if (block >= a.outer)
        return;
    T *x = lk_buffer<T>(args, 2) + block * a.length * a.inner + column;
    for (long long i = block * a.count; i < (block + 1) * a.count; i++) {
        long long index = lk_buffer<long long>(args, 1)[i];
        if (index >= 0 && index < a.length)
            x[index * a.inner] += lk_buffer<T>(args, 0)[i * a.inner + column];
    }
}

/* x -> y, likewise. */
template <class T> LK_DEVICE void scan(const lk_cuda_args &args)
{
    const lk_cuda_along_args &a = args.fixed.along;
    long long block = lk_thread_index() / a.inner, column = lk_thread_index() % a.inner;
    T sum = 0;
    for (long long i = 0; block < a.outer && i < a.length; i++) {
        long long at = (block * a.length + (a.reverse ? a.length - 1 - i : i)) * a.inner + column;
        T x = lk_buffer<T>(args, 0)[at];
        lk_buffer<T>(args, 1)[at] = sum = i ? sum + x : x;
    }
}

/* x -> indices. A thread counts the values ahead of its own, and most can stop early. */
template <class T> LK_DEVICE void top_k(const lk_cuda_args &args)
{
    const lk_cuda_along_args &a = args.fixed.along;
    long long block = lk_thread_index() / a.length, own = lk_thread_index() % a.length, ahead = 0;
    if (block >= a.outer)
        return;
    const T *x = lk_buffer<T>(args, 0) + block * a.length;
    for (long long i = 0; i < a.length && ahead < a.count; i++)
        ahead += i < own ? !LK_BEATS(x[own], x[i]) : LK_BEATS(x[i], x[own]);
    if (ahead < a.count)
        lk_buffer<long long>(args, 1)[block * a.count + ahead] = own;
}

#endif
