/* Kernels that work along one axis. A task takes some whole items: results of a take, and otherwise
 * blocks of [length, inner]. */
#include "device/cpu/cpu.h"

enum { VALUES_PER_TASK = 32768 };

typedef struct along_kernel {
    lk_kernel kernel;
    lk_along along;
    int64_t items, items_per_task;
    void (*do_item)(const lk_launch *launch, int64_t item);
} along_kernel;

static void *row_of(const lk_launch *launch, int buffer, int64_t row)
{
    const along_kernel *k = launch->kernel;
    return lk_element(launch->buffers[buffer], k->kernel.dtype, row * k->along.inner);
}

static size_t row_bytes(const along_kernel *k)
{
    return (size_t)(k->along.inner * lk_dtype_size(k->kernel.dtype));
}

static void add_rows(const lk_launch *launch, void *sum, const void *a, const void *b)
{
    const along_kernel *k = launch->kernel;
    launch->loops->formulas[LK_MAP_ADD](k->along.inner, sum, (const void *[LK_MAP_MAX_ARGS]){a, b});
}

static void take(const lk_launch *launch, int64_t item)
{
    const along_kernel *k = launch->kernel;
    int64_t index = ((const int64_t *)launch->buffers[1])[item];
    if (index >= 0 && index < k->along.length)
        memcpy(row_of(launch, 2, item),
               row_of(launch, 0, item / k->along.count * k->along.length + index), row_bytes(k));
    else
        memset(row_of(launch, 2, item), 0, row_bytes(k));
}

static void put(const lk_launch *launch, int64_t block)
{
    const along_kernel *k = launch->kernel;
    const int64_t *indices = launch->buffers[1];
    int64_t length = k->along.length, count = k->along.count;
    memset(row_of(launch, 2, block * length), 0, (size_t)length * row_bytes(k));
    for (int64_t i = block * count; i < (block + 1) * count; i++) {
        if (indices[i] >= 0 && indices[i] < length) {
            void *sum = row_of(launch, 2, block * length + indices[i]);
            add_rows(launch, sum, sum, row_of(launch, 0, i));
        }
    }
}

static void scan(const lk_launch *launch, int64_t block)
{
    const along_kernel *k = launch->kernel;
    int64_t length = k->along.length, step = k->along.reverse ? -1 : 1;
    int64_t row = block * length + (k->along.reverse ? length - 1 : 0);
    memcpy(row_of(launch, 1, row), row_of(launch, 0, row), row_bytes(k));
    for (int64_t done = 1; done < length; done++, row += step)
        add_rows(launch, row_of(launch, 1, row + step), row_of(launch, 1, row),
                 row_of(launch, 0, row + step));
}

/* By insertion: once the list is full, few values get into it. */
static void top_k(const lk_launch *launch, int64_t block)
{
    const along_kernel *k = launch->kernel;
    const void *x = row_of(launch, 0, block * k->along.length);
    int64_t count = k->along.count, *best = (int64_t *)launch->buffers[1] + block * count;
    for (int64_t i = 0; i < k->along.length; i++) {
        double value = lk_value_get(x, k->kernel.dtype, i);
        int64_t place = lk_min(i, count);
        for (; place > 0; place--) {
            double above = lk_value_get(x, k->kernel.dtype, best[place - 1]);
            if (!LK_BEATS(value, above))
                break;
            if (place < count)
                best[place] = best[place - 1];
        }
        if (place < count)
            best[place] = i;
    }
}

static lk_status do_items(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const along_kernel *k = launch->kernel;
    int64_t end = lk_min(k->items, (task + 1) * k->items_per_task);
    for (int64_t item = task * k->items_per_task; item < end; item++)
        k->do_item(launch, item);
    return LK_OK;
}

lk_status lk_cpu_along(const lk_kernel_desc *desc, lk_kernel **out)
{
    along_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    const lk_along *along = &desc->along;
    bool takes = desc->kind == LK_KERNEL_TAKE;
    int64_t values = along->inner * (takes ? 1 : lk_max(along->length, along->count));
    k->along = *along;
    k->do_item = takes                          ? take
                 : desc->kind == LK_KERNEL_PUT  ? put
                 : desc->kind == LK_KERNEL_SCAN ? scan
                                                : top_k;
    k->items = along->outer * (takes ? along->count : 1);
    k->items_per_task = lk_ceil_div(VALUES_PER_TASK, values);
    k->kernel.stages[0] =
        (lk_stage){do_items, lk_ceil_div(k->items, k->items_per_task), k->items * values};
    return LK_OK;
}
