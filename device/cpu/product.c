/* float32 products by Lockstep's own loops. A task makes one part of the result. */
#include "device/cpu/cpu.h"

enum {
    TURNED_DEPTH = 192,   /* turning a is dear, so there blocks are flatter and wider */
    BLOCK_VALUES = 49152, /* a block of b stays in L2, beside the next one */
    PART_ROWS = 8 * LK_PRODUCT_GROUP,
    PART_VALUES = 65536, /* so do a part's unfinished sums */
    FEW_TASKS = 8,
    NEAR_WEIGHTS = 3 << 17, /* values that every core can keep near */
    FEWEST_ROWS = 16,       /* that are worth reading a packed b for */
};

typedef struct product_kernel {
    lk_kernel kernel;
    lk_matmul sizes;
    lk_epilogue epilogue;
    int64_t depth, row_unit, parts_down, parts_across;
} product_kernel;

/* Where one of `count` nearly equal shares of `length` starts. */
static int64_t share_start(int64_t length, int64_t unit, int64_t count, int64_t index)
{
    return lk_min(length, lk_ceil_div(length, unit) * index / count * unit);
}

static lk_product_part part_at(const product_kernel *k, int64_t index)
{
    int64_t down = index / k->parts_across, across = index % k->parts_across;
    if (down == k->parts_down)
        return (lk_product_part){0};
    int64_t row = share_start(k->sizes.m, k->row_unit, k->parts_down, down);
    int64_t column = share_start(k->sizes.n, LK_PACKED_COLUMNS, k->parts_across, across);
    return (lk_product_part){
        row, share_start(k->sizes.m, k->row_unit, k->parts_down, down + 1) - row, column,
        share_start(k->sizes.n, LK_PACKED_COLUMNS, k->parts_across, across + 1) - column};
}

static lk_status multiply_part(const lk_launch *launch, int64_t task, void *scratch)
{
    const product_kernel *k = launch->kernel;
    const lk_matmul *sizes = &k->sizes;
    int64_t parts = k->parts_down * k->parts_across, matrix = task / parts;
    void *const *buffer = launch->buffers + 2;
    lk_product product = {
        *sizes, k->depth, (const float *)launch->buffers[0] + matrix * sizes->m * sizes->k,
        (const float *)launch->buffers[1] + matrix * sizes->k * sizes->n, .relu = k->epilogue.relu};
    product.bias = k->epilogue.bias ? *buffer++ : NULL;
    product.mask = sizes->masked ? *buffer++ : NULL;
    product.row_sums = sizes->row_sums ? *buffer++ : NULL;
    product.c = (float *)*buffer + matrix * sizes->m * sizes->n;
    product.addends = buffer + 1;
    launch->cpu->loops->product->multiply(&product, part_at(k, task % parts),
                                          part_at(k, task % parts + 1), scratch);
    return LK_OK;
}

/* Narrow parts read a more often, and flat ones pack b more often. */
static void cut(product_kernel *k)
{
    const lk_matmul *sizes = &k->sizes;
    int64_t units = lk_ceil_div(sizes->n, LK_PACKED_COLUMNS);
    int64_t blocks =
        lk_max(1, lk_ceil_div(sizes->k, sizes->transpose_a ? TURNED_DEPTH : LK_PRODUCT_MAX_DEPTH));
    k->depth = lk_round_up(lk_max(1, lk_ceil_div(sizes->k, blocks)), 16);
    int64_t widest = lk_max(1, BLOCK_VALUES / lk_max(k->depth, 32) / LK_PACKED_COLUMNS);
    k->parts_across = sizes->packed_b ? units : lk_ceil_div(units, widest);
    int64_t columns = lk_ceil_div(units, k->parts_across) * LK_PACKED_COLUMNS;
    k->parts_down = lk_ceil_div(sizes->m, sizes->k > k->depth ? PART_VALUES / columns : PART_ROWS);
    /* As lk_follows_rows() has it. */
    if (sizes->packed_b && sizes->n * sizes->k <= NEAR_WEIGHTS && sizes->m / 2 >= FEWEST_ROWS)
        k->parts_down = lk_round_up(k->parts_down, 2);
    k->row_unit = sizes->packed_b ? 1 : LK_PRODUCT_STRIP;
    while (k->parts_down * k->parts_across * lk_max(1, sizes->batch) < FEW_TASKS) {
        if (sizes->m / k->parts_down >= PART_ROWS / 2)
            k->parts_down *= 2;
        else if (k->parts_across < units && !sizes->transpose_a)
            k->parts_across = lk_min(units, 2 * k->parts_across);
        else
            break;
    }
    int64_t rows = lk_ceil_div(sizes->m, k->parts_down) + 2 * (int64_t)LK_PRODUCT_STRIP;
    k->kernel.scratch_bytes =
        lk_product_scratch(sizes->k > k->depth ? rows : LK_PRODUCT_GROUP, columns, k->depth) *
        (int64_t)sizeof(float);
}

lk_status lk_cpu_product(const lk_kernel_desc *desc, lk_kernel **out)
{
    product_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->sizes = desc->matmul;
    k->epilogue = desc->epilogue;
    cut(k);
    int64_t batch = lk_max(1, k->sizes.batch);
    k->kernel.takes_addends =
        !k->sizes.batch && !k->epilogue.bias && !k->epilogue.relu && !k->sizes.masked;
    k->kernel.stages[0] = (lk_stage){multiply_part, batch * k->parts_down * k->parts_across,
                                     lk_size_mul(batch * k->sizes.m * k->sizes.n, k->sizes.k) / 8};
    return LK_OK;
}

static lk_status pack_part(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const product_kernel *k = launch->kernel;
    launch->cpu->loops->product->pack(&k->sizes, launch->buffers[0], part_at(k, task),
                                      launch->buffers[1]);
    return LK_OK;
}

lk_status lk_cpu_pack_matrix(const lk_kernel_desc *desc, lk_kernel **out)
{
    product_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->sizes = desc->matmul;
    k->parts_down = k->row_unit = 1;
    k->parts_across = lk_ceil_div(k->sizes.n, LK_PACKED_COLUMNS);
    k->kernel.stages[0] = (lk_stage){pack_part, k->parts_across, k->sizes.n * k->sizes.k};
    return LK_OK;
}
