/* What a generated map is written in: see device/cuda/map_source.c. */
#ifndef LK_DEVICE_CUDA_KERNELS_MAP_CUH
#define LK_DEVICE_CUDA_KERNELS_MAP_CUH

#include "device/cuda/kernels/kernel.cuh"

/* The value types as they are stored, named by lk_dtype_name(). */
typedef float lk_float32;
typedef double lk_float64;
typedef unsigned short lk_bfloat16;
typedef int lk_int32;
typedef long long lk_int64;
typedef unsigned char lk_bool;

template <class T> LK_DEVICE T lk_widen(T stored)
{
    return stored;
}

LK_DEVICE float lk_widen(lk_bfloat16 stored)
{
    return lk_from_bfloat16(stored);
}

LK_DEVICE int lk_widen(lk_bool stored)
{
    return stored != 0;
}

/* Integers pass among themselves without going through a real. */
template <class T> LK_DEVICE long long lk_integer(T value)
{
    return T(0.5) != T(0) ? lk_to_integer((double)value) : (long long)value;
}

/* An int64 rounds to float64 first, as in lk_value_get(). Other types lose nothing that way. */
template <class T> LK_DEVICE void lk_convert(lk_float32 &to, T value)
{
    to = sizeof value == 8 ? (float)(double)value : (float)value;
}

template <class T> LK_DEVICE void lk_convert(lk_float64 &to, T value)
{
    to = (double)value;
}

template <class T> LK_DEVICE void lk_convert(lk_bfloat16 &to, T value)
{
    float single;
    lk_convert(single, value);
    to = lk_to_bfloat16(single);
}

template <class T> LK_DEVICE void lk_convert(lk_int32 &to, T value)
{
    to = (int)lk_integer(value);
}

template <class T> LK_DEVICE void lk_convert(lk_int64 &to, T value)
{
    to = lk_integer(value);
}

template <class T> LK_DEVICE void lk_convert(lk_bool &to, T value)
{
    to = value != 0;
}

/* A step runs for all of a thread's elements before the next one starts, so that its loads overlap.
 * `k` counts those elements; they lie a block apart, which keeps a warp's accesses together. */
#define LK_EACH _Pragma("unroll") for (int k = 0; k < LK_CUDA_UNROLL; k++)

#define LK_MAP_BEGIN(Index)                                                              \
    Index i[LK_CUDA_UNROLL];                                                             \
    bool live[LK_CUDA_UNROLL];                                                           \
    LK_EACH                                                                              \
    {                                                                                    \
        i[k] = ((Index)blockIdx.x * LK_CUDA_UNROLL + k) * LK_CUDA_THREADS + threadIdx.x; \
        live[k] = i[k] < (Index)args.map.count;                                          \
    }

#define LK_LOAD(value, Stored, operand, offset) \
    T value[LK_CUDA_UNROLL] = {};               \
    LK_EACH if (live[k]) lk_convert(value[k], lk_widen(lk_buffer<Stored>(args, operand)[offset]))

#define LK_STORE(value, Stored, operand) \
    LK_EACH if (live[k]) lk_convert(lk_buffer<Stored>(args, operand)[i[k]], value[k])

#define LK_LET(value, ...)   \
    T value[LK_CUDA_UNROLL]; \
    LK_EACH value[k] = (T)(__VA_ARGS__)

#endif
