/* Slow convolutions of any form, for those that nothing else serves. Each output is gathered by one
 * thread or one fold. */
#ifndef LK_DEVICE_CUDA_KERNELS_PLAIN_CONV_CUH
#define LK_DEVICE_CUDA_KERNELS_PLAIN_CONV_CUH

#include "device/cuda/kernels/fold.cuh"
#include "device/cuda/kernels/window.cuh"

/* The first channel that a filter reads. */
LK_DEVICE long long first_channel_of(const lk_cuda_sliding_args &s, long long filter)
{
    return filter / s.group_filters * s.group_channels;
}

/* x, weight, [bias] -> y, less the epilogue */
template <class Stored> LK_DEVICE void conv(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index();
    Place<long long> window = place_of(index, s.out, s.filters);
    if (window.image >= s.batch)
        return;
    const Stored *x = lk_buffer<Stored>(args, 0) + first_channel_of(s, window.channel);
    const Stored *filter =
        lk_buffer<Stored>(args, 1) + window.channel * taps_of(s) * s.group_channels;
    Real<Stored> sum = 0;
    each_cell_under(s, window, [&](long long cell, long long tap) {
        for (long long c = 0; c < s.group_channels; c++)
            sum = lk_fma(lk_widen(x[cell * s.channels + c]),
                         lk_widen(filter[tap * s.group_channels + c]), sum);
    });
    lk_convert(lk_buffer<Stored>(args, args.fixed.epilogue.output)[index], sum);
}

/* dy, weight -> dx */
template <class Stored> LK_DEVICE void conv_input_grad(const lk_cuda_args &args)
{
    const lk_cuda_sliding_args &s = args.fixed.sliding;
    long long index = lk_thread_index(), taps = taps_of(s);
    Place<long long> cell = place_of(index, s.in, s.channels);
    if (cell.image >= s.batch)
        return;
    const Stored *dy = lk_buffer<Stored>(args, 0);
    const Stored *weight = lk_buffer<Stored>(args, 1) + cell.channel % s.group_channels;
    long long first = cell.channel / s.group_channels * s.group_filters;
    Real<Stored> sum = 0;
    each_window_over(s, cell, [&](long long window, long long tap) {
        for (long long f = first; f < first + s.group_filters; f++)
            sum = lk_fma(lk_widen(dy[window * s.filters + f]),
                         lk_widen(weight[(f * taps + tap) * s.group_channels]), sum);
    });
    lk_convert(lk_buffer<Stored>(args, 2)[index], sum);
}

/* dy, x -> dweight: for each weight, a sum over all windows */
template <class Stored> struct ConvWeightGrad : Sum<Stored> {
    typedef typename Sum<Stored>::State State;
    LK_DEVICE State read(const lk_cuda_args &args, Element at)
    {
        const lk_cuda_sliding_args &s = args.fixed.sliding;
        Place<long long> tap = place_of(at.output, s.size, s.group_channels);
        long long filter = tap.image;
        long long cell = cell_under(s, place_of(at.along, s.out), tap.at);
        if (cell < 0)
            return {};
        return run_of<Stored, 1>(args, 0, at.along * s.filters + filter) *
               run_of<Stored, 1>(args, 1,
                                 cell * s.channels + first_channel_of(s, filter) + tap.channel);
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, State sum)
    {
        lk_store(lk_buffer<Stored>(args, 2) + output, sum);
    }
};

#endif
