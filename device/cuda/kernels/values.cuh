/* The value types in a kernel, and runs of neighbouring values, which move in one access. */
#ifndef LK_DEVICE_CUDA_KERNELS_VALUES_CUH
#define LK_DEVICE_CUDA_KERNELS_VALUES_CUH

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
#ifdef __CUDA_ARCH__
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to) : "f"(single));
#else
    to = lk_to_bfloat16(single);
#endif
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

/* What a stored real is computed in. */
template <class Stored> using Real = decltype(lk_widen(Stored()));

#define LK_FOR(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

template <class T, int N> struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Run {
    T at[N];
};

#define LK_RUN_OPERATOR(sign)                                                             \
    template <class T, int N> LK_DEVICE Run<T, N> operator sign(Run<T, N> a, Run<T, N> b) \
    {                                                                                     \
        LK_FOR(i, N)                                                                      \
            a.at[i] = a.at[i] sign b.at[i];                                               \
        return a;                                                                         \
    }                                                                                     \
    template <class T, int N> LK_DEVICE Run<T, N> operator sign(Run<T, N> a, T b)         \
    {                                                                                     \
        LK_FOR(i, N)                                                                      \
            a.at[i] = a.at[i] sign b;                                                     \
        return a;                                                                         \
    }

LK_RUN_OPERATOR(+)
LK_RUN_OPERATOR(-)
LK_RUN_OPERATOR(*)
LK_RUN_OPERATOR(/)

/* These two need an address that is aligned as the Run is. */
template <class T, int N, class Stored> LK_DEVICE Run<T, N> lk_load(const Stored *from)
{
    Run<Stored, N> stored = *reinterpret_cast<const Run<Stored, N> *>(from);
    Run<T, N> run;
    LK_FOR(i, N)
        lk_convert(run.at[i], lk_widen(stored.at[i]));
    return run;
}

template <class T, int N, class Stored> LK_DEVICE void lk_store(Stored *to, Run<T, N> run)
{
    Run<Stored, N> stored;
    LK_FOR(i, N)
        lk_convert(stored.at[i], run.at[i]);
    *reinterpret_cast<Run<Stored, N> *>(to) = stored;
}

template <class T, int N, class Stored>
LK_DEVICE Run<T, N> lk_load_apart(const Stored *from, long long stride = 1)
{
    Run<T, N> run;
    LK_FOR(i, N)
        lk_convert(run.at[i], lk_widen(from[i * stride]));
    return run;
}

template <class T, int N, class Stored> LK_DEVICE void lk_store_apart(Stored *to, Run<T, N> run)
{
    LK_FOR(i, N)
        lk_convert(to[i], run.at[i]);
}

/* For a short buffer, which is promised no alignment but mostly has it. */
template <class T, int N, class Stored> LK_DEVICE Run<T, N> lk_load_anywhere(const Stored *from)
{
    bool aligned = reinterpret_cast<lk_u64>(from) % alignof(Run<Stored, N>) == 0;
    return aligned ? lk_load<T, N>(from) : lk_load_apart<T, N>(from);
}

#endif
