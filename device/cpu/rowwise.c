/* Softmax, its loss and the norms: a task is some whole rows. */
#include "device/cpu/cpu.h"

enum { VALUES_PER_TASK = 16384, PASSES = 4 };

typedef struct rowwise_kernel {
    lk_kernel kernel;
    lk_rowwise rowwise;
    int64_t rows_per_task;
} rowwise_kernel;

static lk_status run_rows(const lk_launch *launch, int64_t task, void *scratch)
{
    const rowwise_kernel *k = launch->kernel;
    lk_row_loop *loop = launch->cpu->loops->rowwise->of[k->rowwise.op];
    int64_t end = lk_min(k->rowwise.rows, (task + 1) * k->rows_per_task);
    for (int64_t row = task * k->rows_per_task; row < end; row++)
        loop(&k->rowwise, launch->buffers, row, scratch);
    return LK_OK;
}

lk_status lk_cpu_rowwise(const lk_kernel_desc *desc, lk_kernel **out)
{
    const lk_rowwise *r = &desc->rowwise;
    rowwise_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->rowwise = *r;
    k->rows_per_task = lk_ceil_div(VALUES_PER_TASK, r->width);
    k->kernel.scratch_bytes = lk_size_mul(r->width, sizeof(float));
    k->kernel.stages[0] = (lk_stage){run_rows, lk_ceil_div(r->rows, k->rows_per_task),
                                     lk_size_mul(r->rows * r->width, PASSES)};
    return LK_OK;
}
