/* Resampling along one axis: which pixels each new one adds up, and their weights. */
#ifndef LK_READERS_IMAGES_TAPS_H
#define LK_READERS_IMAGES_TAPS_H

#include "base/memory.h"

#include <stdbool.h>

typedef struct lk_filter {
    enum { LK_NEAREST, LK_LINEAR, LK_CUBIC, LK_LANCZOS } method;
    /* Pillow widens a filter as it shrinks an image. OpenCV does not, and has other curves. */
    bool as_opencv;
    bool drafts; /* a JPEG image may first be reduced as it is decoded */
} lk_filter;

/* A run of pixels, which may be read from its end. */
typedef struct lk_run {
    int start, size;
    bool reversed;
} lk_run;

/* A run of the source is scaled to a size, of which a run is kept. */
typedef struct lk_axis_map {
    lk_run source;
    int scaled;
    lk_run kept;
} lk_axis_map;

/* Starts zeroed, and may be made again. */
typedef struct lk_taps {
    int start, end;         /* of the pixels that any tap reads */
    int count;              /* the same for every new pixel; some may weigh 0 */
    LK_LIST(int) first;     /* by new pixel */
    LK_LIST(float) weights; /* by new pixel, `stride` apart */
    size_t stride;
} lk_taps;

/* The taps read a source that has been reduced to 1 / `reduction` of the map's. */
lk_status lk_taps_make(lk_taps *taps, const lk_axis_map *map, lk_filter filter, int reduction);
void lk_taps_free(lk_taps *taps);

#endif
