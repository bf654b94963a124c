/* Matrix products: which are Lockstep's own, and the others by a library, in tiles of the result.
 */
#include "device/cpu/cpu.h"
#include "device/cpu/isa.h"
#include "device/cpu/libraries.h"

/* Each tile packs its own operands, so smaller ones cost more than they bring. */
enum { TILE_ROWS = 512, TILE_COLUMNS = 256, TILE_MULTIPLE = 16 };

typedef struct matmul_kernel {
    lk_kernel kernel;
    lk_matmul sizes;
    lk_epilogue epilogue;
    int64_t tile_rows, tile_columns, tiles_across, tiles;
} matmul_kernel;

static lk_status multiply_tile(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const matmul_kernel *k = launch->kernel;
    const lk_matmul *whole = &k->sizes;
    lk_dtype dtype = k->kernel.dtype;
    int64_t matrix = task / k->tiles, row = task % k->tiles / k->tiles_across * k->tile_rows;
    int64_t column = task % k->tiles_across * k->tile_columns;
    lk_matmul part = *whole;
    part.m = lk_min(k->tile_rows, whole->m - row);
    part.n = lk_min(k->tile_columns, whole->n - column);

    void *const *buffers = launch->buffers;
    void *whole_a = lk_element(buffers[0], dtype, matrix * whole->m * whole->k);
    void *whole_b = lk_element(buffers[1], dtype, matrix * whole->k * whole->n);
    lk_matrix a = {lk_element(whole_a, dtype, whole->transpose_a ? row : row * whole->k),
                   whole->transpose_a ? whole->m : whole->k};
    lk_matrix b = {lk_element(whole_b, dtype, whole->transpose_b ? column * whole->k : column),
                   whole->transpose_b ? whole->k : whole->n};
    lk_matrix c = {lk_element(buffers[2 + k->epilogue.bias], dtype,
                              (matrix * whole->m + row) * whole->n + column),
                   whole->n};
    LK_TRY(lk_gemm(dtype, &part, a, b, c, false));
    if (k->epilogue.bias || k->epilogue.relu)
        launch->loops->epilogue((lk_block){part.m, part.n, c.stride}, c.values,
                                k->epilogue.bias ? lk_element(buffers[2], dtype, column) : NULL,
                                k->epilogue.relu);
    return LK_OK;
}

/* Tiles of nearly equal size, none much above `wanted`. */
static int64_t tile_size(int64_t length, int64_t wanted)
{
    int64_t tiles = lk_max(1, (length + wanted / 2) / wanted);
    return lk_round_up(lk_ceil_div(length, tiles), TILE_MULTIPLE);
}

/* The baseline's loops have no fused multiply-add. */
bool lk_cpu_prefers_own_products(void)
{
    lk_isa isa;
    return lk_isa_widest(&isa) == LK_OK && isa != LK_ISA_BASELINE;
}

/* With a vector on one side nothing is used twice, so packing cannot pay. */
static bool suits_own_product(const lk_kernel_desc *desc)
{
    const lk_matmul *p = &desc->matmul;
    return p->packed_b || p->masked || p->row_sums ||
           (desc->dtype == LK_FLOAT32 && (p->transpose_a || (p->m > 1 && p->n > 1)) &&
            lk_cpu_prefers_own_products());
}

lk_status lk_cpu_matmul(const lk_kernel_desc *desc, lk_kernel **out)
{
    if (desc->matmul.only_packs)
        return lk_cpu_pack_matrix(desc, out);
    if (suits_own_product(desc))
        return lk_cpu_product(desc, out);
    matmul_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->sizes = desc->matmul;
    k->epilogue = desc->epilogue;
    k->tile_rows = tile_size(k->sizes.m, TILE_ROWS);
    k->tile_columns = tile_size(k->sizes.n, TILE_COLUMNS);
    k->tiles_across = lk_ceil_div(k->sizes.n, k->tile_columns);
    k->tiles = k->tiles_across * lk_ceil_div(k->sizes.m, k->tile_rows);
    int64_t batch = lk_max(1, k->sizes.batch);
    k->kernel.stages[0] = (lk_stage){multiply_tile, batch * k->tiles,
                                     lk_size_mul(batch * k->sizes.m * k->sizes.n, k->sizes.k) / 16};
    return LK_OK;
}
