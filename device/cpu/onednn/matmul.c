/* Matrix products on oneDNN, for the processors that multiply in bfloat16. A task makes one tile of
 * the result, in float32, and then applies the epilogue and rounds. */
#include "device/cpu/bfloat16.h"
#include "device/cpu/onednn/primitive.h"

/* Each tile packs its own operands, so it is large, unless that leaves too few tasks. */
enum { LARGE_TILE = 384, SMALL_TILE = 192, FEW_TILES = 4, TILE_MULTIPLE = 32 };

/* One side of the result, in `count` tiles of `size`. The last also takes what is left over. */
typedef struct side {
    int64_t count, size, last;
} side;

typedef struct matmul_kernel {
    lk_kernel kernel;
    lk_matmul sizes;
    lk_epilogue epilogue;
    lk_dtype operands;
    bool rounds;
    side rows, columns;
    int64_t sums_at; /* in the scratch, if it rounds: a tile, and then its bias */
    dnnl_engine_t engine;
    lk_dnnl_primitive tiles[2][2]; /* by whether they are the last down, and across */
} matmul_kernel;

/* The tile starts at the result's element `at`, in `column`. */
static void finish(const lk_launch *launch, lk_block tile, float *sums, int64_t column, int64_t at)
{
    const matmul_kernel *k = launch->kernel;
    const lk_loops *loops = launch->cpu->loops;
    float *bias = NULL;
    if (k->epilogue.bias && k->rounds) {
        bias = sums + tile.rows * tile.width;
        loops->widen(tile.width, bias, (const uint16_t *)launch->buffers[2] + column, 1);
    } else if (k->epilogue.bias) {
        bias = (float *)launch->buffers[2] + column;
    }
    uint16_t *rounded = launch->buffers[2 + k->epilogue.bias];
    for (int64_t r = 0; r < tile.rows; r++, sums += tile.stride, at += k->sizes.n) {
        loops->of[LK_FLOAT32]->epilogue((lk_block){1, tile.width}, sums, bias, k->epilogue.relu);
        if (k->rounds)
            loops->narrow(tile.width, rounded + at, sums);
    }
}

static lk_status multiply_tile(const lk_launch *launch, int64_t task, void *scratch)
{
    const matmul_kernel *k = launch->kernel;
    const lk_matmul *p = &k->sizes;
    int64_t across = task % k->columns.count, down = task / k->columns.count % k->rows.count;
    int64_t matrix = task / k->columns.count / k->rows.count;
    int64_t row = down * k->rows.size, column = across * k->columns.size;
    int64_t at = (matrix * p->m + row) * p->n + column;
    bool last_down = down == k->rows.count - 1, last_across = across == k->columns.count - 1;
    lk_block tile = {last_down ? k->rows.last : k->rows.size,
                     last_across ? k->columns.last : k->columns.size};
    tile.stride = k->rounds ? tile.width : p->n;
    float *sums = k->rounds ? (void *)((char *)scratch + k->sums_at)
                            : lk_element(launch->buffers[2 + k->epilogue.bias], LK_FLOAT32, at);
    int64_t a_at = matrix * p->m * p->k + (p->transpose_a ? row : row * p->k);
    int64_t b_at = matrix * p->k * p->n + (p->transpose_b ? column * p->k : column);
    const lk_dnnl_argument arguments[] = {
        {DNNL_ARG_SRC, lk_element(launch->buffers[0], k->operands, a_at)},
        {DNNL_ARG_WEIGHTS, lk_element(launch->buffers[1], k->operands, b_at)},
        {DNNL_ARG_DST, sums},
        {DNNL_ARG_SCRATCHPAD, scratch}};
    LK_TRY(lk_dnnl_execute(k->engine, &k->tiles[last_down][last_across], arguments,
                           LK_COUNT(arguments)));
    finish(launch, tile, sums, column, at);
    return LK_OK;
}

/* What describing a primitive needs, and must free afterwards. */
typedef struct draft {
    lk_dnnl_owned_layout a, b, c;
    dnnl_primitive_attr_t attr;
} draft;

static dnnl_status_t create_from_draft(matmul_kernel *k, int64_t rows, int64_t columns, draft *d,
                                       lk_dnnl_primitive *tile)
{
    const lk_matmul *p = &k->sizes;
    dnnl_data_type_t type = lk_dnnl_type(k->operands);
    const dnnl_dims_t a = {rows, p->k}, b = {p->k, columns}, c = {rows, columns};
    const dnnl_dims_t a_strides = {p->transpose_a ? 1 : p->k, p->transpose_a ? p->m : 1};
    const dnnl_dims_t b_strides = {p->transpose_b ? 1 : p->n, p->transpose_b ? p->k : 1};
    const dnnl_dims_t c_strides = {k->rounds ? columns : p->n, 1};
    LK_DNNL_TRY(lk_dnnl_layout_by_strides(&d->a, 2, a, type, a_strides));
    LK_DNNL_TRY(lk_dnnl_layout_by_strides(&d->b, 2, b, type, b_strides));
    LK_DNNL_TRY(lk_dnnl_layout_by_strides(&d->c, 2, c, dnnl_f32, c_strides));
    LK_DNNL_TRY(lk_dnnl_create_attributes(&d->attr));
    LK_DNNL_TRY(lk_dnnl_describe_matmul(&tile->desc, k->engine, LK_DNNL_BORROW(d->a),
                                        LK_DNNL_BORROW(d->b), LK_DNNL_BORROW(d->c), d->attr));
    return lk_dnnl_compile(tile, NULL, &k->kernel);
}

static dnnl_status_t create_tiles(matmul_kernel *k)
{
    dnnl_status_t status = dnnl_engine_create(&k->engine, dnnl_cpu, 0);
    for (int down = k->rows.count == 1; status == dnnl_success && down < 2; down++) {
        for (int across = k->columns.count == 1; status == dnnl_success && across < 2; across++) {
            draft d = {.attr = NULL};
            status = create_from_draft(k, down ? k->rows.last : k->rows.size,
                                       across ? k->columns.last : k->columns.size, &d,
                                       &k->tiles[down][across]);
            lk_dnnl_layout_free(d.a);
            lk_dnnl_layout_free(d.b);
            lk_dnnl_layout_free(d.c);
            dnnl_primitive_attr_destroy(d.attr);
        }
    }
    return status;
}

static void release(lk_kernel *kernel)
{
    const matmul_kernel *k = (matmul_kernel *)kernel;
    for (int i = 0; i < 4; i++)
        lk_dnnl_release(&k->tiles[i / 2][i % 2]);
    if (k->engine)
        dnnl_engine_destroy(k->engine);
}

static side cut(int64_t length, int64_t least)
{
    int64_t size = length / lk_max(1, length / least) / TILE_MULTIPLE * TILE_MULTIPLE;
    int64_t count = size ? length / size : 1;
    return (side){count, size, length - (count - 1) * size};
}

lk_status lk_onednn_matmul(const lk_kernel_desc *desc, lk_dtype operands, lk_kernel **out)
{
    const lk_matmul *p = &desc->matmul;
    if (p->m == 1 || p->n == 1 || p->k == 1) /* nothing is used twice, so memory sets the pace */
        return LK_OK;
    matmul_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    k->kernel.release = release;
    k->sizes = *p;
    k->epilogue = desc->epilogue;
    k->operands = operands;
    k->rounds = !desc->wide_result;
    int64_t batch = lk_max(1, p->batch);
    int64_t large_tiles = batch * cut(p->m, LARGE_TILE).count * cut(p->n, LARGE_TILE).count;
    k->rows = cut(p->m, large_tiles < FEW_TILES ? SMALL_TILE : LARGE_TILE);
    k->columns = cut(p->n, large_tiles < FEW_TILES ? SMALL_TILE : LARGE_TILE);
    dnnl_status_t status = create_tiles(k);
    if (status != dnnl_success)
        return lk_dnnl_give_up(&k->kernel, status);
    *out = &k->kernel;
    k->sums_at = lk_round_up(k->kernel.scratch_bytes, LK_ALIGNMENT);
    int64_t sums = k->rounds ? (k->rows.last + 1) * k->columns.last : 0;
    k->kernel.scratch_bytes = k->sums_at + sums * (int64_t)sizeof(float);
    k->kernel.stages[0] = (lk_stage){multiply_tile, batch * k->rows.count * k->columns.count,
                                     lk_size_mul(batch * p->m * p->n, p->k) / 32};
    return LK_OK;
}
