/* JPEG, PNG and BMP files with their EXIF tags, whole, in part, and through the transforms. */
#include "base/hash.h"
#include "base/yaml.h"
#include "readers/images/codec.h"
#include "readers/images/transforms.h"
#include "tests/fuzz/harness/fuzz.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>
#include <png.h>

enum { HEIGHT = 20, WIDTH = 70, MOST_DECODED = 1 << 15, SIDE = 3 };

static const char exif[] = "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0";

static void seed_jpeg(J_COLOR_SPACE space, int components, int sampling, bool progressive)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {jpeg_std_error(&errors)};
    unsigned char *file = NULL, row[WIDTH * 4];
    unsigned long size = 0;
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &file, &size);
    jpeg.image_height = HEIGHT;
    jpeg.image_width = WIDTH;
    jpeg.input_components = components;
    jpeg.in_color_space = space;
    jpeg_set_defaults(&jpeg);
    jpeg.comp_info[0].h_samp_factor = sampling;
    jpeg.optimize_coding = TRUE;
    if (progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, (const JOCTET *)exif, sizeof exif);
    for (size_t y = 0; y < HEIGHT; y++) {
        for (size_t i = 0; i < sizeof row; i++)
            row[i] = (unsigned char)(5 * y + i * (i % 3));
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    fuzz_seed(file, size);
    jpeg_destroy_compress(&jpeg);
    free(file);
}

static void seed_png(png_uint_32 format)
{
    static const uint16_t values[3 * 2 * 4] = {1, 2, 3, 256, 1};
    png_image image = {NULL, PNG_IMAGE_VERSION, 3, 2, format, .colormap_entries = 4};
    unsigned char file[512];
    png_alloc_size_t size = sizeof file;
    fuzz_require(png_image_write_to_memory(&image, file, &size, 0, values, 0, values),
                 "libpng writes a seed");
    fuzz_seed(file, size);
}

/* Of 2 by 4 pixels. After the header come three masks or colours, and then the data. */
static void seed_bmp(uint8_t bits, uint8_t compression, const char data[32])
{
    uint8_t file[66 + 32] = {'B',      'M',         [10] = 66,   [14] = 40,
                             [18] = 4, [22] = 2,    [28] = bits, [30] = compression,
                             [54] = 7, [58] = 0xf8, [63] = 0xff};
    memcpy(file + 66, data, 32);
    fuzz_seed(file, sizeof file);
}

void fuzz_seeds(void)
{
    static const char runs[32] = "\1\1\0\3\1\2\1\0\0\0\0\2\1\0\2\2\0\1";
    static const char nibbles[32] = "\1\1\0\3\x12\x10\0\0\4\x21\0\1";
    seed_jpeg(JCS_RGB, 3, 2, false);
    seed_jpeg(JCS_RGB, 3, 4, false);
    seed_jpeg(JCS_RGB, 3, 2, true);
    seed_jpeg(JCS_GRAYSCALE, 1, 1, false);
    seed_jpeg(JCS_CMYK, 4, 1, false);
    seed_png(PNG_FORMAT_RGBA);
    seed_png(PNG_FORMAT_LINEAR_Y);
    seed_png(PNG_FORMAT_RGB_COLORMAP);
    seed_bmp(1, 0, runs);
    seed_bmp(24, 0, runs);
    seed_bmp(16, 3, runs);
    seed_bmp(8, 1, runs);
    seed_bmp(4, 2, nibbles);
}

static const uint8_t *pixel_at(const lk_pixels *pixels, int y, int x)
{
    return lk_pixels_row(pixels, y - pixels->region.start[LK_Y]) +
           (ptrdiff_t)(x - pixels->region.start[LK_X]) * LK_PIXEL_LANES;
}

static void compare_part(const lk_image_file *file, const lk_pixels *whole, uint64_t bits)
{
    lk_region part = whole->region;
    for (int axis = 0; axis < 2; axis++, bits >>= 24) {
        part.start[axis] = (int)(bits & 0xfff) % part.size[axis];
        part.size[axis] = 1 + (int)(bits >> 12 & 0xfff) % (part.size[axis] - part.start[axis]);
    }
    lk_pixels pixels = {0};
    fuzz_require(lk_image_decode(file, part, &pixels) == LK_OK, "a part of a sound image decodes");
    bool same = true;
    for (int y = part.start[LK_Y]; y < part.start[LK_Y] + part.size[LK_Y]; y++)
        for (int x = part.start[LK_X]; x < part.start[LK_X] + part.size[LK_X]; x++)
            same &= memcmp(pixel_at(&pixels, y, x), pixel_at(whole, y, x), 3) == 0;
    fuzz_require(same, "a part has the pixels of the whole");
    free(pixels.bytes.items);
}

static void transform(const uint8_t *data, size_t size, uint64_t key)
{
    static const char *const lists[] = {
        "[{op: crop, at: random, area: [0.01, 1], aspect: [0.1, 9]}, {op: flip}]",
        "[{op: scale, mode: crop, method: lanczos}, {op: color, saturation: 1, contrast: 1}]",
        "[{op: flip}, {op: scale, mode: pad, fill: reflect, method: cubic, style: opencv}]",
        "[{op: crop, at: ten_views, side: 0.7}, {op: scale, size: 5, method: nearest}, {op: "
        "crop}]"};
    lk_attr *list;
    lk_transforms transforms;
    fuzz_require(
        lk_yaml_parse_value(NULL, lists[key % LK_COUNT(lists)], &list) == LK_OK &&
            lk_transforms_check(list) == LK_OK &&
            lk_transforms_make(&transforms, list, ".", (lk_image_layout){3, {SIDE, SIDE}}) == LK_OK,
        "the transforms are sound");
    lk_picture picture = {0};
    float values[3 * SIDE * SIDE];
    lk_image_draw draw = {key, true, (int)(key / LK_COUNT(lists) % 10)};
    fuzz_require(lk_transforms_apply(&transforms, data, size, draw, &picture, values) == LK_OK,
                 "a sound image can be transformed");
    for (size_t i = 0; i < LK_COUNT(values); i++)
        fuzz_require(fabsf(values[i] - 127.5F) < 127.501F, "values stay between 0 and 255");
    lk_picture_free(&picture);
    lk_transforms_free(&transforms);
    lk_attr_free(list);
}

void fuzz_one(const uint8_t *data, size_t size)
{
    lk_image_file file;
    if (!fuzz_outcome(lk_image_open(data, size, &file)) ||
        (int64_t)file.size[LK_Y] * file.size[LK_X] > MOST_DECODED)
        return;
    uint64_t bits = lk_hash(0, data, size);
    lk_region all = {.reduction = (int)lk_min(1 << (bits >> 62), file.max_reduction)};
    for (int axis = 0; axis < 2; axis++)
        all.size[axis] = (int)lk_ceil_div(file.size[axis], all.reduction);
    lk_pixels whole = {0};
    if (fuzz_outcome(lk_image_decode(&file, all, &whole))) {
        compare_part(&file, &whole, bits);
        transform(data, size, bits);
    }
    free(whole.bytes.items);
}
