/* Image files to pixels. The kind of a file is told by its content, never by its name. */
#ifndef LK_READERS_IMAGES_DECODE_H
#define LK_READERS_IMAGES_DECODE_H

#include "base/memory.h"

#include <stdbool.h>

enum { LK_Y, LK_X }; /* the order of every pair of sizes or positions */

enum {
    LK_IMAGE_MAX_SIDE = 65500,
    LK_IMAGE_MAX_PIXELS = 1 << 27,
    LK_IMAGE_MAX_BYTES = 1 << 29, /* of a file */
    LK_PIXEL_LANES = 4,           /* a pixel is red, green, blue and a lane that means nothing */
};

/* A file whose header has been read and found credible. It borrows its bytes. */
typedef struct lk_image_file {
    const uint8_t *bytes;
    size_t count;
    const struct lk_image_codec *codec;
    int size[2];       /* as stored */
    int orientation;   /* EXIF's, 1 to 8 */
    int max_reduction; /* 1, or up to 8 if it can be decoded at 1/2, 1/4 or 1/8 of its size */
} lk_image_file;

/* Pixels of the stored image, once that is reduced to 1 / `reduction`, rounding up. */
typedef struct lk_region {
    int start[2], size[2];
    int reduction;
} lk_region;

/* Starts zeroed, serves any number of images, and ends with free(bytes.items). */
typedef struct lk_pixels {
    LK_LIST(uint8_t) bytes; /* row by row, LK_PIXEL_LANES a pixel */
    lk_region region;
} lk_pixels;

/* Allocates nothing in proportion to what the header claims. */
lk_status lk_image_open(const void *bytes, size_t count, lk_image_file *file);

/* Decodes at least the region; its pixels do not depend on how much more. */
lk_status lk_image_decode(const lk_image_file *file, lk_region wanted, lk_pixels *pixels);

/* Whether a file's name ends as those of the known kinds do, in any letter case. */
bool lk_has_image_suffix(const char *name);

#endif
