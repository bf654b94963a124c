/* A map with a guard for each span. It runs a map of one span wherever the guard is open, so a span
 * that is skipped costs one comparison. */
#include "device/cpu/cpu.h"

enum { SPANS_PER_TASK = 256 };

typedef struct span_map {
    lk_kernel kernel;
    lk_kernel *one_span;
    int64_t spans;
    int operand_count;
    int64_t span_bytes[LK_MAP_MAX_OPERANDS];
} span_map;

static lk_status run_spans(const lk_launch *launch, int64_t task, void *scratch)
{
    const span_map *k = launch->kernel;
    const double *guards = launch->buffers[k->operand_count];
    const lk_stage *stage = k->one_span->stages;
    void *buffers[LK_MAX_BUFFERS];
    lk_launch inner = {launch->cpu, k->one_span, buffers, launch->loops, launch->shared};
    int64_t end = lk_min(k->spans, (task + 1) * SPANS_PER_TASK);
    for (int64_t span = task * SPANS_PER_TASK; span < end; span++) {
        if (guards[span] == 0)
            continue;
        for (int i = 0; i < k->operand_count; i++)
            buffers[i] = (char *)launch->buffers[i] + span * k->span_bytes[i];
        for (int64_t part = 0; part < stage->tasks; part++)
            LK_TRY(stage->run(&inner, part, scratch));
    }
    return LK_OK;
}

static void release(lk_kernel *kernel)
{
    free(((span_map *)kernel)->one_span);
}

lk_status lk_cpu_span_map(const lk_kernel_desc *desc, lk_kernel **out)
{
    const lk_map *map = &desc->map;
    span_map *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    k->kernel.release = release;
    k->spans = map->dims[0] / LK_CODEC_SPAN;
    k->operand_count = map->operand_count;
    for (int i = 0; i < map->operand_count; i++)
        k->span_bytes[i] =
            map->operands[i].strides[0] * LK_CODEC_SPAN * lk_dtype_size(map->operands[i].dtype);
    lk_kernel_desc one = *desc;
    one.map.dims[0] = LK_CODEC_SPAN;
    LK_TRY(lk_cpu_map(&one, &k->one_span));
    k->kernel.scratch_bytes = k->one_span->scratch_bytes;
    k->kernel.stages[0] =
        (lk_stage){run_spans, lk_ceil_div(k->spans, SPANS_PER_TASK), map->dims[0]};
    return LK_OK;
}
