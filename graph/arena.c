#include "graph/arena.h"

static void remove_gap(lk_arena *a, size_t index)
{
    a->gaps.count--;
    memmove(a->gaps.items + index, a->gaps.items + index + 1,
            (a->gaps.count - index) * sizeof(lk_plot));
}

/* The tightest gap, or else the top. */
static int64_t take(lk_arena *a, int64_t bytes)
{
    lk_plot *best = NULL;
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
        *best = (lk_plot){offset + bytes, best->bytes - bytes};
    }
    return offset;
}

static lk_status give_back(lk_arena *a, lk_plot freed)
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
        freed = (lk_plot){a->gaps.items[at].offset, a->gaps.items[at].bytes + freed.bytes};
        remove_gap(a, at);
    }
    if (freed.offset + freed.bytes == a->top) {
        a->top = freed.offset;
        return LK_OK;
    }
    LK_TRY(LK_RESERVE(a->gaps, a->gaps.count + 1));
    memmove(a->gaps.items + at + 1, a->gaps.items + at, (a->gaps.count++ - at) * sizeof(lk_plot));
    a->gaps.items[at] = freed;
    return LK_OK;
}

/* A buffer has no bytes in `held` while it has no memory of its own. */
static void place_results(lk_arena *a, const lk_plan *plan, const lk_step *step,
                          const lk_sizes *sizes, const lk_sizes *block_sizes)
{
    const size_t *uses = plan->uses.items + step->first_use;
    lk_plot *held = a->held.items;
    for (size_t i = step->use_count - step->output_count; i < step->use_count; i++) {
        const lk_buffer *buffer = &plan->buffers.items[uses[i]];
        int64_t bytes = lk_type_bytes(buffer->type, buffer->in_passing ? block_sizes : sizes);
        bytes = lk_round_up(lk_max(bytes, 1), LK_ALIGNMENT);
        if (buffer->is_kept) {
            held[uses[i]].offset = buffer->kept_at;
        } else if (buffer->heir_of != LK_NONE) {
            held[uses[i]] = held[buffer->heir_of];
            held[buffer->heir_of].bytes = 0;
        } else if (buffer->port == LK_NONE) {
            held[uses[i]] = (lk_plot){take(a, bytes), bytes};
        }
    }
}

/* The steps of a loop count as one. */
static size_t end_of(const lk_plan *plan, size_t step)
{
    const lk_loop *loop = lk_step_loop(plan, &plan->steps.items[step]);
    return loop ? loop->end_step : step + 1;
}

static lk_status release_dead(lk_arena *a, const lk_plan *plan, size_t index)
{
    const lk_step *step = &plan->steps.items[index];
    size_t now = end_of(plan, index) - 1;
    for (size_t i = 0; i < step->use_count; i++) {
        size_t buffer = plan->uses.items[step->first_use + i];
        if (a->held.items[buffer].bytes && plan->buffers.items[buffer].last_step == now) {
            LK_TRY(give_back(a, a->held.items[buffer]));
            a->held.items[buffer].bytes = 0;
        }
    }
    return LK_OK;
}

lk_status lk_arena_lay_out(lk_arena *a, const lk_plan *plan, const lk_sizes *sizes,
                           const lk_sizes *block_sizes)
{
    const lk_step *steps = plan->steps.items;
    a->held.count = a->gaps.count = 0;
    a->top = a->peak = plan->kept_bytes;
    for (size_t i = 0; i < plan->buffers.count; i++)
        LK_TRY(LK_PUSH(a->held, (lk_plot){0}));
    size_t released = 0;
    for (size_t first = 0, end; first < plan->steps.count && a->peak < LK_TOO_LARGE; first = end) {
        end = end_of(plan, first);
        for (size_t i = first; i < end; i++)
            place_results(a, plan, &steps[i], sizes, block_sizes);
        for (; released + a->delay < end; released++)
            LK_TRY(release_dead(a, plan, released));
    }
    return LK_OK;
}

void lk_arena_free(lk_arena *a)
{
    free(a->held.items);
    free(a->gaps.items);
}
