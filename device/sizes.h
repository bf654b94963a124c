/* What follows from a kernel's description about its buffers. */
#ifndef LK_DEVICE_SIZES_H
#define LK_DEVICE_SIZES_H

#include "device/kernel.h"

/* All that device/kernel.h promises. A library is told this, and never an actual address, since its
 * choice of algorithm would follow that. `limit` is the description's `alignment`. */
static inline int64_t lk_buffer_alignment(lk_dtype dtype, int64_t count, int64_t limit)
{
    if (lk_size_mul(count, lk_dtype_size(dtype)) < 2048)
        return lk_dtype_size(dtype);
    return limit ? lk_max(limit, lk_dtype_size(dtype)) : LK_ALIGNMENT;
}

/* The elements of [images, size[0], size[1], depth]. */
static inline int64_t lk_images_count(int64_t images, const int64_t size[2], int64_t depth)
{
    return lk_size_mul(lk_size_mul(images, depth), lk_size_mul(size[0], size[1]));
}

typedef struct lk_sliding_counts {
    int64_t x, weight, y;
} lk_sliding_counts;

static inline lk_sliding_counts lk_sliding_count(const lk_sliding *s)
{
    return (lk_sliding_counts){lk_images_count(s->batch, s->in, s->channels),
                               lk_images_count(s->filters, s->window.size, s->channels),
                               lk_images_count(s->batch, s->out, s->filters)};
}

#endif
