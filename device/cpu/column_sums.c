/* Sums down columns: reductions, moments and centred sums.
 *
 * A task sums a chunk of rows, in the values' own type. The chunks are then combined in order, in
 * float64, so the error does not grow with the number of rows. */
#include "device/cpu/cpu.h"

enum {
    MAX_WIDTH = 512,     /* columns of one task */
    FOLDED_WIDTH = 64,   /* narrow rows are taken several at a time, to fill the SIMD lanes */
    CHUNK_VALUES = 8192, /* small enough for a second pass to find them in cache */
    MIN_CHUNK_ROWS = 128,
};

typedef struct sums_kernel {
    lk_kernel kernel;
    lk_kernel_kind kind;
    int64_t outer, rows, columns; /* x is [outer, rows, columns] */
    int64_t chunk_rows, chunks, strips;
} sums_kernel;

/* What a chunk gives for one column. The second is the sum of squares about the chunk's own mean,
 * or the sum of products. */
typedef struct partial {
    double sum, second;
} partial;

typedef union row_buffer {
    float f32[MAX_WIDTH];
    double f64[MAX_WIDTH];
} row_buffer;

/* A task's part of the array, as folded rows and then the few that are left over. */
typedef struct chunk {
    lk_block folded, rest;
    int64_t folded_at, rest_at; /* where each starts, in elements */
} chunk;

static chunk fold_chunk(const sums_kernel *k, int64_t at, int64_t rows, int64_t width)
{
    int64_t fold = width == k->columns ? lk_max(1, FOLDED_WIDTH / width) : 1;
    fold = rows < 2 * fold ? 1 : fold;
    return (chunk){.folded = {rows / fold, width * fold, k->columns * fold},
                   .rest = {rows % fold, width, k->columns},
                   .folded_at = at,
                   .rest_at = at + rows / fold * fold * k->columns};
}

static double unfold(const row_buffer *sums, lk_dtype dtype, const chunk *part, int64_t column)
{
    double total = 0;
    for (int64_t j = column; j < part->folded.width; j += part->rest.width)
        total += dtype == LK_FLOAT32 ? sums->f32[j] : sums->f64[j];
    return total;
}

static void add_seconds(const lk_launch *launch, lk_block block, int64_t at, const void *center,
                        void *sums)
{
    const sums_kernel *k = launch->kernel;
    const void *first = lk_element(launch->buffers[0], k->kernel.dtype, at);
    if (k->kind == LK_KERNEL_MOMENTS)
        launch->loops->add_squares(block, first, center, sums);
    else
        launch->loops->add_products(
            block, first, lk_element(launch->buffers[1], k->kernel.dtype, at), center, sums);
}

static void sum_seconds(const lk_launch *launch, const chunk *part, int64_t rows, int64_t column,
                        partial out[])
{
    const sums_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    int64_t width = part->rest.width;
    size_t row_bytes = (size_t)(width * lk_dtype_size(dtype));
    row_buffer center, sums;
    if (k->kind == LK_KERNEL_CENTERED_SUMS)
        memcpy(&center, lk_element(launch->buffers[2], dtype, column), row_bytes);
    for (int64_t j = 0; k->kind == LK_KERNEL_MOMENTS && j < width; j++)
        lk_value_set(&center, dtype, j, out[j].sum / (double)rows);
    for (int64_t j = width; j < part->folded.width; j += width)
        memcpy(lk_element(&center, dtype, j), &center, row_bytes);
    memset(&sums, 0, (size_t)(part->folded.width * lk_dtype_size(dtype)));
    add_seconds(launch, part->folded, part->folded_at, &center, &sums);
    add_seconds(launch, part->rest, part->rest_at, &center, &sums);
    for (int64_t j = 0; j < width; j++)
        out[j].second = unfold(&sums, dtype, part, j);
}

static int64_t rows_of_chunk(const sums_kernel *k, int64_t index)
{
    return lk_min(k->chunk_rows, k->rows - index * k->chunk_rows);
}

/* Writes the results of one column, whose chunks' partials lie `stride` apart. */
static void combine(const lk_launch *launch, const partial *parts, int64_t stride, int64_t at)
{
    const sums_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    double sum = 0, second = 0, rows = (double)k->rows;
    for (int64_t c = 0; c < k->chunks; c++)
        sum += parts[c * stride].sum;
    if (k->kind == LK_KERNEL_REDUCE) {
        lk_value_set(launch->buffers[1], dtype, at, sum);
        return;
    }
    bool moments = k->kind == LK_KERNEL_MOMENTS;
    for (int64_t c = 0; c < k->chunks; c++) {
        double own_rows = (double)rows_of_chunk(k, c);
        double shift = moments ? parts[c * stride].sum / own_rows - sum / rows : 0;
        second += parts[c * stride].second + own_rows * shift * shift;
    }
    lk_value_set(launch->buffers[moments ? 1 : 3], dtype, at, moments ? sum / rows : sum);
    lk_value_set(launch->buffers[moments ? 2 : 4], dtype, at, moments ? second / rows : second);
}

static lk_status sum_chunk(const lk_launch *launch, int64_t task, void *scratch)
{
    const sums_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    int64_t column = task % k->strips * MAX_WIDTH, width = lk_min(MAX_WIDTH, k->columns - column);
    int64_t index = task / k->strips % k->chunks, outer = task / k->strips / k->chunks;
    int64_t rows = rows_of_chunk(k, index);
    chunk part =
        fold_chunk(k, (outer * k->rows + index * k->chunk_rows) * k->columns + column, rows, width);
    partial *out = k->chunks == 1
                       ? scratch
                       : (partial *)launch->shared + task / k->strips * k->columns + column;

    row_buffer sums;
    memset(&sums, 0, (size_t)(part.folded.width * lk_dtype_size(dtype)));
    launch->loops->add_rows(part.folded, lk_element(launch->buffers[0], dtype, part.folded_at),
                            &sums);
    launch->loops->add_rows(part.rest, lk_element(launch->buffers[0], dtype, part.rest_at), &sums);
    for (int64_t j = 0; j < width; j++)
        out[j].sum = unfold(&sums, dtype, &part, j);
    if (k->kind != LK_KERNEL_REDUCE)
        sum_seconds(launch, &part, rows, column, out);
    for (int64_t j = 0; k->chunks == 1 && j < width; j++)
        combine(launch, &out[j], 0, outer * k->columns + column + j);
    return LK_OK;
}

static lk_status combine_chunks(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const sums_kernel *k = launch->kernel;
    int64_t outer = task / k->strips, first = task % k->strips * MAX_WIDTH;
    const partial *parts = (const partial *)launch->shared + outer * k->chunks * k->columns;
    for (int64_t j = first; j < lk_min(k->columns, first + MAX_WIDTH); j++)
        combine(launch, parts + j, k->columns, outer * k->columns + j);
    return LK_OK;
}

lk_status lk_cpu_column_sums(const lk_kernel_desc *desc, lk_kernel **out)
{
    sums_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    bool reduce = desc->kind == LK_KERNEL_REDUCE;
    k->kind = desc->kind;
    k->outer = reduce ? desc->reduce.outer : 1;
    k->rows = reduce ? desc->reduce.length : desc->columns.rows;
    k->columns = reduce ? desc->reduce.inner : desc->columns.columns;
    k->chunk_rows = lk_max(MIN_CHUNK_ROWS, CHUNK_VALUES / k->columns);
    k->chunks = lk_ceil_div(k->rows, k->chunk_rows);
    k->strips = lk_ceil_div(k->columns, MAX_WIDTH);

    int64_t partials = k->outer * k->chunks * k->columns;
    k->kernel.stages[0] =
        (lk_stage){sum_chunk, k->outer * k->chunks * k->strips, k->outer * k->rows * k->columns};
    if (k->chunks == 1) {
        k->kernel.scratch_bytes = MAX_WIDTH * sizeof(partial);
    } else {
        k->kernel.shared_bytes = partials * (int64_t)sizeof(partial);
        k->kernel.stages[1] = (lk_stage){combine_chunks, k->outer * k->strips, partials};
    }
    return LK_OK;
}
