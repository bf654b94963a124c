/* Reductions. The order of the additions follows from the shape alone: there are no atomics.
 *
 * A fold has a State, and four functions: empty(), read() of one element, merge(), and write() of
 * one output. Where a fold has an N, an element is a run of N columns, and `inner` counts runs. */
#ifndef LK_DEVICE_CUDA_KERNELS_FOLD_CUH
#define LK_DEVICE_CUDA_KERNELS_FOLD_CUH

#include "device/cuda/kernels/values.cuh"

struct Element {
    long long offset; /* in [outer, length, inner] */
    long long along;  /* in [length] */
    long long output; /* in [outer, inner] */
};

/* A second launch reads the states that the first one left. */
template <class Fold> struct Merging : Fold {
    LK_DEVICE typename Fold::State read(const lk_cuda_args &args, Element at)
    {
        return static_cast<typename Fold::State *>(args.workspace)[at.offset];
    }
};

/* Reads COUNT elements before it merges any, so that the loads overlap. */
template <class Fold, int COUNT, bool whole>
LK_DEVICE typename Fold::State fold_batch(const lk_cuda_args &args, Element at, long long end)
{
    const lk_cuda_fold_args &shape = args.fixed.fold;
    typename Fold::State states[2 * COUNT - 1]; /* a tree, from its leaves to its root */
    LK_FOR(i, COUNT) {
        states[i] = whole || at.along < end ? Fold::read(args, at) : Fold::empty();
        at.along += shape.lanes;
        at.offset += shape.lanes * shape.inner;
    }
    LK_FOR(i, COUNT - 1)
        states[COUNT + i] = Fold::merge(states[2 * i], states[2 * i + 1]);
    return states[2 * COUNT - 2];
}

/* One thread's share: every `lanes`-th element of a part. */
template <class Fold, int BATCH>
LK_DEVICE typename Fold::State fold_lane(const lk_cuda_args &args, long long output, long long part,
                                         int lane)
{
    constexpr int REST = BATCH < 4 ? BATCH : 4;
    const lk_cuda_fold_args &shape = args.fixed.fold;
    long long origin = output + output / shape.inner * (shape.length - 1) * shape.inner;
    long long along = part * shape.part_length, end = along + shape.part_length;
    end = end < shape.length ? end : shape.length;
    typename Fold::State state = Fold::empty();
    auto here = [&] { return Element{origin + along * shape.inner, along, output}; };
#pragma unroll 1
    for (along += lane; along + (BATCH - 1) * shape.lanes < end; along += BATCH * shape.lanes)
        state = Fold::merge(state, fold_batch<Fold, BATCH, true>(args, here(), end));
#pragma unroll 1
    for (; BATCH > 1 && along < end; along += REST * shape.lanes)
        state = Fold::merge(state, fold_batch<Fold, REST, false>(args, here(), end));
    return state;
}

template <class Fold, int BATCH = 8> LK_DEVICE void fold(const lk_cuda_args &args)
{
    typedef typename Fold::State State;
    __shared__ State states[LK_CUDA_THREADS];
    const lk_cuda_fold_args &shape = args.fixed.fold;

    /* Neighbouring threads read neighbouring elements. */
    int thread = (int)threadIdx.x, across = LK_CUDA_THREADS / shape.lanes;
    bool by_rows = shape.inner == 1;
    int lane = by_rows ? thread % shape.lanes : thread / across;
    int lane_stride = by_rows ? 1 : across;
    long long part = blockIdx.x % (unsigned)shape.parts;
    long long output = (long long)(blockIdx.x / (unsigned)shape.parts) * across +
                       (by_rows ? thread / shape.lanes : thread % across);
    bool live = output < shape.outer * shape.inner;

    State state = !live           ? Fold::empty()
                  : shape.merging ? fold_lane<Merging<Fold>, 4>(args, output, part, lane)
                                  : fold_lane<Fold, BATCH>(args, output, part, lane);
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

template <class Stored, int N>
LK_DEVICE Run<Real<Stored>, N> run_of(const lk_cuda_args &args, int buffer, long long offset)
{
    return lk_load<Real<Stored>, N>(lk_buffer<Stored>(args, buffer) + offset * N);
}

/* A value for each column may be too short a buffer to be aligned. */
template <class T, int N>
LK_DEVICE void put_columns(const lk_cuda_args &args, int buffer, long long output, Run<T, N> run)
{
    lk_store_apart(lk_buffer<T>(args, buffer) + output * N, run);
}

/* x -> y */
template <class Stored, int N = 1> struct Sum {
    typedef Run<Real<Stored>, N> State;
    LK_DEVICE State empty()
    {
        return {};
    }
    LK_DEVICE State read(const lk_cuda_args &args, Element at)
    {
        return run_of<Stored, N>(args, 0, at.offset);
    }
    LK_DEVICE State merge(State a, State b)
    {
        return a + b;
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, State sum)
    {
        put_columns(args, 1, output, sum);
    }
};

/* x -> mean, variance, in one pass. The mean of the squares would cancel, so each state has its own
 * mean, and two merge by Chan's formula. */
template <class Stored, int N> struct Moments {
    typedef Real<Stored> T;
    struct State {
        Run<T, N> mean, squares; /* the sum of those, about the mean */
        T count;
    };
    LK_DEVICE State empty()
    {
        return {};
    }
    LK_DEVICE State read(const lk_cuda_args &args, Element at)
    {
        return {run_of<Stored, N>(args, 0, at.offset), {}, 1};
    }
    LK_DEVICE State merge(State a, State b)
    {
        T count = a.count + b.count, share = count > 0 ? b.count / count : 0;
        Run<T, N> apart = b.mean - a.mean;
        return {a.mean + apart * share, a.squares + b.squares + apart * (a.count * share) * apart,
                count};
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, State all)
    {
        put_columns(args, 1, output, all.mean);
        put_columns(args, 2, output, all.squares / (T)args.fixed.fold.divisor);
    }
};

/* x -> y, float64 */
template <class T> struct NonFinite : Sum<T> {
    LK_DEVICE Run<T, 1> read(const lk_cuda_args &args, Element at)
    {
        return {lk_buffer<T>(args, 0)[at.offset] * 0}; /* NaN, unless it is finite */
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, Run<T, 1> sum)
    {
        lk_buffer<double>(args, 1)[output] = sum.at[0] == 0 ? 0 : 1;
    }
};

/* g, x, mean, [scale, shift] -> sum of g, sum of g * (x - mean) */
template <class Stored, int N, bool rectified = false> struct CenteredSums {
    typedef Real<Stored> T;
    struct State {
        Run<T, N> plain, centered;
    };
    LK_DEVICE State empty()
    {
        return {};
    }
    LK_DEVICE State read(const lk_cuda_args &args, Element at)
    {
        Run<T, N> g = run_of<Stored, N>(args, 0, at.offset);
        auto of_column = [&](int buffer) {
            return lk_load_apart<T, N>(lk_buffer<T>(args, buffer) + at.output * N);
        };
        Run<T, N> centered = run_of<Stored, N>(args, 1, at.offset) - of_column(2);
        if (rectified) {
            Run<T, N> scale = of_column(3), shift = of_column(4);
            LK_FOR(i, N)
                g.at[i] = lk_formula_IF_POSITIVE(lk_fma(centered.at[i], scale.at[i], shift.at[i]),
                                                 g.at[i]);
        }
        return {g, g * centered};
    }
    LK_DEVICE State merge(State a, State b)
    {
        return {a.plain + b.plain, a.centered + b.centered};
    }
    LK_DEVICE void write(const lk_cuda_args &args, long long output, State sums)
    {
        put_columns(args, rectified ? 5 : 3, output, sums.plain);
        put_columns(args, rectified ? 6 : 4, output, sums.centered);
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
