/* 3x3 and 5x5 convolutions of stride 1 by Winograd's method (Lavin and Gray, 2016), with as little
 * as a sixth of the multiplications. oneDNN has it only for 3x3 on AVX-512, and since version 3 not
 * at all on x86-64.
 *
 * Each tile of the image, and each filter, is transformed into planes, one for each point. In each
 * plane the convolution is then one small product, [tiles, channels] by [channels, filters]. A
 * strip is a row of tiles. It is transformed down its columns first, which its tiles share.
 *
 * The input's gradient is the same convolution with the filters turned round. The weight's is the
 * product of the transformed input and the transformed output gradient, summed over the tiles. */
#include "device/cpu/bands.h"
#include "device/sizes.h"

enum {
    PANEL = LK_CONV_PANEL,
    SLICE_BYTES = 2560 << 10,
    BAND_BYTES = 192 << 10,
    MIN_BAND = 36,    /* tiles, over which a slice of the transformed filters is read once */
    TASK_TILES = 128, /* likewise transformed once */
    FILTER_ROWS = 16, /* of a panel, which are transformed together */
    FILTER_CELL = (FILTER_ROWS + 1) * PANEL,
    LEAST_WORK = 1 << 21, /* multiply-adds; below it there is nothing to gain */
    FORWARD_POINTS = 6,   /* more lose another digit, which would open and shut ReLUs */
};

/* The tiles of a band in each plane, or the rows of a strip between its two transforms. */
typedef struct planes {
    int64_t at; /* in scratch */
    int64_t pitch, stride;
} planes;

typedef struct winograd_kernel {
    lk_banded banded;
    int form;
    int64_t side, points; /* of a tile of inputs: along one axis, and in all */
    int64_t left;         /* the column where the first one starts */
    int64_t tiles_across;
    int64_t filter_plane; /* the distance of the planes in a panel */
    planes from, to, half;
    int64_t rectified_at, blanks_at, filters_at; /* in scratch */
    float *zeros;                                /* a row of either image */
    int64_t *from_rows, *to_rows;                /* where each tile lies in a plane */
    int64_t *channels, *panel_rows;              /* 0, 1, 2..., and those times PANEL */
} winograd_kernel;

static void transform(const lk_launch *launch, lk_winograd_transform which, const lk_lines *lines)
{
    launch->cpu->loops->winograd[((const winograd_kernel *)launch->kernel)->form](which, lines);
}

static float *start_of(const lk_band *band, const planes *p, int64_t plane, int64_t row)
{
    return (float *)(band->scratch + p->at) + plane * p->stride + row * p->pitch;
}

/* A square of cells, each a run of values. */
typedef struct square {
    float *values;
    int64_t side, stride;
} square;

/* Along both axes, by way of `half`. */
static void transform_square(const lk_launch *launch, lk_winograd_transform which, square from,
                             square to, float *half, int64_t width)
{
    lk_lines down = {from.side, width, from.stride, FILTER_CELL};
    lk_lines across = {to.side, width, from.side * FILTER_CELL, to.side * to.stride};
    for (int64_t i = 0; i < from.side; i++) {
        down.from[i] = from.values + i * from.side * from.stride;
        across.from[i] = half + i * FILTER_CELL;
    }
    for (int64_t i = 0; i < to.side; i++) {
        down.to[i] = half + i * from.side * FILTER_CELL;
        across.to[i] = to.values + i * to.stride;
    }
    transform(launch, which, &down);
    transform(launch, which, &across);
}

/* Between some rows of a panel and the filters of a weight, [filters, taps, channels]. */
static void transform_filters(const lk_launch *launch, int64_t row, lk_slice columns, float *panel,
                              float *weight, void *scratch)
{
    const winograd_kernel *w = launch->kernel;
    const lk_banded *k = &w->banded;
    const lk_conv_loops *loops = lk_conv_loops_of(launch);
    int64_t rows = lk_min(FILTER_ROWS, k->from.channels - row), channels = k->conv.channels;
    int64_t filter = k->taps * channels;
    square taps = {(float *)((char *)scratch + w->filters_at), k->conv.window.size[1], FILTER_CELL};
    float *own_rows = panel + row * PANEL;
    square points = {own_rows, w->side, w->filter_plane};
    float *half = taps.values + k->taps * FILTER_CELL;
    if (k->kind == LK_KERNEL_CONV_WEIGHT_GRAD)
        transform_square(launch, LK_TO_TAP_GRADS, points, taps, half, rows * PANEL);
    bool turned = k->kind == LK_KERNEL_CONV_INPUT_GRAD;
    lk_block block = {turned ? rows : columns.width, turned ? columns.width : rows, filter};
    int64_t corner = turned ? row * filter + columns.first : columns.first * filter + row;
    int64_t onwards = turned ? FILTER_ROWS * filter : FILTER_ROWS;
    for (int64_t tap = 0; tap < k->taps; tap++) {
        int64_t at = corner + (turned ? k->taps - 1 - tap : tap) * channels;
        float *cell = taps.values + tap * FILTER_CELL;
        /* The next rows lie in more places than the processor can follow. */
        for (int64_t i = 0; i < block.rows && at + onwards + i * filter < k->weights; i++)
            __builtin_prefetch(weight + at + onwards + i * filter);
        if (turned)
            loops->pack(block, weight + at, cell, 0);
        else if (k->kind == LK_KERNEL_CONV)
            loops->pack_transposed(block, weight + at, cell, 0);
        else
            loops->unpack_transposed(block, cell, weight + at, 0);
    }
    if (k->kind != LK_KERNEL_CONV_WEIGHT_GRAD)
        transform_square(launch, LK_FROM_TAPS, taps, points, half, rows * PANEL);
}

static void transform_slice(const lk_launch *launch, lk_slice slice, float *panels, float *weight,
                            void *scratch)
{
    const lk_banded *k = launch->kernel;
    for (int64_t column = 0; column < slice.width; column += PANEL, panels += k->panel_values)
        for (int64_t row = 0; row < k->from.channels; row += FILTER_ROWS)
            transform_filters(launch, row,
                              (lk_slice){slice.first + column, lk_min(PANEL, slice.width - column)},
                              panels, weight, scratch);
}

static void pack(const lk_launch *launch, lk_slice slice, float *panels, void *scratch)
{
    transform_slice(launch, slice, panels, launch->buffers[1], scratch);
}

/* Lines without gaps between them are one long line. */
static lk_lines lines_of(int64_t count, int64_t width, int64_t from_step, int64_t to_step)
{
    return from_step == width && to_step == width ? (lk_lines){1, count * width}
                                                  : (lk_lines){count, width, from_step, to_step};
}

/* The rows of an image that one strip reads. Its first tile starts at the column `left`. */
typedef struct strip {
    const float *rows[LK_WINOGRAD_MAX_POINTS];
    int64_t tile_side, left, cells, width, stride;
} strip;

static void into_planes(const lk_launch *launch, const lk_band *band, lk_winograd_transform which,
                        const strip *s, const planes *to, int64_t first_tile)
{
    const winograd_kernel *w = launch->kernel;
    int64_t step = w->banded.to_step, extent = (w->tiles_across - 1) * step + s->tile_side;
    int64_t first = lk_min(extent, lk_max(0, -s->left));
    int64_t end = lk_max(first, lk_min(extent, s->cells - s->left));
    lk_lines down = lines_of(end - first, s->width, s->stride, s->width);
    for (int64_t i = 0; i < s->tile_side; i++)
        down.from[i] = s->rows[i] + (first < end ? s->left + first : 0) * s->stride;
    for (int64_t i = 0; i < w->side; i++) {
        float *row = start_of(band, &w->half, i, 0);
        down.to[i] = row + first * s->width;
        if (first_tile) /* the padding is there from the band's first strip */
            continue;
        memset(row, 0, (size_t)(first * s->width) * sizeof *row);
        memset(row + end * s->width, 0, (size_t)((extent - end) * s->width) * sizeof *row);
    }
    transform(launch, which, &down);
    lk_lines across = {w->tiles_across, s->width, step * s->width, to->pitch};
    for (int64_t i = 0; i < w->side; i++) {
        for (int64_t j = 0; j < w->side; j++) {
            across.from[j] =
                j < s->tile_side ? start_of(band, &w->half, i, 0) + j * s->width : NULL;
            across.to[j] = start_of(band, to, i * w->side + j, first_tile);
        }
        transform(launch, which, &across);
    }
}

/* Rectified rows go round a ring, where the next strip finds those that it shares. */
static strip input_strip(const lk_launch *launch, const lk_band *band, int64_t index)
{
    const winograd_kernel *w = launch->kernel;
    const lk_banded *k = &w->banded;
    const lk_image *from = &k->from;
    strip s = {{0}, w->side, w->left, from->width, from->channels, from->channels};
    int64_t own = index % k->strips_per_sample, row_values = from->width * from->channels;
    int64_t shared = own && index > band->first ? w->side - k->from_step : 0;
    for (size_t i = 0; i < LK_COUNT(s.rows); i++)
        s.rows[i] = w->zeros;
    for (int64_t i = 0, row = k->origin + own * k->from_step; i < w->side; i++, row++) {
        if (row < 0 || row >= from->height)
            continue;
        s.rows[i] = band->from + (index / k->strips_per_sample * from->height + row) * row_values;
        if (!band->norm)
            continue;
        float *place = (float *)(band->scratch + w->rectified_at) + row % w->side * row_values;
        if (i >= shared)
            lk_conv_loops_of(launch)->fetch((lk_block){from->width, s.width, s.width}, s.rows[i],
                                            band->norm, place, s.width);
        s.rows[i] = place;
    }
    return s;
}

static bool is_blank(const float *pixel, int64_t channels)
{
    for (int64_t c = 0; c < channels; c += PANEL) {
        uint64_t words[PANEL / 2], any = 0;
        memcpy(words, pixel + lk_min(c, channels - PANEL), sizeof words);
        for (size_t i = 0; i < LK_COUNT(words); i++)
            any |= words[i];
        if (any & 0x7FFFFFFF7FFFFFFF) /* the signs do not count */
            return false;
    }
    return true;
}

/* The last column of a window that is not blank, or -1. */
static int64_t last_filled(const winograd_kernel *w, const strip *s, int64_t top, int64_t left)
{
    int64_t size = w->banded.conv.window.size[1];
    for (int64_t j = lk_min(size, s->cells - left) - 1; j >= lk_max(0, -left); j--)
        for (int64_t i = top; i < top + size; i++)
            if (s->rows[i] != w->zeros && !is_blank(s->rows[i] + (left + j) * s->width, s->width))
                return j;
    return -1;
}

/* Over a blank window the result must be exactly the bias, at first 0, or rounding would decide
 * which ReLUs are open. This lists those pixels of a strip, and returns the list's new end. */
static int64_t *list_blanks(const winograd_kernel *w, const strip *s, int64_t index, int64_t *list)
{
    const lk_banded *k = &w->banded;
    int64_t first = lk_strip_pixel(k, index);
    int64_t rows = (lk_strip_pixel(k, index + 1) - first) / k->to.width;
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < k->to.width; j++) {
            int64_t filled = last_filled(w, s, i, s->left + j);
            if (filled < 0)
                *list++ = first + i * k->to.width + j;
            j += lk_max(0, filled); /* so many more windows hold that column */
        }
    }
    return list;
}

static void out_of_planes(const lk_launch *launch, const lk_band *band, int64_t index)
{
    const winograd_kernel *w = launch->kernel;
    const lk_banded *k = &w->banded;
    int64_t width = band->slice.width, first = lk_strip_pixel(k, index);
    int64_t rows = (lk_strip_pixel(k, index + 1) - first) / k->to.width;
    lk_lines across = {w->tiles_across, width, w->to.pitch, k->to_step * width};
    lk_lines down = lines_of(k->to.width, width, width, k->to.channels);
    for (int64_t i = 0; i < w->side; i++) {
        float *row = start_of(band, &w->half, i, 0);
        for (int64_t j = 0; j < w->side; j++) {
            across.from[j] =
                start_of(band, &w->to, i * w->side + j, (index - band->first) * w->tiles_across);
            across.to[j] = j < k->to_step ? row + j * width : NULL;
        }
        transform(launch, LK_TO_OUTPUTS, &across);
        down.from[i] = row;
        down.to[i] = band->to + (first + (i < rows ? i : 0) * k->to.width) * k->to.channels +
                     band->slice.first;
    }
    transform(launch, LK_TO_OUTPUTS, &down);
}

static void convolve(const lk_launch *launch, const lk_band *band)
{
    const winograd_kernel *w = launch->kernel;
    const lk_banded *k = &w->banded;
    int64_t *blanks = (int64_t *)(band->scratch + w->blanks_at), *blanks_end = blanks, tiles = 0;
    for (int64_t i = band->first; i < band->end; i++, tiles += w->tiles_across) {
        strip s = input_strip(launch, band, i);
        into_planes(launch, band, LK_FROM_INPUTS, &s, &w->from, tiles);
        if (k->kind == LK_KERNEL_CONV)
            blanks_end = list_blanks(w, &s, i, blanks_end);
    }
    lk_indexed_product product = {.rows = tiles,
                                  .columns = lk_round_up(band->slice.width, PANEL),
                                  .depth = k->from.channels,
                                  .a_rows = w->from_rows,
                                  .a_depths = w->channels,
                                  .c_rows = w->to_rows,
                                  .b_step = PANEL,
                                  .b_panel = k->panel_values,
                                  .c_panel = PANEL,
                                  .ahead = band->ahead};
    for (int64_t point = 0; point < w->points; point++) {
        product.a = start_of(band, &w->from, point, 0);
        product.b = band->panels + point * w->filter_plane;
        product.c = start_of(band, &w->to, point, 0);
        lk_conv_loops_of(launch)->multiply(&product);
    }
    for (int64_t i = band->first; i < band->end; i++)
        out_of_planes(launch, band, i);
    for (; blanks < blanks_end; blanks++)
        memset(band->to + *blanks * k->to.channels + band->slice.first, 0,
               (size_t)band->slice.width * sizeof(float));
}

static strip gradient_strip(const winograd_kernel *w, const lk_band *band, int64_t index)
{
    const lk_banded *k = &w->banded;
    strip s = {{0}, k->to_step, 0, k->to.width, band->slice.width, k->to.channels};
    int64_t pixel = lk_strip_pixel(k, index), end = lk_strip_pixel(k, index + 1);
    for (int64_t i = 0; i < k->to_step; i++, pixel += k->to.width)
        s.rows[i] = pixel < end ? band->to + pixel * s.stride + band->slice.first : w->zeros;
    return s;
}

static void correlate(const lk_launch *launch, const lk_band *band)
{
    const winograd_kernel *w = launch->kernel;
    const lk_banded *k = &w->banded;
    int64_t strips = band->end - band->first;
    for (int64_t i = 0; i < strips; i++) {
        strip s = input_strip(launch, band, band->first + i);
        into_planes(launch, band, LK_FROM_INPUTS, &s, &w->from, i * w->tiles_across);
    }
    for (int64_t i = 0; i < strips; i++) {
        strip s = gradient_strip(w, band, band->first + i);
        into_planes(launch, band, LK_FROM_OUTPUT_GRADS, &s, &w->to, i * w->tiles_across);
    }
    lk_indexed_product product = {.rows = k->from.channels,
                                  .columns = lk_round_up(band->slice.width, PANEL),
                                  .depth = strips * w->tiles_across,
                                  .a_rows = w->channels,
                                  .a_depths = w->from_rows,
                                  .c_rows = w->panel_rows,
                                  .b_step = w->to.pitch,
                                  .b_panel = PANEL,
                                  .c_panel = k->panel_values,
                                  .accumulate = band->adds,
                                  .ahead = band->ahead};
    for (int64_t point = 0; point < w->points; point++) {
        product.a = start_of(band, &w->from, point, 0);
        product.b = start_of(band, &w->to, point, 0);
        product.c = band->panels + point * w->filter_plane;
        lk_conv_loops_of(launch)->multiply(&product);
    }
}

/* In multiply-adds. A transform takes as long as so many for each value that it makes. */
static double cost_of(const lk_banded *k, lk_winograd_form form)
{
    enum { OF_INPUT = 4, OF_OUTPUT = 4, OF_FILTER = 10 };
    int64_t side = form.outputs + form.taps - 1, from = k->from.channels, to = k->to.channels;
    int64_t tiles = k->conv.batch * lk_ceil_div(k->to.height, form.outputs) *
                    lk_ceil_div(k->to.width, form.outputs);
    int64_t slices = lk_slice_count(to, side * side * from, SLICE_BYTES);
    int64_t tile = from * lk_round_up(to, PANEL) + OF_INPUT * from * slices + OF_OUTPUT * to;
    return (double)(side * side) * ((double)tiles * (double)tile + (double)(OF_FILTER * from * to));
}

/* The index of the fastest form, or -1. */
static int choose_form(const lk_banded *k)
{
    enum { OF_PACKING = 12 };
    const lk_window *window = &k->conv.window;
    double positions = (double)k->conv.batch * (double)lk_cell_count(k->conv.out);
    if (k->depthwise || window->size[1] != window->size[2] || window->stride[1] != 1 ||
        window->stride[2] != 1 || lk_min(k->from.channels, k->to.channels) < PANEL ||
        positions * (double)k->weights < LEAST_WORK)
        return -1;
    double least = 0.9 * (positions + OF_PACKING) * (double)k->weights;
    int best = -1;
    for (int i = 0; i < LK_WINOGRAD_FORMS; i++) {
        lk_winograd_form form = lk_winograd_forms[i];
        if (form.taps != window->size[1] || cost_of(k, form) >= least ||
            (k->kind == LK_KERNEL_CONV && form.outputs + form.taps - 1 > FORWARD_POINTS))
            continue;
        least = cost_of(k, form);
        best = i;
    }
    return best;
}

static planes reserve_planes(lk_banded *k, int64_t count, int64_t rows, int64_t pitch)
{
    int64_t stride = (lk_ceil_div(rows * pitch, PANEL) | 1) * PANEL;
    return (planes){lk_banded_reserve(k, count * stride * (int64_t)sizeof(float)), pitch, stride};
}

static lk_status size_bands(winograd_kernel *w)
{
    lk_banded *k = &w->banded;
    int64_t channels = k->from.channels, value = sizeof(float), across = w->tiles_across;
    int64_t tile_bytes = w->points * (channels + k->widest_slice) * value;
    k->strips_per_band = lk_max(BAND_BYTES / tile_bytes / across, lk_ceil_div(MIN_BAND, across));
    int64_t tiles = lk_most_strips(k) * across;
    w->from = reserve_planes(k, w->points, tiles, lk_spread_pitch(channels));
    w->to = reserve_planes(k, w->points, tiles, lk_spread_pitch(k->widest_slice));
    w->half = reserve_planes(k, w->side, (across - 1) * k->to_step + w->side,
                             lk_max(channels, k->widest_slice));
    w->rectified_at =
        lk_banded_reserve(k, k->rectified ? w->side * k->from.width * channels * value : 0);
    w->blanks_at = lk_banded_reserve(k, tiles * k->to_step * k->to_step * (int64_t)sizeof(int64_t));
    w->filters_at = lk_banded_reserve(k, 2 * w->points * FILTER_CELL * value);

    LK_TRY(LK_NEW(w->zeros, lk_max(k->from.width * channels, k->to.width * k->to.channels)));
    LK_TRY(LK_NEW(w->from_rows, 2 * (tiles + channels)));
    w->to_rows = w->from_rows + tiles;
    w->channels = w->to_rows + tiles;
    w->panel_rows = w->channels + channels;
    for (int64_t i = 0; i < tiles; i++) {
        w->from_rows[i] = i * w->from.pitch;
        w->to_rows[i] = i * w->to.pitch;
    }
    for (int64_t i = 0; i < channels; i++) {
        w->channels[i] = i;
        w->panel_rows[i] = i * PANEL;
    }
    return LK_OK;
}

static void release(lk_kernel *kernel)
{
    winograd_kernel *w = (winograd_kernel *)kernel;
    lk_banded_release(kernel);
    free(w->zeros);
    free(w->from_rows);
}

lk_status lk_winograd_conv(const lk_kernel_desc *desc, lk_kernel **out)
{
    static const lk_band_method method = {pack, convolve, correlate, transform_slice};
    lk_banded described;
    lk_banded_describe(desc, &described);
    int index = choose_form(&described);
    if (index < 0)
        return LK_OK;
    winograd_kernel *w;
    LK_TRY(LK_NEW(w, 1));
    lk_banded *k = &w->banded;
    *k = described;
    *out = &k->kernel;
    k->kernel.release = release;
    lk_winograd_form form = lk_winograd_forms[index];
    const int64_t *pad = k->conv.window.pad_before;
    bool turned = k->kind == LK_KERNEL_CONV_INPUT_GRAD;
    w->form = index;
    w->side = form.outputs + form.taps - 1;
    w->points = w->side * w->side;
    w->left = turned ? pad[2] + 1 - form.taps : -pad[2];
    w->tiles_across = lk_ceil_div(k->to.width, form.outputs);
    w->filter_plane = (k->from.channels | 1) * PANEL;

    k->method = &method;
    k->to_step = k->from_step = form.outputs;
    k->origin = turned ? pad[1] + 1 - form.taps : -pad[1];
    k->reach = w->side;
    k->panel_values = w->points * w->filter_plane;
    k->strip_work = w->points * w->tiles_across * k->from.channels;
    k->least_strips = lk_ceil_div(TASK_TILES, w->tiles_across);
    LK_TRY(lk_banded_cut(k, SLICE_BYTES));
    return size_bands(w);
}
