/* 3x3 convolutions of stride 1 by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), with a quarter of
 * the multiplications. oneDNN has it only for AVX-512, and since version 3 not at all on x86-64.
 *
 * Each tile of the image, and each filter, is transformed into 36 planes. In each plane the
 * convolution is then one small matrix product, [tiles, channels] by [channels, filters]. A task
 * takes its tiles a chunk at a time, so that the planes never leave the cache.
 *
 * The input's gradient is the same convolution with the filters turned round. The weight's is the
 * product of the transformed input and the transformed output gradient, summed over the tiles. */
#include "device/cpu/cpu.h"
#include "device/sizes.h"

enum {
    POINTS = LK_WINOGRAD_POINTS,
    TAPS = 9,
    MAX_CHANNELS = 256, /* beyond it the transformed filters outgrow the cache */
    CHUNK_BYTES = 192 << 10,
    MIN_CHUNK = 32,
    MAX_TASKS = 16,
    PLANE_GAP = 16, /* keeps the planes off each other's cache sets */
};

/* Channels-last. A tile starts `pad` cells before its place among the outputs. */
typedef struct image {
    int64_t size[2], channels, pad[2];
} image;

typedef struct winograd_kernel {
    lk_kernel kernel;
    lk_kernel_kind kind;
    image from, to; /* for the input's gradient, dy and dx; else x and y */
    int64_t tiles_down, tiles_across, tiles, chunk, tiles_per_task;
    int64_t filter_plane; /* values between the planes of [from.channels, to.channels] */
} winograd_kernel;

/* Cells beyond the image point at `outside`. */
static void find_cells(const winograd_kernel *k, const image *about, float *values, int64_t tile,
                       int side, float *outside, float *cells[])
{
    int64_t top = tile / k->tiles_across % k->tiles_down * LK_WINOGRAD_OUT - about->pad[0];
    int64_t left = tile % k->tiles_across * LK_WINOGRAD_OUT - about->pad[1];
    int64_t first_row = tile / k->tiles_across / k->tiles_down * about->size[0];
    for (int64_t row = top; row < top + side; row++) {
        uint64_t columns = row >= 0 && row < about->size[0] ? (uint64_t)about->size[1] : 0;
        int64_t at = ((first_row + row) * about->size[1] + left) * about->channels;
        for (int64_t column = left; column < left + side; column++, at += about->channels)
            *cells++ = (uint64_t)column < columns ? values + at : outside;
    }
}

static lk_planes chunk_planes(const winograd_kernel *k, const image *about, float *values)
{
    return (lk_planes){values, about->channels, k->chunk * about->channels + PLANE_GAP};
}

/* Runs a transform between some tiles of an image and the rows of the planes. */
static void transform_tiles(const winograd_kernel *k, void (*transform)(float *const[], lk_planes),
                            const image *about, void *values, int64_t first, int64_t count,
                            lk_planes planes)
{
    float outside[MAX_CHANNELS], *cells[POINTS]; /* zeros to read, or a place to write to in vain */
    memset(outside, 0, (size_t)about->channels * sizeof *outside);
    int side = about == &k->from ? LK_WINOGRAD_IN : LK_WINOGRAD_OUT;
    for (int64_t tile = first; tile < first + count; tile++, planes.values += planes.width) {
        find_cells(k, about, values, tile, side, outside, cells);
        transform(cells, planes);
    }
}

static lk_status convolve(const lk_launch *launch, int64_t task, void *scratch)
{
    const winograd_kernel *k = launch->kernel;
    const lk_winograd_loops *loops = launch->cpu->loops->winograd;
    lk_planes in = chunk_planes(k, &k->from, scratch);
    lk_planes out = chunk_planes(k, &k->to, in.values + POINTS * in.plane_stride);
    int64_t end = lk_min(k->tiles, (task + 1) * k->tiles_per_task);
    for (int64_t first = task * k->tiles_per_task; first < end; first += k->chunk) {
        int64_t count = lk_min(k->chunk, end - first);
        /* Rows past the last tile hold leftovers. They touch no other row, and are dropped. */
        lk_small_product sizes = {lk_round_up(count, LK_WINOGRAD_ROWS), out.width, in.width,
                                  in.width, 1};
        transform_tiles(k, loops->from_inputs, &k->from, launch->buffers[0], first, count, in);
        for (int64_t point = 0; point < POINTS; point++)
            loops->multiply(&sizes, in.values + point * in.plane_stride,
                            (const float *)launch->shared + point * k->filter_plane,
                            out.values + point * out.plane_stride);
        transform_tiles(k, loops->to_outputs, &k->to, launch->buffers[2], first, count, out);
    }
    return LK_OK;
}

/* Each task sums its own tiles, into its own planes of the shared workspace. */
static lk_status correlate(const lk_launch *launch, int64_t task, void *scratch)
{
    const winograd_kernel *k = launch->kernel;
    const lk_winograd_loops *loops = launch->cpu->loops->winograd;
    lk_planes x = chunk_planes(k, &k->from, scratch);
    lk_planes dy = chunk_planes(k, &k->to, x.values + POINTS * x.plane_stride);
    float *sums = (float *)launch->shared + task * POINTS * k->filter_plane;
    int64_t start = task * k->tiles_per_task, end = lk_min(k->tiles, start + k->tiles_per_task);
    for (int64_t first = start; first < end; first += k->chunk) {
        int64_t count = lk_min(k->chunk, end - first);
        lk_small_product sizes = {x.width, dy.width, count, 1, x.width, first != start};
        transform_tiles(k, loops->from_inputs, &k->from, launch->buffers[1], first, count, x);
        transform_tiles(k, loops->from_output_grads, &k->to, launch->buffers[0], first, count, dy);
        for (int64_t point = 0; point < POINTS; point++)
            loops->multiply(&sizes, x.values + point * x.plane_stride,
                            dy.values + point * dy.plane_stride, sums + point * k->filter_plane);
    }
    return LK_OK;
}

/* Between one row of the transformed filters and a weight, [filters, 3, 3, channels]. */
static lk_status transform_filters(const lk_launch *launch, int64_t row, void *scratch)
{
    (void)scratch;
    const winograd_kernel *k = launch->kernel;
    const lk_winograd_loops *loops = launch->cpu->loops->winograd;
    bool turned = k->kind == LK_KERNEL_CONV_INPUT_GRAD,
         is_grad = k->kind == LK_KERNEL_CONV_WEIGHT_GRAD;
    int64_t channels = turned ? k->to.channels : k->from.channels;
    float *weight = launch->buffers[is_grad ? 2 : 1], *taps[TAPS];
    for (int64_t tap = 0; tap < TAPS; tap++)
        taps[tap] =
            weight + (turned ? (row * TAPS + TAPS - 1 - tap) * channels : tap * channels + row);
    lk_planes planes = {(float *)launch->shared + row * k->to.channels, k->to.channels,
                        k->filter_plane};
    if (!is_grad) {
        loops->from_filter(taps, turned ? 1 : TAPS * channels, planes);
        return LK_OK;
    }
    lk_block later_tasks = {k->kernel.stages[0].tasks - 1, planes.width, POINTS * k->filter_plane};
    for (int64_t point = 0; later_tasks.rows && point < POINTS; point++) {
        float *sums = planes.values + point * k->filter_plane;
        launch->loops->add_rows(later_tasks, sums + later_tasks.stride, sums);
    }
    loops->to_filter_grad(taps, TAPS * channels, planes);
    return LK_OK;
}

/* A forward convolution with a bias or a ReLU of its own stays direct. Over a blank region its
 * result must be exactly the bias, at first 0, or rounding would decide which ReLUs are open. */
static bool suits(const lk_kernel_desc *desc)
{
    const lk_sliding *conv = &desc->sliding;
    int64_t widest = lk_max(conv->channels, conv->filters);
    if (!lk_first_real_axis(conv) || conv->groups != 1)
        return false;
    for (int axis = 1; axis < LK_WINDOW_AXES; axis++)
        if (conv->window.size[axis] != 3 || conv->window.dilation[axis] != 1 ||
            conv->window.stride[axis] != 1 ||
            lk_min(conv->in[axis], conv->out[axis]) < LK_WINOGRAD_OUT)
            return false;
    /* With few tiles, transforming the filters costs more than it saves. */
    return !desc->epilogue.bias && !desc->epilogue.relu && widest <= MAX_CHANNELS &&
           conv->channels % LK_WINOGRAD_CHANNELS == 0 &&
           conv->filters % LK_WINOGRAD_CHANNELS == 0 &&
           conv->batch * conv->out[1] * conv->out[2] >= 1024;
}

lk_status lk_winograd_conv(const lk_kernel_desc *desc, lk_kernel **out)
{
    if (!suits(desc))
        return LK_OK;
    winograd_kernel *k;
    LK_TRY(LK_NEW(k, 1));
    *out = &k->kernel;
    const lk_sliding *conv = &desc->sliding;
    const int64_t *pad = conv->window.pad_before + 1;
    k->kind = desc->kind;
    if (k->kind == LK_KERNEL_CONV_INPUT_GRAD) {
        k->from = (image){{conv->out[1], conv->out[2]}, conv->filters, {2 - pad[0], 2 - pad[1]}};
        k->to = (image){{conv->in[1], conv->in[2]}, conv->channels};
    } else {
        k->from = (image){{conv->in[1], conv->in[2]}, conv->channels, {pad[0], pad[1]}};
        k->to = (image){{conv->out[1], conv->out[2]}, conv->filters};
    }
    k->tiles_down = lk_ceil_div(k->to.size[0], LK_WINOGRAD_OUT);
    k->tiles_across = lk_ceil_div(k->to.size[1], LK_WINOGRAD_OUT);
    k->tiles = conv->batch * k->tiles_down * k->tiles_across;
    k->filter_plane = conv->channels * conv->filters + PLANE_GAP;

    bool is_grad = k->kind == LK_KERNEL_CONV_WEIGHT_GRAD;
    int64_t both = conv->channels + conv->filters, plane_bytes = POINTS * (int64_t)sizeof(float);
    k->chunk =
        lk_max(MIN_CHUNK, CHUNK_BYTES / plane_bytes / both / LK_WINOGRAD_ROWS * LK_WINOGRAD_ROWS);
    /* A task's own sums must be small beside its work. */
    k->tiles_per_task =
        lk_round_up(lk_max(lk_ceil_div(k->tiles, MAX_TASKS), is_grad ? both : 1), k->chunk);
    int64_t tasks = lk_ceil_div(k->tiles, k->tiles_per_task);
    k->kernel.scratch_bytes = (k->chunk * both + 2 * (int64_t)PLANE_GAP) * plane_bytes;
    k->kernel.shared_bytes = (is_grad ? tasks : 1) * k->filter_plane * plane_bytes;
    k->kernel.stages[is_grad] =
        (lk_stage){transform_filters, k->from.channels, POINTS * k->filter_plane};
    k->kernel.stages[!is_grad] = (lk_stage){is_grad ? correlate : convolve, tasks, LK_TOO_LARGE};
    return LK_OK;
}
