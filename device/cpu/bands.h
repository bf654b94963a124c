/* float32 convolutions over one or two axes, a band of image rows at a time.
 *
 * A convolution, or its input's gradient, turns one image into another. The weight's gradient
 * correlates the two. All three come down to products whose columns are the channels of the second
 * image. A *method* does those for a *band*: some *strips* of whole rows, which fit the cache, and
 * a *slice* of the columns. This file has what the methods share: cutting the work into tasks,
 * fetching the next band early, and all that is done to a band while it is still in the cache. */
#ifndef LK_DEVICE_CPU_BANDS_H
#define LK_DEVICE_CPU_BANDS_H

#include "device/cpu/cpu.h"

typedef struct lk_image {
    int64_t height, width, channels;
} lk_image;

typedef struct lk_slice {
    int64_t first, width;
} lk_slice;

typedef struct lk_band {
    int64_t first, end; /* strips, counted through all samples */
    lk_slice slice;
    float *panels; /* the slice of the packed weight, or of its gradient */
    bool adds;     /* that gradient has the sums of earlier bands */
    float *from, *to;
    float *const *norm; /* if not NULL, `from` goes through it: see lk_conv_loops */
    lk_lookahead *ahead;
    char *scratch;
} lk_band;

typedef struct lk_band_method {
    void (*pack)(const lk_launch *launch, lk_slice slice, float *panels, void *scratch);
    void (*convolve)(const lk_launch *launch, const lk_band *band);
    void (*correlate)(const lk_launch *launch, const lk_band *band);
    void (*unpack)(const lk_launch *launch, lk_slice slice, float *panels, float *gradient,
                   void *scratch);
} lk_band_method;

/* A method's own struct starts with this. */
typedef struct lk_banded {
    lk_kernel kernel;
    lk_kernel_kind kind;
    lk_sliding conv;
    lk_epilogue epilogue;
    bool rectified, moments, steady_weight, depthwise;
    lk_image from, to; /* for the input's gradient, dy and dx; else x and y */
    int64_t taps, weights;

    /* The method sets these. Strip i of a sample has the rows of `to` from i * to_step, and reads
     * `reach` rows of `from`, from origin + i * from_step. */
    const lk_band_method *method;
    int64_t to_step, from_step, origin, reach;
    int64_t panel_values;
    int64_t strip_work;   /* multiply-adds for each column */
    int64_t least_strips; /* that make it worth a task's while to pack or unpack its slice */
    int64_t strips_per_band;

    int64_t strips_per_sample, strips, ranges, slices, widest_slice;
    bool packs_in_tasks;
    float *kept; /* a steady weight, packed at this revision of the parameters */
    int64_t revision;
} lk_banded;

/* Fills in what follows from the description alone. */
void lk_banded_describe(const lk_kernel_desc *desc, lk_banded *k);
void lk_banded_release(lk_kernel *kernel);

/* How many slices keep each packed one below `bytes`, where a column takes so many values. */
int64_t lk_slice_count(int64_t columns, int64_t column_values, int64_t bytes);

/* Cuts the work, once the method has set all but `strips_per_band`. */
lk_status lk_banded_cut(lk_banded *k, int64_t slice_bytes);

/* Returns the place of so many more bytes in a band's scratch. */
int64_t lk_banded_reserve(lk_banded *k, int64_t bytes);

/* The first pixel of a strip in `to`, counted through all samples. */
int64_t lk_strip_pixel(const lk_banded *k, int64_t strip);

/* A few strips that are left over join the band before them. */
static inline int64_t lk_most_strips(const lk_banded *k)
{
    return lk_min(lk_ceil_div(k->strips, k->ranges), k->strips_per_band + k->strips_per_band / 2);
}

/* A distance for rows of `width` values, in whole panels, that spreads them over a cache's sets. */
static inline int64_t lk_spread_pitch(int64_t width)
{
    int64_t panels = lk_ceil_div(width, LK_CONV_PANEL);
    return (panels + (panels % 4 == 0)) * LK_CONV_PANEL;
}

static inline const lk_conv_loops *lk_conv_loops_of(const lk_launch *launch)
{
    return launch->cpu->loops->conv;
}

/* Serves all that lk_winograd_conv() leaves. */
lk_cpu_kernel_fn lk_direct_conv;

#endif
