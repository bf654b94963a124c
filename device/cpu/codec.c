/* Encoding and decoding, a few spans to a task. */
#include "device/cpu/cpu.h"

enum { SPANS_PER_TASK = 32 };

typedef struct codec_kernel {
    lk_kernel kernel;
    lk_codec codec;
} codec_kernel;

static const lk_codec_loops *loops_of(const lk_launch *launch)
{
    const codec_kernel *k = launch->kernel;
    return launch->cpu->loops->codec[k->kernel.dtype];
}

static int64_t end_of(const codec_kernel *k, int64_t task)
{
    return lk_min(k->codec.spans, (task + 1) * SPANS_PER_TASK);
}

static void *span_in(const codec_kernel *k, void *values, int64_t index)
{
    return lk_element(values, k->kernel.dtype, index * LK_CODEC_SPAN);
}

static lk_status encode(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const codec_kernel *k = launch->kernel;
    void *const *buffers = launch->buffers;
    const lk_span_code *table = buffers[0];
    for (int64_t i = task * SPANS_PER_TASK; i < end_of(k, task); i++)
        loops_of(launch)->encode(table[i], *(const double *)buffers[1], span_in(k, buffers[2], i),
                                 span_in(k, buffers[3], i),
                                 (char *)buffers[4] + (table[i].offset - table->offset));
    return LK_OK;
}

/* The tree's unfinished subtrees are a stack, whose bottom is the result. */
static void add_sources(const lk_launch *launch, lk_span_code span, const char *code, void *stack[])
{
    const codec_kernel *k = launch->kernel;
    int held = 0;
    for (int64_t done = 1; done <= k->codec.sources; done++, code += k->codec.bytes) {
        loops_of(launch)->decode(span, code, stack[held++]);
        for (int n = lk_tree_merges(done, k->codec.sources, held); n > 0; n--, held--) {
            const void *pair[LK_MAP_MAX_ARGS] = {stack[held - 2], stack[held - 1]};
            launch->loops->formulas[LK_MAP_ADD](LK_CODEC_SPAN, stack[held - 2], pair);
        }
    }
}

static lk_status decode(const lk_launch *launch, int64_t task, void *scratch)
{
    const codec_kernel *k = launch->kernel;
    const lk_span_code *table = launch->buffers[0];
    const char *codes = launch->buffers[1];
    void *stack[LK_CODEC_DEPTH];
    for (int depth = 1; depth < LK_CODEC_DEPTH; depth++)
        stack[depth] = span_in(k, scratch, depth - 1);
    for (int64_t i = task * SPANS_PER_TASK; i < end_of(k, task); i++) {
        stack[0] = span_in(k, launch->buffers[2], i);
        add_sources(launch, table[i], codes + (table[i].offset - table->offset), stack);
    }
    return LK_OK;
}

lk_status lk_cpu_codec(const lk_kernel_desc *desc, lk_kernel **out)
{
    codec_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->codec = desc->codec;
    k->kernel.scratch_bytes = lk_dtype_size(desc->dtype) * LK_CODEC_DEPTH * LK_CODEC_SPAN;
    k->kernel.stages[0] = (lk_stage){desc->kind == LK_KERNEL_ENCODE ? encode : decode,
                                     lk_ceil_div(k->codec.spans, SPANS_PER_TASK),
                                     k->codec.spans * LK_CODEC_SPAN * k->codec.sources};
    return LK_OK;
}
