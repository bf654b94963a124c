/* Matrix products, cut into tiles of the result. The inner dimension is never cut. */
#include "device/cpu/cpu.h"
#include "device/cpu/libraries.h"

/* Each tile packs its own operands, so smaller ones cost more than they bring. */
enum { TILE_ROWS = 512, TILE_COLUMNS = 256, TILE_MULTIPLE = 16 };

enum { CACHE_LINE = 64, CROWDING_STRIDE = 1024, MAX_SPREAD_BYTES = 16 << 20 };
enum { WORTH_SPREADING = 32 }; /* uses of each value */

typedef struct matmul_kernel {
    lk_kernel kernel;
    lk_matmul sizes;
    lk_epilogue epilogue;
    int64_t tile_rows, tile_columns, tiles_across, tiles;
    int64_t spread_a, spread_b; /* if not 0, a tile's operand is copied to rows so far apart */
} matmul_kernel;

static lk_matrix spread(lk_matrix from, lk_dtype dtype, lk_block block, void *to)
{
    for (int64_t row = 0; row < block.rows; row++)
        memcpy(lk_element(to, dtype, row * block.stride),
               lk_element(from.values, dtype, row * from.stride),
               (size_t)(block.width * lk_dtype_size(dtype)));
    return (lk_matrix){to, block.stride};
}

static lk_status multiply_tile(const lk_launch *launch, int64_t task, void *scratch)
{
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
    if (k->spread_a)
        a = spread(a, dtype, (lk_block){part.k, part.m, k->spread_a}, scratch);
    if (k->spread_b)
        b = spread(b, dtype, (lk_block){part.k, part.n, k->spread_b},
                   lk_element(scratch, dtype, part.k * k->spread_a));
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

/* For an operand of `rows` rows, `stride` apart: an odd number of cache lines that holds a tile's
 * row, or 0 if the operand may stay where it is. */
static int64_t spread_stride(lk_dtype dtype, int64_t rows, int64_t stride, int64_t tile)
{
    int64_t size = lk_dtype_size(dtype);
    int64_t bytes = (lk_ceil_div(lk_min(tile, stride) * size, CACHE_LINE) | 1) * CACHE_LINE;
    bool crowded = stride * size % CROWDING_STRIDE == 0 && lk_gemm_reads_in_place(dtype);
    return crowded && lk_size_mul(rows, bytes) <= MAX_SPREAD_BYTES ? bytes / size : 0;
}

/* With a vector on one side nothing is used twice, so packing cannot pay. */
static bool suits_own_product(const lk_kernel_desc *desc)
{
    const lk_matmul *p = &desc->matmul;
    return desc->dtype == LK_FLOAT32 &&
           (p->packed_b || p->masked || p->transpose_a || (p->m > 1 && p->n > 1));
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
    if (k->sizes.transpose_a && k->sizes.n >= WORTH_SPREADING)
        k->spread_a = spread_stride(desc->dtype, k->sizes.k, k->sizes.m, k->tile_rows);
    if (!k->sizes.transpose_b && k->sizes.m >= WORTH_SPREADING)
        k->spread_b = spread_stride(desc->dtype, k->sizes.k, k->sizes.n, k->tile_columns);
    k->kernel.scratch_bytes = k->sizes.k * (k->spread_a + k->spread_b) * lk_dtype_size(desc->dtype);
    k->tiles = k->tiles_across * lk_ceil_div(k->sizes.m, k->tile_rows);
    int64_t batch = lk_max(1, k->sizes.batch);
    k->kernel.stages[0] = (lk_stage){multiply_tile, batch * k->tiles,
                                     lk_size_mul(batch * k->sizes.m * k->sizes.n, k->sizes.k) / 16};
    return LK_OK;
}
