/* Named tensors in one flat buffer. Parameters, their gradients and a learner's state share it. */
#ifndef LK_LEARNERS_FLAT_H
#define LK_LEARNERS_FLAT_H

#include "device/value.h"

/* Tensors, buckets and stripes start at multiples of this, so no span of values is ever divided
 * between two ranks or shared by two tensors. The padding holds zeros. */
enum { LK_SPAN = 512 };

typedef struct lk_range {
    int64_t first, end;
} lk_range;

static inline int64_t lk_range_size(lk_range range)
{
    return lk_max(0, range.end - range.first);
}

static inline lk_range lk_overlap(lk_range a, lk_range b)
{
    return (lk_range){lk_max(a.first, b.first), lk_min(a.end, b.end)};
}

typedef struct lk_flat_tensor {
    const char *name;
    lk_shape shape;
    lk_range range; /* without its padding */
} lk_flat_tensor;

typedef struct lk_flat {
    lk_dtype dtype;
    LK_LIST(lk_flat_tensor) tensors;
    int64_t count; /* with all padding */
} lk_flat;

static inline int64_t lk_flat_bytes(const lk_flat *flat)
{
    return lk_size_mul(flat->count, lk_dtype_size(flat->dtype));
}

static inline lk_status lk_flat_add(lk_flat *flat, const char *name, const lk_shape *shape)
{
    lk_range range = {flat->count, lk_size_add(flat->count, lk_shape_count(shape))};
    flat->count = lk_round_up(range.end, LK_SPAN);
    return LK_PUSH(flat->tensors, (lk_flat_tensor){name, *shape, range});
}

#endif
