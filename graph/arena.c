/* The memory plan: every buffer gets its place in one arena, which others reuse once it is dead. */
#include "graph/plan.h"

typedef struct gap {
    int64_t offset, bytes;
} gap;

typedef struct arena {
    LK_LIST(gap) gaps; /* by offset; no two touch, and none touches `top` */
    int64_t top, peak;
} arena;

static void remove_gap(arena *a, size_t index)
{
    a->gaps.count--;
    memmove(a->gaps.items + index, a->gaps.items + index + 1,
            (a->gaps.count - index) * sizeof(gap));
}

/* The tightest gap, or else the top. */
static int64_t take(arena *a, int64_t bytes)
{
    gap *best = NULL;
    for (size_t i = 0; i < a->gaps.count; i++)
        if (a->gaps.items[i].bytes >= bytes && (!best || a->gaps.items[i].bytes < best->bytes))
            best = &a->gaps.items[i];
    int64_t offset = best ? best->offset : a->top;
    if (!best) {
        a->top = lk_size_add(a->top, bytes);
        a->peak = lk_max(a->peak, a->top);
    } else if (best->bytes == bytes) {
        remove_gap(a, (size_t)(best - a->gaps.items));
    } else {
        *best = (gap){offset + bytes, best->bytes - bytes};
    }
    return offset;
}

static lk_status give_back(arena *a, gap freed)
{
    size_t at = a->gaps.count;
    while (at && a->gaps.items[at - 1].offset > freed.offset)
        at--;
    if (at < a->gaps.count && a->gaps.items[at].offset == freed.offset + freed.bytes) {
        freed.bytes += a->gaps.items[at].bytes;
        remove_gap(a, at);
    }
    if (at && a->gaps.items[at - 1].offset + a->gaps.items[at - 1].bytes == freed.offset) {
        at--;
        freed = (gap){a->gaps.items[at].offset, a->gaps.items[at].bytes + freed.bytes};
        remove_gap(a, at);
    }
    if (freed.offset + freed.bytes == a->top) {
        a->top = freed.offset;
        return LK_OK;
    }
    LK_TRY(LK_RESERVE(a->gaps, a->gaps.count + 1));
    memmove(a->gaps.items + at + 1, a->gaps.items + at, (a->gaps.count++ - at) * sizeof(gap));
    a->gaps.items[at] = freed;
    return LK_OK;
}

/* `held` is each buffer's memory, with no bytes while it has none of its own. */
static lk_status lay_out_step(const lk_plan *plan, size_t index, const lk_sizes *sizes, arena *a,
                              gap held[])
{
    const lk_step *step = &plan->steps.items[index];
    const size_t *uses = plan->uses.items + step->first_use;
    for (size_t i = step->use_count - step->output_count; i < step->use_count; i++) {
        const lk_buffer *buffer = &plan->buffers.items[uses[i]];
        int64_t bytes = lk_round_up(lk_type_bytes(buffer->type, sizes), LK_ALIGNMENT);
        if (buffer->heir_of != LK_NONE) {
            held[uses[i]] = held[buffer->heir_of];
            held[buffer->heir_of].bytes = 0;
        } else if (buffer->port == LK_NONE) {
            held[uses[i]] = (gap){take(a, bytes), bytes};
        }
    }
    for (size_t i = 0; i < step->use_count; i++) {
        if (held[uses[i]].bytes && plan->buffers.items[uses[i]].last_step == index) {
            LK_TRY(give_back(a, held[uses[i]]));
            held[uses[i]].bytes = 0;
        }
    }
    return LK_OK;
}

lk_status lk_plan_lay_out(const lk_plan *plan, const lk_sizes *sizes, int64_t offsets[],
                          int64_t *arena_bytes)
{
    gap *held;
    LK_TRY(LK_NEW(held, plan->buffers.count));
    arena a = {0};
    lk_status status = LK_OK;
    for (size_t i = 0; status == LK_OK && i < plan->steps.count && a.peak < LK_TOO_LARGE; i++)
        status = lay_out_step(plan, i, sizes, &a, held);
    for (size_t i = 0; offsets && i < plan->buffers.count; i++)
        offsets[i] = held[i].offset;
    *arena_bytes = a.peak;
    free(a.gaps.items);
    free(held);
    return status;
}
