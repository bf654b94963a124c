/* What each kind of image file provides, and what they share. */
#ifndef LK_READERS_IMAGES_CODEC_H
#define LK_READERS_IMAGES_CODEC_H

#include "readers/images/decode.h"

typedef struct lk_image_codec {
    const char *magic;
    lk_status (*open)(lk_image_file *file);
    lk_status (*decode)(const lk_image_file *file, lk_region wanted, lk_pixels *pixels);
} lk_image_codec;

extern const lk_image_codec lk_jpeg_codec, lk_png_codec, lk_bmp_codec;

/* Takes a header's sizes, unless they pass the limits, or the file is shorter than the least
 * that such an image could take. */
lk_status lk_image_accept(lk_image_file *file, int64_t height, int64_t width, int64_t least_bytes);

lk_status lk_pixels_reserve(lk_pixels *pixels, lk_region region);

static inline lk_region lk_whole_image(const lk_image_file *file)
{
    return (lk_region){.size = {file->size[LK_Y], file->size[LK_X]}, .reduction = 1};
}

/* `y` counts from the start of the region. */
static inline uint8_t *lk_pixels_row(const lk_pixels *pixels, int y)
{
    return pixels->bytes.items + (size_t)y * (size_t)pixels->region.size[LK_X] * LK_PIXEL_LANES;
}

static inline uint32_t lk_unsigned_at(const uint8_t *at, int bytes, bool big_endian)
{
    uint32_t value = 0;
    for (int i = 0; i < bytes; i++)
        value = value << 8 | at[big_endian ? i : bytes - 1 - i];
    return value;
}

/* The orientation in a block of EXIF tags; 1 if it has none that makes sense. */
int lk_exif_orientation(const uint8_t *tiff, size_t count);

#endif
