#include "readers/images/picture.h"

#include "base/text.h"

#include <string.h>

/* A reduced image keeps so many pixels for each new one, along both axes. */
enum { DRAFT_GAP = 2 };

static lk_axis_map whole(int size, bool reversed)
{
    return (lk_axis_map){{0, size, reversed}, size, {0, size, false}};
}

lk_status lk_picture_open(lk_picture *picture, const void *bytes, size_t count, bool is_grey)
{
    static const bool reversed[9][2] = {
        [2] = {0, 1}, [3] = {1, 1}, [4] = {1, 0}, [6] = {0, 1}, [7] = {1, 1}, [8] = {1, 0}};
    LK_TRY(lk_image_open(bytes, count, &picture->file));
    picture->is_grey = is_grey;
    picture->has_levels = true;
    picture->is_drawn = picture->is_scaled = false;
    picture->is_transposed = picture->file.orientation > 4;
    for (int axis = 0; axis < 2; axis++)
        picture->maps[axis] = whole(picture->file.size[axis ^ picture->is_transposed],
                                    reversed[picture->file.orientation][axis]);
    return LK_OK;
}

void lk_picture_free(lk_picture *picture)
{
    free(picture->canvas.pixels.items);
    free(picture->spare.pixels.items);
    free(picture->decoded.bytes.items);
    free(picture->line.items);
    for (int axis = 0; axis < 2; axis++)
        lk_taps_free(&picture->taps[axis]);
}

void lk_picture_crop(lk_picture *picture, int axis, int start, int size)
{
    lk_axis_map *map = &picture->maps[axis];
    lk_run *run = picture->is_scaled ? &map->kept : &map->source;
    run->start += run->reversed ? run->size - start - size : start;
    run->size = size;
    if (!picture->is_scaled)
        map->scaled = map->kept.size = size;
}

void lk_picture_flip(lk_picture *picture, int axis)
{
    lk_axis_map *map = &picture->maps[axis];
    lk_run *run = picture->is_scaled ? &map->kept : &map->source;
    run->reversed = !run->reversed;
}

static lk_status check_size(int64_t height, int64_t width)
{
    if (lk_size_mul(height, width) <= LK_PICTURE_MAX_PIXELS)
        return LK_OK;
    return lk_fail(LK_ERR_DATA,
                   "a transform would make %lld by %lld pixels of it, and the limit is %s in all",
                   (long long)height, (long long)width, lk_count_text(LK_PICTURE_MAX_PIXELS).text);
}

lk_status lk_picture_scale(lk_picture *picture, const int64_t size[2], lk_filter filter)
{
    if (size[LK_Y] == lk_picture_size(picture, LK_Y) &&
        size[LK_X] == lk_picture_size(picture, LK_X))
        return LK_OK;
    LK_TRY(check_size(size[LK_Y], size[LK_X]));
    if (picture->is_scaled)
        LK_TRY(lk_picture_draw(picture));
    picture->is_scaled = true;
    picture->filter = filter;
    for (int axis = 0; axis < 2; axis++)
        picture->maps[axis].scaled = picture->maps[axis].kept.size = (int)size[axis];
    return LK_OK;
}

static lk_status prepare_spare(lk_picture *picture, int64_t height, int64_t width)
{
    LK_TRY(check_size(height, width));
    picture->spare.size[LK_Y] = (int)height;
    picture->spare.size[LK_X] = (int)width;
    return LK_RESERVE(picture->spare.pixels, (size_t)(height * width));
}

static void adopt_spare(lk_picture *picture)
{
    lk_canvas drawn = picture->spare;
    picture->spare = picture->canvas;
    picture->canvas = drawn;
    picture->is_drawn = true;
    picture->is_transposed = picture->is_scaled = false;
    for (int axis = 0; axis < 2; axis++)
        picture->maps[axis] = whole(drawn.size[axis], false);
}

static int choose_reduction(const lk_picture *picture)
{
    lk_filter filter = picture->filter;
    if (picture->is_drawn || !picture->is_scaled || !filter.drafts || filter.as_opencv ||
        filter.method == LK_NEAREST)
        return 1;
    int reduction = picture->file.max_reduction;
    for (const lk_axis_map *map = picture->maps; map < picture->maps + 2; map++)
        while (reduction > 1 && map->source.size / reduction < DRAFT_GAP * map->scaled)
            reduction /= 2;
    return reduction;
}

/* The luma of ITU-R BT.601, in 16 bits. */
static void make_grey(lk_pixels *decoded)
{
    size_t count = (size_t)decoded->region.size[LK_Y] * (size_t)decoded->region.size[LK_X];
    for (uint8_t *p = decoded->bytes.items; count--; p += LK_PIXEL_LANES)
        p[0] = p[1] = p[2] = (uint8_t)((p[0] * 19595 + p[1] * 38470 + p[2] * 7471 + 32768) >> 16);
}

static lk_status decode(lk_picture *picture, int reduction)
{
    lk_region region = {.reduction = reduction};
    for (int axis = 0; axis < 2; axis++) {
        region.start[axis] = picture->taps[axis].start;
        region.size[axis] = picture->taps[axis].end - picture->taps[axis].start;
    }
    LK_TRY(lk_image_decode(&picture->file, region, &picture->decoded));
    if (picture->is_grey)
        make_grey(&picture->decoded);
    return LK_OK;
}

static void add_bytes(float *restrict sums, const uint8_t *restrict row, float weight, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += weight * (float)row[i];
}

static void add_pixels(lk_pixel *sums, const lk_pixel *row, float weight, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] += weight * row[i];
}

/* Into `line`, for the columns that the other axis reads. */
static void blend_rows(lk_picture *picture, int y)
{
    const lk_taps *down = &picture->taps[LK_Y], *across = &picture->taps[LK_X];
    const lk_region *region = &picture->decoded.region;
    size_t count = (size_t)(across->end - across->start);
    memset(picture->line.items, 0, count * sizeof(lk_pixel));
    for (int k = 0; k < down->count; k++) {
        float weight = down->weights.items[(size_t)y * down->stride + (size_t)k];
        int64_t row = down->first.items[y] + k;
        if (weight == 0)
            continue;
        if (picture->is_drawn) {
            int64_t at = row * picture->canvas.size[LK_X] + across->start;
            add_pixels(picture->line.items, picture->canvas.pixels.items + at, weight, count);
        } else {
            int64_t at = (row - region->start[LK_Y]) * region->size[LK_X] + across->start -
                         region->start[LK_X];
            add_bytes((float *)picture->line.items,
                      picture->decoded.bytes.items + at * LK_PIXEL_LANES, weight,
                      count * LK_PIXEL_LANES);
        }
    }
}

static inline void blend_columns_of(int count, const lk_taps *across, const lk_pixel *line,
                                    int width, lk_pixel *restrict out, int64_t step)
{
    const float *weights = across->weights.items;
    for (int x = 0; x < width; x++, weights += across->stride) {
        const lk_pixel *from = line + (across->first.items[x] - across->start);
        lk_pixel sum = weights[0] * from[0];
        for (int k = 1; k < count; k++)
            sum += weights[k] * from[k];
        out[x * step] = sum;
    }
}

/* The usual counts get loops of their own, unrolled. */
static void blend_columns(const lk_taps *across, const lk_pixel *line, int width, lk_pixel *out,
                          int64_t step)
{
    if (across->count == 2)
        blend_columns_of(2, across, line, width, out, step);
    else if (across->count == 3)
        blend_columns_of(3, across, line, width, out, step);
    else if (across->count == 4)
        blend_columns_of(4, across, line, width, out, step);
    else
        blend_columns_of(across->count, across, line, width, out, step);
}

static void round_to_levels(lk_canvas *canvas)
{
    const float no_fraction = 0x1p23F;
    float *values = (float *)canvas->pixels.items;
    size_t count = (size_t)canvas->size[LK_Y] * (size_t)canvas->size[LK_X] * LK_PIXEL_LANES;
    for (size_t i = 0; i < count; i++)
        values[i] = lk_clamp_level(values[i]) + no_fraction - no_fraction;
}

static bool is_up_to_date(const lk_picture *picture)
{
    bool same = picture->is_drawn && !picture->is_scaled;
    for (int axis = 0; axis < 2; axis++)
        same = same && !picture->maps[axis].source.reversed &&
               picture->maps[axis].source.size == picture->canvas.size[axis];
    return same;
}

lk_status lk_picture_draw(lk_picture *picture)
{
    if (is_up_to_date(picture))
        return LK_OK;
    int64_t width = lk_picture_size(picture, LK_X);
    LK_TRY(prepare_spare(picture, lk_picture_size(picture, LK_Y), width));

    /* From here on, the axes are the source's. */
    int reduction = choose_reduction(picture), size[2];
    int64_t steps[2];
    for (int axis = 0; axis < 2; axis++) {
        int upright = axis ^ picture->is_transposed;
        size[axis] = lk_picture_size(picture, upright);
        steps[axis] = upright == LK_Y ? width : 1;
        LK_TRY(lk_taps_make(&picture->taps[axis], &picture->maps[upright], picture->filter,
                            reduction));
    }
    if (!picture->is_drawn)
        LK_TRY(decode(picture, reduction));
    const lk_taps *across = &picture->taps[LK_X];
    LK_TRY(LK_RESERVE(picture->line, (size_t)(across->end - across->start)));
    for (int y = 0; y < size[LK_Y]; y++) {
        blend_rows(picture, y);
        blend_columns(across, picture->line.items, size[LK_X],
                      picture->spare.pixels.items + y * steps[LK_Y], steps[LK_X]);
    }
    if (picture->is_scaled && picture->has_levels)
        round_to_levels(&picture->spare);
    adopt_spare(picture);
    return LK_OK;
}

/* Negative for the constant. */
static int64_t padded_from(int64_t at, int64_t size, lk_border border)
{
    if (at >= 0 && at < size)
        return at;
    if (border.kind == LK_BORDER_CONSTANT)
        return -1;
    if (border.kind == LK_BORDER_EDGE || size == 1)
        return at < 0 ? 0 : size - 1;
    int64_t period = 2 * (size - 1), phase = llabs(at) % period;
    return lk_min(phase, period - phase);
}

lk_status lk_picture_pad(lk_picture *picture, const int before[2], const int after[2],
                         lk_border border)
{
    LK_TRY(lk_picture_draw(picture));
    const int *size = picture->canvas.size;
    LK_TRY(prepare_spare(picture, (int64_t)before[LK_Y] + size[LK_Y] + after[LK_Y],
                         (int64_t)before[LK_X] + size[LK_X] + after[LK_X]));
    lk_pixel *to = picture->spare.pixels.items, constant = (lk_pixel){0} + border.value;
    for (int y = 0; y < picture->spare.size[LK_Y]; y++) {
        int64_t row = padded_from(y - before[LK_Y], size[LK_Y], border);
        for (int x = 0; x < picture->spare.size[LK_X]; x++) {
            int64_t column = padded_from(x - before[LK_X], size[LK_X], border);
            *to++ = row < 0 || column < 0 ? constant
                                          : picture->canvas.pixels.items[row * size[LK_X] + column];
        }
    }
    adopt_spare(picture);
    return LK_OK;
}
