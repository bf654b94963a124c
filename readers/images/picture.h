/* An image on its way through the transforms.
 *
 * Turns, crops, flips and a scaling only change a map of each axis. When pixels are first needed,
 * just those that the maps read are decoded, and one pass resamples them. */
#ifndef LK_READERS_IMAGES_PICTURE_H
#define LK_READERS_IMAGES_PICTURE_H

#include "readers/images/decode.h"
#include "readers/images/taps.h"

enum { LK_PICTURE_MAX_PIXELS = 1 << 25 }; /* of what a transform makes */

typedef float lk_pixel __attribute__((vector_size(LK_PIXEL_LANES * sizeof(float))));

typedef struct lk_canvas {
    LK_LIST(lk_pixel) pixels; /* row by row */
    int size[2];
} lk_canvas;

/* Starts zeroed, and keeps its memory from image to image. */
typedef struct lk_picture {
    lk_image_file file;
    bool is_grey;    /* then red, green and blue are equal */
    bool has_levels; /* its values are whole, from 0 to 255, and scaling keeps them so */
    bool is_drawn;   /* the maps lead to `canvas`, and no longer to `file` */
    bool is_transposed, is_scaled;
    lk_axis_map maps[2];
    lk_filter filter;

    lk_canvas canvas, spare;
    lk_pixels decoded;
    lk_taps taps[2];
    LK_LIST(lk_pixel) line;
} lk_picture;

typedef struct lk_border {
    enum { LK_BORDER_CONSTANT, LK_BORDER_EDGE, LK_BORDER_REFLECT } kind;
    float value;
} lk_border;

/* Starts on a file, upright. It borrows the bytes until the picture is drawn. */
lk_status lk_picture_open(lk_picture *picture, const void *bytes, size_t count, bool is_grey);
void lk_picture_free(lk_picture *picture);

static inline int lk_picture_size(const lk_picture *picture, int axis)
{
    return picture->maps[axis].kept.size;
}

static inline float lk_clamp_level(float value)
{
    value = value > 0 ? value : 0;
    return value < 255 ? value : 255;
}

/* The run must lie within the picture. */
void lk_picture_crop(lk_picture *picture, int axis, int start, int size);
void lk_picture_flip(lk_picture *picture, int axis);
lk_status lk_picture_scale(lk_picture *picture, const int64_t size[2], lk_filter filter);
lk_status lk_picture_pad(lk_picture *picture, const int before[2], const int after[2],
                         lk_border border);

/* Brings `canvas` up to date. */
lk_status lk_picture_draw(lk_picture *picture);

#endif
