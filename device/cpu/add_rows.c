/* Sums of a table's rows, a few terms to a task. A row belongs to the task of its first term. */
#include "device/cpu/cpu.h"

enum { TERMS_PER_TASK = 64, COLUMNS = LK_CODEC_SPAN };

typedef struct rows_kernel {
    lk_kernel kernel;
    lk_row_sums sizes;
} rows_kernel;

/* Several tasks may raise the same flag. */
static void raise_flag(void *flags, int64_t index)
{
    __atomic_store((double *)flags + index, &(double){1}, __ATOMIC_RELAXED);
}

/* Adds up `count` columns of the terms that share the first one's row. */
static void add_columns(const lk_launch *launch, const lk_row_term *term, const lk_row_term *end,
                        int64_t column, int64_t count, void *stack[])
{
    const rows_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    int64_t row = term->row, first = row * k->sizes.width + column;
    stack[0] = lk_element(launch->buffers[2], dtype, first);
    int held = 0;
    for (; term < end && term->row == row; term++) {
        memcpy(stack[held++], lk_element(launch->buffers[1], dtype, term->source + column),
               (size_t)(count * lk_dtype_size(dtype)));
        for (int64_t n = term->merges; n > 0 && held > 1; n--, held--) {
            const void *pair[LK_MAP_MAX_ARGS] = {stack[held - 2], stack[held - 1]};
            launch->loops->formulas[LK_MAP_ADD](count, stack[held - 2], pair);
        }
    }
    raise_flag(launch->buffers[3], first / LK_CODEC_SPAN);
    raise_flag(launch->buffers[3], (first + count - 1) / LK_CODEC_SPAN);
    if (launch->loops->any_non_finite(count, stack[0], 1))
        raise_flag(launch->buffers[4], 0);
}

static lk_status add_terms(const lk_launch *launch, int64_t task, void *scratch)
{
    const rows_kernel *k = launch->kernel;
    const lk_row_term *head = launch->buffers[0], *terms = head + 1;
    int64_t count = head->row, width = k->sizes.width;
    void *stack[LK_CODEC_DEPTH];
    for (int64_t depth = 1; depth < LK_CODEC_DEPTH; depth++)
        stack[depth] = lk_element(scratch, k->kernel.dtype, depth * COLUMNS);
    for (int64_t i = task * TERMS_PER_TASK; i < lk_min(count, (task + 1) * TERMS_PER_TASK); i++)
        for (int64_t at = 0; (!i || terms[i - 1].row != terms[i].row) && at < width; at += COLUMNS)
            add_columns(launch, terms + i, terms + count, at, lk_min(COLUMNS, width - at), stack);
    return LK_OK;
}

lk_status lk_cpu_add_rows(const lk_kernel_desc *desc, lk_kernel **out)
{
    rows_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->sizes = desc->row_sums;
    k->kernel.scratch_bytes = lk_dtype_size(desc->dtype) * LK_CODEC_DEPTH * COLUMNS;
    k->kernel.stages[0] = (lk_stage){add_terms, lk_ceil_div(k->sizes.most_terms, TERMS_PER_TASK),
                                     k->sizes.most_terms * k->sizes.width};
    return LK_OK;
}
