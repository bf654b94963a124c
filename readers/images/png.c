/* PNG, by libpng. Values are taken as stored: no gamma, no alpha, and the high byte of 16 bits. */
#include "readers/images/codec.h"

#include <png.h>
#include <string.h>

enum { BEST_DEFLATION = 1032 };

typedef struct decoder {
    lk_image_file file;
    size_t at;
    lk_pixels *pixels; /* NULL if only the header is wanted */
    png_structp png;
    png_infop info;
    lk_status status;
} decoder;

static void on_error(png_structp png, png_const_charp text)
{
    decoder *d = png_get_error_ptr(png);
    d->status = lk_fail(LK_ERR_DATA, "cannot decode the PNG image: %s", text);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp text)
{
    (void)png, (void)text;
}

static void on_read(png_structp png, png_bytep to, size_t count)
{
    decoder *d = png_get_io_ptr(png);
    if (count > d->file.count - d->at)
        png_error(png, "it is truncated");
    memcpy(to, d->file.bytes + d->at, count);
    d->at += count;
}

static lk_status describe(decoder *d)
{
    png_bytep exif;
    png_uint_32 count;
    if (png_get_eXIf_1(d->png, d->info, &count, &exif))
        d->file.orientation = lk_exif_orientation(exif, count);
    int64_t height = png_get_image_height(d->png, d->info);
    int64_t plain = lk_size_mul(height, (int64_t)png_get_rowbytes(d->png, d->info));
    return lk_image_accept(&d->file, height, png_get_image_width(d->png, d->info),
                           plain / BEST_DEFLATION);
}

static lk_status read_rows(decoder *d)
{
    png_set_expand(d->png);
    png_set_strip_16(d->png);
    png_set_gray_to_rgb(d->png);
    png_set_filler(d->png, 0xff, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);
    LK_TRY(lk_pixels_reserve(d->pixels, lk_whole_image(&d->file)));
    for (int pass = 0; pass < passes; pass++)
        for (int y = 0; y < d->file.size[LK_Y]; y++)
            png_read_row(d->png, lk_pixels_row(d->pixels, y), NULL);
    return LK_OK;
}

/* libpng allocates what a chunk claims before it reads it. */
static void read_header(decoder *d)
{
    png_set_read_fn(d->png, d, on_read);
    png_set_chunk_malloc_max(d->png, d->file.count);
    png_set_keep_unknown_chunks(d->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_keep_unknown_chunks(d->png, PNG_HANDLE_CHUNK_AS_DEFAULT, (png_const_bytep) "eXIf", 1);
    png_read_info(d->png, d->info);
}

static lk_status run(decoder *d)
{
    d->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, d, on_error, on_warning);
    d->info = png_create_info_struct(d->png);
    if (!d->info) {
        d->status = lk_fail(LK_ERR_NOMEM, "there is no memory to decode a PNG image");
    } else if (setjmp(png_jmpbuf(d->png)) == 0) {
        read_header(d);
        d->status = d->pixels ? read_rows(d) : describe(d);
    }
    png_destroy_read_struct(&d->png, &d->info, NULL);
    return d->status;
}

static lk_status open_png(lk_image_file *file)
{
    decoder d = {.file = *file};
    LK_TRY(run(&d));
    *file = d.file;
    return LK_OK;
}

static lk_status decode_png(const lk_image_file *file, lk_region wanted, lk_pixels *pixels)
{
    (void)wanted;
    return run(&(decoder){.file = *file, .pixels = pixels});
}

const lk_image_codec lk_png_codec = {"\x89PNG", open_png, decode_png};
