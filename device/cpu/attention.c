/* Attention and its gradient: a task is one head of one sequence, so no two add to one value. */
#include "device/cpu/cpu.h"

typedef struct attention_kernel {
    lk_kernel kernel;
    lk_attention attention;
    bool is_gradient;
} attention_kernel;

static lk_status run_head(const lk_launch *launch, int64_t task, void *scratch)
{
    const attention_kernel *k = launch->kernel;
    const lk_attention_loops *loops = launch->cpu->loops->attention;
    lk_head head = lk_head_of(&k->attention, launch->buffers, k->is_gradient, task);
    (k->is_gradient ? loops->backward : loops->forward)(&k->attention, &head, scratch);
    return LK_OK;
}

lk_status lk_cpu_attention(const lk_kernel_desc *desc, lk_kernel **out)
{
    const lk_attention *a = &desc->attention;
    attention_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->attention = *a;
    k->is_gradient = desc->kind == LK_KERNEL_ATTENTION_GRAD;
    k->kernel.scratch_bytes = lk_attention_scratch_bytes(a);
    int64_t tasks = a->sequences * a->heads, pairs = lk_size_mul(a->queries, a->keys);
    k->kernel.stages[0] = (lk_stage){run_head, tasks, lk_size_mul(tasks * a->depth, pairs)};
    return LK_OK;
}
