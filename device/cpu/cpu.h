/* Inside the CPU back end. A kernel cuts its work into tasks by shape alone, and each task is
 * single-threaded, so the number of threads never shows in the bits. */
#ifndef LK_DEVICE_CPU_CPU_H
#define LK_DEVICE_CPU_CPU_H

#include "device/cpu/loops/loops.h"
#include "device/cpu/threads.h"
#include "device/device.h"

typedef struct lk_cpu {
    lk_device device;
    const lk_loops *loops;
    lk_threads *threads;
    int thread_count;
    char *workspace;
    int64_t workspace_bytes;
    char *widened; /* float32 copies of one call's bfloat16 buffers */
    int64_t widened_bytes;
} lk_cpu;

/* One launch of a kernel, as its tasks see it. */
typedef struct lk_launch {
    lk_cpu *cpu;
    const void *kernel; /* the kind's own struct */
    void *const *buffers;
    const lk_typed_loops *loops;
    void *shared; /* workspace that all tasks see */
} lk_launch;

/* `scratch` is the running thread's own workspace. */
typedef lk_status lk_cpu_task(const lk_launch *launch, int64_t task, void *scratch);

/* Tasks that may run side by side. A stage starts when the one before it has ended. */
typedef struct lk_stage {
    lk_cpu_task *run;
    int64_t tasks;
    int64_t work; /* about how many elements all of them touch: small stages stay on one thread */
} lk_stage;

enum { LK_WORTH_SHARING = 1 << 15 };

/* Inside a loop even small kernels are cut by rows, all alike, so that a sequence stays with one
 * thread: to fetch it from another's cache would cost more than the work. */
static inline bool lk_follows_rows(const lk_kernel_desc *desc, int64_t values)
{
    return desc->alignment && values >= 4096;
}

enum { LK_MAX_STAGES = 3 };

/* Each kind's own struct starts with this. */
struct lk_kernel {
    lk_dtype dtype;
    lk_stage stages[LK_MAX_STAGES]; /* those without `run` are left out */
    int64_t shared_bytes, scratch_bytes;
    int guard; /* 1 + the index of a buffer that guards the launch, or 0 */
    /* Its calls may have more buffers after the result, shaped like it, which are added to it one
     * by one once it is complete. The result may be the same memory as one of them. */
    bool takes_addends;
    void (*release)(lk_kernel *kernel); /* frees what it owns; may be NULL */
};

/* `*out` is set as soon as there is something to destroy, even if they then fail. */
typedef lk_status lk_cpu_kernel_fn(const lk_kernel_desc *desc, lk_kernel **out);
lk_cpu_kernel_fn lk_cpu_map, lk_cpu_span_map, lk_cpu_reduce, lk_cpu_column_sums, lk_cpu_matmul,
    lk_cpu_conv, lk_cpu_pool, lk_cpu_random, lk_cpu_gather, lk_cpu_join, lk_cpu_along, lk_cpu_codec,
    lk_cpu_rowwise, lk_cpu_attention, lk_cpu_add_rows;

/* For float32. */
lk_cpu_kernel_fn lk_cpu_product, lk_cpu_pack_matrix;
bool lk_cpu_prefers_own_products(void); /* to a library's */

/* The last step in creating a kernel. */
lk_status lk_cpu_reserve_workspace(lk_cpu *cpu, lk_kernel *kernel);

/* These leave `*out` NULL if they have no tuned code for this convolution. */
lk_cpu_kernel_fn lk_winograd_conv, lk_onednn_conv, lk_depthwise_conv;

/* How many samples a convolution's task takes. */
int64_t lk_conv_samples_per_task(const lk_sliding *conv);

/* A stage's task that adds the `parts` arrays of `count` values in the shared workspace, in order.
 * The sum replaces the first. */
void lk_cpu_add_parts(const lk_launch *launch, lk_dtype dtype, int64_t parts, int64_t count,
                      int64_t task);
enum { LK_PART_SUM_VALUES = 4096 }; /* those that one such task covers */

#endif
