/* What a generated map is written in: see device/cuda/map_source.c. */
#ifndef LK_DEVICE_CUDA_KERNELS_MAP_CUH
#define LK_DEVICE_CUDA_KERNELS_MAP_CUH

#include "device/cuda/kernels/values.cuh"

/* A thread has RUNS runs of RUN elements, and `r` counts them. They lie a block apart, which keeps
 * a warp's accesses together. A step is done for all before the next, so that its loads overlap. */
#define LK_EACH LK_FOR(r, RUNS)

#define LK_MAP_BEGIN(Index)                                                            \
    Index i[RUNS];                                                                     \
    bool live[RUNS];                                                                   \
    LK_EACH                                                                            \
    {                                                                                  \
        i[r] = (((Index)blockIdx.x * RUNS + r) * LK_CUDA_THREADS + threadIdx.x) * RUN; \
        live[r] = true;                                                                \
    }                                                                                  \
    LK_ONLY_IF(i[r] < (Index)args.map.count)

/* The others compute the first run again and store nothing, so that no load needs a branch. */
#define LK_ONLY_IF(...)                     \
    LK_EACH                                 \
    {                                       \
        live[r] = live[r] && (__VA_ARGS__); \
        i[r] = live[r] ? i[r] : 0;          \
    }

#define LK_LOAD(value, load, Stored, operand, ...) \
    [[maybe_unused]] Run<T, RUN> value[RUNS];      \
    LK_EACH value[r] = load<T, RUN>(lk_buffer<Stored>(args, operand) + __VA_ARGS__)

#define LK_STORE(value, Stored, operand) \
    LK_EACH if (live[r]) lk_store(lk_buffer<Stored>(args, operand) + i[r], value[r])

#define LK_LET(value, ...)                    \
    [[maybe_unused]] Run<T, RUN> value[RUNS]; \
    LK_EACH LK_FOR(k, RUN) value[r].at[k] = (T)(__VA_ARGS__)

#define LK_AT(value) value[r].at[k]

#endif
