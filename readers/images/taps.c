#include "readers/images/taps.h"

#include <math.h>
#include <string.h>

static double radius_of(lk_filter filter)
{
    return filter.method == LK_LANCZOS ? 3 + filter.as_opencv : (int)filter.method;
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double curve(lk_filter filter, double distance)
{
    double x = fabs(distance), radius = radius_of(filter), a = filter.as_opencv ? -0.75 : -0.5;
    if (x >= radius)
        return 0;
    if (filter.method == LK_LINEAR)
        return 1 - x;
    if (filter.method == LK_CUBIC)
        return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * a;
    return sinc(x) * sinc(x / radius);
}

static int along(lk_run run, int64_t index)
{
    return run.start + (int)(run.reversed ? run.size - 1 - index : index);
}

static lk_status reserve(lk_taps *taps, int pixels, size_t stride)
{
    taps->stride = stride;
    taps->count = 1;
    taps->start = INT32_MAX;
    taps->end = 0;
    LK_TRY(LK_RESERVE(taps->first, (size_t)pixels));
    LK_TRY(LK_RESERVE(taps->weights, (size_t)pixels * stride));
    memset(taps->weights.items, 0, (size_t)pixels * stride * sizeof(float));
    return LK_OK;
}

static float *place(lk_taps *taps, int pixel, int first, int end)
{
    taps->first.items[pixel] = first;
    taps->start = (int)lk_min(taps->start, first);
    taps->end = (int)lk_max(taps->end, end);
    taps->count = (int)lk_max(taps->count, end - first);
    return taps->weights.items + (size_t)pixel * taps->stride;
}

static lk_status make_nearest(lk_taps *taps, const lk_axis_map *map, bool as_opencv)
{
    LK_TRY(reserve(taps, map->kept.size, 1));
    for (int i = 0; i < map->kept.size; i++) {
        int64_t halves = 2 * (int64_t)along(map->kept, i) + !as_opencv;
        int first = along(map->source, halves * map->source.size / (2 * (int64_t)map->scaled));
        *place(taps, i, first, first + 1) = 1;
    }
    return LK_OK;
}

typedef struct sampler {
    lk_filter filter;
    double width, radius;
    int start, end; /* of the source */
} sampler;

/* Beyond the source's ends, OpenCV repeats the border, and Pillow has nothing. */
static void weigh(lk_taps *taps, int pixel, const sampler *s, double center)
{
    int from = (int)floor(center - s->radius + 0.5), to = (int)floor(center + s->radius + 0.5);
    int first = (int)lk_max(from, s->start), end = (int)lk_min(to, s->end);
    float *weights = place(taps, pixel, first, end);
    if (!s->filter.as_opencv)
        from = first, to = end;
    double sum = 0;
    for (int x = from; x < to; x++) {
        double weight = curve(s->filter, (x + 0.5 - center) / s->width);
        weights[lk_min(lk_max(x, first), end - 1) - first] += (float)weight;
        sum += weight;
    }
    for (int k = 0; k < end - first; k++)
        weights[k] = (float)(weights[k] / sum);
}

/* Loops run best with one count of taps, which then must not reach past the end. */
static void even_out(lk_taps *taps, int pixels)
{
    for (int i = 0; i < pixels; i++) {
        int excess = taps->first.items[i] + taps->count - taps->end;
        if (excess <= 0)
            continue;
        float *weights = taps->weights.items + (size_t)i * taps->stride;
        memmove(weights + excess, weights, (size_t)(taps->count - excess) * sizeof(float));
        memset(weights, 0, (size_t)excess * sizeof(float));
        taps->first.items[i] -= excess;
    }
}

lk_status lk_taps_make(lk_taps *taps, const lk_axis_map *map, lk_filter filter, int reduction)
{
    if (filter.method == LK_NEAREST || map->source.size == map->scaled)
        return make_nearest(taps, map, filter.as_opencv);
    lk_run source = map->source;
    double ratio = (double)source.size / map->scaled;
    sampler s = {filter, filter.as_opencv ? 1 : fmax(ratio / reduction, 1),
                 .start = source.start / reduction,
                 .end = (int)lk_ceil_div(source.start + source.size, reduction)};
    s.radius = radius_of(filter) * s.width;
    LK_TRY(reserve(taps, map->kept.size, (size_t)(2 * s.radius) + 2));
    for (int i = 0; i < map->kept.size; i++) {
        double offset = (along(map->kept, i) + 0.5) * ratio;
        double center = source.start + (source.reversed ? source.size - offset : offset);
        weigh(taps, i, &s, center / reduction);
    }
    even_out(taps, map->kept.size);
    return LK_OK;
}

void lk_taps_free(lk_taps *taps)
{
    free(taps->first.items);
    free(taps->weights.items);
}
