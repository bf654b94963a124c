/* Reductions. The order of the additions follows from the shape alone: there are no atomics.
 *
 * A fold has a State, and four functions: empty(), read() of one element, merge(), and write() of
 * one output. */
#ifndef LK_DEVICE_CUDA_KERNELS_FOLD_CUH
#define LK_DEVICE_CUDA_KERNELS_FOLD_CUH

#include "device/cuda/kernels/kernel.cuh"

struct Element {
    long long offset; /* in [outer, length, inner] */
    long long along;  /* in [length] */
    long long output; /* in [outer, inner] */
};

/* One thread's share: every `lanes`-th element of a part. */
template <class Fold>
LK_DEVICE typename Fold::State fold_lane(const lk_cuda_args &args, long long output, long long part,
                                         int lane)
{
    typedef typename Fold::State State;
    const lk_cuda_fold_args &shape = args.fixed.fold;
    long long origin = output / shape.inner * shape.length * shape.inner + output % shape.inner;
    long long first = part * shape.part_length, end = first + shape.part_length;
    end = end < shape.length ? end : shape.length;
    State state = Fold::empty();
#pragma unroll 4
    for (long long along = first + lane; along < end; along += shape.lanes) {
        Element at = {origin + along * shape.inner, along, output};
        state = Fold::merge(state, shape.merging ? static_cast<State *>(args.workspace)[at.offset]
                                                 : Fold::read(args, at));
    }
    return state;
}

template <class Fold> LK_DEVICE void fold(const lk_cuda_args &args)
{
    typedef typename Fold::State State;
    __shared__ State states[LK_CUDA_THREADS];
    const lk_cuda_fold_args &shape = args.fixed.fold;

    /* Neighbouring threads read neighbouring elements. */
    int thread = (int)threadIdx.x, across = LK_CUDA_THREADS / shape.lanes;
    bool by_rows = shape.inner == 1;
    int lane = by_rows ? thread % shape.lanes : thread / across;
    int lane_stride = by_rows ? 1 : across;
    long long part = blockIdx.x % shape.parts;
    long long output =
        blockIdx.x / shape.parts * across + (by_rows ? thread / shape.lanes : thread % across);
    bool live = output < shape.outer * shape.inner;

    State state = live ? fold_lane<Fold>(args, output, part, lane) : Fold::empty();
    for (int half = shape.lanes / 2; half > 0; half /= 2) {
        if (lane >= half && lane < 2 * half)
            states[thread] = state;
        __syncthreads();
        if (lane < half)
            state = Fold::merge(state, states[thread + half * lane_stride]);
    }
    if (!live || lane != 0)
        return;
    if (shape.parts == 1) {
        Fold::write(args, output, state);
    } else {
        long long row = output / shape.inner * shape.parts + part;
        static_cast<State *>(args.workspace)[row * shape.inner + output % shape.inner] = state;
    }
}

/* x -> y. In float64, so that a partial product is unlikely to overflow. */
template <class T> struct Product {
    typedef double State;
    LK_DEVICE double empty()
    {
        return 1;
    }
    LK_DEVICE double read(const lk_cuda_args &args, Element at)
    {
        return lk_buffer<T>(args, 0)[at.offset];
    }
    LK_DEVICE double merge(double a, double b)
    {
        return a * b;
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, double state)
    {
        lk_buffer<T>(args, 1)[output] = (T)state;
    }
};

/* x -> y */
template <class T> struct Sum {
    typedef T State;
    LK_DEVICE T empty()
    {
        return 0;
    }
    LK_DEVICE T read(const lk_cuda_args &args, Element at)
    {
        return lk_buffer<T>(args, 0)[at.offset];
    }
    LK_DEVICE T merge(T a, T b)
    {
        return a + b;
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, T sum)
    {
        lk_buffer<T>(args, 1)[output] = sum;
    }
};

/* x -> mean */
template <class T> struct Mean : Sum<T> {
    LK_DEVICE void write(const lk_cuda_args &args, long long output, T sum)
    {
        lk_buffer<T>(args, 1)[output] = sum / (T)args.fixed.fold.divisor;
    }
};

/* x, mean -> variance. A pass of its own, because the mean of the squares would cancel. */
template <class T> struct Variance : Sum<T> {
    LK_DEVICE T read(const lk_cuda_args &args, Element at)
    {
        T centered = lk_buffer<T>(args, 0)[at.offset] - lk_buffer<T>(args, 1)[at.output];
        return centered * centered;
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, T sum)
    {
        lk_buffer<T>(args, 2)[output] = sum / (T)args.fixed.fold.divisor;
    }
};

/* x -> y, float64 */
template <class T> struct NonFinite : Sum<T> {
    LK_DEVICE T read(const lk_cuda_args &args, Element at)
    {
        return lk_buffer<T>(args, 0)[at.offset] * 0; /* NaN, unless it is finite */
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, T sum)
    {
        lk_buffer<double>(args, 1)[output] = sum == 0 ? 0 : 1;
    }
};

/* g, x, mean -> sum of g, sum of g * (x - mean) */
template <class T> struct CenteredSums {
    struct State {
        T plain, centered;
    };
    LK_DEVICE State empty()
    {
        return {0, 0};
    }
    LK_DEVICE State read(const lk_cuda_args &args, Element at)
    {
        T g = lk_buffer<T>(args, 0)[at.offset];
        return {g, g * (lk_buffer<T>(args, 1)[at.offset] - lk_buffer<T>(args, 2)[at.output])};
    }
    LK_DEVICE State merge(State a, State b)
    {
        return {a.plain + b.plain, a.centered + b.centered};
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, State sums)
    {
        lk_buffer<T>(args, 3)[output] = sums.plain;
        lk_buffer<T>(args, 4)[output] = sums.centered;
    }
};

/* x -> y. Lanes interleave, so the place is kept to tell which of two came first. */
template <class T> struct Max {
    struct State {
        T value;
        long long along; /* -1 if empty */
    };
    LK_DEVICE State empty()
    {
        return {0, -1};
    }
    LK_DEVICE State read(const lk_cuda_args &args, Element at)
    {
        return {lk_buffer<T>(args, 0)[at.offset], at.along};
    }
    LK_DEVICE State merge(State a, State b)
    {
        State first = a.along < b.along ? a : b, second = a.along < b.along ? b : a;
        return first.along < 0 || LK_BEATS(second.value, first.value) ? second : first;
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, State best)
    {
        lk_buffer<T>(args, 1)[output] = best.value;
    }
};

/* x -> y, int64 */
template <class T> struct Argmax : Max<T> {
    LK_DEVICE void write(const lk_cuda_args &args, long long output, typename Max<T>::State best)
    {
        lk_buffer<long long>(args, 1)[output] = best.along;
    }
};

#endif
