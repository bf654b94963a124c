/* Convolution by its definition, as products that read the patches where they lie: in the image, or
 * in a copy of the band that has its padding. With one filter for each channel, each lane of the
 * same products reads its own channel.
 *
 * The input's gradient has a *phase* for each remainder of a pixel's place by the stride. A phase
 * is a convolution of stride 1 with some of the taps. The other directions have one phase. */
#include "device/cpu/bands.h"
#include "device/sizes.h"

enum {
    PANEL = LK_CONV_PANEL,
    SLICE_BYTES = 1 << 20,
    BAND_BYTES = 96 << 10,
    MIN_BAND = 96,        /* positions, over which a slice of the weight is read once */
    TASK_POSITIONS = 512, /* likewise packed once */
    SUMMED_AT_ONCE = 192, /* positions, whose cache lines stay in L1 for the next rows of sums */
};

/* Position i reads cells from origin + i * from_step, and its phases lie from i * to_step. */
typedef struct axis {
    int64_t positions, from_step, to_step, origin, reach;
} axis;

typedef struct direct_kernel {
    lk_banded banded;
    axis down, across;
    int64_t tap_depth; /* the rows of the packed weight for each tap */
    bool in_place;
    int64_t pitch, row_pitch; /* of the pixels that products read */
    int64_t staged_at, starts_at, reads_at, writes_at, gradients_at; /* in scratch */
    int64_t *phase_ends; /* among the taps, which are sorted by phase */
    int64_t *tap_order;
    int64_t *depths; /* for each row of the packed weight: where its factor lies in a patch */
    int64_t *rows;   /* and where it lies itself, in a panel */
    int64_t tables[];
} direct_kernel;

static bool is_turned(const lk_banded *k)
{
    return k->kind == LK_KERNEL_CONV_INPUT_GRAD;
}

static int64_t phase_of(const lk_banded *k, int along, int64_t tap)
{
    int64_t stride = k->conv.window.stride[along];
    int64_t rest = (tap - k->conv.window.pad_before[along]) % stride;
    return !is_turned(k) ? 0 : rest < 0 ? rest + stride : rest;
}

/* The cell that a tap reads at position 0. */
static int64_t cell_of(const lk_banded *k, int along, int64_t tap)
{
    int64_t cell = tap - k->conv.window.pad_before[along];
    return is_turned(k) ? (phase_of(k, along, tap) - cell) / k->conv.window.stride[along] : cell;
}

static axis axis_of(const lk_banded *k, int along)
{
    int64_t stride = k->conv.window.stride[along];
    int64_t first = cell_of(k, along, 0), last = cell_of(k, along, k->conv.window.size[along] - 1);
    if (is_turned(k))
        return (axis){lk_ceil_div(k->conv.in[along], stride), 1, stride, last, first - last + 1};
    return (axis){k->conv.out[along], stride, 1, first, last - first + 1};
}

static int64_t extent_of(const axis *a, int64_t positions)
{
    return (positions - 1) * a->from_step + a->reach;
}

static void pack(const lk_launch *launch, lk_slice slice, float *panels, void *scratch)
{
    (void)scratch;
    const direct_kernel *d = launch->kernel;
    const lk_banded *k = &d->banded;
    const lk_conv_loops *loops = lk_conv_loops_of(launch);
    const float *weight = launch->buffers[1];
    int64_t filter = k->weights / k->conv.filters;
    if (!is_turned(k)) {
        loops->pack_transposed((lk_block){slice.width, filter, filter},
                               weight + slice.first * filter, panels, k->panel_values);
        return;
    }
    for (int64_t i = 0; i < k->taps; i++, panels += d->tap_depth * PANEL) {
        int64_t tap = d->tap_order[i];
        if (k->depthwise)
            loops->pack_transposed((lk_block){slice.width, 1, filter},
                                   weight + slice.first * filter + tap, panels, k->panel_values);
        else
            loops->pack((lk_block){k->conv.filters, slice.width, filter},
                        weight + tap * k->conv.channels + slice.first, panels, k->panel_values);
    }
}

static void unpack(const lk_launch *launch, lk_slice slice, float *panels, float *gradient,
                   void *scratch)
{
    (void)scratch;
    const lk_banded *k = launch->kernel;
    int64_t filter = k->weights / k->conv.filters;
    lk_conv_loops_of(launch)->unpack_transposed((lk_block){slice.width, filter, filter}, panels,
                                                gradient + slice.first * filter, k->panel_values);
}

/* Copies a row of a sample, with its padding. A depthwise band has only its slice. */
static void stage_row(const lk_launch *launch, const lk_band *band, int64_t sample, int64_t row,
                      float *to)
{
    const direct_kernel *d = launch->kernel;
    const lk_image *from = &d->banded.from;
    int64_t cells = extent_of(&d->across, d->across.positions), origin = d->across.origin;
    int64_t first = lk_max(0, -origin), end = lk_min(cells, from->width - origin);
    if (row < 0 || row >= from->height || first >= end) {
        memset(to, 0, (size_t)(cells * d->pitch) * sizeof *to);
        return;
    }
    lk_slice own = d->banded.depthwise ? band->slice : (lk_slice){0, from->channels};
    float *norm[3] = {0};
    for (int i = 0; band->norm && i < 3; i++)
        norm[i] = band->norm[i] + own.first;
    int64_t pixel = (sample * from->height + row) * from->width + origin + first;
    memset(to, 0, (size_t)(first * d->pitch) * sizeof *to);
    lk_conv_loops_of(launch)->fetch((lk_block){end - first, own.width, from->channels},
                                    band->from + pixel * from->channels + own.first,
                                    band->norm ? norm : NULL, to + first * d->pitch, d->pitch);
    memset(to + end * d->pitch, 0, (size_t)((cells - end) * d->pitch) * sizeof *to);
}

/* Returns what the products read, and notes where each strip starts there. */
static const float *stage(const lk_launch *launch, const lk_band *band)
{
    const direct_kernel *d = launch->kernel;
    const lk_banded *k = &d->banded;
    float *staged = (float *)(band->scratch + d->staged_at);
    int64_t *starts = (int64_t *)(band->scratch + d->starts_at), rows = 0;
    for (int64_t strip = band->first; strip < band->end; strip++) {
        int64_t sample = strip / k->strips_per_sample, own = strip % k->strips_per_sample;
        int64_t top = k->origin + own * k->from_step;
        if (d->in_place) {
            *starts++ =
                (sample * k->from.height + top) * d->row_pitch + d->across.origin * d->pitch;
            continue;
        }
        int64_t shared = own && strip > band->first ? lk_max(0, k->reach - k->from_step) : 0;
        *starts++ = (rows - shared) * d->row_pitch;
        for (int64_t i = shared; i < k->reach; i++)
            stage_row(launch, band, sample, top + i, staged + rows++ * d->row_pitch);
    }
    return d->in_place ? band->from : staged;
}

/* Lists where each position of a phase reads its patch and writes its result, and counts them. */
static int64_t list_positions(const direct_kernel *d, const lk_band *band, int64_t phase)
{
    const lk_banded *k = &d->banded;
    const int64_t *starts = (const int64_t *)(band->scratch + d->starts_at);
    int64_t *reads = (int64_t *)(band->scratch + d->reads_at), count = 0;
    int64_t *writes = (int64_t *)(band->scratch + d->writes_at);
    int64_t row = phase / d->across.to_step, column = phase % d->across.to_step;
    int64_t across = lk_ceil_div(lk_max(0, k->to.width - column), d->across.to_step);
    int64_t read_step = d->across.from_step * d->pitch;
    int64_t write_step = d->across.to_step * k->to.channels;
    for (int64_t strip = band->first; strip < band->end; strip++) {
        if (strip % k->strips_per_sample * k->to_step + row >= k->to.height)
            continue;
        int64_t read = starts[strip - band->first];
        int64_t write = (lk_strip_pixel(k, strip) + row * k->to.width + column) * k->to.channels;
        for (int64_t i = 0; i < across; i++, count++, read += read_step, write += write_step) {
            reads[count] = read;
            writes[count] = write;
        }
    }
    return count;
}

static void convolve(const lk_launch *launch, const lk_band *band)
{
    const direct_kernel *d = launch->kernel;
    const lk_banded *k = &d->banded;
    lk_indexed_product product = {.columns = band->slice.width,
                                  .a = stage(launch, band),
                                  .c = band->to + band->slice.first,
                                  .a_rows = (int64_t *)(band->scratch + d->reads_at),
                                  .c_rows = (int64_t *)(band->scratch + d->writes_at),
                                  .b_step = PANEL,
                                  .b_panel = k->panel_values,
                                  .c_panel = PANEL,
                                  .lanewise = k->depthwise,
                                  .ahead = band->ahead};
    for (int64_t phase = 0, first = 0; phase < d->down.to_step * d->across.to_step; phase++) {
        product.rows = list_positions(d, band, phase);
        product.depth = d->phase_ends[phase] * d->tap_depth - first;
        product.a_depths = d->depths + first;
        product.b = band->panels + first * PANEL;
        lk_conv_loops_of(launch)->multiply(&product);
        first += product.depth;
    }
}

/* The same tables, the other way round: the sums go over the positions. */
static void correlate(const lk_launch *launch, const lk_band *band)
{
    const direct_kernel *d = launch->kernel;
    const lk_banded *k = &d->banded;
    const lk_conv_loops *loops = lk_conv_loops_of(launch);
    float *gradients = (float *)(band->scratch + d->gradients_at);
    lk_indexed_product product = {.rows = k->taps * d->tap_depth,
                                  .columns = lk_round_up(band->slice.width, PANEL),
                                  .a = stage(launch, band),
                                  .b = gradients,
                                  .c = band->panels,
                                  .a_rows = d->depths,
                                  .c_rows = d->rows,
                                  .b_step = PANEL,
                                  .c_panel = k->panel_values,
                                  .lanewise = k->depthwise,
                                  .ahead = band->ahead};
    const float *dy =
        band->to + lk_strip_pixel(k, band->first) * k->to.channels + band->slice.first;
    int64_t positions = list_positions(d, band, 0), parts = lk_ceil_div(positions, SUMMED_AT_ONCE);
    for (int64_t part = 0; part < parts; part++) {
        int64_t first = lk_part_start(positions, parts, part);
        product.depth = lk_part_start(positions, parts, part + 1) - first;
        product.a_depths = (int64_t *)(band->scratch + d->reads_at) + first;
        product.b_panel = (product.depth | 1) * PANEL;
        product.accumulate = band->adds || part;
        loops->pack((lk_block){product.depth, band->slice.width, k->to.channels},
                    dy + first * k->to.channels, gradients, product.b_panel);
        loops->multiply(&product);
    }
}

static void fill_tables(direct_kernel *d)
{
    const lk_banded *k = &d->banded;
    int64_t width = k->conv.window.size[2], count = 0, row = 0;
    for (int64_t phase = 0; phase < d->down.to_step * d->across.to_step; phase++) {
        for (int64_t tap = 0; tap < k->taps; tap++) {
            if (phase_of(k, 1, tap / width) * d->across.to_step + phase_of(k, 2, tap % width) !=
                phase)
                continue;
            d->tap_order[count++] = tap;
            int64_t cell = (cell_of(k, 1, tap / width) - d->down.origin) * d->row_pitch +
                           (cell_of(k, 2, tap % width) - d->across.origin) * d->pitch;
            for (int64_t channel = 0; channel < d->tap_depth; channel++, row++) {
                d->depths[row] = cell + channel;
                d->rows[row] = row * PANEL;
            }
        }
        d->phase_ends[phase] = count;
    }
}

static bool stays_inside(const axis *a, int64_t size)
{
    return a->origin >= 0 && a->origin + extent_of(a, a->positions) <= size;
}

static void choose_pitches(direct_kernel *d)
{
    const lk_banded *k = &d->banded;
    int64_t channels = k->depthwise ? k->widest_slice : k->from.channels;
    /* The weight's gradient goes down a few channels at a time; the others read a few pixels. */
    bool crowded = channels % (k->kind == LK_KERNEL_CONV_WEIGHT_GRAD ? 128 : 1024) == 0;
    d->in_place = !k->rectified && !k->depthwise && !crowded &&
                  stays_inside(&d->down, k->from.height) && stays_inside(&d->across, k->from.width);
    d->pitch = crowded        ? lk_spread_pitch(channels)
               : k->depthwise ? lk_round_up(channels, PANEL)
                              : channels;
    d->row_pitch = lk_size_mul(d->pitch, d->in_place ? k->from.width
                                                     : extent_of(&d->across, d->across.positions));
}

static void size_bands(direct_kernel *d)
{
    lk_banded *k = &d->banded;
    int64_t across = d->across.positions, index = sizeof(int64_t), value = sizeof(float);
    int64_t strip_bytes = (lk_min(k->from_step, k->reach) * d->row_pitch +
                           k->to_step * k->to.width * k->widest_slice) *
                          value;
    k->strips_per_band =
        lk_max(BAND_BYTES / strip_bytes, lk_ceil_div(k->depthwise ? 3 * across : MIN_BAND, across));
    int64_t strips = lk_most_strips(k), samples = lk_ceil_div(strips - 1, k->strips_per_sample) + 1;
    int64_t rows =
        strips * lk_min(k->from_step, k->reach) + samples * lk_max(0, k->reach - k->from_step);
    d->staged_at = lk_banded_reserve(k, d->in_place ? 0 : lk_size_mul(rows * value, d->row_pitch));
    d->starts_at = lk_banded_reserve(k, strips * index);
    d->reads_at = lk_banded_reserve(k, strips * across * index);
    d->writes_at = lk_banded_reserve(k, strips * across * index);
    if (k->kind == LK_KERNEL_CONV_WEIGHT_GRAD)
        d->gradients_at = lk_banded_reserve(k, (SUMMED_AT_ONCE + 1) *
                                                   lk_round_up(k->widest_slice, PANEL) * value);
}

lk_status lk_direct_conv(const lk_kernel_desc *desc, lk_kernel **out)
{
    static const lk_band_method method = {pack, convolve, correlate, unpack};
    direct_kernel head = {0};
    lk_banded_describe(desc, &head.banded);
    head.down = axis_of(&head.banded, 1);
    head.across = axis_of(&head.banded, 2);
    head.tap_depth = head.banded.depthwise ? 1 : head.banded.from.channels;
    int64_t phases = head.down.to_step * head.across.to_step, taps = head.banded.taps;
    int64_t depth = taps * head.tap_depth;
    direct_kernel *d =
        lk_alloc(1, sizeof *d + (size_t)(phases + taps + 2 * depth) * sizeof(int64_t));
    if (!d)
        return LK_ERR_NOMEM;
    memcpy(d, &head, sizeof head);
    d->phase_ends = d->tables;
    d->tap_order = d->phase_ends + phases;
    d->depths = d->tap_order + taps;
    d->rows = d->depths + depth;

    lk_banded *k = &d->banded;
    *out = &k->kernel;
    k->method = &method;
    k->to_step = d->down.to_step;
    k->from_step = d->down.from_step;
    k->origin = d->down.origin;
    k->reach = d->down.reach;
    k->panel_values = (depth | 1) * PANEL;
    k->strip_work = d->across.positions * depth;
    k->least_strips = lk_ceil_div(TASK_POSITIONS, d->across.positions);
    LK_TRY(lk_banded_cut(k, SLICE_BYTES));
    choose_pitches(d);
    size_bands(d);
    fill_tables(d);
    return LK_OK;
}
