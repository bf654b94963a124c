/* Sums over tensors whose stripes lie on different ranks, with the same bits for any stripes.
 *
 * Each span of LK_SPAN values is folded to one float64 by maps, whose elements do not depend on how
 * many spans a rank holds; a reduction's might. Those go to the pool. Every rank then reduces a
 * tensor's run of the pool, which has the same length everywhere. */
#include "learners/parts.h"

enum { FOLD = 8, ALIGNED_SPANS = LK_ALIGNMENT / sizeof(double) };
_Static_assert(LK_SPAN == FOLD * FOLD * FOLD, "three folds leave one value of a span");

/* A run that is long enough for a kernel to count on its alignment gets it. */
static int64_t place_tensor(const lk_flat_tensor *tensor, int64_t *end)
{
    int64_t spans = lk_ceil_div(lk_range_size(tensor->range), LK_SPAN);
    int64_t first = spans < ALIGNED_SPANS ? *end : lk_round_up(*end, ALIGNED_SPANS);
    *end = first + spans;
    return first;
}

static int64_t measure_size(const lk_flat *flat)
{
    int64_t end = 0;
    for (size_t i = 0; i < flat->tensors.count; i++)
        place_tensor(&flat->tensors.items[i], &end);
    return lk_round_up(end, ALIGNED_SPANS);
}

int64_t lk_learner_pool_size(const lk_attr *settings, const lk_flat *flat)
{
    int64_t measures = 0;
    for (size_t i = 0; i < lk_attr_count(settings); i++) {
        const lk_attr *learner = lk_attr_item(settings, i);
        if (lk_rule_is_scaled(lk_rule_of(learner), learner))
            measures = LK_MEASURES;
        else if (!measures && lk_rule_clips_by_norm(learner))
            measures = 1;
    }
    return measures * measure_size(flat);
}

lk_status lk_spans_lay_out(lk_learner *learner)
{
    const lk_flat *flat = learner->desc.flat;
    lk_span_pool *pool = &learner->desc.pool;
    int64_t end = 0, largest = learner->largest_part;
    learner->pool_size = lk_learner_pool_size(learner->desc.settings, flat);
    if (!learner->pool_size)
        return LK_OK;
    LK_TRY(LK_NEW(learner->span_offsets, flat->tensors.count + 1));
    for (size_t i = 0; i < flat->tensors.count; i++)
        learner->span_offsets[i] = place_tensor(&flat->tensors.items[i], &end);
    learner->span_offsets[flat->tensors.count] = measure_size(flat);
    if (!pool->own) {
        LK_TRY(lk_learner_alloc(learner, LK_FLOAT64, learner->pool_size, &pool->own));
        pool->all = pool->own;
    }
    return lk_learner_alloc(learner, flat->dtype, largest / FOLD + largest / FOLD / FOLD,
                            &learner->folds);
}

lk_status lk_spans_clear(const lk_learner *learner)
{
    lk_device *device = learner->desc.device;
    return device->backend->zero(device, LK_STREAM_COMPUTE, learner->desc.pool.own,
                                 learner->pool_size * (int64_t)sizeof(double));
}

/* [spans, FOLD, width] -> [spans, width] */
typedef struct fold {
    int64_t spans, width;
    void *from, *to;
    lk_dtype stored;
    bool squared;
} fold;

static lk_status add_fold(lk_learner *learner, lk_update_phase phase, fold f)
{
    lk_dtype dtype = learner->desc.flat->dtype;
    lk_bound_map bound;
    lk_map *map = &bound.map;
    lk_map_init(map, dtype, 2, (const int64_t[]){f.spans, f.width});
    int sum = 0;
    for (int i = 0; i < FOLD; i++) {
        int operand = lk_map_strided(map, dtype, (const int64_t[]){FOLD * f.width, 1});
        bound.buffers[operand] = lk_element(f.from, dtype, i * f.width);
        int x = lk_map_load(map, operand);
        if (f.squared)
            sum = i ? LK_MAP(map, MULTIPLY_ADD, x, x, sum) : LK_MAP(map, MULTIPLY, x, x);
        else
            sum = i ? LK_MAP(map, ADD, x, sum) : x;
    }
    lk_map_store(map, lk_bound_dense(&bound, f.stored, f.to), sum);
    return lk_program_add_bound(&learner->phases[phase], &bound, NULL);
}

static int64_t pool_offset(const lk_learner *learner, size_t tensor, int measure)
{
    return measure * learner->span_offsets[learner->desc.flat->tensors.count] +
           learner->span_offsets[tensor];
}

lk_status lk_spans_add(lk_learner *learner, lk_update_phase phase, const lk_held_part *part,
                       void *values, bool squared, int measure)
{
    lk_dtype dtype = learner->desc.flat->dtype;
    int64_t spans = lk_range_size(part->range) / LK_SPAN, width = LK_SPAN / FOLD;
    void *once = learner->folds, *twice = lk_element(once, dtype, spans * width);
    double *sums = learner->desc.pool.own + pool_offset(learner, part->tensor, measure) +
                   (part->range.first - lk_tensor_of(learner, part)->range.first) / LK_SPAN;
    LK_TRY(add_fold(learner, phase, (fold){spans, width, values, once, dtype, squared}));
    LK_TRY(add_fold(learner, phase, (fold){spans, FOLD, once, twice, dtype}));
    return add_fold(learner, phase, (fold){spans, 1, twice, sums, LK_FLOAT64});
}

lk_status lk_spans_total(lk_learner *learner, lk_update_phase phase, size_t first, size_t end,
                         int measure, double *total)
{
    int64_t count = learner->span_offsets[end] - learner->span_offsets[first];
    return lk_program_add_reduce(&learner->phases[phase], LK_REDUCE_SUM, LK_FLOAT64, count,
                                 learner->desc.pool.all + pool_offset(learner, first, measure),
                                 total);
}
