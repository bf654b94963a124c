/* Test doubles of NVIDIA's libraries. With their folder in LD_LIBRARY_PATH, the plug-ins that a GPU
 * would get run unchanged on the host.
 *
 * libcuda.so.1 and libnccl.so.2 replace the driver and NCCL. libcudart.so.13 replaces the runtime,
 * and, being first among a plug-in's libraries, also those calls of NVRTC, cuBLASLt and cuDNN that
 * need a GPU. Their other calls reach the real libraries.
 *
 * The environment describes the host, and is read at each use:
 *   LK_DOUBLE_GPUS    the cards' architectures: "90,80". By default one H100.
 *   LK_DOUBLE_MEMORY  each card's bytes. By default 1 GiB.
 *   LK_DOUBLE_FAULT   what goes wrong: see the calls of double_fault().
 *   LK_DOUBLE_COUNTS  a file, to which each process adds its counts as a line of JSON. */
#ifndef LK_TESTS_GPU_DOUBLES_H
#define LK_TESTS_GPU_DOUBLES_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define DOUBLE_COUNTS(X)                                                           \
    X(allocations)                                                                 \
    X(live_allocations)                                                            \
    X(stream_queries) /* the back end makes these only to wait for all its work */ \
    X(compilations)                                                                \
    X(kernel_launches) /* outside graphs */                                        \
    X(captures)                                                                    \
    X(graph_launches)                                                              \
    X(overtaking_nodes)                                                            \
    X(fused_biases)                                                                \
    X(live_plans)                                                                  \
    X(nccl_groups)                                                                 \
    X(nccl_all_reduces)                                                            \
    X(nccl_aborts)                                                                 \
    X(live_communicators)

#define DOUBLE_FIELD(name) long name;

typedef struct double_counts {
    DOUBLE_COUNTS(DOUBLE_FIELD)
} double_counts;

static inline bool double_fault(const char *name)
{
    const char *fault = getenv("LK_DOUBLE_FAULT");
    return fault && strcmp(fault, name) == 0;
}

/* 0 if there is no such card. */
static inline int double_architecture(int card)
{
    const char *list = getenv("LK_DOUBLE_GPUS");
    list = list ? list : "90";
    for (; card > 0 && list; card--)
        list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
    return list ? (int)strtol(list, NULL, 10) : 0;
}

static inline size_t double_memory(void)
{
    const char *bytes = getenv("LK_DOUBLE_MEMORY");
    return bytes ? strtoull(bytes, NULL, 10) : (size_t)1 << 30;
}

#endif
