/* Which taps of a window lie inside the image, along one axis. */
#ifndef LK_DEVICE_CPU_REACH_H
#define LK_DEVICE_CPU_REACH_H

#include "device/kernel.h"

typedef struct lk_reach {
    int64_t origin;     /* where the window starts in the image; negative in the padding */
    int64_t first, end; /* if there are none, `end` may be less than `first` */
} lk_reach;

static inline lk_reach lk_reach_of(const lk_sliding *s, int axis, int64_t position)
{
    int64_t origin = position * s->window.stride[axis] - s->window.pad_before[axis];
    int64_t first = lk_max(0, -origin), end = lk_max(0, s->in[axis] - origin);
    if (s->window.dilation[axis] > 1) {
        first = lk_ceil_div(first, s->window.dilation[axis]);
        end = lk_ceil_div(end, s->window.dilation[axis]);
    }
    return (lk_reach){origin, first, lk_min(s->window.size[axis], end)};
}

#endif
