/* Sums down columns: reductions, moments and centred sums.
 *
 * A task sums a chunk of rows, in the values' own type. The chunks are then combined in order, in
 * float64, so the error does not grow with the number of rows. */
#include "device/cpu/column_sums.h"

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
    int norm_count, result; /* of centred sums: the buffers of a value a column, and the next */
    int64_t partial_bytes;  /* of what a chunk gives for one column */
} sums_kernel;

typedef struct two_sums {
    double plain, centered;
} two_sums;

typedef union row_buffer {
    float f32[MAX_WIDTH];
    double f64[MAX_WIDTH];
} row_buffer;

/* A block, as folded rows and then the few that are left over. */
typedef struct chunk {
    lk_dtype dtype;
    lk_block parts[2];
    int64_t starts[2]; /* in elements */
} chunk;

static chunk fold_chunk(const lk_launch *launch, lk_block block, int64_t at)
{
    int64_t fold = block.width == block.stride ? lk_max(1, FOLDED_WIDTH / block.width) : 1;
    fold = block.rows < 2 * fold ? 1 : fold;
    return (chunk){((const lk_kernel *)launch->kernel)->dtype,
                   {{block.rows / fold, block.width * fold, block.stride * fold},
                    {block.rows % fold, block.width, block.stride}},
                   {at, at + block.rows / fold * fold * block.stride}};
}

static void *cleared(row_buffer *row, const chunk *c)
{
    return memset(row, 0, (size_t)(c->parts[0].width * lk_dtype_size(c->dtype)));
}

/* Repeats a value for each column along a folded row. */
static const void *folded(row_buffer *row, const chunk *c, const void *values)
{
    for (int64_t j = 0; j < c->parts[0].width; j += c->parts[1].width)
        memcpy(lk_element(row, c->dtype, j), values,
               (size_t)(c->parts[1].width * lk_dtype_size(c->dtype)));
    return row;
}

static double unfold(const row_buffer *sums, const chunk *c, int64_t column)
{
    double total = 0;
    for (int64_t j = column; j < c->parts[0].width; j += c->parts[1].width)
        total += c->dtype == LK_FLOAT32 ? sums->f32[j] : sums->f64[j];
    return total;
}

static void add_up(const lk_launch *launch, const chunk *c, const void *x, row_buffer *sums)
{
    cleared(sums, c);
    for (int i = 0; i < 2; i++)
        launch->loops->add_rows(c->parts[i], lk_element(x, c->dtype, c->starts[i]), sums);
}

/* `share` is the new part's among all the rows. */
static void merge(lk_moments *into, lk_moments part, double share)
{
    double shift = part.mean - into->mean;
    into->squares += part.squares + shift * shift * into->count * share;
    into->mean += shift * share;
    into->count += part.count;
}

void lk_moments_take_in(const lk_launch *launch, lk_block block, const void *x,
                        lk_moments moments[])
{
    double rows = (double)block.rows, share = rows / (rows + moments->count);
    for (int64_t first = 0; first < block.width; first += MAX_WIDTH, moments += MAX_WIDTH) {
        int64_t width = lk_min(MAX_WIDTH, block.width - first);
        chunk c = fold_chunk(launch, (lk_block){block.rows, width, block.stride}, first);
        row_buffer sums, rounded, center;
        double means[MAX_WIDTH];
        add_up(launch, &c, x, &sums);
        for (int64_t j = 0; j < width; j++) {
            means[j] = unfold(&sums, &c, j) / rows;
            if (c.dtype == LK_FLOAT32)
                rounded.f32[j] = (float)means[j];
        }
        folded(&center, &c, c.dtype == LK_FLOAT32 ? (void *)&rounded : means);
        cleared(&sums, &c);
        for (int i = 0; i < 2; i++)
            launch->loops->add_squares(c.parts[i], lk_element(x, c.dtype, c.starts[i]), &center,
                                       &sums);
        for (int64_t j = 0; j < width; j++)
            merge(&moments[j], (lk_moments){rows, means[j], unfold(&sums, &c, j)}, share);
    }
}

void lk_moments_write(const lk_launch *launch, lk_block block, const lk_moments parts[],
                      void *means, void *variances)
{
    lk_dtype dtype = ((const lk_kernel *)launch->kernel)->dtype;
    for (int64_t j = 0; j < block.width; j++) {
        lk_moments all = parts[j];
        for (int64_t i = 1; i < block.rows; i++) {
            lk_moments part = parts[i * block.stride + j];
            merge(&all, part, part.count / (part.count + all.count));
        }
        lk_value_set(means, dtype, j, all.mean);
        lk_value_set(variances, dtype, j, all.squares / all.count);
    }
}

static void sum_centered(const lk_launch *launch, const chunk *c, int64_t column, two_sums out[])
{
    const sums_kernel *k = launch->kernel;
    row_buffer rows[3], plain, centered;
    const void *norm[3] = {0};
    for (int i = 0; i < k->norm_count; i++)
        norm[i] = folded(&rows[i], c, lk_element(launch->buffers[2 + i], c->dtype, column));
    void *const sums[] = {cleared(&plain, c), cleared(&centered, c)};
    for (int i = 0; i < 2; i++)
        launch->loops->add_centered(
            c->parts[i], lk_element(launch->buffers[0], c->dtype, c->starts[i]),
            lk_element(launch->buffers[1], c->dtype, c->starts[i]), norm, sums);
    for (int64_t j = 0; j < c->parts[1].width; j++)
        out[j] = (two_sums){unfold(&plain, c, j), unfold(&centered, c, j)};
}

/* Writes the results from `at` on. `block` has a row of partials for each chunk. */
static void combine(const lk_launch *launch, lk_block block, const void *partials, int64_t at)
{
    const sums_kernel *k = launch->kernel;
    lk_dtype dtype = k->kernel.dtype;
    void *const *results = launch->buffers + k->result;
    if (k->kind == LK_KERNEL_MOMENTS) {
        lk_moments_write(launch, block, partials, lk_element(results[0], dtype, at),
                         lk_element(results[1], dtype, at));
        return;
    }
    for (int64_t j = 0; j < block.width; j++) {
        const two_sums *part = (const two_sums *)partials + j;
        two_sums all = {0};
        for (int64_t i = 0; i < block.rows; i++, part += block.stride)
            all = (two_sums){all.plain + part->plain, all.centered + part->centered};
        lk_value_set(results[0], dtype, at + j, all.plain);
        if (k->kind == LK_KERNEL_CENTERED_SUMS)
            lk_value_set(results[1], dtype, at + j, all.centered);
    }
}

static lk_status sum_chunk(const lk_launch *launch, int64_t task, void *scratch)
{
    const sums_kernel *k = launch->kernel;
    int64_t column = task % k->strips * MAX_WIDTH, outer = task / k->strips / k->chunks;
    int64_t row = task / k->strips % k->chunks * k->chunk_rows;
    int64_t at = (outer * k->rows + row) * k->columns + column;
    lk_block block = {lk_min(k->chunk_rows, k->rows - row), lk_min(MAX_WIDTH, k->columns - column),
                      k->columns};
    chunk c = fold_chunk(launch, block, at);
    void *out = k->chunks == 1 ? scratch
                               : (char *)launch->shared +
                                     (task / k->strips * k->columns + column) * k->partial_bytes;
    if (k->kind == LK_KERNEL_MOMENTS) {
        lk_moments_take_in(launch, block, lk_element(launch->buffers[0], c.dtype, at),
                           memset(out, 0, (size_t)(block.width * k->partial_bytes)));
    } else if (k->kind == LK_KERNEL_CENTERED_SUMS) {
        sum_centered(launch, &c, column, out);
    } else {
        row_buffer sums;
        add_up(launch, &c, launch->buffers[0], &sums);
        for (int64_t j = 0; j < block.width; j++)
            ((two_sums *)out)[j] = (two_sums){unfold(&sums, &c, j)};
    }
    if (k->chunks == 1)
        combine(launch, (lk_block){1, block.width}, out, outer * k->columns + column);
    return LK_OK;
}

static lk_status combine_chunks(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const sums_kernel *k = launch->kernel;
    int64_t outer = task / k->strips, first = task % k->strips * MAX_WIDTH;
    combine(launch, (lk_block){k->chunks, lk_min(MAX_WIDTH, k->columns - first), k->columns},
            (char *)launch->shared + (outer * k->chunks * k->columns + first) * k->partial_bytes,
            outer * k->columns + first);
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
    k->norm_count = desc->rectified ? 3 : 1;
    k->result = k->kind == LK_KERNEL_CENTERED_SUMS ? 2 + k->norm_count : 1;
    k->partial_bytes = k->kind == LK_KERNEL_MOMENTS ? sizeof(lk_moments) : sizeof(two_sums);

    int64_t partials = k->outer * k->chunks * k->columns;
    k->kernel.stages[0] =
        (lk_stage){sum_chunk, k->outer * k->chunks * k->strips, k->outer * k->rows * k->columns};
    if (k->chunks == 1) {
        k->kernel.scratch_bytes = MAX_WIDTH * k->partial_bytes;
    } else {
        k->kernel.shared_bytes = partials * k->partial_bytes;
        k->kernel.stages[1] = (lk_stage){combine_chunks, k->outer * k->strips, partials};
    }
    return LK_OK;
}
