/* Windows bitmaps: 1, 4 or 8 bits with a palette, plain or in runs, and 16, 24 or 32 with masks. */
#include "readers/images/codec.h"

#include <string.h>

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40, LONGEST_RUN = 255 };
enum { PLAIN, RUNS_OF_8, RUNS_OF_4, MASKED, MASKED_WITH_ALPHA = 6 };
enum { END_OF_ROW, END_OF_IMAGE, JUMP };

typedef struct bitmap {
    const lk_image_file *file;
    int64_t height, width, row_bytes;
    bool top_first;
    uint32_t start, bits, compression, masks[3];
    uint8_t palette[256][LK_PIXEL_LANES]; /* black where the file has no entry */
} bitmap;

static uint32_t field(const bitmap *b, size_t offset, int bytes)
{
    bool held = offset + (size_t)bytes <= b->file->count;
    return held ? lk_unsigned_at(b->file->bytes + offset, bytes, false) : 0;
}

static bool has_runs(const bitmap *b)
{
    return b->compression == RUNS_OF_8 || b->compression == RUNS_OF_4;
}

static void read_palette(bitmap *b, size_t at, size_t entry_size)
{
    for (size_t i = 0; i < 1U << b->bits && at + entry_size <= b->start; i++, at += entry_size)
        for (size_t c = 0; c < 3; c++)
            b->palette[i][c] = (uint8_t)field(b, at + 2 - c, 1);
}

static lk_status read_masks(bitmap *b)
{
    static const uint32_t of_16[] = {0x7c00, 0x3e0, 0x1f}, of_more[] = {0xff0000, 0xff00, 0xff};
    const uint32_t *usual = b->bits == 16 ? of_16 : of_more;
    for (size_t c = 0; c < 3; c++) {
        b->masks[c] =
            b->compression == PLAIN ? usual[c] : field(b, FILE_HEADER + INFO_HEADER + 4 * c, 4);
        if (!b->masks[c])
            return lk_fail(LK_ERR_DATA, "the BMP image has an empty colour mask");
    }
    return LK_OK;
}

static bool is_known(const bitmap *b)
{
    switch (b->compression) {
    case PLAIN:
        return b->bits == 1 || b->bits == 4 || (b->bits && b->bits % 8 == 0 && b->bits <= 32);
    case RUNS_OF_8:
        return b->bits == 8;
    case RUNS_OF_4:
        return b->bits == 4;
    case MASKED:
    case MASKED_WITH_ALPHA:
        return b->bits == 16 || b->bits == 24 || b->bits == 32;
    default:
        return false;
    }
}

static lk_status read_header(const lk_image_file *file, bitmap *b)
{
    *b = (bitmap){.file = file};
    size_t length = field(b, FILE_HEADER, 4);
    bool core = length == CORE_HEADER;
    b->start = field(b, 10, 4);
    if ((!core && length < INFO_HEADER) || b->start < FILE_HEADER + length ||
        b->start > file->count)
        return lk_fail(LK_ERR_DATA, "the BMP image is truncated or damaged within its header");
    b->width = (int32_t)field(b, 18, core ? 2 : 4);
    b->height = (int32_t)(core ? field(b, 20, 2) : field(b, 22, 4));
    b->top_first = b->height < 0;
    b->height = llabs(b->height);
    b->bits = field(b, core ? 24 : 28, 2);
    b->compression = core ? PLAIN : field(b, 30, 4);
    b->row_bytes = (b->width * b->bits + 31) / 32 * 4;
    if (!is_known(b))
        return lk_fail(LK_ERR_DATA, "BMP images of %u bits with compression %u are not supported",
                       b->bits, b->compression);
    if (b->bits > 8)
        return read_masks(b);
    read_palette(b, FILE_HEADER + length, core ? 3 : 4);
    return LK_OK;
}

static lk_status open_bmp(lk_image_file *file)
{
    bitmap b;
    LK_TRY(read_header(file, &b));
    int64_t per_row = has_runs(&b) ? 2 * (b.width / LONGEST_RUN + 1) : b.row_bytes;
    return lk_image_accept(file, b.height, b.width,
                           lk_size_add(b.start, lk_size_mul(b.height, lk_max(per_row, 0))));
}

/* Rows count in the file's order. */
static uint8_t *row_of(const bitmap *b, const lk_pixels *pixels, int64_t row)
{
    return lk_pixels_row(pixels, (int)(b->top_first ? row : b->height - 1 - row));
}

static void put_indexed(const bitmap *b, const uint8_t *from, size_t index, uint8_t *to)
{
    size_t bit = index * b->bits;
    unsigned entry = (unsigned)from[bit / 8] >> (8 - b->bits - bit % 8) & ((1U << b->bits) - 1);
    memcpy(to, b->palette[entry], LK_PIXEL_LANES);
}

static void put_masked(const bitmap *b, const uint8_t *from, size_t index, uint8_t *to)
{
    uint32_t value = lk_unsigned_at(from + index * (b->bits / 8), (int)b->bits / 8, false);
    for (int c = 0; c < 3; c++) {
        int shift = __builtin_ctz(b->masks[c]);
        uint64_t level = (value & b->masks[c]) >> shift, most = b->masks[c] >> shift;
        to[c] = (uint8_t)(most == 255 ? level : level * 255 / most);
    }
    to[3] = 0;
}

static void read_rows(const bitmap *b, const lk_pixels *pixels)
{
    for (int64_t row = 0; row < b->height; row++) {
        const uint8_t *from = b->file->bytes + b->start + row * b->row_bytes;
        uint8_t *to = row_of(b, pixels, row);
        for (size_t x = 0; x < (size_t)b->width; x++)
            (b->bits > 8 ? put_masked : put_indexed)(b, from, x, to + x * LK_PIXEL_LANES);
    }
}

typedef struct pen {
    const uint8_t *at, *end;
    int64_t row, x;
} pen;

/* Draws `count` pixels from the file, whose indices start again after `period`. */
static void draw(const bitmap *b, const lk_pixels *pixels, pen *p, size_t count, size_t period)
{
    for (size_t i = 0; i < count && p->x < b->width; i++, p->x++)
        put_indexed(b, p->at, i % period, row_of(b, pixels, p->row) + p->x * LK_PIXEL_LANES);
}

/* False at the end of the file. */
static bool follow_command(const bitmap *b, const lk_pixels *pixels, pen *p)
{
    if (p->end - p->at < 2)
        return false;
    size_t repeats = *p->at++, code = *p->at;
    if (repeats)
        draw(b, pixels, p, repeats, 8 / b->bits);
    p->at++;
    if (repeats)
        return true;
    if (code == END_OF_ROW || code == END_OF_IMAGE) {
        p->row = code == END_OF_ROW ? p->row + 1 : b->height;
        p->x = 0;
        return true;
    }
    size_t bytes = code == JUMP ? 2 : (code * b->bits + 15) / 16 * 2;
    if ((size_t)(p->end - p->at) < bytes)
        return false;
    if (code == JUMP) {
        p->x += p->at[0];
        p->row += p->at[1];
    } else {
        draw(b, pixels, p, code, code);
    }
    p->at += bytes;
    return true;
}

/* Pixels that no run reaches take the palette's first colour. */
static lk_status read_runs(const bitmap *b, const lk_pixels *pixels)
{
    for (int64_t i = 0; i < b->height * b->width; i++)
        memcpy(pixels->bytes.items + i * LK_PIXEL_LANES, b->palette[0], LK_PIXEL_LANES);
    pen p = {b->file->bytes + b->start, b->file->bytes + b->file->count};
    while (p.row < b->height)
        if (!follow_command(b, pixels, &p))
            return lk_fail(LK_ERR_DATA, "the BMP image is truncated");
    return LK_OK;
}

static lk_status decode_bmp(const lk_image_file *file, lk_region wanted, lk_pixels *pixels)
{
    (void)wanted;
    bitmap b;
    LK_TRY(read_header(file, &b));
    LK_TRY(lk_pixels_reserve(pixels, lk_whole_image(file)));
    if (has_runs(&b))
        return read_runs(&b, pixels);
    read_rows(&b, pixels);
    return LK_OK;
}

const lk_image_codec lk_bmp_codec = {"BM", open_bmp, decode_bmp};
