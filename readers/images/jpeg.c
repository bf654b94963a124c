/* JPEG, by libjpeg-turbo, which can leave out the rows and columns that a crop does not need. */
#include "readers/images/codec.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jerror.h>
#include <jpeglib.h>

enum {
    MAX_SCANS = 100, /* each is a pass over the whole image, and may take only a few bytes */
    EDGE = 4,        /* colour is interpolated from neighbours, so a cut spoils so many pixels */
};

typedef struct decoder {
    struct jpeg_decompress_struct jpeg; /* first, so that callbacks find the rest */
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    lk_status status;
} decoder;

static _Noreturn void escape(j_common_ptr jpeg, lk_status status)
{
    decoder *d = (decoder *)jpeg;
    d->status = status;
    longjmp(d->escape, 1);
}

static void on_error(j_common_ptr jpeg)
{
    char text[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, text);
    if (jpeg->err->msg_code == JERR_OUT_OF_MEMORY)
        escape(jpeg, lk_fail(LK_ERR_NOMEM, "decoding a JPEG image: %s", text));
    if (jpeg->err->msg_code == JWRN_JPEG_EOF)
        escape(jpeg, lk_fail(LK_ERR_DATA, "the JPEG image is truncated"));
    escape(jpeg, lk_fail(LK_ERR_DATA, "cannot decode the JPEG image: %s", text));
}

/* After most warnings the library would make pixels up. Cameras commonly earn the harmless ones. */
static void on_message(j_common_ptr jpeg, int level)
{
    int code = jpeg->err->msg_code;
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg)
{
    if (((decoder *)jpeg)->jpeg.input_scan_number > MAX_SCANS)
        escape(jpeg, lk_fail(LK_ERR_DATA, "the JPEG image has over %d scans", MAX_SCANS));
}

/* Reads the header, and goes on with `work`. */
static lk_status run(decoder *d, const lk_image_file *file,
                     lk_status (*work)(j_decompress_ptr jpeg, void *task), void *task)
{
    d->jpeg.err = jpeg_std_error(&d->errors);
    d->errors.error_exit = on_error;
    d->errors.emit_message = on_message;
    d->progress.progress_monitor = on_progress;
    if (setjmp(d->escape) == 0) {
        jpeg_create_decompress(&d->jpeg);
        d->jpeg.progress = &d->progress;
        jpeg_mem_src(&d->jpeg, file->bytes, file->count);
        jpeg_save_markers(&d->jpeg, JPEG_APP0 + 1, 0xffff);
        jpeg_read_header(&d->jpeg, TRUE);
        d->status = work(&d->jpeg, task);
    }
    jpeg_destroy_decompress(&d->jpeg);
    return d->status;
}

static lk_status describe(j_decompress_ptr jpeg, void *task)
{
    static const char exif[] = "Exif\0";
    lk_image_file *file = task;
    for (jpeg_saved_marker_ptr marker = jpeg->marker_list; marker; marker = marker->next) {
        if (marker->data_length >= sizeof exif && memcmp(marker->data, exif, sizeof exif) == 0) {
            file->orientation =
                lk_exif_orientation(marker->data + sizeof exif, marker->data_length - sizeof exif);
            break;
        }
    }
    int64_t blocks = 0; /* each takes a bit at least */
    for (int i = 0; i < jpeg->num_components; i++)
        blocks += (int64_t)jpeg->comp_info[i].width_in_blocks * jpeg->comp_info[i].height_in_blocks;
    file->max_reduction = 8;
    return lk_image_accept(file, jpeg->image_height, jpeg->image_width, blocks / 8);
}

static lk_status open_jpeg(lk_image_file *file)
{
    return run(&(decoder){0}, file, describe, file);
}

/* Adobe's convention, which all such files follow, stores 255 for no ink. */
static void inks_to_light(uint8_t *pixel, size_t count)
{
    for (; count--; pixel += LK_PIXEL_LANES)
        for (int c = 0; c < 3; c++)
            pixel[c] = (uint8_t)((pixel[c] * pixel[3] + 127) / 255);
}

/* Rows below a crop are not read. So that truncation is a fault whatever the crop, a file that
 * does not end in the closing marker is read to its last row. */
static void check_rest(j_decompress_ptr jpeg, const lk_image_file *file)
{
    JDIMENSION left = jpeg->output_height - jpeg->output_scanline;
    if (!left || memcmp(file->bytes + file->count - 2, "\xff\xd9", 2) == 0)
        return;
    JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE,
                                             jpeg->output_width * LK_PIXEL_LANES, 1);
    while (left--)
        jpeg_read_scanlines(jpeg, row, 1);
}

typedef struct request {
    const lk_image_file *file;
    lk_region region;
    lk_pixels *pixels;
} request;

static void narrow(j_decompress_ptr jpeg, lk_region *region)
{
    /* Smoothing, which serves progressive files that lack some scans, looks two blocks away. */
    int edge = jpeg->progressive_mode ? 4 * DCTSIZE + EDGE : EDGE;
    /* With such rare sampling, libjpeg-turbo 2.1 crops a reduced image wrongly. */
    if (jpeg->max_h_samp_factor > 2 || jpeg->max_v_samp_factor > 2)
        edge = LK_IMAGE_MAX_SIDE;
    JDIMENSION start = (JDIMENSION)lk_max(region->start[LK_X] - edge, 0);
    JDIMENSION end =
        (JDIMENSION)lk_min(region->start[LK_X] + region->size[LK_X] + edge, jpeg->output_width);
    JDIMENSION width = end - start;
    jpeg_crop_scanline(jpeg, &start, &width);
    region->start[LK_X] = (int)start;
    region->size[LK_X] = (int)width;
}

static lk_status read_region(j_decompress_ptr jpeg, void *task)
{
    request *r = task;
    bool inks = jpeg->out_color_space == JCS_CMYK;
    if (!inks)
        jpeg->out_color_space = JCS_EXT_RGBA;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)r->region.reduction;
    jpeg_start_decompress(jpeg);
    narrow(jpeg, &r->region);
    LK_TRY(lk_pixels_reserve(r->pixels, r->region));
    if (r->region.start[LK_Y])
        jpeg_skip_scanlines(jpeg, (JDIMENSION)r->region.start[LK_Y]);
    for (int y = 0; y < r->region.size[LK_Y]; y++) {
        JSAMPROW row = lk_pixels_row(r->pixels, y);
        if (jpeg_read_scanlines(jpeg, &row, 1) != 1)
            return lk_fail(LK_ERR_DATA, "the JPEG image is truncated");
        if (inks)
            inks_to_light(row, jpeg->output_width);
    }
    check_rest(jpeg, r->file);
    return LK_OK;
}

static lk_status decode_jpeg(const lk_image_file *file, lk_region wanted, lk_pixels *pixels)
{
    return run(&(decoder){0}, file, read_region, &(request){file, wanted, pixels});
}

const lk_image_codec lk_jpeg_codec = {"\xff\xd8\xff", open_jpeg, decode_jpeg};
