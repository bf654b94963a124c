/* The bias and the ReLU after a product or a convolution. */
#ifndef LK_DEVICE_CUDA_KERNELS_EPILOGUE_CUH
#define LK_DEVICE_CUDA_KERNELS_EPILOGUE_CUH

#include "device/cuda/kernels/fold.cuh"

template <class Stored, class T, int N>
LK_DEVICE Run<T, N> finished(const lk_cuda_args &args, long long column, Run<T, N> run)
{
    const lk_cuda_epilogue_args &steps = args.fixed.epilogue;
    if (steps.bias)
        run = run + lk_load_anywhere<T, N>(lk_buffer<Stored>(args, steps.output - 1) + column);
    LK_FOR(i, N)
        run.at[i] = steps.relu ? lk_formula_RELU(run.at[i]) : run.at[i];
    return run;
}

/* In place. */
template <class Stored, int N> LK_DEVICE void epilogue(const lk_cuda_args &args)
{
    const lk_cuda_epilogue_args &steps = args.fixed.epilogue;
    long long index = lk_thread_index() * N;
    if (index >= steps.count)
        return;
    Stored *y = lk_buffer<Stored>(args, steps.output) + index;
    lk_store(y, finished<Stored>(args, index % steps.columns, lk_load<Real<Stored>, N>(y)));
}

/* The parts of a sum, which lie in the workspace, into the result. It is always `merging`. */
template <int N> struct Parts : Sum<float, N> {
    LK_DEVICE void write(const lk_cuda_args &args, long long output, Run<float, N> sum)
    {
        const lk_cuda_epilogue_args &steps = args.fixed.epilogue;
        lk_store_apart(lk_buffer<float>(args, steps.output) + output * N,
                       finished<float>(args, output * N % steps.columns, sum));
    }
};

#endif
