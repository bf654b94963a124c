/* What all our kernels share, fixed and generated. */
#ifndef LK_DEVICE_CUDA_KERNELS_KERNEL_CUH
#define LK_DEVICE_CUDA_KERNELS_KERNEL_CUH

#include "base/philox.h"
#include "device/cuda/kernels/args.h"
#include "device/formulas.h"

#define LK_DEVICE static __device__ __forceinline__

/* From sm_90, a kernel may be started while the one before it still runs, which hides the launch.
 * So each first waits for that one's results, and then lets the next one start. */
LK_DEVICE void lk_take_turn()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* So many `blocks` share a multiprocessor at least, which limits a thread's registers. */
#define LK_CROWDED_KERNEL(name, blocks)                                   \
    LK_DEVICE void name##_body(const lk_cuda_args &args);                 \
    extern "C" __global__ void __launch_bounds__(LK_CUDA_THREADS, blocks) \
        name(const __grid_constant__ lk_cuda_args args)                   \
    {                                                                     \
        lk_take_turn();                                                   \
        name##_body(args);                                                \
    }                                                                     \
    LK_DEVICE void name##_body(const lk_cuda_args &args)

#define LK_KERNEL(name) LK_CROWDED_KERNEL(name, 0)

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
