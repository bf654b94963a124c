/* Pooling. A thread gathers a run of N channels of one output, so nothing is scattered. */
#ifndef LK_DEVICE_CUDA_KERNELS_POOL_CUH
#define LK_DEVICE_CUDA_KERNELS_POOL_CUH

#include "device/cuda/kernels/window.cuh"

/* Of the windows over a cell: the sum of all, the sum of those that it won, or the last of those.
 */
enum Spread { ALL, WON, LAST_WON };

template <class Stored, int N, class Shape> struct Pool {
    typedef Real<Stored> T;
    typedef IndexOf<Shape> Index;

    const lk_cuda_args &args;
    const Shape &s;

    __device__ Index own() const
    {
        return (Index)lk_thread_index() * N;
    }
    __device__ bool is_spare(Place<Index> place) const
    {
        return place.image >= args.fixed.sliding.batch;
    }
    __device__ Run<T, N> input(Index cell, Index channel) const
    {
        return lk_load<T, N>(lk_buffer<Stored>(args, 0) + (cell * s.channels + channel));
    }

    /* x -> y, winners */
    __device__ __forceinline__ void max_pool() const
    {
        Place<Index> window = place_of(own(), s.out, s.channels);
        if (is_spare(window))
            return;
        Run<T, N> best = {};
        Run<int, N> winner = Run<int, N>{} - 1;
        each_cell_under(s, window, [&](Index cell, Index tap) {
            Run<T, N> value = input(cell, window.channel);
            LK_FOR(i, N) {
                if (winner.at[i] < 0 || LK_BEATS(value.at[i], best.at[i])) {
                    best.at[i] = value.at[i];
                    winner.at[i] = (int)tap;
                }
            }
        });
        lk_store(lk_buffer<Stored>(args, 1) + own(), best);
        lk_store(lk_buffer<int>(args, 2) + own(), winner);
    }

    /* x -> y */
    __device__ __forceinline__ void sum_pool() const
    {
        Place<Index> window = place_of(own(), s.out, s.channels);
        if (is_spare(window))
            return;
        Run<T, N> sum = {};
        each_cell_under(s, window,
                        [&](Index cell, Index) { sum = sum + input(cell, window.channel); });
        lk_store(lk_buffer<Stored>(args, 1) + own(), sum);
    }

    /* y, [winners] -> x */
    template <Spread which> __device__ __forceinline__ void spread() const
    {
        Place<Index> cell = place_of(own(), s.in, s.channels);
        if (is_spare(cell))
            return;
        Run<T, N> result = {};
        each_window_over(s, cell, [&](Index window, Index tap) {
            Run<T, N> value = input(window, cell.channel);
            Run<int, N> winner = {};
            if (which != ALL)
                winner =
                    lk_load<int, N>(lk_buffer<int>(args, 1) + (window * s.channels + cell.channel));
            LK_FOR(i, N)
                if (which == ALL || winner.at[i] == tap)
                    result.at[i] = which == LAST_WON ? value.at[i] : result.at[i] + value.at[i];
        });
        lk_store(lk_buffer<Stored>(args, which == ALL ? 1 : 2) + own(), result);
    }
    __device__ __forceinline__ void max_pool_grad() const
    {
        spread<WON>();
    }
    __device__ __forceinline__ void sum_pool_grad() const
    {
        spread<ALL>();
    }
    __device__ __forceinline__ void unpool() const
    {
        spread<LAST_WON>();
    }

    /* dx, winners -> dy */
    __device__ __forceinline__ void unpool_grad() const
    {
        Place<Index> window = place_of(own(), s.out, s.channels);
        if (is_spare(window))
            return;
        const int *winners = lk_buffer<int>(args, 1);
        for (Index index = own(); index < own() + N; index++, window.channel++) {
            Index cell = cell_under(s, window, place_of((Index)winners[index], s.size).at);
            Index last = index;
            each_window_over(s, place_of(cell, s.in), [&](Index other, Index tap) {
                if (winners[other * s.channels + window.channel] == tap)
                    last = other * s.channels + window.channel;
            });
            lk_buffer<Stored>(args, 2)[index] =
                last == index ? lk_buffer<Stored>(args, 0)[cell * s.channels + window.channel] : 0;
        }
    }
};

#endif
