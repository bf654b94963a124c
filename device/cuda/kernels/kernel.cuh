/* What all our kernels share, fixed and generated. */
#ifndef LK_DEVICE_CUDA_KERNELS_KERNEL_CUH
#define LK_DEVICE_CUDA_KERNELS_KERNEL_CUH

#include "base/philox.h"
#include "device/cuda/kernels/args.h"
#include "device/formulas.h"

#define LK_KERNEL(name)                                           \
    extern "C" __global__ void __launch_bounds__(LK_CUDA_THREADS) \
        name(const __grid_constant__ lk_cuda_args args)

#define LK_DEVICE static __device__ __forceinline__

#define LK_DEFINE_FORMULA(name, arity, formula)                                            \
    template <class T>                                                                     \
    LK_DEVICE T lk_formula_##name(T a, [[maybe_unused]] T b = 0, [[maybe_unused]] T c = 0, \
                                  [[maybe_unused]] T d = 0)                                \
    {                                                                                      \
        return formula;                                                                    \
    }

LK_EXACT_FORMULAS(LK_DEFINE_FORMULA)
LK_REAL_FORMULAS(LK_DEFINE_FORMULA)

template <class T> LK_DEVICE lk_u64 lk_wrapping_abs(T a)
{
    return a < 0 ? 0 - (lk_u64)a : (lk_u64)a;
}

template <class T> LK_DEVICE T *lk_buffer(const lk_cuda_args &args, int index)
{
    return static_cast<T *>(args.buffers[index]);
}

LK_DEVICE long long lk_thread_index()
{
    return (long long)blockIdx.x * LK_CUDA_THREADS + threadIdx.x;
}

#endif
