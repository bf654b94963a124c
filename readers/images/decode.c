#include "base/file.h"
#include "base/text.h"
#include "readers/images/codec.h"

#include <string.h>

static bool holds(const lk_image_file *file, size_t offset, const char *magic)
{
    size_t length = strlen(magic);
    return file->count >= offset + length && memcmp(file->bytes + offset, magic, length) == 0;
}

static lk_status refuse_unknown(const lk_image_file *file)
{
    static const struct {
        size_t offset;
        const char *magic, *name;
    } others[] = {
        {0, "GIF8", "a GIF image"}, {8, "WEBP", "a WebP image"},
        {0, "II*", "a TIFF image"}, {4, "ftyp", "a HEIF or AVIF image"},
        {0, "<", "HTML or XML"},    {0, "version https://git-lfs", "a pointer of Git LFS"}};
    if (!file->count)
        return lk_fail(LK_ERR_DATA, "the image's file is empty");
    for (size_t i = 0; i < LK_COUNT(others); i++)
        if (holds(file, others[i].offset, others[i].magic))
            return lk_fail(LK_ERR_DATA, "it is %s, and not JPEG, PNG or BMP", others[i].name);
    return lk_fail(LK_ERR_DATA, "it is not a JPEG, PNG or BMP image");
}

lk_status lk_image_open(const void *bytes, size_t count, lk_image_file *file)
{
    static const lk_image_codec *const codecs[] = {&lk_jpeg_codec, &lk_png_codec, &lk_bmp_codec};
    *file = (lk_image_file){.bytes = bytes, .count = count, .orientation = 1, .max_reduction = 1};
    for (size_t i = 0; i < LK_COUNT(codecs); i++) {
        file->codec = codecs[i];
        if (holds(file, 0, file->codec->magic))
            return file->codec->open(file);
    }
    return refuse_unknown(file);
}

lk_status lk_image_decode(const lk_image_file *file, lk_region wanted, lk_pixels *pixels)
{
    return file->codec->decode(file, wanted, pixels);
}

lk_status lk_image_accept(lk_image_file *file, int64_t height, int64_t width, int64_t least_bytes)
{
    if (height < 1 || width < 1 || lk_max(height, width) > LK_IMAGE_MAX_SIDE ||
        height * width > LK_IMAGE_MAX_PIXELS)
        return lk_fail(LK_ERR_DATA,
                       "it is %lld pixels high and %lld wide; the limits are 1 to %s a side, and "
                       "%s in all",
                       (long long)height, (long long)width, lk_count_text(LK_IMAGE_MAX_SIDE).text,
                       lk_count_text(LK_IMAGE_MAX_PIXELS).text);
    if (least_bytes > (int64_t)file->count)
        return lk_fail(LK_ERR_DATA,
                       "it is truncated or damaged: its header claims %lld by %lld pixels, which "
                       "%zu bytes cannot hold",
                       (long long)height, (long long)width, file->count);
    file->size[LK_Y] = (int)height;
    file->size[LK_X] = (int)width;
    return LK_OK;
}

lk_status lk_pixels_reserve(lk_pixels *pixels, lk_region region)
{
    pixels->region = region;
    return LK_RESERVE(pixels->bytes,
                      (size_t)region.size[LK_Y] * (size_t)region.size[LK_X] * LK_PIXEL_LANES);
}

bool lk_has_image_suffix(const char *name)
{
    static const char *const suffixes[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp"};
    for (size_t i = 0; i < LK_COUNT(suffixes); i++)
        if (lk_ends_in(name, suffixes[i]))
            return true;
    return false;
}
