/* Windows over images: pooling, and the convolutions for which cuDNN has no acceptable engine.
 * Each output is gathered by one thread or one fold, so nothing is scattered. */
#ifndef LK_DEVICE_CUDA_KERNELS_SLIDING_CUH
#define LK_DEVICE_CUDA_KERNELS_SLIDING_CUH

#include "device/cuda/kernels/fold.cuh"

/* An element of [image, size[0], size[1], size[2], depth]. */
struct Place {
    long long image, at[3], channel;
};

LK_DEVICE Place place_of(long long index, const long long size[3], long long depth)
{
    long long cell = index / depth, row = cell / size[2], plane = row / size[1];
    return {plane / size[0], {plane % size[0], row % size[1], cell % size[2]}, index % depth};
}

LK_DEVICE long long taps_of(const lk_cuda_sliding_args &s)
{
    return s.size[0] * s.size[1] * s.size[2];
}

/* The index of a cell of x, without its channel; -1 in the padding. */
LK_DEVICE long long cell_under(const lk_cuda_sliding_args &s, Place window, const long long tap[3])
{
    long long cell = window.image;
    for (int axis = 0; axis < 3; axis++) {
        long long at =
            window.at[axis] * s.stride[axis] - s.pad[axis] + tap[axis] * s.dilation[axis];
        if (at < 0 || at >= s.in[axis])
            return -1;
        cell = cell * s.in[axis] + at;
    }
    return cell;
}

/* Calls visit(cell of y, tap) for each window that covers a cell of x, in the order of y. */
template <class Visit>
LK_DEVICE void each_window_over(const lk_cuda_sliding_args &s, Place cell, Visit visit)
{
    long long padded[3], first[3], last[3], at[3];
    for (int axis = 0; axis < 3; axis++) {
        padded[axis] = cell.at[axis] + s.pad[axis];
        long long beyond = padded[axis] - (s.size[axis] - 1) * s.dilation[axis] - 1;
        first[axis] = beyond < 0 ? 0 : beyond / s.stride[axis] + 1;
        last[axis] = padded[axis] < 0 ? -1 : padded[axis] / s.stride[axis];
        last[axis] = last[axis] < s.out[axis] ? last[axis] : s.out[axis] - 1;
    }
    auto try_window = [&]() {
        long long window = cell.image, tap = 0;
        for (int axis = 0; axis < 3; axis++) {
            long long offset = padded[axis] - at[axis] * s.stride[axis];
            if (s.dilation[axis] > 1) {
                if (offset % s.dilation[axis])
                    return;
                offset /= s.dilation[axis];
            }
            window = window * s.out[axis] + at[axis];
            tap = tap * s.size[axis] + offset;
        }
        visit(window, tap);
    };
    for (at[0] = first[0]; at[0] <= last[0]; at[0]++)
        for (at[1] = first[1]; at[1] <= last[1]; at[1]++)
            for (at[2] = first[2]; at[2] <= last[2]; at[2]++)
                try_window();
}

/* Calls visit(cell of x, tap) for each real cell of a window. */
template <class Visit>
LK_DEVICE void each_cell_under(const lk_cuda_sliding_args &s, Place window, Visit visit)
{
    long long at[3], tap = 0;
    for (at[0] = 0; at[0] < s.size[0]; at[0]++) {
        for (at[1] = 0; at[1] < s.size[1]; at[1]++) {
            for (at[2] = 0; at[2] < s.size[2]; at[2]++, tap++) {
                long long cell = cell_under(s, window, at);
                if (cell >= 0)
                    visit(cell, tap);
            }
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

/* x -> y */
template <class T> LK_DEVICE void sum_pool(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index();
    Place window = place_of(index, s.out, s.channels);
    if (window.image >= s.batch)
        return;
    T sum = 0;
    each_cell_under(s, window, [&](long long cell, long long) {
        sum += lk_buffer<T>(args, 0)[cell * s.channels + window.channel];
    });
    lk_buffer<T>(args, 1)[index] = sum;
}

/* Of the windows over a cell: the sum of all, the sum of those that it won, or the last of those.
 */
enum Spread { ALL, WON, LAST_WON };

/* y, [winners] -> x */
template <class T, Spread which> LK_DEVICE void spread(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index();
    Place cell = place_of(index, s.in, s.channels);
    if (cell.image >= s.batch)
        return;
    T result = 0;
    each_window_over(s, cell, [&](long long window, long long tap) {
        long long output = window * s.channels + cell.channel;
        if (which == ALL || lk_buffer<int>(args, 1)[output] == tap) {
            T value = lk_buffer<T>(args, 0)[output];
            result = which == LAST_WON ? value : result + value;
        }
    });
    lk_buffer<T>(args, which == ALL ? 1 : 2)[index] = result;
}

/* dx, winners -> dy */
template <class T> LK_DEVICE void unpool_grad(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index(), last = index;
    Place window = place_of(index, s.out, s.channels);
    if (window.image >= s.batch)
        return;
    const int *winners = lk_buffer<int>(args, 1);
    long long cell = cell_under(s, window, place_of(winners[index], s.size, 1).at);
    each_window_over(s, place_of(cell, s.in, 1), [&](long long other, long long tap) {
        if (winners[other * s.channels + window.channel] == tap)
            last = other * s.channels + window.channel;
    });
    lk_buffer<T>(args, 2)[index] =
        last == index ? lk_buffer<T>(args, 0)[cell * s.channels + window.channel] : 0;
}

/* The first channel that a filter reads. */
LK_DEVICE long long first_channel_of(const lk_cuda_sliding_args &s, long long filter)
{
    return filter / s.group_filters * s.group_channels;
}

/* x, weight, [bias] -> y, less the epilogue */
template <class T> LK_DEVICE void conv(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index();
    Place window = place_of(index, s.out, s.filters);
    if (window.image >= s.batch)
        return;
    const T *x = lk_buffer<T>(args, 0) + first_channel_of(s, window.channel);
    const T *filter = lk_buffer<T>(args, 1) + window.channel * taps_of(s) * s.group_channels;
    T sum = 0;
    each_cell_under(s, window, [&](long long cell, long long tap) {
        for (long long c = 0; c < s.group_channels; c++)
            sum = lk_fma(x[cell * s.channels + c], filter[tap * s.group_channels + c], sum);
    });
    lk_buffer<T>(args, args.fixed.epilogue.output)[index] = sum;
}

/* dy, weight -> dx */
template <class T> LK_DEVICE void conv_input_grad(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index(), taps = taps_of(s);
    Place cell = place_of(index, s.in, s.channels);
    if (cell.image >= s.batch)
        return;
    const T *dy = lk_buffer<T>(args, 0);
    const T *weight = lk_buffer<T>(args, 1) + cell.channel % s.group_channels;
    long long first = cell.channel / s.group_channels * s.group_filters;
    T sum = 0;
    each_window_over(s, cell, [&](long long window, long long tap) {
        for (long long f = first; f < first + s.group_filters; f++)
            sum = lk_fma(dy[window * s.filters + f], weight[(f * taps + tap) * s.group_channels],
                         sum);
    });
    lk_buffer<T>(args, 2)[index] = sum;
}

/* dy, x -> dweight: for each weight, a sum over all windows */
template <class T> struct ConvWeightGrad : Sum<T> {
    LK_DEVICE T read(const lk_cuda_args &args, Element at)
    {
        const lk_cuda_sliding_args &s = args.fixed.sliding;
        Place tap = place_of(at.output, s.size, s.group_channels);
        long long filter = tap.image;
        long long cell = cell_under(s, place_of(at.along, s.out, 1), tap.at);
        if (cell < 0)
            return 0;
        return lk_buffer<T>(args, 0)[at.along * s.filters + filter] *
               lk_buffer<T>(args, 1)[cell * s.channels + first_channel_of(s, filter) + tap.channel];
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, T sum)
    {
        lk_buffer<T>(args, 2)[output] = sum;
    }
};

#endif
