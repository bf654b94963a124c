#include "device/cuda/tiling.h"

#include "device/cuda/modules.h"
#include "device/cuda/sliding.h"

#include <math.h>

typedef struct operand {
    int64_t count; /* in its buffer */
    int64_t width; /* of what lies together there */
    bool along_depth;
} operand;

/* So many `phases` of c [m, n] = a [m, k] b [n, k]'. */
typedef struct problem {
    int64_t m, n, k, phases;
    operand a, b;
    int64_t results;
    lk_phrase form;
} problem;

/* As Tile's parameters. */
typedef struct tile {
    int rows, columns, depth, tall, wide;
} tile;

static const tile tiles[] = {
    {128, 128, 16, 2, 2}, {128, 64, 16, 2, 2}, {64, 64, 32, 2, 2}, {256, 32, 16, 2, 2},
    {256, 16, 16, 2, 1},  {32, 128, 32, 2, 2}, {16, 64, 64, 1, 2}, {32, 32, 64, 1, 1},
    {32, 16, 64, 1, 1},   {16, 16, 128, 1, 1},
};

enum {
    BLOCKS_AT_ONCE = 2, /* on a multiprocessor */
    MOST_PARTS = 512,
    MOST_PARTIAL_SUMS = 1 << 24,
};

typedef struct choice {
    const tile *tile;
    int64_t blocks, parts, part_length;
    double cycles;
} choice;

static problem product_problem(const lk_matmul *p)
{
    bool a = !p->transpose_a, b = p->transpose_b;
    return (problem){p->m,
                     p->n,
                     p->k,
                     1,
                     {lk_size_mul(p->m, p->k), a ? p->k : p->m, a},
                     {lk_size_mul(p->n, p->k), b ? p->k : p->n, b},
                     lk_size_mul(p->m, p->n),
                     lk_phrase_of("Matrices<%d, %d>{}", a, b)};
}

static problem convolution_problem(const lk_cuda_builder *builder)
{
    const lk_sliding *s = &builder->desc->sliding;
    lk_sliding_counts count = lk_sliding_count(s);
    lk_phrase geometry = lk_cuda_geometry_text(builder);
    int64_t windows = count.y / s->filters, patch = count.weight / s->filters;
    if (builder->desc->kind == LK_KERNEL_CONV)
        return (problem){windows,
                         s->filters,
                         patch,
                         1,
                         {count.x, s->channels, true},
                         {count.weight, patch, true},
                         count.y,
                         lk_phrase_of("Forward{{}, %s}", geometry.text)};
    if (builder->desc->kind == LK_KERNEL_CONV_WEIGHT_GRAD)
        return (problem){s->filters,
                         patch,
                         windows,
                         1,
                         {count.y, s->filters},
                         {count.x, s->channels},
                         count.weight,
                         lk_phrase_of("WeightGradient{{}, %s}", geometry.text)};
    problem p = {s->batch,
                 s->channels,
                 s->filters,
                 lk_cell_count(s->window.stride),
                 {count.y, s->filters, true},
                 {count.weight, s->channels},
                 count.x,
                 lk_phrase_of("InputGradient{{}, %s}", geometry.text)};
    for (int axis = 0; axis < LK_WINDOW_AXES; axis++) {
        p.m *= lk_ceil_div(s->in[axis], s->window.stride[axis]);
        p.k *= lk_ceil_div(s->window.size[axis], s->window.stride[axis]);
    }
    return p;
}

static problem problem_of(const lk_cuda_builder *b)
{
    return b->desc->kind == LK_KERNEL_MATMUL ? product_problem(&b->desc->matmul)
                                             : convolution_problem(b);
}

static bool has_form(const lk_kernel_desc *desc)
{
    if (desc->kind == LK_KERNEL_MATMUL) {
        const lk_matmul *p = &desc->matmul;
        return !p->batch && lk_size_mul(lk_max(p->m, p->n) + 256,
                                        lk_max(lk_min(p->m, p->n), p->k) + 256) < 1 << 30;
    }
    const lk_sliding *s = &desc->sliding;
    bool phases_are_simple =
        lk_cell_count(s->window.stride) == 1 || lk_cell_count(s->window.dilation) == 1;
    return s->groups == 1 && lk_cuda_has_geometry(s) && !lk_skips_cells(&s->window) &&
           (desc->kind != LK_KERNEL_CONV_INPUT_GRAD || phases_are_simple);
}

/* The least work is not worth compiling for. cuBLASLt is at home with large products, and cuDNN
 * with tensor cores. */
bool lk_cuda_tiles_suit(const lk_cuda_builder *b)
{
    if (b->desc->dtype != LK_FLOAT32 || !has_form(b->desc))
        return false;
    problem p = problem_of(b);
    int64_t work = lk_size_mul(lk_size_mul(p.m, p.n), lk_size_mul(p.k, p.phases));
    return work >= 1 << 20 &&
           (b->desc->kind == LK_KERNEL_MATMUL ? work < 1 << 25 : !b->cuda->allow_tf32);
}

/* In rough cycles of a multiprocessor with 128 multipliers. A block's turn over `depth` values of k
 * multiplies, reads shared memory, and stages its panels; it lasts at least as long as a load. */
static choice estimate(const problem *p, const tile *t, int64_t parts, int multiprocessors)
{
    enum { LOAD = 700, START_AND_END = 1500, SECOND_LAUNCH = 4000, SUMS_A_CYCLE = 250 };
    choice c = {t, .part_length = lk_round_up(lk_ceil_div(p->k, parts), t->depth)};
    c.parts = lk_ceil_div(p->k, c.part_length);
    c.blocks = lk_ceil_div(p->m, t->rows) * lk_ceil_div(p->n, t->columns) * p->phases * c.parts;
    double turn = t->depth * (t->rows * t->columns * (1 + 0.8 / (t->tall * t->wide)) / 128 +
                              0.2 * (t->rows + t->columns));
    double turns = (double)lk_ceil_div(c.part_length, t->depth);
    double each = (double)lk_ceil_div(c.blocks, multiprocessors);
    double together = fmin(each, BLOCKS_AT_ONCE);
    c.cycles = each / together * (turns * fmax(together * turn, LOAD + 0.8 * turn) + START_AND_END);
    if (c.parts > 1)
        c.cycles += SECOND_LAUNCH + (double)(c.parts * p->results) / SUMS_A_CYCLE;
    return c;
}

/* The phases' sums differ in length, and are not cut. */
static choice choose(const problem *p, int multiprocessors)
{
    choice best = estimate(p, tiles, 1, multiprocessors);
    int64_t most =
        p->phases > 1 ? 1 : lk_max(1, lk_min(MOST_PARTS, MOST_PARTIAL_SUMS / p->results));
    for (size_t i = 0; i < LK_COUNT(tiles); i++) {
        for (int64_t parts = 1; parts <= lk_min(most, lk_ceil_div(p->k, tiles[i].depth)); parts++) {
            choice next = estimate(p, &tiles[i], parts, multiprocessors);
            if (next.cycles < best.cycles)
                best = next;
        }
    }
    return best;
}

static lk_phrase access_text(const lk_cuda_builder *b, int buffer, operand o)
{
    return lk_phrase_of("Access<%d, %d, %d>", buffer, o.along_depth,
                        lk_cuda_has_runs(b, o.count / o.width, o.width));
}

lk_status lk_cuda_add_tiles(lk_cuda_builder *b)
{
    problem p = problem_of(b);
    choice c = choose(&p, b->cuda->gpu.multiprocessors);
    const tile *t = c.tile;
    bool in_runs = lk_cuda_has_runs(b, p.results / p.n, p.n);
    b->args.fixed.epilogue.columns = p.n;
    b->args.fixed.tiles =
        (lk_cuda_tile_args){(int)p.m, (int)p.n, (int)p.k, (int)c.parts, (int)c.part_length};
    char *source =
        lk_format("#include \"device/cuda/kernels/tiles.cuh\"\n\n"
                  "LK_CROWDED_KERNEL(" LK_CUDA_GENERATED ", %d)\n{\n"
                  "    Tile<%d, %d, %d, %d, %d>().run<%s, %s, %d>(args, %s);\n}\n",
                  BLOCKS_AT_ONCE, t->rows, t->columns, t->depth, t->tall, t->wide,
                  access_text(b, 0, p.a).text, access_text(b, 1, p.b).text, in_runs, p.form.text);
    if (!source)
        return LK_ERR_NOMEM;
    lk_status status = lk_cuda_add_generated(b, source, c.blocks);
    free(source);
    if (status != LK_OK || c.parts == 1)
        return status;
    b->kernel->workspace_bytes = c.parts * p.results * (int64_t)sizeof(float);
    return in_runs ? lk_cuda_add_merge(b, "parts_in_runs", c.parts, p.results / LK_CUDA_RUN)
                   : lk_cuda_add_merge(b, "parts", c.parts, p.results);
}
