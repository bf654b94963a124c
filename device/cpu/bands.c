#include "device/cpu/bands.h"

#include "device/cpu/column_sums.h"
#include "device/sizes.h"

enum {
    PANEL = LK_CONV_PANEL,
    SLICE_MULTIPLE = 2 * PANEL, /* the widest tile of a product */
    MAX_RANGES = 16,
    WANTED_TASKS = 4,
    TASK_WORK = 1 << 19,          /* multiply-adds that are worth a task */
    SHARED_PANEL_BYTES = 3 << 20, /* more would leave the cache before the tasks read them */
};

void lk_banded_describe(const lk_kernel_desc *desc, lk_banded *k)
{
    const lk_sliding *conv = &desc->sliding;
    lk_image x = {conv->in[1], conv->in[2], conv->channels};
    lk_image y = {conv->out[1], conv->out[2], conv->filters};
    bool turned = desc->kind == LK_KERNEL_CONV_INPUT_GRAD;
    *k = (lk_banded){.kernel.release = lk_banded_release,
                     .kind = desc->kind,
                     .conv = *conv,
                     .epilogue = desc->epilogue,
                     .rectified = desc->rectified,
                     .moments = desc->moments,
                     .steady_weight = desc->steady_weight,
                     .depthwise = conv->groups > 1,
                     .from = turned ? y : x,
                     .to = turned ? x : y,
                     .taps = lk_cell_count(conv->window.size),
                     .weights = lk_sliding_count(conv).weight};
}

int64_t lk_strip_pixel(const lk_banded *k, int64_t strip)
{
    return (strip / k->strips_per_sample * k->to.height +
            strip % k->strips_per_sample * k->to_step) *
           k->to.width;
}

/* The first pixel of `from` that no earlier strip reads. */
static int64_t fresh_pixel(const lk_banded *k, int64_t strip)
{
    int64_t own = strip % k->strips_per_sample;
    int64_t row = own ? k->origin + (own - 1) * k->from_step + k->reach : 0;
    return (strip / k->strips_per_sample * k->from.height +
            lk_max(0, lk_min(row, k->from.height))) *
           k->from.width;
}

/* The last slice takes the odd columns, so none is narrower than a vector unless the image is. */
static lk_slice slice_of(const lk_banded *k, int64_t index)
{
    int64_t units = k->to.channels / SLICE_MULTIPLE;
    int64_t first = lk_part_start(units, k->slices, index) * SLICE_MULTIPLE;
    int64_t end = index + 1 < k->slices
                      ? lk_part_start(units, k->slices, index + 1) * SLICE_MULTIPLE
                      : k->to.channels;
    return (lk_slice){first, end - first};
}

static int64_t packed_bytes(const lk_banded *k, int64_t columns)
{
    return lk_size_mul(lk_ceil_div(columns, PANEL) * (int64_t)sizeof(float), k->panel_values);
}

static bool correlates(const lk_banded *k)
{
    return k->kind == LK_KERNEL_CONV_WEIGHT_GRAD;
}

/* Where the call has the buffers after its first inputs: those of the norm, and the results. */
static int norm_buffer(const lk_banded *k)
{
    return 2 + k->epilogue.bias;
}

static int result_buffer(const lk_banded *k)
{
    return norm_buffer(k) + (k->rectified ? 3 : 0);
}

/* The shared workspace starts with the moments of each range. */
static int64_t moments_bytes(const lk_banded *k)
{
    int64_t bytes = k->ranges * k->to.channels * (int64_t)sizeof(lk_moments);
    return k->moments ? lk_round_up(bytes, LK_ALIGNMENT) : 0;
}

static float *shared_panels(const lk_launch *launch, int64_t column)
{
    const lk_banded *k = launch->kernel;
    float *all = k->kept ? k->kept : (float *)((char *)launch->shared + moments_bytes(k));
    return all + column / PANEL * k->panel_values;
}

static lk_status pack_shared(const lk_launch *launch, int64_t task, void *scratch)
{
    const lk_banded *k = launch->kernel;
    lk_slice slice = {task * SLICE_MULTIPLE,
                      lk_min(SLICE_MULTIPLE, k->to.channels - task * SLICE_MULTIPLE)};
    if (!k->kept || !k->revision || k->revision != launch->cpu->device.parameter_revision)
        k->method->pack(launch, slice, shared_panels(launch, slice.first), scratch);
    return LK_OK;
}

static void want(lk_lookahead *ahead, const float *image, int64_t channels, int64_t first,
                 int64_t end)
{
    ahead->ranges[ahead->count].next = (const char *)(image + first * channels);
    ahead->ranges[ahead->count++].end = (const char *)(image + end * channels);
    ahead->bytes_per_multiply_add += (double)((end - first) * channels) * sizeof(float);
}

/* What the next band reads, and before it what this one writes. */
static lk_lookahead lookahead_of(const lk_banded *k, const lk_band *band)
{
    lk_lookahead ahead = {0};
    int64_t next_end = lk_min(k->strips, band->end + k->strips_per_band);
    want(&ahead, band->from, k->from.channels, fresh_pixel(k, band->end), fresh_pixel(k, next_end));
    if (k->slices == 1)
        want(&ahead, band->to, k->to.channels,
             lk_strip_pixel(k, correlates(k) ? band->end : band->first),
             lk_strip_pixel(k, correlates(k) ? next_end : band->end));
    ahead.bytes_per_multiply_add /=
        (double)((band->end - band->first) * k->strip_work) * (double)band->slice.width;
    return ahead;
}

static void finish_band(const lk_launch *launch, const lk_band *band, lk_moments moments[])
{
    const lk_banded *k = launch->kernel;
    int64_t first = lk_strip_pixel(k, band->first);
    lk_block pixels = {lk_strip_pixel(k, band->end) - first, band->slice.width, k->to.channels};
    float *y = band->to + first * pixels.stride + band->slice.first;
    if (k->epilogue.bias || k->epilogue.relu)
        lk_conv_loops_of(launch)->epilogue(
            pixels, y, k->epilogue.bias ? (float *)launch->buffers[2] + band->slice.first : NULL,
            k->epilogue.relu);
    if (moments)
        lk_moments_take_in(launch, pixels, y, moments);
}

/* The first range's gradient goes straight to the result, and the others are added to that. */
static float *gradient_of(const lk_launch *launch, int64_t range)
{
    const lk_banded *k = launch->kernel;
    return range ? (float *)launch->shared + (range - 1) * k->weights
                 : launch->buffers[result_buffer(k)];
}

static lk_status run_range(const lk_launch *launch, int64_t task, void *scratch)
{
    const lk_banded *k = launch->kernel;
    float *const *buffers = (float *const *)launch->buffers;
    int64_t range = task / k->slices, end = lk_part_start(k->strips, k->ranges, range + 1);
    lk_band band = {.first = lk_part_start(k->strips, k->ranges, range),
                    .slice = slice_of(k, task % k->slices),
                    .panels = scratch,
                    .from = buffers[correlates(k)],
                    .to = buffers[correlates(k) ? 0 : result_buffer(k)],
                    .norm = k->rectified ? buffers + norm_buffer(k) : NULL,
                    .scratch = scratch};
    if (k->packs_in_tasks)
        k->method->pack(launch, band.slice, band.panels, scratch);
    else if (!correlates(k))
        band.panels = shared_panels(launch, band.slice.first);
    lk_moments *moments = NULL;
    if (k->moments)
        moments = memset((lk_moments *)launch->shared + range * k->to.channels + band.slice.first,
                         0, (size_t)band.slice.width * sizeof *moments);

    for (; band.first < end; band.first = band.end, band.adds = true) {
        bool is_last = end - band.first <= lk_most_strips(k);
        band.end = is_last ? end : band.first + k->strips_per_band;
        lk_lookahead ahead = lookahead_of(k, &band);
        band.ahead = &ahead;
        if (correlates(k)) {
            k->method->correlate(launch, &band);
        } else {
            k->method->convolve(launch, &band);
            finish_band(launch, &band, moments);
        }
    }
    if (correlates(k))
        k->method->unpack(launch, band.slice, band.panels, gradient_of(launch, range), scratch);
    return LK_OK;
}

static lk_status add_gradients(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)scratch;
    const lk_banded *k = launch->kernel;
    int64_t first = task * LK_PART_SUM_VALUES;
    lk_block later = {k->ranges - 1, lk_min(LK_PART_SUM_VALUES, k->weights - first), k->weights};
    launch->loops->add_rows(later, gradient_of(launch, 1) + first, gradient_of(launch, 0) + first);
    return LK_OK;
}

static lk_status conclude(const lk_launch *launch, int64_t task, void *scratch)
{
    (void)task, (void)scratch;
    lk_banded *k = (lk_banded *)launch->kernel;
    k->revision = launch->cpu->device.parameter_revision;
    if (k->moments)
        lk_moments_write(launch, (lk_block){k->ranges, k->to.channels, k->to.channels},
                         launch->shared, launch->buffers[result_buffer(k) + 1],
                         launch->buffers[result_buffer(k) + 2]);
    return LK_OK;
}

int64_t lk_slice_count(int64_t columns, int64_t column_values, int64_t bytes)
{
    int64_t wanted =
        lk_ceil_div(lk_size_mul(columns, column_values), bytes / (int64_t)sizeof(float));
    return lk_max(1, lk_min(wanted, columns / SLICE_MULTIPLE));
}

int64_t lk_banded_reserve(lk_banded *k, int64_t bytes)
{
    int64_t place = k->kernel.scratch_bytes;
    k->kernel.scratch_bytes = lk_size_add(place, lk_round_up(bytes, PANEL * sizeof(float)));
    return place;
}

static void cut_tasks(lk_banded *k, int64_t slice_bytes)
{
    int64_t columns = k->to.channels;
    int64_t work = lk_size_mul(lk_size_mul(k->strips, k->strip_work), lk_round_up(columns, PANEL));
    int64_t most_tasks = lk_max(1, work / TASK_WORK);
    int64_t least = correlates(k) || packed_bytes(k, columns) > SHARED_PANEL_BYTES
                        ? k->least_strips
                        : lk_ceil_div(k->least_strips, 4);
    k->slices = lk_slice_count(columns, k->panel_values / PANEL, slice_bytes);
    for (k->ranges = 1; 2 * k->ranges <= lk_min(lk_min(MAX_RANGES, most_tasks), k->strips / least);)
        k->ranges *= 2;
    if (k->ranges * k->slices < lk_min(WANTED_TASKS, most_tasks))
        k->slices = lk_max(k->slices, lk_min(WANTED_TASKS / k->ranges, columns / 64));
    k->slices +=
        k->ranges == 1 && k->slices % 2 && most_tasks > 1 && k->slices < columns / SLICE_MULTIPLE;
    k->widest_slice = lk_max(slice_of(k, 0).width, slice_of(k, k->slices - 1).width);
}

void lk_banded_release(lk_kernel *kernel)
{
    free(((lk_banded *)kernel)->kept);
}

lk_status lk_banded_cut(lk_banded *k, int64_t slice_bytes)
{
    k->strips_per_sample = lk_ceil_div(k->to.height, k->to_step);
    k->strips = k->conv.batch * k->strips_per_sample;
    cut_tasks(k, slice_bytes);
    lk_stage *stages = k->kernel.stages;
    stages[1] = (lk_stage){run_range, k->ranges * k->slices, LK_TOO_LARGE};
    if (correlates(k)) {
        lk_banded_reserve(k, packed_bytes(k, k->widest_slice));
        k->kernel.shared_bytes = (k->ranges - 1) * k->weights * (int64_t)sizeof(float);
        if (k->ranges > 1)
            stages[2] = (lk_stage){add_gradients, lk_ceil_div(k->weights, LK_PART_SUM_VALUES),
                                   k->ranges * k->weights};
        return LK_OK;
    }
    /* Reading a large one back from memory is no quicker than packing it into the cache. */
    int64_t all = packed_bytes(k, k->to.channels);
    k->packs_in_tasks = all > SHARED_PANEL_BYTES && k->slices > 1;
    k->kernel.shared_bytes = moments_bytes(k);
    stages[2] = (lk_stage){conclude, 1};
    if (k->packs_in_tasks) {
        lk_banded_reserve(k, packed_bytes(k, k->widest_slice));
        return LK_OK;
    }
    stages[0] = (lk_stage){pack_shared, lk_ceil_div(k->to.channels, SLICE_MULTIPLE), all / 4};
    if (!k->steady_weight) {
        k->kernel.shared_bytes += all;
        return LK_OK;
    }
    k->kept = aligned_alloc(PANEL * sizeof(float), (size_t)all);
    return k->kept ? LK_OK : lk_fail(LK_ERR_NOMEM, "out of memory for a convolution's weight");
}
