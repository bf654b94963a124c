/* Kernels that move rows and columns. A task makes some whole rows. */
#include "device/cpu/cpu.h"

enum { VALUES_PER_TASK = 32768 };

typedef struct rows_kernel {
    lk_kernel kernel;
    int64_t rows, rows_per_task;
    void (*make_row)(const lk_launch *launch, int64_t row);
    lk_gather gather;
    lk_join join;
} rows_kernel;

static void gather_row(const lk_launch *launch, int64_t row)
{
    const rows_kernel *k = launch->kernel;
    const int64_t *starts = launch->buffers[1];
    const lk_link *links = launch->buffers[2];
    void *y = lk_element(launch->buffers[3], k->kernel.dtype, row * k->gather.width);
    if (starts[row] == starts[row + 1])
        memset(y, 0, (size_t)(k->gather.width * lk_dtype_size(k->kernel.dtype)));
    else
        launch->loops->fold_rows(&k->gather, launch->buffers[0], links + starts[row],
                                 starts[row + 1] - starts[row], y);
}

static void expand_row(const lk_launch *launch, int64_t row)
{
    const rows_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    const int64_t *starts = launch->buffers[0];
    const lk_link *links = launch->buffers[1];
    void *y = lk_element(launch->buffers[2], dtype, row * k->gather.width);
    memset(y, 0, (size_t)(k->gather.width * lk_dtype_size(dtype)));
    for (const lk_link *link = links + starts[row]; link < links + starts[row + 1]; link++)
        lk_value_set(y, dtype, link->index, lk_value_get(y, dtype, link->index) + link->weight);
}

static void join_row(const lk_launch *launch, int64_t row)
{
    const rows_kernel *k = launch->kernel;
    const lk_join *join = &k->join;
    int64_t size = lk_dtype_size(k->kernel.dtype), done = 0;
    char *y = (char *)launch->buffers[join->count] + row * join->width * size;
    for (int i = 0; i < join->count; i++) {
        int64_t first = join->firsts[i] * size, bytes = join->widths[i] * size;
        memset(y + done, 0, (size_t)(first - done));
        memcpy(y + first, (const char *)launch->buffers[i] + row * bytes, (size_t)bytes);
        done = first + bytes;
    }
    memset(y + done, 0, (size_t)(join->width * size - done));
}

static lk_status make_rows(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const rows_kernel *k = launch->kernel;
    int64_t end = lk_min(k->rows, (task + 1) * k->rows_per_task);
    for (int64_t row = task * k->rows_per_task; row < end; row++)
        k->make_row(launch, row);
    return LK_OK;
}

static lk_status create(const lk_kernel_desc *desc, rows_kernel model, int64_t width,
                        lk_kernel **out)
{
    rows_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *k = model;
    *out = &k->kernel;
    k->rows_per_task = lk_ceil_div(VALUES_PER_TASK, width);
    int64_t work = k->rows * width;
    if (lk_follows_rows(desc, work)) {
        k->rows_per_task = lk_min(k->rows_per_task, lk_ceil_div(k->rows, 2));
        work = LK_WORTH_SHARING;
    }
    k->kernel.stages[0] = (lk_stage){make_rows, lk_ceil_div(k->rows, k->rows_per_task), work};
    return LK_OK;
}

lk_status lk_cpu_gather(const lk_kernel_desc *desc, lk_kernel **out)
{
    return create(
        desc,
        (rows_kernel){.rows = desc->gather.rows,
                      .make_row = desc->kind == LK_KERNEL_GATHER ? gather_row : expand_row,
                      .gather = desc->gather},
        desc->gather.width, out);
}

lk_status lk_cpu_join(const lk_kernel_desc *desc, lk_kernel **out)
{
    return create(desc,
                  (rows_kernel){.rows = desc->join.rows, .make_row = join_row, .join = desc->join},
                  desc->join.width, out);
}
