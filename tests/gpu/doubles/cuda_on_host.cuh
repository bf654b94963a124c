/* As much of CUDA C++ as our kernels use, for the host's compiler. It comes before their source,
 * and, like NVRTC, brings no standard header. */
#define __CUDACC__
#define __CUDACC_RTC__

extern "C" {
#include "tests/gpu/doubles/grid.h"
}

#define __global__ __attribute__((visibility("default")))
#define __host__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define __shared__ static /* blocks run one at a time */
#define __syncthreads double_barrier
#define blockIdx double_block
#define threadIdx double_thread

#define memcpy __builtin_memcpy
#define copysignf __builtin_copysignf
#define exp __builtin_exp
#define fabsf __builtin_fabsf
#define fma __builtin_fma
#define fmaf __builtin_fmaf
#define log __builtin_log
#define sqrt __builtin_sqrt
#define sqrtf __builtin_sqrtf
#define tanh __builtin_tanh
#define acos __builtin_acos
#define asin __builtin_asin
#define cos __builtin_cos
#define cosh __builtin_cosh
#define erfc __builtin_erfc
#define expm1 __builtin_expm1
#define floor __builtin_floor
#define floorf __builtin_floorf
#define log1p __builtin_log1p
#define pow __builtin_pow
#define sin __builtin_sin
#define sinh __builtin_sinh
