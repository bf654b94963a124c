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

static inline int64_t lk_cell_count(const int64_t size[LK_WINDOW_AXES])
{
    return lk_size_mul(lk_size_mul(size[0], size[1]), size[2]);
}

/* The elements of [images, size..., depth]. */
static inline int64_t lk_images_count(int64_t images, const int64_t size[LK_WINDOW_AXES],
                                      int64_t depth)
{
    return lk_size_mul(lk_size_mul(images, depth), lk_cell_count(size));
}

typedef struct lk_sliding_counts {
    int64_t x, weight, y;
} lk_sliding_counts;

static inline lk_sliding_counts lk_sliding_count(const lk_sliding *s)
{
    return (lk_sliding_counts){lk_images_count(s->batch, s->in, s->channels),
                               lk_images_count(s->filters, s->window.size, s->channels / s->groups),
                               lk_images_count(s->batch, s->out, s->filters)};
}

/* The first axis that a library is told of: its 2-D code serves whatever has no depth. */
static inline int lk_first_real_axis(const lk_sliding *s)
{
    return s->in[0] == 1 && s->out[0] == 1 && s->window.size[0] == 1 && !s->window.pad_before[0];
}

/* A convolution in float32 over at most two axes, with no dilation and a modest stride, and with
 * one group or a filter for each channel. */
static inline bool lk_is_common_conv(const lk_kernel_desc *desc)
{
    const lk_sliding *s = &desc->sliding;
    return desc->dtype == LK_FLOAT32 && lk_first_real_axis(s) && s->window.dilation[1] == 1 &&
           s->window.dilation[2] == 1 && lk_max(s->window.stride[1], s->window.stride[2]) <= 32 &&
           (s->groups == 1 || (s->groups == s->channels && s->groups == s->filters));
}

/* Libraries take no negative padding. */
static inline bool lk_skips_cells(const lk_window *window)
{
    return window->pad_before[0] < 0 || window->pad_before[1] < 0 || window->pad_before[2] < 0;
}

static inline bool lk_pool_has_winners(lk_kernel_kind kind)
{
    return kind != LK_KERNEL_SUM_POOL && kind != LK_KERNEL_SUM_POOL_GRAD;
}

/* Where a call of a pooling kernel has each buffer. It writes the later of x and y. */
typedef struct lk_pool_buffers {
    int x, y, winners;
} lk_pool_buffers;

static inline lk_pool_buffers lk_pool_buffers_of(lk_kernel_kind kind)
{
    switch (kind) {
    case LK_KERNEL_MAX_POOL:
    case LK_KERNEL_SUM_POOL:
        return (lk_pool_buffers){0, 1, 2};
    case LK_KERNEL_SUM_POOL_GRAD:
        return (lk_pool_buffers){1, 0, 2};
    case LK_KERNEL_UNPOOL_GRAD:
        return (lk_pool_buffers){0, 2, 1};
    default:
        return (lk_pool_buffers){2, 0, 1};
    }
}

#endif
