/* Windows over images: pooling, and the convolutions for which cuDNN has no acceptable engine.
 * Each output is gathered by one thread or one fold, so nothing is scattered. */
#ifndef LK_DEVICE_CUDA_KERNELS_SLIDING_CUH
#define LK_DEVICE_CUDA_KERNELS_SLIDING_CUH

#include "device/cuda/kernels/fold.cuh"

/* An element of [image, size[0], size[1], depth]. */
struct Place {
    long long image, at[2], channel;
};

LK_DEVICE Place place_of(long long index, const long long size[2], long long depth)
{
    long long cell = index / depth, row = cell / size[1];
    return {row / size[0], {row % size[0], cell % size[1]}, index % depth};
}

/* The index of a cell of x, without its channel; -1 in the padding. */
LK_DEVICE long long cell_under(const lk_cuda_sliding_args &s, Place window, long long row,
                               long long column)
{
    row += window.at[0] * s.stride[0] - s.pad[0];
    column += window.at[1] * s.stride[1] - s.pad[1];
    if (row < 0 || row >= s.in[0] || column < 0 || column >= s.in[1])
        return -1;
    return (window.image * s.in[0] + row) * s.in[1] + column;
}

/* Calls visit(cell of y, tap) for each window that covers a cell of x, in the order of y. */
template <class Visit>
LK_DEVICE void each_window_over(const lk_cuda_sliding_args &s, Place cell, Visit visit)
{
    long long padded[2], first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        padded[axis] = cell.at[axis] + s.pad[axis];
        long long beyond = padded[axis] - s.size[axis];
        first[axis] = beyond < 0 ? 0 : beyond / s.stride[axis] + 1;
        last[axis] = padded[axis] / s.stride[axis];
        last[axis] = last[axis] < s.out[axis] ? last[axis] : s.out[axis] - 1;
    }
    for (long long row = first[0]; row <= last[0]; row++)
        for (long long column = first[1]; column <= last[1]; column++)
            visit((cell.image * s.out[0] + row) * s.out[1] + column,
                  (padded[0] - row * s.stride[0]) * s.size[1] + padded[1] - column * s.stride[1]);
}

/* Calls visit(cell of x, tap) for each real cell of a window. */
template <class Visit>
LK_DEVICE void each_cell_under(const lk_cuda_sliding_args &s, Place window, Visit visit)
{
    for (long long row = 0; row < s.size[0]; row++) {
        for (long long column = 0; column < s.size[1]; column++) {
            long long cell = cell_under(s, window, row, column);
            if (cell >= 0)
                visit(cell, row * s.size[1] + column);
        }
    }
}

/* x -> y, winners */
template <class T> LK_DEVICE void max_pool(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index();
    Place window = place_of(index, s.out, s.channels);
    if (window.image >= s.batch)
        return;
    T best = 0;
    int winner = -1;
    each_cell_under(s, window, [&](long long cell, long long tap) {
        T value = lk_buffer<T>(args, 0)[cell * s.channels + window.channel];
        if (winner < 0 || LK_BEATS(value, best)) {
            best = value;
            winner = (int)tap;
        }
    });
    lk_buffer<T>(args, 1)[index] = best;
    lk_buffer<int>(args, 2)[index] = winner;
}

/* dy, winners -> dx */
template <class T> LK_DEVICE void max_pool_grad(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index();
    Place cell = place_of(index, s.in, s.channels);
    if (cell.image >= s.batch)
        return;
    T sum = 0;
    each_window_over(s, cell, [&](long long window, long long tap) {
        long long output = window * s.channels + cell.channel;
        if (lk_buffer<int>(args, 1)[output] == tap)
            sum += lk_buffer<T>(args, 0)[output];
    });
    lk_buffer<T>(args, 2)[index] = sum;
}

/* x, weight, [bias] -> y, less the epilogue */
template <class T> LK_DEVICE void conv(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index();
    Place window = place_of(index, s.out, s.filters);
    if (window.image >= s.batch)
        return;
    const T *x = lk_buffer<T>(args, 0);
    const T *filter = lk_buffer<T>(args, 1) + window.channel * s.size[0] * s.size[1] * s.channels;
    T sum = 0;
    each_cell_under(s, window, [&](long long cell, long long tap) {
        for (long long c = 0; c < s.channels; c++)
            sum = lk_fma(x[cell * s.channels + c], filter[tap * s.channels + c], sum);
    });
    lk_buffer<T>(args, args.fixed.epilogue.output)[index] = sum;
}

/* dy, weight -> dx */
template <class T> LK_DEVICE void conv_input_grad(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index(), taps = s.size[0] * s.size[1];
    Place cell = place_of(index, s.in, s.channels);
    if (cell.image >= s.batch)
        return;
    const T *dy = lk_buffer<T>(args, 0), *weight = lk_buffer<T>(args, 1) + cell.channel;
    T sum = 0;
    each_window_over(s, cell, [&](long long window, long long tap) {
        for (long long f = 0; f < s.filters; f++)
            sum = lk_fma(dy[window * s.filters + f], weight[(f * taps + tap) * s.channels], sum);
    });
    lk_buffer<T>(args, 2)[index] = sum;
}

/* dy, x -> dweight: for each weight, a sum over all windows */
template <class T> struct ConvWeightGrad : Sum<T> {
    LK_DEVICE T read(const lk_cuda_args &args, Element at)
    {
        const lk_cuda_sliding_args &s = args.fixed.sliding;
        Place tap = place_of(at.output, s.size, s.channels);
        long long filter = tap.image;
        long long cell = cell_under(s, place_of(at.along, s.out, 1), tap.at[0], tap.at[1]);
        if (cell < 0)
            return 0;
        return lk_buffer<T>(args, 0)[at.along * s.filters + filter] *
               lk_buffer<T>(args, 1)[cell * s.channels + tap.channel];
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, T sum)
    {
        lk_buffer<T>(args, 2)[output] = sum;
    }
};

#endif
