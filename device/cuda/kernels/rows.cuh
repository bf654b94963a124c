/* Kernels that move rows and columns. A thread makes one value, so nothing races. */
#ifndef LK_DEVICE_CUDA_KERNELS_ROWS_CUH
#define LK_DEVICE_CUDA_KERNELS_ROWS_CUH

#include "device/cuda/kernels/kernel.cuh"
#include "device/link.h"

/* x, table -> y */
template <class T> LK_DEVICE void gather(const lk_cuda_args &args)
{
    const lk_cuda_rows_args &shape = args.fixed.rows;
    long long index = lk_thread_index(), row = index / shape.width, column = index % shape.width;
    if (row >= shape.rows)
        return;
    const long long *starts = lk_buffer<long long>(args, 1);
    T result = 0;
    for (long long k = starts[row]; k < starts[row + 1]; k++) {
        lk_link link = lk_buffer<lk_link>(args, 2)[k];
        T weight = (T)link.weight, x = lk_buffer<T>(args, 0)[link.index * shape.width + column];
        if (k == starts[row] || (shape.greatest && LK_BEATS(weight * x, result)))
            result = weight * x;
        else if (!shape.greatest)
            result = lk_fma(weight, x, result);
    }
    lk_buffer<T>(args, 3)[index] = result;
}

/* table -> y */
template <class T> LK_DEVICE void expand(const lk_cuda_args &args)
{
    const lk_cuda_rows_args &shape = args.fixed.rows;
    long long index = lk_thread_index(), row = index / shape.width, column = index % shape.width;
    if (row >= shape.rows)
        return;
    const long long *starts = lk_buffer<long long>(args, 0);
    double result = 0;
    for (long long k = starts[row]; k < starts[row + 1]; k++) {
        lk_link link = lk_buffer<lk_link>(args, 1)[k];
        if (link.index == column)
            result = (T)(result + link.weight);
    }
    lk_buffer<T>(args, 2)[index] = (T)result;
}

/* parts... -> y */
template <class T> LK_DEVICE void join(const lk_cuda_args &args)
{
    const lk_cuda_rows_args &shape = args.fixed.rows;
    long long index = lk_thread_index(), row = index / shape.width, column = index % shape.width;
    if (row >= shape.rows)
        return;
    T result = 0;
    for (int part = 0; part < shape.count; part++) {
        long long within = column - shape.firsts[part];
        if (within >= 0 && within < shape.widths[part])
            result = lk_buffer<T>(args, part)[row * shape.widths[part] + within];
    }
    lk_buffer<T>(args, shape.count)[index] = result;
}

#endif
